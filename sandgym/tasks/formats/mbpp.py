"""Reads MBPP, in its full and its sanitized form."""

import ast
from itertools import chain
from typing import Any

from sandgym.languages.python import imports, names
from sandgym.records import CodingTask
from sandgym.tasks.formats.functions import (
    MODULE,
    as_module,
    definitions,
    function_task,
    parsed,
    strings,
    write_tests,
)
from sandgym.tasks.formats.rows import RowFormat


def _convert(row: dict[str, Any], default_id: str) -> CodingTask:
    reference = row["code"].replace("\r\n", "\n").rstrip() + "\n"
    set_up = parsed(row.get("test_setup_code") or "", "test_setup_code")
    cases = [set_up.body + parsed(line, "test_list").body for line in strings(row, "test_list")]
    if not cases:
        raise ValueError("test_list is empty")
    used = names(as_module(chain.from_iterable(cases)), ast.Load)
    defined = definitions(reference) - names(set_up, ast.Store)
    import_lines = strings(row, "test_imports") + _imports_of(reference, used - defined)
    preamble = "".join(f"{line}\n" for line in dict.fromkeys(import_lines))
    wanted = ", ".join(f"`{name}`" for name in sorted(used & defined))
    text = row.get("prompt") or row["text"]
    return function_task(
        id=f"mbpp/{row['task_id']}" if "task_id" in row else default_id,
        prompt=f"{text}\nDefine {wanted} in {MODULE}. test_solution.py shows a call.",
        start="",
        reference=reference,
        visible=write_tests(cases[:1], defined, preamble),
        hidden=write_tests(cases, defined, preamble),
        case_timeout=20.0,
        test_timeout=120.0,
    )


def _imports_of(reference: str, needed: set[str]) -> list[str]:
    """The reference's imports that the tests rely on. Another solution need not share them."""
    lines = []
    for name, source in imports(parsed(reference, "code")).items():
        if name not in needed:
            continue
        package, _, original_name = source.rpartition(".")
        if name == source:
            lines.append(f"import {name}")
        elif name == original_name:
            lines.append(f"from {package} import {name}")
    return lines


def _is_mbpp(row: dict[str, Any]) -> bool:
    return "code" in row and "test_list" in row and ("text" in row or "prompt" in row)


FORMATS = [RowFormat("MBPP", _is_mbpp, _convert)]
