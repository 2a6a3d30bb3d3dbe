"""The rules for text that an agent writes or reads."""

MAX_OUTPUT = 20_000


def well_formed(text: str) -> str:
    """`text` with lone surrogates replaced, since no JSON writer or MCP transport can carry them."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def cut(text: str, limit: int) -> str:
    """At most `limit` characters: the head, a note of how much is missing, and the tail."""
    if len(text) <= limit:
        return text
    room = limit - len(_note(len(text)))
    if room < 2:
        return text[:limit]
    tail = room // 2
    return text[: room - tail] + _note(len(text) - room) + text[-tail:]


def _note(missing: int) -> str:
    return f"\n[... {missing} characters cut ...]\n"


def without_thinking(text: str) -> str:
    """Model text less its thinking, whose opening tag may be in the prompt and closing tag may not come."""
    return text.rpartition("</think>")[2].partition("<think>")[0]
