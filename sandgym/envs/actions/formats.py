"""The table of the formats in which open models write calls. docs/replies.md shows each.

The rows follow the models' chat templates, and vLLM's and SGLang's parsers. Where two marks start at one
place, the earlier row reads it. Each repeat is possessive or bounded, so that no text makes a search slow.
"""

import re

from sandgym.envs.actions.json_calls import (
    HeaderCall,
    read_bare_json,
    read_listed_json,
    read_name_and_json,
    read_tagged_json,
)
from sandgym.envs.actions.literal_calls import (
    read_bare_python,
    read_gemma,
    read_python_list,
    read_tagged_python,
)
from sandgym.envs.actions.scanning import Certainty, Format, Found, Tools
from sandgym.envs.actions.tagged_calls import TaggedCall

_NAME = r"([\w.-]{1,128}+)"
_KEY = r"([^<>\"\s]{1,128}+)"
_LINE_START = r"(?<![^\n>\]])"  # Or the end of a tag.
_DSML = r"(?:｜DSML｜ ?)?"
_GLM_CALL = rf"<tool_call>\s*+{_NAME}(?=\s*+(?:<arg_key>|</tool_call>|\{{|\Z))"

#: The tags that stand around calls, in these formats and in those of other models.
_STRAY_TAGS = (
    r"<(?i:[/|｜]{0,2}[\w:]{0,20}?(?:tool|function)[_▁]?(?:call|sep|use)[\w▁]{0,30}+[|｜]?)>",
    r"</?｜DSML｜|<arg_key>|<parameter=",
    r"<\|(?:python_tag\|>|python_start\|>|START_ACTION\|>|open\|>\s*+tools)",
    r"\[ARGS\]\{|```tool_(?:code|call)",
)


def stray_tag(mark: re.Match[str], tools: Tools) -> Found:
    """With no call beside it, it shows that the reply was meant as one."""
    return Found(mark.end(), problem="The call cannot be read.", certainty=Certainty.STRAY)


def _unread_argument(mark: re.Match[str], tools: Tools) -> Found:
    """It spoils the calls beside it too, since one of their values may have been cut short."""
    return Found(mark.end(), problem="An argument stands outside any call.")


def _tool_as_tag(mark: re.Match[str], tools: Tools) -> Found:
    return stray_tag(mark, tools) if mark[1] in tools else Found(mark.end())


