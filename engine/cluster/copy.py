"""Reading a store that is a folder on the cluster, which this machine does not mount."""

import hashlib
import os
import shlex
import subprocess
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePath

from filelock import FileLock

from engine.cluster import NoAnswer
from engine.cluster.ssh import SSH_FAILED, Login, gist
from engine.method import InputError
from engine.method.made import cache_folder
from engine.store import Store, StoreError
from engine.store.files import STORE_MARKER

_FILES_VANISHED = 24
_NO_FOLDER = 66


_LARGE = ("*-weights.pt", "file-*", "*.file-*")


class StoreCopy(Store):
    """Weights and trials' files are empty ones of the right size, until they are read."""

    is_copy = True

    def __init__(self, folder: Path, original: str, fetch: Callable[[list[str]], object]) -> None:
        super().__init__(str(folder))
        self._original, self._fetch = original, fetch

    def __str__(self) -> str:
        return self._original

    def read(self, path: str) -> bytes | None:
        self._fill([path])
        return super().read(path)

    def download(self, files: Mapping[str, tuple[int, Path]]) -> None:
        self._fill(files)
        super().download(files)

    def _fill(self, paths: Iterable[str]) -> None:
        if large := [path for path in paths if any(map(PurePath(path).match, _LARGE))]:
            self._fetch(large)


def copy_store(login: Login, folder: str) -> StoreCopy:
    """Brings this machine's copy of the head's `folder` up to date."""
    original = f"{login.host}:{folder}"
    name = hashlib.sha256(f"{login.user}@{original}".encode()).hexdigest()[:16]
    copy = cache_folder() / "stores" / name
    copy.mkdir(parents=True, exist_ok=True)
    enter = f"cd {shlex.quote(folder.removeprefix('~/'))} 2>/dev/null || exit {_NO_FOLDER}"

    def fetch(paths: list[str]) -> None:
        with FileLock(f"{copy}.lock"):
            _rsync(login, enter, copy, ["--files-from=-"], "\n".join(paths))

    wanted = (STORE_MARKER, "sweeps/***", "drivers/***", "reruns/***", "trials/***", "live/***")
    records = [
        *("--recursive", "--delete"),
        *(f"--exclude={name}" for name in ("*.part", "checkpoint.pt", *_LARGE)),
        *(f"--include=/{name}" for name in wanted),
        "--exclude=*",
    ]
    with FileLock(f"{copy}.lock"):
        if _rsync(login, enter, copy, records) == _NO_FOLDER:
            return StoreCopy(copy / "absent", original, fetch)
        # Listed after the records, so that every result finds the weights that it names.
        large = " -o ".join(f"-path './trials/*/{name}'" for name in _LARGE)
        find = rf"find . -ignore_readdir_race \( {large} \) -printf '%s %P\n'"
        listing = _run([*login.ssh(), "--", login.host, f"{enter}; {find}"], (0,)).stdout
        for line in listing.decode().splitlines():
            size, _, path = line.partition(" ")
            if size.isdigit() and ".." not in path and (file := copy / path).parent.is_dir():
                file.touch()
                os.truncate(file, int(size))
    return StoreCopy(copy, original, fetch)


def _rsync(login: Login, enter: str, copy: Path, which: list[str], listed: str = "") -> int:
    command = [
        *("rsync", "--times", "--ignore-times", "--compress", *which),
        *("--rsh", " ".join("'" + word.replace("'", "''") + "'" for word in login.ssh())),
        *("--rsync-path", f"{enter}; rsync"),
        *("--", f"{login.host}:./", str(copy)),
    ]
    return _run(command, (0, _FILES_VANISHED, _NO_FOLDER), listed).returncode


def _run(
    command: list[str], good: tuple[int, ...], given: str = ""
) -> "subprocess.CompletedProcess[bytes]":
    try:
        done = subprocess.run(command, input=given.encode(), capture_output=True)
    except FileNotFoundError:
        raise InputError(f"reading a cluster's store needs `{command[0]}`. Install it.") from None
    if done.returncode == SSH_FAILED:
        raise NoAnswer(gist(done.stderr.partition(b"rsync:")[0]))
    if done.returncode not in good:
        raise StoreError(f"cannot read the store on the head: {gist(done.stderr)}.")
    return done
