"""Parses source files with tree-sitter, which reads broken code too and never runs any."""

import functools
import importlib
import posixpath

import tree_sitter

MAX_SOURCE = 1_000_000

#: Each language's grammar, as the module and the function that give it.
_GRAMMARS = {
    "python": ("tree_sitter_python", "language"),
    "javascript": ("tree_sitter_javascript", "language"),
    "typescript": ("tree_sitter_typescript", "language_typescript"),
    "tsx": ("tree_sitter_typescript", "language_tsx"),
    "go": ("tree_sitter_go", "language"),
    "rust": ("tree_sitter_rust", "language"),
    "java": ("tree_sitter_java", "language"),
    "c": ("tree_sitter_c", "language"),
    "cpp": ("tree_sitter_cpp", "language"),
}
_SUFFIXES = {
    "python": (".py", ".pyi"),
    "javascript": (".js", ".jsx", ".mjs", ".cjs"),
    "typescript": (".ts", ".mts", ".cts"),
    "tsx": (".tsx",),
    "go": (".go",),
    "rust": (".rs",),
    "java": (".java",),
    "c": (".c",),
    # A ".h" file may hold either language, and the C++ grammar reads nearly all of C.
    "cpp": (".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx"),
}


def language_of(path: str) -> str | None:
    """The language of a file by its suffix, or `None` if there is no grammar for it."""
    suffix = posixpath.splitext(path)[1].lower()
    for language, suffixes in _SUFFIXES.items():
        if suffix in suffixes:
            return language
    return None


def syntax_tree(path: str, source: bytes) -> tree_sitter.Node | None:
    """The root of a file's syntax tree. `None` for another language, or past `MAX_SOURCE` bytes."""
    language = language_of(path)
    if language is None or len(source) > MAX_SOURCE:
        return None
    # A parser serves one thread at a time, and is cheap to make.
    return tree_sitter.Parser(grammar(language)).parse(source).root_node


@functools.cache
def grammar(language: str) -> tree_sitter.Language:
    """A language's grammar, loaded on first use."""
    module, function = _GRAMMARS[language]
    return tree_sitter.Language(getattr(importlib.import_module(module), function)())
