"""Whether new Python code is the old code with more added: more statements, cases or conditions."""

import ast

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

#: New statements, each with the old statements that run after it.
Added = list[tuple[ast.stmt, list[ast.stmt]]]

_NO_MEANING = ("msg", "ids", "ctx", "kind", "type_comment", "annotation", "returns")


def code(body: list[ast.stmt]) -> list[ast.stmt]:
    """`body` less what checks nothing: docstrings, imports, prints and `pass`."""
    return [node for node in body if not _is_idle(node)]


def _is_idle(node: ast.stmt) -> bool:
    match node:
        case ast.Import() | ast.ImportFrom() | ast.Pass():
            return True
        case ast.Expr(ast.Constant() | ast.Call(ast.Name("print"))):
            return True
    return False


def align(old: list[ast.stmt], new: list[ast.stmt], *, tables: bool) -> Added | None:
    """The statements that `new` adds, or `None` if one of `old` is gone. With `tables`, literals may grow."""
    added: Added = []
    place, later = 0, old
    for node in new:
        inner: Added = []
        if later and grows(later[0], node, tables=tables, added=inner):
            added += inner
            place += 1
            later = old[place:]
        else:
            added.append((node, later))
    return None if later else added


def grows(old: object, new: object, *, tables: bool, added: Added | None = None) -> bool:
    """Whether `new` does all that `old` did. Statements that it adds in nested blocks go into `added`."""
    if isinstance(old, list) and isinstance(new, list):
        if old and isinstance(old[0], ast.stmt):
            inner = align(code(old), code(new), tables=tables)
            if inner and added is not None:
                added += inner
            return inner is not None
        pairs = zip(old, new, strict=False)
        return len(old) == len(new) and all(grows(*pair, tables=tables, added=added) for pair in pairs)
    if not isinstance(old, ast.AST) or type(old) is not type(new):
        return type(old) is type(new) and old == new
    assert isinstance(new, ast.AST)
    match old, new:
        case ast.Assert(test), ast.Assert(ast.BoolOp(ast.And(), parts)) if any(
            grows(test, part, tables=False) for part in parts
        ):
            return True
        case ast.List() | ast.Tuple() | ast.Set() | ast.Dict(), _ if tables:
            return _rows(old) <= _rows(new)
    return all(
        grows(getattr(old, field), getattr(new, field), tables=_is_table(old, field, tables), added=added)
        for field in old._fields
        if field not in _NO_MEANING
    )


def _is_table(node: ast.AST, field: str, tables: bool) -> bool:
    """Whether a literal here may be a list of cases. Within an assertion, it is an expected value."""
    if isinstance(node, ast.Assert):
        return False
    return tables or field == "iter" or (isinstance(node, ast.Assign) and "case" in ast.dump(node.targets[0]))


def _rows(table: ast.AST) -> set[str]:
    if isinstance(table, ast.Dict):
        keys = (ast.dump(key) if key else "" for key in table.keys)
        return {key + ast.dump(value) for key, value in zip(keys, table.values, strict=True)}
    return {ast.dump(row) for row in ast.iter_child_nodes(table)}
