"""Reads Python that anyone may have written, without running it."""

import ast
import threading
import warnings

#: The largest file that is parsed. A larger one is treated as plain text.
MAX_SOURCE = 1_000_000
_FILENAME = "<sandgym-source>"
# Python 3.11's parser keeps its depth count in state that all threads share.
_PARSING = threading.Lock()


def parse(source: str | bytes) -> ast.Module | None:
    """The syntax tree, or `None` if `source` is not Python that this interpreter can read."""
    if len(source) > MAX_SOURCE:
        return None
    with _PARSING:
        warnings.filterwarnings("ignore", module=_FILENAME)
        try:
            return ast.parse(source, _FILENAME)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def imports(tree: ast.AST) -> dict[str, str]:
    """The dotted name behind each name that `tree` imports."""
    found = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                source = alias.name if alias.asname else alias.name.partition(".")[0]
                found[alias.asname or source] = source
        elif isinstance(node, ast.ImportFrom):
            found |= {alias.asname or alias.name: f"{node.module or ''}.{alias.name}" for alias in node.names}
    return found


def dotted(node: ast.AST, imported: dict[str, str]) -> str:
    """`a.b.c` with `a` spelled out as it was imported. Empty if `node` is no such chain."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([imported.get(node.id, node.id), *reversed(parts)]) if isinstance(node, ast.Name) else ""


def names(node: ast.AST, context: type[ast.expr_context] = ast.expr_context) -> set[str]:
    """The variables that `node` reads (`ast.Load`), sets (`ast.Store`) or mentions at all."""
    return {
        part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, context)
    }
