"""Hearing of every path that a trial names to the kernel, from native code and any child too.

A seccomp filter holds each such call until the parent of the trial's process has answered. That
needs Linux 5.5, and no other listener above it, which WSL 2 and some containers have.
"""

import ctypes
import errno
import fcntl
import os
import platform
import struct
import sys
from contextlib import suppress
from typing import NamedTuple

from engine.sandbox.startup.engine_watch import UNHEARD

OPEN, STAT, LOOK, ENTER, RUN, CHANGE, MAKE, REMOVE, RENAME, LINK, LEAVE = "osLdxcmrnhe"
"""`CHANGE` is of a file that stays, and `LEAVE` puts a process where its paths mean others."""

# Its number on x86-64 and on ARM, its kind, and its arguments: a folder's descriptor, a path,
# flags, the address of flags, or none in a call that follows no link.
_TABLE = (
    *(
        (257, 56, OPEN, "dpf"),
        (2, None, OPEN, "pf"),
        (85, None, OPEN, "p"),
        (437, 437, OPEN, "dpa"),
    ),
    *(
        (262, 79, STAT, "dp-f"),
        (332, 291, STAT, "dpf"),
        (4, None, STAT, "p"),
        (6, None, STAT, "pl"),
    ),
    *(
        (21, None, LOOK, "p"),
        (269, 48, LOOK, "dp"),
        (439, 439, LOOK, "dp"),
        (80, 49, ENTER, "p"),
        (81, 50, ENTER, "d"),
    ),
    *((89, None, LOOK, "p"), (267, 78, LOOK, "dp"), (59, 221, RUN, "p"), (322, 281, RUN, "dp")),
    *((number, None, CHANGE, "p") for number in (90, 92, 94, 132, 235)),
    *((76, 45, CHANGE, "p"), (188, 5, CHANGE, "p"), (189, 6, CHANGE, "p"), (190, 7, CHANGE, "d")),
    *((91, 52, CHANGE, "d"), (93, 55, CHANGE, "d"), (260, 54, CHANGE, "dp")),
    *((268, 53, CHANGE, "dp"), (452, 452, CHANGE, "dp"), (280, 88, CHANGE, "dp")),
    *((83, None, MAKE, "p"), (258, 34, MAKE, "dp"), (133, None, MAKE, "p"), (259, 33, MAKE, "dp")),
    *((88, None, MAKE, "-p"), (266, 36, MAKE, "-dp")),
    *((84, None, REMOVE, "p"), (87, None, REMOVE, "p"), (263, 35, REMOVE, "dp")),
    *((82, None, RENAME, "pp"), (264, 38, RENAME, "dpdp"), (316, 276, RENAME, "dpdp")),
    *((86, None, LINK, "pp"), (265, 37, LINK, "dpdp"), (161, 51, LEAVE, ""), (155, 41, LEAVE, "")),
)
_MACHINES = {"x86_64": (0, 0xC000003E, 317), "aarch64": (1, 0xC00000B7, 277)}
_COLUMN, _ARCHITECTURE, _SECCOMP = _MACHINES.get(platform.machine(), (0, 0, 0))
_CALLS = {n: row[2:] for row in _TABLE if isinstance(n := row[_COLUMN], int)}
_IO_URING = 425

_LOAD, _AND, _IF_EQUAL, _IF_ANY, _RETURN = 0x20, 0x54, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_NO_NEW_PRIVILEGES, _SET_FILTER = 38, 1
_KEEP_SPECULATION, _NEW_LISTENER, _IGNORE_SIGNALS = 4, 8, 32
_RECEIVE, _SEND, _SET_FLAGS, _CONTINUE, _SAME_CORE = 0xC0502100, 0xC0182101, 0x40082104, 1, 1
_WORKING_FOLDER, _OF_A_DESCRIPTOR = -100, 0x1000
_REQUEST, _ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_MOST_PROCESSES = 64
_ENCODING = sys.getfilesystemencoding()

NO_FOLLOWING = 0x100
SWITCH = "ENGINE_GUARD"
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class Call(NamedTuple):
    kind: str
    paths: list[tuple[str, str]]
    """Each as it was given, after the folder that a relative one starts from."""
    flags: int
    process: int

    @property
    def only_reads_a_file(self) -> bool:
        return self.kind == OPEN and not self.flags & (WRITING | os.O_DIRECTORY)


class Unavailable(Exception):
    """Its text says why the kernel cannot watch."""


