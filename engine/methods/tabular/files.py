"""The tables that a file, a folder, a glob or a list of these stands for."""

import glob
from collections.abc import Sequence
from pathlib import Path

from engine.method import MissingData, is_stray

PARQUET = (".parquet", ".pq")
TEXT = (".csv", ".tsv", ".tab")


def table_files(paths: Path | Sequence[Path], key: str) -> list[Path]:
    """In the list's order, and by name within a folder or a glob. `key` is blamed for a lack."""
    files = []
    for path in map(Path, [paths] if isinstance(paths, Path) else paths):
        if not (found := _matches(path)):
            raise MissingData(
                f"there is no table at {path}. Put it there, or name the folder that holds it "
                "with --data-root or ENGINE_DATA.",
                key=key,
            )
        files += found
    return files


def _matches(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        found = [one for one in path.rglob("*") if one.suffix.lower() in PARQUET + TEXT]
        found = [one for one in found if not any(map(is_stray, one.relative_to(path).parts))]
    else:
        found = [*map(Path, glob.glob(str(path), recursive=True))]  # noqa: PTH207 - it is absolute
    return sorted(one for one in found if one.is_file() and not is_stray(one.name))
