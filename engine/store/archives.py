"""An archive that stands for a folder of data: `Market-1501.zip` for `Market-1501`."""

import os
import shutil
import tarfile
import zipfile
import zlib
from functools import cache
from pathlib import Path
from typing import IO, Any

from engine.method import InputError, is_stray
from engine.method.data import files_in

SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


def folder_of(name: str) -> str | None:
    """The folder that a file of this name stands for, if it is an archive."""
    return next((name.removesuffix(end) for end in SUFFIXES if name.endswith(end)), None)


def pack(folder: Path, archive: Path) -> int:
    """Writes a zip of the files that would be in the folder's key, and returns how many."""
    files = files_in(folder)
    # Images and Parquet are compressed already, and every node would pay for inflating them.
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_STORED, strict_timestamps=False) as zipped:
        for label, file in sorted(files):
            zipped.write(file, f"{folder.name}/{label}")
    return len(files)


def unpack(archive: Path, folder: Path, source: str) -> None:
    """Makes `folder`, of the archive's one folder of that name, or else of all that it holds."""
    draft = archive.with_name("unpacked")
    draft.mkdir()
    try:
        if source.endswith(".zip"):
            _unzip(archive, draft)
        else:
            with _Tar.open(archive) as tarred:
                tarred.extractall(draft, filter="data")
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"cannot unpack {source} ({error}). Upload it again.") from None
    names = [name for name in os.listdir(draft) if not is_stray(name)]  # noqa: PTH208
    inner = draft / folder.name
    folder.parent.mkdir(parents=True, exist_ok=True)
    (inner if names == [folder.name] and inner.is_dir() else draft).rename(folder)


def _unzip(archive: Path, folder: Path) -> None:
    make = cache(lambda path: Path(path).mkdir(parents=True, exist_ok=True))
    with zipfile.ZipFile(archive) as zipped:
        for member in zipped.infolist():
            parts = (part for part in member.filename.split("/") if part not in ("", ".", ".."))
            path = "/".join((str(folder), *parts))
            make(path if member.is_dir() else path.rpartition("/")[0])
            if not member.is_dir():
                _create(path, zipped.open(member))


class _Tar(tarfile.TarFile):
    def makefile(self, tarinfo: tarfile.TarInfo, targetpath: Any) -> None:
        if content := self.extractfile(tarinfo):
            _create(targetpath, content)


def _create(path: str, content: IO[bytes]) -> None:
    """Exclusively, since a trial's process waits for its guard at any other open for writing."""
    if os.access(path, os.F_OK):  # an archive may hold a name twice
        Path(path).unlink()
    with content, open(path, "xb") as file:  # noqa: PTH123 - a Path for each is slow
        shutil.copyfileobj(content, file)
