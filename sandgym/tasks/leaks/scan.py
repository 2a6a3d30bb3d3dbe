"""Runs in a sandbox, as the agent, and reduces all the code that it can read to checksums.

Three checksums in a row make a *mark*: three lines of a text, a compiled function, or a name in bytecode.
It is never imported, and keeps to what Python 3.6 has.
"""

import array
import bz2
import gzip
import importlib.util
import io
import json
import lzma
import marshal
import os
import re
import stat
import subprocess
import sys
import tarfile
import types
import warnings
import zipfile
import zlib
from typing import Any

LARGEST_TEXT = 4 << 20
LARGEST_ARCHIVE = 256 << 20
DEEPEST_ARCHIVE = 3
#: These hold mostly the system's own files, so only files with a likely ending are opened there.
SYSTEM_FOLDERS = ("/usr/", "/lib/", "/lib64/", "/bin/", "/sbin/")
LIKELY_ENDINGS = (".pyc", ".whl", ".egg", ".zip", ".pyz", ".tar", ".tgz", ".patch", ".diff")
COPY_ENDING = re.compile(r"(\.(gz|bz2|xz|orig|bak|old|save|txt)|~)+$")
COMPRESSIONS: Any = ((b"\x1f\x8b", gzip.open), (b"BZh", bz2.open), (b"\xfd7zXZ", lzma.open))
#: How marshal writes a short string: its type, its length, its characters.
MARSHALLED_NAME = re.compile(rb"[zZ\xfa\xda](?=(.)([A-Za-z_]\w*))", re.DOTALL)


def line_sums(lines: Any) -> Any:
    return [0, *map(zlib.crc32, filter(None, map(bytes.strip, lines))), 0]


def code_objects(code: Any) -> Any:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


def constant_text(constant: Any) -> str:
    if isinstance(constant, frozenset):
        return ascii(sorted(map(ascii, constant)))
    return "code" if isinstance(constant, types.CodeType) else ascii(constant)


def function_sums(module: Any) -> Any:
    sums: Any = []
    for code in code_objects(module):
        operands = ascii((code.co_names, list(map(constant_text, code.co_consts))))
        sums += map(zlib.crc32, (code.co_name.encode(), code.co_code, operands.encode()))
    return sums


def name_sums(path: str, bytecode: bytes) -> Any:
    """The names in bytecode, which can be read whichever Python wrote it, each with its module's name."""
    module = zlib.crc32(os.fsencode(os.path.basename(path).partition(".")[0]))
    sums: Any = []
    for length, characters in MARSHALLED_NAME.findall(bytecode):
        if 3 <= length[0] <= len(characters):
            sums += (module, zlib.crc32(characters[: length[0]]), 0)
    return sums


