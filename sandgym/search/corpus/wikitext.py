"""The prose of a page of wikitext: no references, tables, infoboxes, images or categories."""

import calendar
import html
import re

import mwparserfromhell
from mwparserfromhell import nodes
from mwparserfromhell.wikicode import Wikicode

# Most of an article's markup is in its references, so cutting them before the parser saves half its time.
_NOTES = re.compile(r"<!--(?:(?!<!--).)*?-->|<ref\b[^<>]*(?<!/)>(?:(?!<ref\b).)*?</ref\s*>", re.DOTALL | re.I)
_HIDDEN_TAGS = frozenset(
    [
        "categorytree",
        "gallery",
        "graph",
        "hiero",
        "imagemap",
        "includeonly",
        "inputbox",
        "mapframe",
        "ref",
        "references",
        "score",
        "table",
        "templatedata",
        "templatestyles",
        "timeline",
    ]
)
_LITERAL_TAGS = frozenset(["math", "nowiki", "code", "pre", "source", "syntaxhighlight"])
_TAG_PREFIXES = {"br": " ", "li": " ", "dd": " ", "p": "\n", "div": "\n", "sup": "^"}
#: Marks in literal text become entities, so that they are not taken for leftover markup.
_MARKS_AS_ENTITIES = {ord(mark): f"&#{ord(mark)};" for mark in "[]{}|!'&"}
_HIDDEN_LINK = re.compile(r"\s*(?:(?i:file|image|category|media)\s*|[a-z]{2,3}(?:-[a-z-]+)?|simple):")
_BACK_MATTER = frozenset(["external links", "further reading", "notes", "references", "see also"])
#: Templates that show their last unnamed argument, and those that show their first.
_SHOW_LAST = frozenset(
    [
        "lang",
        "langx",
        "transl",
        "transliteration",
        "nowrap",
        "nobr",
        "small",
        "smaller",
        "big",
        "em",
        "strong",
        "var",
        "mvar",
        "math",
        "sub",
        "sup",
        "sc",
        "smallcaps",
        "angbr",
        "keypress",
        "circa",
        "c.",
        "sic",
        "as written",
    ]
)
_SHOW_FIRST = frozenset(
    ["nihongo", "abbr", "ill", "interlanguage link", "quote", "blockquote", "flag", "val", "us$"]
)
_DATE_TEMPLATES = frozenset(["birth date", "death date", "start date", "end date"])
_MONTH_NUMBER = re.compile(r"0?[1-9]|1[0-2]")
_PUNCTUATION = {
    "ndash": "–",
    "mdash": "—",
    "snd": " – ",
    "spaced ndash": " – ",
    "nbsp": " ",
    "'": "'",
    "'s": "'s",
}
_RANGE_WORDS = frozenset(["-", "–", "to", "and", "or", "by", "x", "to(-)", "and(-)", "+/-"])
_BRACKETS = (("{", "}"), ("[", "]"), ("<", ">"))
_TAG_THAT_MUST_CLOSE = re.compile(r"(?i)<(?!(?:br|hr|wbr|li|dd|dt|td|th|tr)\b)[a-z][^<>]*+(?<!/)>")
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
    if _count_unclosed(wikitext) <= _MAX_UNCLOSED:
        text = _parsed(wikitext)
    else:
        text = _ROUGH_MARKUP.sub("", wikitext)
    for pattern, replacement in _LEFTOVERS:
        text = re.sub(pattern, replacement, text)
    lines = map(str.strip, html.unescape(text).split("\n"))
    return "\n".join(line for line in lines if line)


def _count_unclosed(wikitext: str) -> int:
    """How many marks never close. The parser reads to the end for each, so many would stall it."""
    opening_tags = len(_TAG_THAT_MUST_CLOSE.findall(wikitext))
    unclosed = max(0, opening_tags - wikitext.count("</"))
    for opening, closing in _BRACKETS:
        unclosed += max(0, wikitext.count(opening) - wikitext.count(closing))
    return unclosed


def _parsed(wikitext: str) -> str:
    code = mwparserfromhell.parse(wikitext, skip_style_tags=True)
    parts = []
    hidden_level = None  # The level of the heading, such as "See also", whose section is being left out.
    for node in code.nodes:
        if isinstance(node, nodes.Heading) and (hidden_level is None or node.level <= hidden_level):
            is_back_matter = str(node.title).strip().lower() in _BACK_MATTER
            hidden_level = node.level if is_back_matter else None
        if hidden_level is None:
            parts.append(_node_text(node))
    return "".join(parts)


def _text(code: Wikicode | None) -> str:
    if code is None:
        return ""
    return "".join(map(_node_text, code.nodes))


def _node_text(node: nodes.Node) -> str:
    match node:
        case nodes.Text() | nodes.HTMLEntity():
            return str(node)  # Entities wait until the leftovers are gone, since they spell literal marks.
        case nodes.Heading():
            return f"\n{_text(node.title).strip()}.\n"
        case nodes.Wikilink() if not _HIDDEN_LINK.match(str(node.title)):
            return _text(node.text) or _text(node.title).lstrip(":")
        case nodes.ExternalLink() if node.brackets:
            return _text(node.title)
        case nodes.ExternalLink():
            return str(node.url)
        case nodes.Tag():
            return _tag_text(node)
        case nodes.Template():
            return _template_text(node)
    return ""


def _tag_text(tag: nodes.Tag) -> str:
    name = str(tag.tag).strip().lower()
    if name in _HIDDEN_TAGS:
        return ""
    if name in _LITERAL_TAGS:
        return html.unescape(_text(tag.contents)).translate(_MARKS_AS_ENTITIES)
    return _TAG_PREFIXES.get(name, "") + _text(tag.contents)


def _template_text(template: nodes.Template) -> str:
    """The words of the common templates that stand inside a sentence. A dump cannot expand the rest."""
    name = " ".join(str(template.name).replace("_", " ").split()).lower()
    if name.startswith("formatnum:"):
        return name.partition(":")[2]
    arguments = [argument.value for argument in template.params if str(argument.name).strip().isdecimal()]
    if not arguments:
        return _PUNCTUATION.get(name, "")
    if name in _SHOW_LAST:
        return _text(arguments[-1])
    if name in _SHOW_FIRST or name.startswith("lang-"):
        return _text(arguments[0])
    if name in ("convert", "cvt"):
        return _quantity(_values(arguments))
    if name in ("frac", "sfrac"):
        return _fraction(_values(arguments))
    if name == "chem":
        return "".join(_values(arguments))
    if name == "as of":
        return f"As of {_date(_values(arguments))}"
    if name.removesuffix(" and age") in _DATE_TEMPLATES:
        return _date(_values(arguments))
    return ""


def _values(arguments: list[Wikicode]) -> list[str]:
    return [_text(argument).strip() for argument in arguments]


def _quantity(values: list[str]) -> str:
    """`5 km` or `5 to 7 km`, without the unit that it is converted to."""
    is_range = len(values) > 1 and values[1] in _RANGE_WORDS
    if is_range:
        return " ".join(values[:4])
    return " ".join(values[:2])


def _fraction(values: list[str]) -> str:
    """One value is a denominator, and two are a fraction. A whole number may stand before those."""
    if len(values) == 1:
        return f"1/{values[0]}"
    *whole, numerator, denominator = values
    return " ".join([*whole, f"{numerator}/{denominator}"])


def _date(values: list[str]) -> str:
    padded = [*values, "", ""]
    year, month, day = padded[:3]
    if _MONTH_NUMBER.fullmatch(month):
        month = calendar.month_name[int(month)]
    return " ".join(filter(None, [day.lstrip("0"), month, year]))
