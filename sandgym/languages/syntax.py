"""Turns a syntax tree into tokens that know their role. The tables hold the grammars' names for nodes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tree_sitter import Node

from sandgym.diffs import join_lines, split_lines
from sandgym.languages.code import Code, Role, Token
from sandgym.languages.nodes import COMMENTS, INTERPOLATIONS, STRINGS
from sandgym.languages.parsing import language_of, syntax_tree
from sandgym.languages.plain import indentation, read_plain


def _places(**parents_by_field: str) -> set[tuple[str, str | None]]:
    """Pairs of a parent's type and a child's field. `unnamed` stands for a child with no field."""
    places: set[tuple[str, str | None]] = set()
    for field, parents in parents_by_field.items():
        for parent in parents.split():
            places.add((parent, None if field == "unnamed" else field))
    return places


_DECLARES = _places(
    left="assignment short_var_declaration for_statement for_in_clause for_in_statement range_clause "
    "assignment_pattern object_assignment_pattern",
    name="default_parameter typed_default_parameter variable_declarator formal_parameter var_spec "
    "parameter_declaration enhanced_for_statement named_expression catch_formal_parameter "
    "variadic_parameter_declaration",
    pattern="let_declaration parameter required_parameter optional_parameter for_expression",
    declarator="init_declarator parameter_declaration optional_parameter_declaration declaration",
    parameter="arrow_function catch_clause",
    unnamed="parameters formal_parameters lambda_parameters typed_parameter as_pattern_target",
)
_ASSIGNS = _places(
    left="augmented_assignment assignment_expression augmented_assignment_expression assignment_statement "
    "compound_assignment_expr",
    argument="update_expression",
    unnamed="update_expression inc_statement dec_statement",
)
_MEMBERS = _places(
    attribute="attribute",
    property="member_expression",
    field="field_access field_expression selector_expression",
    name="keyword_argument method_invocation",
)
#: Nodes that hand a declaration or an assignment on to the names inside them.
_PATTERNS = {
    *("pattern_list", "tuple_pattern", "list_pattern", "array_pattern", "object_pattern", "expression_list"),
    *("list_splat_pattern", "dictionary_splat_pattern", "rest_pattern", "mut_pattern"),
    *("pointer_declarator", "reference_declarator"),
}
_HINTS = _places(type="typed_parameter typed_default_parameter assignment", return_type="function_definition")
IMPORTS = {
    *("import_statement", "import_from_statement", "future_import_statement", "import_declaration"),
    *("use_declaration", "extern_crate_declaration", "preproc_include", "using_declaration"),
}
#: Brackets around the whole of an expression in one of these only wrap its lines.
_WRAPPING = {"assignment", "return_statement", "argument_list", "keyword_argument", "variable_declarator"}
_DOC_MARKS = ("/**", "///", "//!", "/*!")
#: Comments that a compiler or a shell obeys.
_DIRECTIVES = ("#!", "//go:", "// +build")


class _Place(NamedTuple):
    """What a node's ancestors say about it."""

    type: str = ""
    target: Role | None = None
    within: str = ""
    blocks: int = 0
    is_wrapping: bool = False


def read_code(path: str, lines: Sequence[str], first_line: int = 0) -> Code:
    """The tokens of a file, or of lines cut out of one, in any language."""
    root = syntax_tree(path, join_lines(lines))
    if root is None:
        return read_plain(path, lines, first_line)
    return code_of(path, root, lines, first_line, is_whole=False)


def code_of(
    path: str, root: Node, lines: Sequence[str], first_line: int = 0, *, is_whole: bool = True
) -> Code:
    """The tokens of `lines`, whose syntax tree is `root`."""
    language = language_of(path)
    source = join_lines(lines)
    tokens: list[Token] = []
    bare: list[bytes] = []
    at = read = 0
    for node, role, place in leaves(root, is_python=language == "python"):
        line = first_line + node.start_point[0]
        if role is not None:
            tokens += _skipped(source[read : node.start_byte], line)
            read = max(read, node.end_byte)
        if role is Role.DOC and language == "python" and not (is_whole or place.type == "block"):
            role = (
                Role.STRING
            )  # Lines that were cut out may start inside a docstring, and so invert its quotes.
        text = source[node.start_byte : node.end_byte].decode(errors="surrogateescape")
        if role in (Role.COMMENT, Role.DOC) and not text.startswith(_DIRECTIVES):
            tokens += _prose_lines(text, line, role)
            bare += [source[at : node.start_byte].rstrip(b" \t"), b"\n" * text.count("\n")]
            at = node.end_byte
        elif role is Role.STRING:
            tokens.append(Token(_string_text(node, source), line, role, place.within))
        elif role is None:
            tokens.append(Token("\t" * place.blocks, line, Role.OTHER))
        elif not _is_layout(text, place, language):
            if text in (")", "]", "}") and tokens and tokens[-1].text == "," and place.type != "tuple":
                tokens.pop()
            role = Role.OTHER if role is Role.COMMENT else role
            tokens.append(
                Token(text.strip(), line, role, "hint" if _opens_hint(text, place) else place.within)
            )
    tokens += _skipped(source[read:], first_line + len(lines) - 1)
    bare_lines = split_lines(b"".join([*bare, source[at:]]))
    if language == "python" and root.has_error:
        tokens += _indentations(bare_lines, first_line)
    return Code(sorted(tokens, key=lambda token: token.line), bare_lines)


