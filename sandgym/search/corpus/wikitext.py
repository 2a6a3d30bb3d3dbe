"""The prose of a page of wikitext: no references, tables, infoboxes, images or categories."""

import calendar
import html
import re

import mwparserfromhell
from mwparserfromhell import nodes
from mwparserfromhell.wikicode import Wikicode

# Most of an article's markup is in its references, so cutting them before the parser saves half its time.
_NOTES = re.compile(r"<!--(?:(?!<!--).)*?-->|<ref\b[^<>]*(?<!/)>(?:(?!<ref\b).)*?</ref\s*>", re.DOTALL | re.I)
_HIDDEN_TAG = re.compile(
    "categorytree|gallery|graph|hiero|imagemap|includeonly|inputbox|mapframe|ref|references|score|table|"
    "templatedata|templatestyles|timeline"
)
_HIDDEN_LINK = re.compile(r"\s*(?:(?i:file|image|category|media)\s*|[a-z]{2,3}(?:-[a-z-]+)?|simple):")
_BACK_MATTER = frozenset(["external links", "further reading", "notes", "references", "see also"])
_LAST_ARGUMENT = re.compile(
    r"lang|langx|transl|transliteration|nowrap|nobr|small|smaller|big|em|strong|var|mvar|math|sub|sup|sc|"
    r"smallcaps|angbr|keypress|circa|c\.|sic|as written"
)
_FIRST_ARGUMENT = re.compile(r"lang-.+|nihongo|abbr|ill|interlanguage link|quote|blockquote|flag|val|us\$")
_DATE = re.compile(r"(?:birth|death|start|end) date(?: and age)?|as of")
_MARKS = {"ndash": "–", "mdash": "—", "snd": " – ", "spaced ndash": " – ", "nbsp": " ", "'": "'", "'s": "'s"}
_RANGE_WORDS = frozenset(["-", "–", "to", "and", "or", "by", "x", "to(-)", "and(-)", "+/-"])
_PAIRS = ("{}", "[]", "<>")
_MAX_UNCLOSED = 300
_ROUGH_MARKUP = re.compile(r"\{\{[^{}]*+\}\}|</?[a-z][^<>]*+>|\[\[[^][|]*+\|")
_LEFTOVERS = [
    (r"(?m)^[ \t:]*(?:\{\||\||!).*$", ""),  # Rows of a table that a template opens or closes.
    (r"__[A-Z]+__|'{5}|'{2,3}|\{\{|\}\}|\[\[|\]\]", ""),
    (r"[^\S\n]+", " "),
    (r"\([ ,;:]++", "("),  # Where a pronunciation stood.
    (r" ?\(\)", ""),
    (r" (?=[,;.)](?:\s|$))", ""),
]


def plain_text(wikitext: str) -> str:
    """What a reader sees of `wikitext`, a paragraph a line."""
    wikitext = _NOTES.sub("", wikitext)
    text = _parsed(wikitext) if _unclosed(wikitext) <= _MAX_UNCLOSED else _ROUGH_MARKUP.sub("", wikitext)
    for pattern, replacement in _LEFTOVERS:
        text = re.sub(pattern, replacement, text)
    return "\n".join(filter(None, map(str.strip, html.unescape(text).split("\n"))))


def _unclosed(wikitext: str) -> int:
    """How many marks never close. The parser reads to the end for each, so many would stall it."""
    brackets = sum(max(0, wikitext.count(pair[0]) - wikitext.count(pair[1])) for pair in _PAIRS)
    tags = len(re.findall(r"(?i)<(?!(?:br|hr|wbr|li|dd|dt|td|th|tr)\b)[a-z][^<>]*+(?<!/)>", wikitext))
    return brackets + max(0, tags - wikitext.count("</"))


def _parsed(wikitext: str) -> str:
    code = mwparserfromhell.parse(wikitext, skip_style_tags=True)
    parts = []
    hidden_level = None
    for node in code.nodes:
        if isinstance(node, nodes.Heading) and (hidden_level is None or node.level <= hidden_level):
            hidden_level = node.level if str(node.title).strip().lower() in _BACK_MATTER else None
        if hidden_level is None:
            parts.append(_node_text(node))
    return "".join(parts)


def _text(code: Wikicode | None) -> str:
    return "" if code is None else "".join(map(_node_text, code.nodes))


def _node_text(node: nodes.Node) -> str:
    match node:
        case nodes.Text() | nodes.HTMLEntity():
            return str(node)  # Entities wait until the leftovers are gone, since they spell literal marks.
        case nodes.Heading():
            return f"\n{_text(node.title).strip()}.\n"
        case nodes.Wikilink() if not _HIDDEN_LINK.match(str(node.title)):
            return _text(node.text) or _text(node.title).lstrip(":")
        case nodes.ExternalLink():
            return _text(node.title) if node.brackets else str(node.url)
        case nodes.Tag():
            return _tag_text(node)
        case nodes.Template():
            return _template_text(node)
    return ""


def _tag_text(tag: nodes.Tag) -> str:
    name = str(tag.tag).strip().lower()
    if _HIDDEN_TAG.fullmatch(name):
        return ""
    if name in ("math", "nowiki", "code", "pre", "source", "syntaxhighlight"):
        return re.sub(
            r"[][{}|!'&]", lambda mark: f"&#{ord(mark.group())};", html.unescape(_text(tag.contents))
        )
    before = {"br": " ", "li": " ", "dd": " ", "p": "\n", "div": "\n", "sup": "^"}.get(name, "")
    return before + _text(tag.contents)


def _template_text(template: nodes.Template) -> str:
    """The words of the common templates that stand inside a sentence. A dump cannot expand the rest."""
    name = " ".join(str(template.name).replace("_", " ").split()).lower()
    if name.startswith("formatnum:"):
        return name.partition(":")[2]
    given = [argument.value for argument in template.params if str(argument.name).strip().isdecimal()]
    if not given:
        return _MARKS.get(name, "")
    if _LAST_ARGUMENT.fullmatch(name):
        return _text(given[-1])
    if _FIRST_ARGUMENT.fullmatch(name):
        return _text(given[0])
    if name not in ("convert", "cvt", "frac", "sfrac", "chem") and not _DATE.fullmatch(name):
        return ""
    values = [_text(value).strip() for value in given]
    if name in ("convert", "cvt"):
        return " ".join(values[: 4 if _RANGE_WORDS.intersection(values[1:2]) else 2])
    if name.endswith("frac"):
        return " ".join([*values[:-2], "/".join(["1", *values][-2:])])
    return "".join(values) if name == "chem" else ("As of " if name == "as of" else "") + _date(values)


def _date(values: list[str]) -> str:
    year, month, day = [*values, "", ""][:3]
    if re.fullmatch(r"0?[1-9]|1[0-2]", month):
        month = calendar.month_name[int(month)]
    return " ".join(filter(None, [day.lstrip("0"), month, year]))
