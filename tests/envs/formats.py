"""Writes a call as each model would, and the tools to call."""

import json
from typing import Literal

import pydantic

import sandgym
from sandgym.envs.terminal import BASH
from sandgym.envs.toolset import submit


class Owner(pydantic.BaseModel):
    name: str


@sandgym.tool
def search(query: str, k: int = 3) -> str:
    """Search."""


@sandgym.tool
def save(
    content: str,
    path: str = "",
    count: int = 0,
    share: float = 0,
    force: bool = False,
    tags: list[str] | None = None,
    owner: Owner | None = None,
    note: str | None = "",
    level: Literal[1, 2] = 1,
) -> str:
    """Save."""


TOOLS = {each.name: each for each in (search, save, BASH, submit)}


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def tags(arguments, template, show=dumps, kinds=("", "")):
    return "".join(
        template.format(key=key, value=value, kind=kinds[0])
        if isinstance(value, str)
        else template.format(key=key, value=show(value), kind=kinds[1])
        for key, value in arguments.items()
    )


def qwen_coder(name, arguments, show=dumps):
    inner = tags(arguments, "<parameter={key}>\n{value}\n</parameter>\n", show)
    return f"<tool_call>\n<function={name}>\n{inner}</function>\n</tool_call>"


def glm(name, arguments, gap=""):
    inner = tags(arguments, "<arg_key>{key}</arg_key>" + gap + "<arg_value>{value}</arg_value>" + gap)
    return f"<tool_call>{name}{gap}{inner}</tool_call>"


def dsml(name, arguments, block, mark="｜DSML｜"):
    template = "<" + mark + 'parameter name="{key}" string="{kind}">{value}</' + mark + "parameter>\n"
    inner = tags(arguments, template, kinds=("true", "false"))
    return f'<{mark}{block}>\n<{mark}invoke name="{name}">\n{inner}</{mark}invoke>\n</{mark}{block}>'


def kimi_k3(name, arguments):
    template = '<|open|>argument key="{key}" type="{kind}"<|sep|>{value}<|close|>argument<|sep|>'
    inner = tags(arguments, template, kinds=("string", "object"))
    call = f'<|open|>call tool="{name}" index="1"<|sep|>{inner}<|close|>call<|sep|>'
    return f"<|open|>tools<|sep|>{call}<|close|>tools<|sep|>"


def gemma(value, quote):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{gemma(item, quote)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(gemma(item, quote) for item in value) + "]"
    return quote + value + quote if isinstance(value, str) else dumps(value)


def python(name, arguments, show=repr):
    return f"{name}({', '.join(f'{key}={show(value)}' for key, value in arguments.items())})"


def deepseek(inner):
    return f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>{inner}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"


WRITERS = {
    "hermes": lambda n, a: f"<tool_call>\n{dumps({'name': n, 'arguments': a})}\n</tool_call>",
    "qwen-coder": qwen_coder,
    "qwen-coder-python-values": lambda n, a: qwen_coder(n, a, repr),
    "qwen-coder-no-opening-tag": lambda n, a: qwen_coder(n, a).removeprefix("<tool_call>\n"),
    "glm-4": lambda n, a: f"{n}\n{dumps(a)}",
    "glm-4.5": lambda n, a: glm(n, a, "\n"),
    "glm-4.7": glm,
    "deepseek-v3": lambda n, a: deepseek(f"function<｜tool▁sep｜>{n}\n```json\n{dumps(a)}\n```"),
    "deepseek-v3.1": lambda n, a: deepseek(f"{n}<｜tool▁sep｜>{dumps(a)}"),
    "deepseek-v3.2": lambda n, a: dsml(n, a, "function_calls"),
    "deepseek-v3.2-json": lambda n, a: f'<｜DSML｜invoke name="{n}">\n{dumps(a)}\n</｜DSML｜invoke>',
    "deepseek-v4": lambda n, a: dsml(n, a, "tool_calls"),
    "deepseek-v4.1": lambda n, a: dsml(n, a, "calls", "｜DSML｜ "),
    "mistral-list": lambda n, a: f"[TOOL_CALLS] {dumps([{'name': n, 'arguments': a, 'id': 'abcdefghi'}])}",
    "mistral-id": lambda n, a: f"[TOOL_CALLS]{n}[CALL_ID]abcdefghi[ARGS]{dumps(a)}",
    "mistral-args": lambda n, a: f"[TOOL_CALLS]{n}[ARGS]{dumps(a)}",
    "mistral-no-args": lambda n, a: f"[TOOL_CALLS]{n}{dumps(a)}",
    "mistral-skipped": lambda n, a: f"{n}{dumps(a)}",
    "llama-json": lambda n, a: f"<|python_tag|>{dumps({'type': 'function', 'name': n, 'parameters': a})}",
    "llama-function": lambda n, a: f"<function={n}>{dumps(a)}</function>",
    "llama-built-in": lambda n, a: f"<|python_tag|>{python(f'{n}.call', a)}",
    "llama-python": lambda n, a: f"[{python(n, a)}]",
    "llama-4": lambda n, a: f"<|python_start|>[{python(n, a, dumps)}]<|python_end|>",
    "gpt-oss": lambda n, a: (
        f"<|channel|>commentary to=functions.{n} <|constrain|>json<|message|>{dumps(a)}<|call|>"
    ),
    "gpt-oss-template": lambda n, a: (
        f"<|start|>assistant to=functions.{n}<|channel|>commentary json<|message|>{dumps(a)}<|call|>"
    ),
    "gpt-oss-analysis": lambda n, a: f" to=functions.{n}<|channel|>analysis<|message|>{dumps(a)}<|call|>",
    "gpt-oss-skipped": lambda n, a: f"assistantcommentary to=functions.{n} json{dumps(a)}",
    "kimi-k2": lambda n, a: (
        f"<|tool_calls_section_begin|><|tool_call_begin|>functions.{n}:0<|tool_call_argument_begin|>"
        f"{dumps(a)}<|tool_call_end|><|tool_calls_section_end|>"
    ),
    "kimi-k3": kimi_k3,
    "gemma-3": lambda n, a: f"```tool_code\nprint(default_api.{python(n, a)})\n```",
    "gemma-4": lambda n, a: f"<|tool_call>call:{n}" + gemma(a, '<|"|>') + "<tool_call|>",
    "function-gemma": lambda n, a: f"<start_function_call>call:{n}{gemma(a, '<escape>')}<end_function_call>",
}
