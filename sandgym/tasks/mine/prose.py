"""Takes sentences from docstrings and changelogs, less whatever leads to the commit or tells of its code."""

import re
from collections.abc import Collection, Sequence

from sandgym.diffs import FileDiff

_CHANGELOG = re.compile(r"(^|/)(change(log|s)?|history|news|releases?|whatsnew)[^/]*(/|$)", re.IGNORECASE)
#: An issue, a pull request, a link, a person or a commit.
_REFERENCE = (
    r"(https?://[^\s)>\]]+|:(issue|pr|pull|user|gh\w*|cve|commit):`[^`]*`|\{(issue|pr)\}`[^`]*`|`?#\d+(`_)?"
    r"|(?<!\w)@[\w-]+|\b(issue|bug|gh|pr|ticket|cve)s?[ #-]*\d[\d-]*|\b(?=\w*\d)[0-9a-f]{7,40}\b|\bthanks\b)"
)
_HAS_REFERENCE = re.compile(_REFERENCE, re.IGNORECASE)
_ASIDE = re.compile(r"\s*\(([^()]|\([^()]*\))*\)")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+")
_ROLE = re.compile(r"(:(py:)?\w+:|\{\w+\})(?=`)")
#: A Markdown link on a name in backticks, to a place in the project's own docs.
_LINKED_NAME = re.compile(r"\[(`[^`]+`)\](\[[^\]]*\]|\([^)]*\))")
_CODE_WORDS = re.compile(r"`+([^`]+)`+|(\w*(?:_|\w\.\w|[a-z][A-Z]|\w\()[\w.]*)")
_BULLET = re.compile(r"^[-*+]\s+")
_MOST_ENTRIES = 2
_LONGEST = 500


def summary(docstring: str, withheld: Collection[str], most_sentences: int) -> str:
    """The opening sentences of a docstring. One that uses a `withheld` word as code is left out."""
    paragraph = re.split(r"\n\s*(?:\n|>>>|:param )", docstring.strip())[0]
    if paragraph.startswith((">>>", ":", "..")):
        return ""
    return " ".join(_safe_sentences(paragraph, withheld)[:most_sentences])[:_LONGEST]


def changelog_note(diffs: Sequence[FileDiff], withheld: Collection[str]) -> str:
    """What the commit tells the project's users, if that is an entry or two."""
    entries: list[str] = []
    for diff in diffs:
        for block in diff.blocks:
            if not block.old:
                entries += _entries(block.new)
    if len(entries) > _MOST_ENTRIES:
        return ""
    note = " ".join(sentence for entry in entries for sentence in _safe_sentences(entry, withheld))
    return note if len(note) <= _LONGEST else ""


def is_changelog(path: str) -> bool:
    return bool(_CHANGELOG.search(path)) and not path.endswith(".py")


def _entries(lines: Sequence[str]) -> list[str]:
    """The bullets among `lines`, each with its indented continuation."""
    entries: list[str] = []
    continues = False
    for line in lines:
        text = line.encode(errors="replace").decode().strip()
        if _BULLET.match(text):
            entries.append(_BULLET.sub("", text))
            continues = True
        elif text and continues and line[0].isspace():
            entries[-1] += f" {text}"
        else:
            continues = False
    return entries


def _safe_sentences(text: str, withheld: Collection[str]) -> list[str]:
    text = _ASIDE.sub(
        lambda aside: "" if _HAS_REFERENCE.search(aside[0]) else aside[0], " ".join(text.split())
    )
    sentences = []
    for sentence in _SENTENCE_END.split(text):
        if _HAS_REFERENCE.search(sentence):
            continue
        sentence = _ROLE.sub("", sentence).replace("``", "`").replace("`~", "`")
        sentence = _LINKED_NAME.sub(r"\1", sentence)
        code = " ".join(quoted + bare for quoted, bare in _CODE_WORDS.findall(sentence))
        if len(sentence.split()) > 2 and not any(word in withheld for word in re.findall(r"\w+", code)):
            sentences.append(sentence if sentence.endswith((".", "!", "?")) else f"{sentence.rstrip(':')}.")
    return sentences