def install() -> tuple[int, bool]:
    """In a process with one thread. Returns a `Listener`'s descriptor, and whether setuid works."""
    if os.environ.get(SWITCH) == "off":
        raise Unavailable(f"{SWITCH} is off")
    release = tuple(map(int, platform.release().split("-")[0].split(".")[:2]))
    if sys.platform != "linux" or not _ARCHITECTURE or release < (5, 5):
        raise Unavailable("that needs Linux 5.5")
    program = _program()
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    described = struct.pack("HP", len(program), ctypes.addressof(code))
    libc = ctypes.CDLL(None, use_errno=True)
    libc.syscall(_SECCOMP, _SET_FILTER, _NEW_LISTENER, struct.pack("HP", 1, 0))  # an empty filter
    if not (is_privileged := ctypes.get_errno() != errno.EACCES):
        libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    for newer in (_IGNORE_SIGNALS, 0):  # Linux 5.19 brought it
        flags = _KEEP_SPECULATION | _NEW_LISTENER | newer
        if (listener := libc.syscall(_SECCOMP, _SET_FILTER, flags, described)) >= 0:
            return int(listener), is_privileged
    raise Unavailable(f"seccomp answers: {os.strerror(ctypes.get_errno())}")


def _program() -> list[tuple[int, int, int, int]]:
    """A jump counts the instructions that it skips."""
    allow, notify = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _ARCHITECTURE), notify, (_LOAD, 0, 0, 0)]
    program += [(_IF_EQUAL, 0, 1, _IO_URING), (_RETURN, 0, 0, _FAIL | errno.ENOSYS)]
    for number, (kind, shape) in _CALLS.items():
        steps = [notify]
        if "f" in shape:
            flags = (_LOAD, 0, 0, 16 + 8 * shape.index("f"))
            if kind == STAT:
                steps = [flags, (_IF_ANY, 0, 1, _OF_A_DESCRIPTOR), allow, notify]
            else:
                told = (_AND, 0, 0, UNHEARD | os.O_ACCMODE | os.O_CREAT | os.O_TRUNC)
                steps = [flags, told, (_IF_EQUAL, 0, 1, UNHEARD), allow, notify]
        program += [(_IF_EQUAL, 0, len(steps), number), *steps]
    return [*program, allow]


class Listener:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._memories: dict[int, int] = {}
        self._folders: dict[int, str] = {}
        self._identity = 0
        with suppress(OSError):  # Linux 6.6 brought it
            fcntl.ioctl(descriptor, _SET_FLAGS, _SAME_CORE)

    def receive(self) -> Call | None:
        """The call that waits, if its process still lives. It waits on until `answer`."""
        try:
            fcntl.ioctl(self.descriptor, _RECEIVE, request := bytearray(80))
        except OSError:
            return None
        self._identity, process, _, number, architecture, _, *values = _REQUEST.unpack(request)
        kind, shape = _CALLS[number] if architecture == _ARCHITECTURE else (LEAVE, "")
        paths, flags = [], os.O_WRONLY | os.O_TRUNC if shape == "p" and kind == OPEN else 0
        folder = _WORKING_FOLDER
        try:
            for letter, value in zip(shape, values, strict=False):
                if letter == "p":
                    paths.append(self._path(process, folder, value))
                elif letter == "d":
                    folder = (value + 2**31) % 2**32 - 2**31
                elif letter == "f":
                    flags = value & 0xFFFFFFFF
                elif letter == "l":
                    flags = NO_FOLLOWING
                elif letter == "a":
                    flags = int.from_bytes(self._read(process, value, 4), sys.byteorder)
            if shape == "d":
                paths.append(self._path(process, folder, 0))
        except PermissionError:
            kind = LEAVE
        except OSError:  # it has ended, or the call will fail by itself
            self.answer()
            return None
        if kind in (RUN, ENTER):  # its memory or its working folder is about to be another
            self.forget()
        return Call(kind, paths, flags, process)

    def answer(self, error: int = 0) -> None:
        try:
            answer = _ANSWER.pack(self._identity, 0, -error, 0 if error else _CONTINUE)
            fcntl.ioctl(self.descriptor, _SEND, answer)
        except OSError:
            pass

    def forget(self) -> None:
        """Process numbers are used again."""
        self._folders.clear()
        while self._memories:
            os.close(self._memories.popitem()[1])

    def close(self) -> None:
        self.forget()
        os.close(self.descriptor)

    def _path(self, process: int, folder: int, address: int) -> tuple[str, str]:
        given, found, _ = self._read(process, address, 256).partition(b"\0") if address else _NONE
        if not found:
            given = self._read(process, address, 4096).partition(b"\0")[0]
        path = given.decode(_ENCODING, "surrogateescape")
        if path[:1] == "/":
            return "", path
        if folder != _WORKING_FOLDER:
            return os.readlink(f"/proc/{process}/fd/{folder}"), path
        if process not in self._folders:
            self._folders[process] = os.readlink(f"/proc/{process}/cwd")
        return self._folders[process], path

    def _read(self, process: int, address: int, size: int) -> bytes:
        if process in self._memories and (read := os.pread(self._memories[process], size, address)):
            return read
        if process in self._memories or len(self._memories) >= _MOST_PROCESSES:
            self.forget()
        self._memories[process] = os.open(f"/proc/{process}/mem", os.O_RDONLY)
        return os.pread(self._memories[process], size, address)


_NONE = b"", b"\0", b""
