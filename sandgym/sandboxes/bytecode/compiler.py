"""A script for the image's own Python: compiles files as importlib and pytest would, and runs none of them.

It leaves out each file whose compiling does more than give code, or whose code would not come back the same.
The host never imports it.
"""

import base64
import dis
import io
import itertools
import json
import marshal
import os
import site
import sys
import tokenize
import types
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from _pytest.assertion import rewrite


class DefaultConfig:
    """pytest's settings. If a later pytest asks for another one, its rewriting fails, and is left out."""

    def getini(self, name: str) -> bool:
        return {"enable_assertion_pass_hook": False}[name]


def compile_plainly(path: str, source: bytes) -> types.CodeType:
    return compile(source, path, "exec", dont_inherit=True)


def compile_as_test(path: str, source: bytes) -> types.CodeType:
    file = Path(path)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(source)
    config: Any = DefaultConfig()
    return rewrite._rewrite_test(file, config)[1]


def marshalled(compiler: Callable[[str, bytes], types.CodeType], path: str, source: bytes) -> bytes | None:
    """The file's code, if loading that is as good as compiling the file."""
    sys.modules.pop("unicodedata", None)
    try:
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            code = compiler(path, source)
        encoding, _ = tokenize.detect_encoding(io.BytesIO(source).readline)
        data = marshal.dumps(code)
    except Exception:
        return None
    # Another encoding, a name beyond ASCII and a character given by its name each import a module.
    imports = not encoding.startswith("utf-8") or "unicodedata" in sys.modules or b"\\N{" in source
    if warned or imports or not sets_keep_their_order(code, marshal.loads(data)):
        return None
    return data


def sets_keep_their_order(compiled: types.CodeType, loaded: types.CodeType) -> bool:
    """Members that collide lie in the order of insertion. marshal sorts them, and the compiler may refill."""
    for first, second in zip(iterable_sets(compiled), iterable_sets(loaded), strict=True):
        members = list(first)
        if not members == list(second) == list(frozenset(members)):
            return False
    return True


def iterable_sets(code: types.CodeType) -> Iterator[frozenset[object]]:
    """The constant sets, but for those that serve only an `in`."""
    if any(isinstance(constant, frozenset) for constant in code.co_consts):
        for step, following in itertools.pairwise(dis.get_instructions(code)):
            if isinstance(step.argval, frozenset) and following.opname != "CONTAINS_OP":
                yield step.argval
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from iterable_sets(constant)


def start_up_line(hook_source: str, pack: str) -> str:
    """The line of a `.pth` file that installs the hook, in this very Python alone."""
    code = compile(f"{hook_source}\ninstall({pack!r})", "<sandgym>", "exec", optimize=2)
    run = f"exec(marshal.loads({marshal.dumps(code)!r}), {{}})"
    return f"import marshal, sys; sys.version == {sys.version!a} and {run}\n"


def main() -> None:
    request = json.load(sys.stdin)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("This Python would show the hook in tracebacks.")
    if not any(os.path.exists(f"{folder}/{request['loader']}") for folder in site.getsitepackages()):
        sys.exit("This Python does not look for the hook.")
    # The tests are written to the workspace, and none of them may be imported from there.
    sys.path[:] = [entry for entry in sys.path if not Path(entry).absolute().is_relative_to(Path.cwd())]
    hook: dict[str, Any] = {}
    exec(request["hook"], hook)
    files = []
    for path, text, is_test in request["files"]:
        source, entries = base64.b64decode(text), {}
        compilers = {"": compile_plainly}
        if is_test:
            compilers[hook["name_of"](rewrite)] = compile_as_test
        for name, compiler in compilers.items():
            data = marshalled(compiler, path, source)
            if data:
                entries[hook["key"](name, path, source).hex()] = base64.b64encode(data).decode()
        files.append(entries)
    with open(request["result"], "w") as result:
        json.dump({"line": start_up_line(request["hook"], request["pack"]), "files": files}, result)


if __name__ == "__main__":
    main()