FORMATS: dict[str, Format] = {
    "GLM 4.5 and later": Format(
        re.compile(_GLM_CALL),
        TaggedCall(
            call=_GLM_CALL,
            argument=rf"<arg_key>\s*+{_KEY}\s*+</arg_key>\s*+<arg_value>",
            argument_end="</arg_value>",
            call_end="</tool_call>",
        ),
    ),
    "Hermes: Qwen 2.5 and 3": Format(
        re.compile(r"<tool_call>\s*+(?!<function=)(?:```(?:json)?\s*+)?"), read_tagged_json
    ),
    "Qwen3-Coder, Qwen 3.5 and later; Llama's function tag": Format(
        re.compile("<function="),
        TaggedCall(
            call=rf'<function= ?"?{_NAME}"? ?>',
            argument=rf'<parameter ?= ?"?{_KEY}"? ?>',
            argument_end="</parameter>",
            call_end=r"</function>|(?=</tool_call>\s*+(?:<tool_call>|\Z))",
            padded=True,
        ),
    ),
    "DeepSeek V3, R1 and V3.1": Format(
        re.compile("<｜tool▁call▁begin｜>"),
        HeaderCall(
            rf"<｜tool▁call▁begin｜>\s*+(?:function<｜tool▁sep｜>(?=\w))?{_NAME}\s*+(?:<｜tool▁sep｜>|```(?:json)?)?",
            end=r"(?:```\s*+)?(?:<｜tool▁call▁end｜>|\Z)",
        ),
    ),
    "DeepSeek V3.2, V4 and V4.1": Format(
        re.compile(rf"<{_DSML}invoke name="),
        TaggedCall(
            call=rf'<{_DSML}invoke name="{_NAME}" ?(?:>|(?=/>))',
            argument=rf'<{_DSML}parameter name="{_KEY}"(?: string="(\w++)")? ?>',
            argument_end=f"</{_DSML}parameter>",
            call_end=f"</{_DSML}invoke>|/>",
        ),
    ),
    "Mistral, before tokenizer 11": Format(re.compile(r"\[TOOL_CALLS\]\s*+(?=[\[{])"), read_listed_json),
    "Mistral": Format(
        re.compile(r"\[TOOL_CALLS\]"),
        HeaderCall(
            rf"\[TOOL_CALLS\]\s*+{_NAME}(?:\[CALL_ID\]\w++)?\s*+(?:\[ARGS\])?\s*+(?=\{{|\Z)",
            end=r"(?![,}\]])",
        ),
    ),
    "gpt-oss": Format(
        re.compile(r"to=(?:functions\.|[\w.-]{1,128}+ ?(?:\w{1,20}+ ?)?<\|(?:channel|constrain|message)\|>)"),
        HeaderCall(
            rf"to=(?:functions\.)?{_NAME}(?:[^{{\n]{{0,100}}?<\|message\|>|[\w ]{{0,40}}+(?=\{{))",
            end=r"<\|(?:call|end|return)\|>|(?=<\|start\|>|assistant)",
        ),
    ),
    "Kimi K2": Format(
        re.compile(r"<\|tool_call_begin\|>"),
        HeaderCall(
            rf"<\|tool_call_begin\|>\s*+(?:functions\.)?{_NAME}(?::\d++)?\s*+<\|tool_call_argument_begin\|>",
            end=r"<\|tool_call_end\|>",
        ),
    ),
    "Kimi K3": Format(
        re.compile(r"<\|open\|> ?call "),
        TaggedCall(
            call=rf'<\|open\|> ?call tool="{_NAME}"[^<]{{0,100}}+<\|sep\|>',
            argument=rf'<\|open\|> ?argument key="{_KEY}"(?: type="(\w++)")? ?<\|sep\|>',
            argument_end=r"<\|close\|> ?argument ?<\|sep\|>",
            call_end=r"<\|close\|> ?call ?<\|sep\|>",
        ),
    ),
    "Gemma 4 and FunctionGemma": Format(re.compile(r"<\|tool_call>|<start_function_call>"), read_gemma),
    "Gemma 4, with its special tokens skipped": Format(
        re.compile(r"(?<!\w)call(?=:[\w.-]{1,128}+\{)"), read_gemma
    ),
    "Python calls after a tag: Llama, Gemma 3": Format(
        re.compile(
            r"(?:<\|python_(?:tag|start)\|>|<\|tool_call_start\|>|<function_calls>|```tool_code)"
            r"(?=[\s\[]*+[\w.-]++\()"
        ),
        read_tagged_python,
    ),
    "A list of Python calls: Llama 3.2 and 4, Gemma 3": Format(
        re.compile(rf"\[\s*+{_NAME}\("), read_python_list, Certainty.BARE
    ),
    "A Python call alone": Format(re.compile(rf"{_LINE_START}{_NAME}\("), read_bare_python, Certainty.BARE),
    "A name, then JSON: GLM-4, and Mistral with its special tokens skipped": Format(
        re.compile(rf'(?<![^\n>\]}}.]){_NAME}\s*+(?=\{{\s*+["}}])'), read_name_and_json, Certainty.BARE
    ),
    "Bare JSON: Llama 3": Format(
        re.compile(r"""\{(?=[^{}]{0,200}?["'](?:name|tool|tool_name|arguments|parameters)["']\s{0,40}:)"""),
        read_bare_json,
        Certainty.BARE,
    ),
    "The end of a call that was not read": Format(
        re.compile(r"</parameter>\s*+</function>|</arg_value>\s*+</tool_call>|</｜DSML｜ ?parameter>"),
        _unread_argument,
    ),
    "A tool's name as a tag": Format(re.compile(rf"</{_NAME}>\s*+\Z"), _tool_as_tag),
    "A tag with no call in it": Format(re.compile("|".join(_STRAY_TAGS)), stray_tag),
}
