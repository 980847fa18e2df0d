"""Data that a config names: where it lies, and a digest of what it holds."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PosixPath
from typing import Any

from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema

from engine.method.errors import InputError, MissingData
from engine.method.made import Made, cache_folder


class DataPath(PosixPath):
    """A config field that names a file or folder of data.

    A trial's key holds its contents, not its place. It starts at the data root, which is
    `--data-root`, `ENGINE_DATA` or `./data`, and may be a bucket. Digests are cached in
    `~/.cache/engine`, so unchanged data is read once.

    >>> class Config(engine.Config):
    ...     table: engine.DataPath = "digits.csv"  # ./data/digits.csv, or under --data-root
    """

    given: Path
    """The path before it was resolved."""

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: Any, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        def resolve(path: Path, info: core_schema.ValidationInfo) -> DataPath:
            root = (info.context or {}).get("data_root") or default_data_root()
            if callable(root):
                resolved = cls(root(path))
            else:  # a bucket's data has its real place only in a plan
                folder = cache_folder() / "data" if is_uri(root) else Path(root).expanduser()
                resolved = cls(folder.absolute() / path.expanduser())
            resolved.given = Path(path)
            return resolved

        return core_schema.with_info_after_validator_function(resolve, handler(Path))


def is_uri(root: Path | str) -> bool:
    return "://" in str(root)


def default_data_root() -> Path | str:
    root = os.environ.get("ENGINE_DATA") or "data"
    return root if is_uri(root) else Path(root)


def full_data_root(given: Path | str | None) -> Path | str:
    """A folder's absolute path, or a bucket's URI."""
    root = given or default_data_root()
    return root if is_uri(root) else Path(root).expanduser().absolute()


def is_stray(name: str) -> bool:
    """Whether a file or folder of this name is a file manager's or a tool's, and not data."""
    return name.startswith("._") or name.lower() in {
        ".ds_store", ".git", ".ipynb_checkpoints", "__macosx", "__pycache__", "desktop.ini",
        "thumbs.db",
    }  # fmt: skip


def digest_path(path: Path, makers: Iterable[str] = ()) -> str:
    """A digest of a file's bytes, or of all files in a folder with their names."""
    if path.is_file():
        return digest_files([("", path)])
    if not path.is_dir():
        raise MissingData(
            f"there is no data at {path}. Put it there, or name the folder that holds it with "
            "--data-root or ENGINE_DATA."
        )
    return digest_files(files_in(path, makers))


def files_in(path: Path, makers: Iterable[str] = ()) -> list[tuple[str, Path]]:
    """A folder's files of data at any depth, each with its path from the folder.

    A cache that a trial of the methods `makers` wrote there is none of them.
    """
    files, made, real = [], Made(makers), path.resolve()
    for folder, subfolders, names in os.walk(path := path.absolute(), followlinks=True):
        subfolders[:] = [name for name in subfolders if not is_stray(name)]
        files += [Path(folder, name) for name in names if not is_stray(name)]
    start = len(str(path)) + 1
    labelled = ((str(file)[start:], file) for file in files)
    return [(label, file) for label, file in labelled if f"{real}/{label}" not in made]


def digest_files(files: Iterable[tuple[str, str | Path]]) -> str:
    """A digest of (label, file) pairs, in any order: of the labels and the files' bytes.

    The answer is remembered under the files' sizes and times, so unchanged data is read once.
    """
    pairs = sorted((label, os.fspath(file)) for label, file in files)
    try:
        listing = hashlib.sha256()
        for label, file in pairs:
            stat = os.stat(file)  # noqa: PTH116 - a Path per file is slow for a million frames
            seen = (label, file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            listing.update(repr(seen).encode())
        memo = cache_folder() / "digests" / listing.hexdigest()
        with suppress(OSError):
            if len(known := memo.read_text()) == 64:
                return known
        contents = hashlib.sha256()
        for label, file in pairs:
            with Path(file).open("rb") as stream:
                contents.update(os.fsencode(label) + b"\0")
                contents.update(hashlib.file_digest(stream, "sha256").digest())
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}.") from None
    with suppress(OSError):
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.write_text(contents.hexdigest())
    return contents.hexdigest()
