"""An archive that stands for a folder of data: `Market-1501.zip` for `Market-1501`."""

import os
import tarfile
import zipfile
import zlib
from pathlib import Path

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
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(draft)
        else:
            with tarfile.open(archive) as tarred:
                tarred.extractall(draft, filter="data")
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"cannot unpack {source} ({error}). Upload it again.") from None
    names = [name for name in os.listdir(draft) if not is_stray(name)]  # noqa: PTH208
    inner = draft / folder.name
    folder.parent.mkdir(parents=True, exist_ok=True)
    (inner if names == [folder.name] and inner.is_dir() else draft).rename(folder)
