"""Takes apart and puts together Rust source files, which hold their own tests."""

from sandgym.grading.tampering.syntax import words
from sandgym.languages.parsing import syntax_tree


def inline_tests(path: str, source: bytes) -> bytes:
    """The `#[cfg(test)]` and `#[test]` items of a source file, each on the lines where it stands."""
    tests = b""
    end_of_last = 0
    for start, end in _test_items(path, source):
        tests += b"\n" * source.count(b"\n", end_of_last, start) + source[start:end]
        end_of_last = end
    return tests


def with_tests(path: str, source: bytes, tests: bytes) -> bytes:
    """`source`, with `tests` in place of its own."""
    for start, end in reversed(_test_items(path, source)):
        source = source[:start] + source[end:]
    return source + b"\n" + tests + b"\n"


def _test_items(path: str, source: bytes) -> list[tuple[int, int]]:
    root = syntax_tree(path, source) if path.endswith(".rs") else None
    if root is None:
        return []
    items = []
    start, for_tests = None, False
    for node in root.named_children:
        if node.type == "attribute_item":
            start = node.start_byte if start is None else start
            code = words(node)
            for_tests |= code[-2:] == ("test", "]") or (
                code[2:3] == ("cfg",) and "test" in code and "not" not in code
            )
        elif not node.type.endswith("comment"):
            if for_tests and start is not None:
                items.append((start, node.end_byte))
            start, for_tests = None, False
    return items
