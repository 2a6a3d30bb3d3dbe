"""The few system calls that Python has no function for."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import struct

_SET_DUMPABLE, _SET_NAME = 4, 15
_CAPABILITY_VERSION = 0x20080522
_SET_SECCOMP, _NO_NEW_PRIVILEGES, _FILTER_MODE = 22, 38, 2

#: The numbers of add_key, request_key, keyctl and prlimit64.
_CALLS = {"x86_64": (248, 249, 250, 302), "aarch64": (217, 218, 219, 261)}
_MEMFD_CREATE = {"x86_64": 319, "aarch64": 279}
_CLOSE_ON_EXEC = 1
#: Positions in the array of `capget`, which has three sets for the low 32 bits, then three for the high.
_EFFECTIVE, _PERMITTED, _INHERITABLE, _INHERITABLE_HIGH = 0, 1, 2, 5


class Kernel:
    """The C library."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0)
        self._capabilities = (ctypes.c_uint32 * 6)()
        self._libc.capget(self._header, self._capabilities)

    def _prctl(self, option: int, value: int, more: int = 0) -> int:
        return int(self._libc.prctl(option, *map(ctypes.c_ulong, (value, more, 0, 0))))

    def seal(self, name: bytes) -> None:
        """Hide this process's memory and descriptors from its own user, and pass no capability on."""
        self._rename(name)
        # Clearing the inheritable set also clears the ambient one.
        self._capabilities[_INHERITABLE] = self._capabilities[_INHERITABLE_HIGH] = 0
        self.use_capabilities(True)
        if self._prctl(_SET_DUMPABLE, 0):
            raise OSError(ctypes.get_errno(), "prctl failed")

    def unseal(self) -> None:
        """Give a forked child its files in /proc back."""
        self._prctl(_SET_DUMPABLE, 1)

    def use_capabilities(self, used: bool) -> None:
        """Take up or lay aside the capabilities that let the guest ignore a file's permissions."""
        self._capabilities[_EFFECTIVE] = self._capabilities[_PERMITTED] if used else 0
        self._libc.capset(self._header, self._capabilities)

    def filter_calls(self) -> None:
        """Refuse what no namespace keeps apart: the host user's keyrings, and the guest's own limits."""
        if os.uname().machine not in _CALLS:
            return
        *keys, prlimit = _CALLS[os.uname().machine]
        load, jump_if, answer = 0x20, 0x15, 0x06
        program = [  # Each is (operation, steps to skip if true, steps to skip if false, operand).
            (load, 0, 0, 0),  # The call's number.
            *((jump_if, 5 - place, 0, call) for place, call in enumerate(keys)),
            (jump_if, 0, 3, prlimit),
            (load, 0, 0, 16),  # Its first argument.
            (jump_if, 0, 1, 1),
            (answer, 0, 0, 0x00050000 | errno.EPERM),
            (answer, 0, 0, 0x7FFF0000),  # Allowed.
        ]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
        header = ctypes.create_string_buffer(struct.pack("HP", len(program), ctypes.addressof(code)))
        self._prctl(_NO_NEW_PRIVILEGES, 1)
        self._prctl(_SET_SECCOMP, _FILTER_MODE, ctypes.addressof(header))

    def trim(self) -> None:
        """Give back the memory that compiling the guest took."""
        with contextlib.suppress(AttributeError):  # Only glibc has it.
            self._libc.malloc_trim(0)

    def _rename(self, name: bytes) -> None:
        # Otherwise an agent's `pgrep -f python` would find the guest.
        text = ctypes.create_string_buffer(name)
        self._prctl(_SET_NAME, ctypes.addressof(text))
        with contextlib.suppress(OSError, ValueError):
            fields = read("/proc/self/stat").rpartition(b")")[2].split()
            start, end = map(int, fields[45:47])  # Where the command line lies in memory.
            if end - start > len(name):
                ctypes.memmove(start, name.ljust(end - start, b"\0"), end - start)


def nameless_file() -> int:
    """`os.memfd_create`, which conda's Python lacks, as it is built against an old C library."""
    number = _MEMFD_CREATE.get(os.uname().machine)
    if number is None:
        return os.memfd_create("input")
    call = ctypes.CDLL(None, use_errno=True).syscall
    descriptor: int = call(ctypes.c_long(number), b"input", ctypes.c_long(_CLOSE_ON_EXEC))
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def read(path: str) -> bytes:
    """A small file of /proc, or nothing if it is gone."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(descriptor, 65536)
    except OSError:
        return b""
    finally:
        os.close(descriptor)