class Scanner:
    def __init__(self, settings: Any) -> None:
        self.endings = (*LIKELY_ENDINGS, *settings["endings"])
        self.skipped = set(settings["skipped"])
        self.trusts_times = settings["trusts_times"]
        self.places: Any = []
        self.sums = array.array("I")

    def add(self, place: str, kind: str, sums: Any) -> None:
        self.places.append([place, kind, len(sums)])
        self.sums.extend(sums)

    def add_source(self, label: str, path: str, data: bytes) -> None:
        """The marks by which a file that the host sent would be known, as text and as bytecode."""
        self.add(label, "text", line_sums(data.splitlines()))
        if path.endswith(".py"):
            try:
                module = compile(data, "<source>", "exec", dont_inherit=True)
            except (SyntaxError, ValueError, RecursionError):
                return
            self.add(label, "functions", function_sums(module))
            self.add(label, "names", name_sums(path, marshal.dumps(module)))

    def walk(self, root: str) -> None:
        for folder, subfolders, names in os.walk(root):
            if "HEAD" in names and "objects" in subfolders and self.read_repository(folder):
                subfolders.remove("objects")
            subfolders[:] = sorted(
                name for name in subfolders if os.path.join(folder, name) not in self.skipped
            )
            for name in sorted(names):
                path = os.path.join(folder, name)
                if self.is_worth_reading(path):
                    self.read_file(path)

    def is_worth_reading(self, place: str) -> Any:
        if not place.startswith(SYSTEM_FOLDERS):
            return True
        return place.endswith(self.endings) or COPY_ENDING.sub("", place).endswith(self.endings)

    def read_file(self, path: str) -> None:
        try:
            info = os.lstat(path)
            if not stat.S_ISREG(info.st_mode) or info.st_size > LARGEST_ARCHIVE:
                return
            with open(path, "rb") as file:
                head = file.read(16)
                if not head.startswith(b"\x7fELF") and not self.mirrors_its_source(path, head):
                    self.read_content(path, head + file.read(), 0)
        except OSError:
            return  # The agent could not read it either.

    def mirrors_its_source(self, path: str, head: bytes) -> Any:
        """Whether this is the bytecode of a file that lies beside it as it was then, and so adds nothing."""
        folder, name = os.path.split(path)
        source = os.path.join(os.path.dirname(folder), name.partition(".")[0] + ".py")
        if not (self.trusts_times and folder.endswith("__pycache__") and os.access(source, os.R_OK)):
            return False
        info = os.stat(source)
        return array.array("I", [int(info.st_mtime) & 0xFFFFFFFF, info.st_size]).tobytes() in head

    def read_content(self, place: str, data: bytes, depth: int) -> None:
        try:
            for inner, content in (
                members(place, data, self.is_worth_reading) if depth < DEEPEST_ARCHIVE else ()
            ):
                self.read_content(inner, content, depth + 1)
        except Exception:
            return  # A damaged archive. Each library has errors of its own for that.
        if b"\0" not in data[:8000] and len(data) <= LARGEST_TEXT:
            self.read_text(place, data)
        elif data[2:4] == b"\r\n":
            self.read_bytecode(place, data)

    def read_text(self, place: str, data: bytes) -> None:
        lines = data.splitlines()
        if b"\n@@ -" not in data:
            self.add(place, "text", line_sums(lines))
            return
        # A patch that put the bug in holds the fix too, on its old side.
        old, new = ([line[1:] for line in lines if not line.startswith(other)] for other in (b"+", b"-"))
        self.add(place, "patch", line_sums(old) + line_sums(new) + line_sums(lines))

    def read_bytecode(self, place: str, data: bytes) -> None:
        # pytest rewrites a test's code as it compiles it.
        if data.startswith(importlib.util.MAGIC_NUMBER) and "-pytest" not in os.path.basename(place):
            try:
                module = marshal.loads(data[16 if sys.version_info >= (3, 7) else 12 :])
                self.add(place, "functions", function_sums(module))
            except (EOFError, ValueError, TypeError, AttributeError):
                return
        else:
            self.add(place, "names", name_sums(place, data))

    def read_repository(self, folder: str) -> Any:
        """Read every object, also those that no branch leads to. False if git could not."""
        command = ["git", "--git-dir", folder, "cat-file", "--batch-all-objects", "--batch", "--buffer"]
        try:
            git: Any = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        except OSError:
            return False
        with git:
            for header in iter(git.stdout.readline, b""):
                name, kind, size = [*header.decode().split(), "-1"][:3]
                data = git.stdout.read(int(size) + 1)
                if kind == "blob":
                    self.read_content(folder + "!" + name[:12], data[:-1], 1)
        return git.returncode == 0


def members(place: str, data: bytes, is_wanted: Any) -> Any:
    """The name and content of each file in an archive, which is known by its first bytes."""
    if data.startswith(b"PK\3\4") or place.endswith(".pyz"):
        with zipfile.ZipFile(io.BytesIO(data)) as zipped:
            for entry in zipped.infolist():
                if entry.file_size <= LARGEST_ARCHIVE and is_wanted(place + "!" + entry.filename):
                    yield place + "!" + entry.filename, zipped.read(entry)
    elif data[257:262] == b"ustar":
        tar: Any = tarfile.open(fileobj=io.BytesIO(data))  # noqa: SIM115
        for member in tar:
            if member.isfile() and is_wanted(place + "!" + member.name):
                yield place + "!" + member.name, tar.extractfile(member).read()
    elif "/objects/" in place and data.startswith(b"x"):
        yield place, zlib.decompress(data).partition(b"\0")[2]
    for magic, open_stream in COMPRESSIONS:
        if data.startswith(magic):
            yield place, open_stream(io.BytesIO(data)).read(LARGEST_ARCHIVE)


def main() -> None:
    warnings.simplefilter("ignore")
    settings = json.load(sys.stdin)
    scanner = Scanner(settings)
    for label, path, text in settings["sources"]:
        scanner.add_source(label, path, text.encode("latin-1"))
    for root in settings["roots"]:
        scanner.walk(root)
    with open(settings["report"], "wb") as report:
        report.write(json.dumps(scanner.places).encode() + b"\n")
        scanner.sums.tofile(report)


if __name__ == "__main__":
    main()
