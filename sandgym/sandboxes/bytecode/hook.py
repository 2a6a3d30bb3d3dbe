"""Runs as a sandbox's Python starts, and answers from the pack what importlib or pytest would compile.

An entry's key is a hash of the source as it has just been read, its path, and all else that decides the code.
So nothing can be stale, and whatever has no entry is compiled as usual. The host never imports this. It
imports only what every Python has loaded already, and shows in no traceback.
"""

import _frozen_importlib as bootstrap
import _frozen_importlib_external as importer
import _imp
import builtins
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

REWRITER = "_pytest.assertion.rewrite"
_INDEX_SIZE_BYTES = 4
_COMPILE = builtins.compile
#: The hash of a text stands for the hash seed, on which the order of a set depends.
_INTERPRETER = repr((sys.version, sys.flags, sys._xoptions, hash("seed"), os.getenv("PYTHONNODEBUGRANGES")))


def key(compiler: str, path: str, source: bytes) -> bytes:
    """`compiler` is empty for Python's own, and otherwise names pytest's."""
    return _imp.source_hash(0, ascii((_INTERPRETER, compiler, path)).encode() + source)


def name_of(rewriter: "Any") -> str:
    """Tells this pytest from any other."""
    info = os.stat(rewriter.__file__)
    return f"{rewriter.__file__} {info.st_size} {info.st_mtime_ns}"


class Pack:
    """A file that holds the size of an index, the index, and then the entries."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._index: dict[bytes, tuple[int, int]] | None = None

    def get(self, wanted: bytes) -> "Any":
        """The code that has this key, or `None`."""
        if builtins.compile is not _COMPILE or (self._index is not None and wanted not in self._index):
            return None
        try:
            with _open(self._path) as file:
                index_size = int.from_bytes(file.read(_INDEX_SIZE_BYTES), "big")
                if self._index is None:
                    self._index = marshal.loads(file.read(index_size))
                start, size = self._index[wanted]
                file.seek(_INDEX_SIZE_BYTES + index_size + start)
                return marshal.loads(file.read(size))
        except (OSError, LookupError, EOFError, ValueError):
            return None


def _open(path: str) -> "Any":
    """Not the built-in `open`, which tests replace, and whose calls they count."""
    return importer._io.FileIO(path)  # type: ignore[attr-defined]


def serve_importlib(pack: Pack) -> None:
    """Give importlib a `compile` of its own, which it finds before the built-in one."""

    def compile(source: "Any", path: "Any", mode: str, **options: "Any") -> "Any":
        if type(source) is bytes and type(path) is str and options.get("optimize") == -1:
            code = pack.get(key("", path, source))
            if code:
                return code
        try:
            return builtins.compile(source, path, mode, **options)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    vars(importer)["compile"] = compile


def serve_pytest(pack: Pack, rewriter: "Any") -> None:
    """Answer when pytest looks for bytecode of its own, and finds none."""
    read_own, name = rewriter._read_pyc, name_of(rewriter)

    def parts() -> object:
        """What a plugin would replace, to rewrite tests in another way."""
        return dict(vars(rewriter)), dict(vars(rewriter.AssertionRewriter)), rewriter.ast.parse

    def read_pyc(path: "Any", *arguments: "Any", **options: "Any") -> "Any":
        code = read_own(path, *arguments, **options)
        config = getattr(sys._getframe(1).f_locals.get("self"), "config", None)
        if code or config is None or not sys.dont_write_bytecode or parts() != as_installed:
            return code
        if config.getini("enable_assertion_pass_hook"):
            return None
        try:
            with _open(path) as file:
                return pack.get(key(name, str(path), file.read()))
        except OSError:
            return None

    rewriter._read_pyc = read_pyc
    as_installed = parts()


def await_pytest(pack: Pack) -> None:
    """Serve pytest once it is imported. importlib announces the end of each import, for `python -v`."""
    announce = vars(bootstrap)["_verbose_message"]

    def listen(message: str, *arguments: "Any", **options: "Any") -> None:
        announce(message, *arguments, **options)
        if message.startswith("import ") and arguments[:1] == (REWRITER,):
            vars(bootstrap)["_verbose_message"] = announce
            _serve_if_known(pack)

    vars(bootstrap)["_verbose_message"] = listen


def _serve_if_known(pack: Pack) -> None:
    try:  # noqa: SIM105, since `contextlib` is not loaded.
        serve_pytest(pack, sys.modules[REWRITER])
    except (AttributeError, KeyError, OSError):
        pass  # The workspace has a pytest of its own, which may look like anything.


def install(path: str) -> None:
    """Serve from the pack at `path`."""
    if "compile" in vars(importer):  # In a virtual environment, Python reads its `.pth` files twice.
        return
    pack = Pack(path)
    serve_importlib(pack)
    if REWRITER in sys.modules:  # In a fork of the warm Python.
        _serve_if_known(pack)
    else:
        await_pytest(pack)
