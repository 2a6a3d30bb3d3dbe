"""Takes apart and puts together Rust source files, which hold their own tests."""

from tree_sitter import Node

from sandgym.languages.nodes import words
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
    if not path.endswith(".rs"):
        return []
    root = syntax_tree(path, source)
    if root is None:
        return []
    items = []
    attributes = []
    for node in root.named_children:
        if node.type == "attribute_item":
            attributes.append(node)
        elif not node.type.endswith("comment"):
            if any(map(_marks_tests, attributes)):
                items.append((attributes[0].start_byte, node.end_byte))
            attributes = []
    return items


def _marks_tests(attribute: Node) -> bool:
    code = words(attribute)
    if code[2:3] == ("cfg",):
        return "test" in code and "not" not in code
    return code[-2:] == ("test", "]")
