"""Reading a store that is a folder on the cluster, which this machine does not mount."""

import hashlib
import os
import shlex
import subprocess
from pathlib import Path

from filelock import FileLock

from engine.cluster import NoAnswer
from engine.cluster.ssh import SSH_FAILED, Login, gist
from engine.method import InputError
from engine.method.made import cache_folder
from engine.store import Store, StoreError
from engine.store.files import STORE_MARKER

_FILES_VANISHED = 24
_NO_FOLDER = 66


class StoreCopy(Store):
    """Records and curves are copied. Weights and kept files are empty files of the right size."""

    def __init__(self, folder: Path, original: str) -> None:
        super().__init__(str(folder))
        self._original = original

    def __str__(self) -> str:
        return self._original


def copy_store(login: Login, folder: str) -> StoreCopy:
    """Brings this machine's copy of the head's `folder` up to date."""
    original = f"{login.host}:{folder}"
    name = hashlib.sha256(f"{login.user}@{original}".encode()).hexdigest()[:16]
    copy = cache_folder() / "stores" / name
    copy.mkdir(parents=True, exist_ok=True)
    enter = f"cd {shlex.quote(folder.removeprefix('~/'))} 2>/dev/null || exit {_NO_FOLDER}"
    with FileLock(f"{copy}.lock"):
        if _rsync(login, enter, copy) == _NO_FOLDER:
            return StoreCopy(copy / "absent", original)
        # Listed after the records, so that every result finds the weights that it names.
        large = "-path './trials/*-weights.pt' -o -path './trials/*/file-*'"
        find = rf"find . -ignore_readdir_race \( {large} \) -printf '%s %P\n'"
        listing = _run([*login.ssh(), "--", login.host, f"{enter}; {find}"], (0,)).stdout
        for line in listing.decode().splitlines():
            size, _, path = line.partition(" ")
            if size.isdigit() and ".." not in path and (file := copy / path).parent.is_dir():
                file.touch()
                os.truncate(file, int(size))
    return StoreCopy(copy, original)


def _rsync(login: Login, enter: str, copy: Path) -> int:
    wanted = (STORE_MARKER, "sweeps/***", "drivers/***", "reruns/***", "trials/***")
    command = [
        *("rsync", "--recursive", "--times", "--ignore-times", "--compress", "--delete"),
        *("--rsh", " ".join("'" + word.replace("'", "''") + "'" for word in login.ssh())),
        *("--rsync-path", f"{enter}; rsync"),
        *(f"--exclude={name}" for name in ("*.part", "checkpoint.pt", "*-weights.pt", "file-*")),
        *(f"--include=/{name}" for name in wanted),
        *("--exclude=*", "--", f"{login.host}:./", str(copy)),
    ]
    return _run(command, (0, _FILES_VANISHED, _NO_FOLDER)).returncode


def _run(command: list[str], good: tuple[int, ...]) -> "subprocess.CompletedProcess[bytes]":
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    except FileNotFoundError:
        raise InputError(f"reading a cluster's store needs `{command[0]}`. Install it.") from None
    if done.returncode == SSH_FAILED:
        raise NoAnswer(gist(done.stderr.partition(b"rsync:")[0]))
    if done.returncode not in good:
        raise StoreError(f"cannot read the store on the head: {gist(done.stderr)}.")
    return done