def leaves(root: Node, *, is_python: bool = False) -> Iterator[tuple[Node, Role | None, _Place]]:
    """Each token's node, role and parent, in order. A Python statement comes first with no role.

    Depth costs no recursion.
    """
    cursor = root.walk()
    parents = [_Place()]
    while cursor.node:
        node, field, parent = cursor.node, cursor.field_name, parents[-1]
        place = _place_of(node, field, parent)
        role = _role_of(node, field, parent, place)
        if is_python and is_docstring(node):
            role = Role.DOC
        elif is_python and parent.type == "block" and node.is_named and node.type not in COMMENTS:
            yield node, None, parent
        if role and node.end_byte > node.start_byte:
            yield node, role, parent
        if (role is None or _interpolates(node)) and cursor.goto_first_child():
            parents.append(place)
            continue
        while not cursor.goto_next_sibling():
            if not cursor.goto_parent():
                return
            parents.pop()


def is_docstring(node: Node) -> bool:
    """Whether a Python statement is a string and no more."""
    if node.type != "expression_statement" or node.child_count != 1:
        return False
    return node.children[0].type == "string" and not _interpolates(node.children[0])


def _place_of(node: Node, field: str | None, parent: _Place) -> _Place:
    kind, position = node.type, (parent.type, field)
    target = None
    if position in _DECLARES:
        target = Role.BOUND
    elif position in _ASSIGNS:
        target = Role.STORED
    elif parent.type in _PATTERNS:
        target = parent.target
    elif position in _MEMBERS and parent.target:
        target = Role.STORED
    within = parent.within
    if kind in IMPORTS:
        within = "import"
    elif position in _HINTS or kind == "type_annotation":
        within = "hint"
    is_wrapping = kind == "parenthesized_expression" and parent.type in _WRAPPING
    return _Place(kind, target, within, parent.blocks + (kind == "block"), is_wrapping)


def _role_of(node: Node, field: str | None, parent: _Place, place: _Place) -> Role | None:
    """`None` for a node whose children are the tokens."""
    if place.type in COMMENTS:
        return Role.DOC if (node.text or b"")[:3].decode(errors="replace") in _DOC_MARKS else Role.COMMENT
    if place.type in STRINGS and node.is_named:
        return Role.STRING
    if parent.type in STRINGS:
        return None  # The string's own token holds its text.
    if node.child_count:
        return None
    if not place.type.endswith(("identifier", "identifier_pattern")):
        return Role.OTHER
    if place.target:
        return place.target
    return Role.MEMBER if (parent.type, field) in _MEMBERS else Role.NAME


def _interpolates(node: Node) -> bool:
    return node.type in STRINGS and any(child.type in INTERPOLATIONS for child in node.children)


def _string_text(node: Node, source: bytes) -> str:
    """A string in double quotes, without the expressions inside it. Its prefix stays."""
    pieces = []
    at = node.start_byte
    for child in node.children:
        if child.type in INTERPOLATIONS:
            pieces.append(source[at : child.start_byte])
            at = child.end_byte
    text = b"{}".join([*pieces, source[at : node.end_byte]]).decode(errors="surrogateescape")
    quote = text[-1:]
    if quote not in ("'", '"'):
        return '"' + text.strip("`") + '"'
    prefix, _, rest = text.partition(quote)
    return prefix + '"' + rest.strip(quote).replace("\r\n", "\n") + '"'


def _skipped(text: bytes, line: int) -> list[Token]:
    """The words between two nodes, which the parser passed over to recover from an error."""
    words = text.decode(errors="surrogateescape").split()
    return [Token(word, line, Role.OTHER) for word in words if word not in ("\\", "\ufeff")]


def _prose_lines(text: str, first_line: int, role: Role) -> Iterator[Token]:
    for number, line in enumerate(text.split("\n"), first_line):
        if line.strip():
            yield Token(line.strip(), number, role)


def _is_layout(text: str, parent: _Place, language: str | None) -> bool:
    if text in ("(", ")"):
        return parent.is_wrapping or parent.type == "import_from_statement"
    if text == ";":
        return language in ("javascript", "typescript", "tsx")
    return text.strip() in ("", "\\")


def _opens_hint(text: str, parent: _Place) -> bool:
    return text in (":", "->") and (parent.type, "type" if text == ":" else "return_type") in _HINTS


def _indentations(lines: Sequence[str], first_line: int) -> Iterator[Token]:
    """Where Python does not parse, its blocks are unknown, so any change of indentation may matter."""
    for number, line in enumerate(lines, first_line):
        if line.strip():
            yield Token(indentation(line), number, Role.OTHER)
