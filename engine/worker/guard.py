"""Hearing of every file that a trial opens for writing, from native code and any child too.

A seccomp filter holds such a call until the owner of the trial's process has seen its path. That
needs Linux 5.5, and no privilege. Where it does not work, a trial gets copies in place of links.
"""

import ctypes
import fcntl
import os
import platform
import select
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class _Calls(NamedTuple):
    architecture: int
    seccomp: int
    openat: int
    truncate: int
    open: int = 2**31
    creat: int = 2**31


_CALLS = {
    "x86_64": _Calls(0xC000003E, 317, 257, 76, 2, 85),
    "aarch64": _Calls(0xC00000B7, 277, 56, 45),
}.get(platform.machine() if sys.platform == "linux" else "")

_LOAD, _IF_EQUAL, _IF_ANY, _JUMP, _RETURN = 0x20, 0x15, 0x45, 0x05, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_NO_NEW_PRIVILEGES, _SET_FILTER = 38, 1
_KEEP_SPECULATION, _NEW_LISTENER, _IGNORE_SIGNALS = 4, 8, 32
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_WORKING_FOLDER = -100


def install() -> int | None:
    """In a process with one thread. Returns the descriptor that `serve` needs."""
    if _CALLS is None or tuple(map(int, platform.release().split("-")[0].split(".")[:2])) < (5, 5):
        return None
    # A jump counts the instructions that it skips. An exclusive create cannot meet a link, and
    # shared memory, which a DataLoader makes for every batch, is one.
    program = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 0, 11, _CALLS.architecture),
        (_LOAD, 0, 0, 0),
        (_IF_EQUAL, 8, 0, _CALLS.truncate),
        (_IF_EQUAL, 7, 0, _CALLS.creat),
        (_IF_EQUAL, 0, 2, _CALLS.open),
        (_LOAD, 0, 0, 24),
        (_JUMP, 0, 0, 2),
        (_IF_EQUAL, 0, 4, _CALLS.openat),
        (_LOAD, 0, 0, 32),
        (_IF_ANY, 2, 0, os.O_EXCL),
        (_IF_ANY, 0, 1, os.O_WRONLY | os.O_RDWR),
        (_RETURN, 0, 0, _NOTIFY),
        (_RETURN, 0, 0, _ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    described = struct.pack("HP", len(program), ctypes.addressof(code))
    libc = ctypes.CDLL(None)
    libc.prctl(_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    for newer in (_IGNORE_SIGNALS, 0):  # Linux 5.19 brought it
        flags = _KEEP_SPECULATION | _NEW_LISTENER | newer
        if (listener := libc.syscall(_CALLS.seccomp, _SET_FILTER, flags, described)) >= 0:
            return int(listener)
    return None


def try_out() -> None:
    """In the guarded process. A guard that works hears of `os.devnull`."""
    os.close(os.open(os.devnull, os.O_WRONLY))


def serve(listener: int, before_writing: Callable[[str, int], None]) -> None:
    """Calls `before_writing(path, flags)` from a thread, until the last guarded process ends."""
    threading.Thread(target=_serve, args=(listener, before_writing), daemon=True).start()


def _serve(listener: int, before_writing: Callable[[str, int], None]) -> None:
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    while poll.poll()[0][1] & select.POLLIN:
        with suppress(OSError):  # the caller has been killed
            fcntl.ioctl(listener, _RECEIVE, request := bytearray(80))
            identity, pid, _, call, _, _, *arguments = struct.unpack("QIIiIQ6Q", request)
            with suppress(Exception):  # whatever happens, the call must go on
                before_writing(*_opened(pid, call, arguments))
            fcntl.ioctl(listener, _SEND, struct.pack("QqiI", identity, 0, 0, _CONTINUE))
    os.close(listener)


def _opened(pid: int, call: int, arguments: list[int]) -> tuple[str, int]:
    assert _CALLS is not None
    start = "cwd"
    if (
        call == _CALLS.openat
        and (folder := ctypes.c_int(arguments.pop(0)).value) != _WORKING_FOLDER
    ):
        start = f"fd/{folder}"
    flags = {_CALLS.creat: os.O_TRUNC, _CALLS.truncate: os.O_WRONLY}.get(call, arguments[1])
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        path = os.fsdecode(os.pread(memory.fileno(), 4096, arguments[0]).partition(b"\0")[0])
    return str(
        path if path.startswith("/") else Path(f"/proc/{pid}/{start}").readlink() / path
    ), flags
