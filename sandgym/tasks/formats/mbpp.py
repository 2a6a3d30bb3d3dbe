"""Reads MBPP, in its full and its sanitized form."""

import ast
from typing import Any

from sandgym.languages.python import imports, names
from sandgym.records import CodingTask
from sandgym.tasks.formats.functions import MODULE, definitions, function_task, parsed, strings, write_tests
from sandgym.tasks.formats.rows import RowFormat


def _convert(row: dict[str, Any], default_id: str) -> CodingTask:
    reference = row["code"].replace("\r\n", "\n").rstrip() + "\n"
    set_up = parsed(row.get("test_setup_code") or "", "test_setup_code").body
    cases = [set_up + parsed(line, "test_list").body for line in strings(row, "test_list")]
    if not cases:
        raise ValueError("test_list is empty")
    used = {name for case in cases for node in case for name in names(node, ast.Load)}
    defined = definitions(reference) - {name for node in set_up for name in names(node, ast.Store)}
    # Some tests lean on the reference's imports, which another solution need not share.
    borrowed = [
        f"import {source}" if name == source else f"from {source.rpartition('.')[0]} import {name}"
        for name, source in imports(parsed(reference, "code")).items()
        if name in used - defined and source.rpartition(".")[2] == name
    ]
    stated = strings(row, "test_imports")
    preamble = "".join(f"{line}\n" for line in dict.fromkeys(stated + borrowed))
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


FORMATS = [
    RowFormat(
        "MBPP",
        lambda row: row.keys() >= {"code", "test_list"} and bool({"text", "prompt"} & row.keys()),
        _convert,
    )
]
