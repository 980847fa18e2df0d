"""A user's own images or tracklets, listed in a table of path, identity, camera and split."""

import os
import re
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from engine.method import InputError, MissingData
from engine.methods.reid.layouts import image_names
from engine.methods.reid.samples import JUNK, Dataset, Sample
from engine.methods.tabular.columns import as_text, categories
from engine.methods.tabular.sources import Source, open_source, reading

_COLUMNS = ("path", "identity", "camera", "split")
_EXPONENT = re.compile(r"-?\d([.,]\d+)?[eE][+-]\d+")
_HEADER = "Its header must name the columns path, identity, camera and split, each once."


def read_table(file: Path | None, tracklets: bool) -> Dataset:
    """Reads the rows in order. A path, relative to the table, is an image or a folder of frames."""
    if file is None:
        raise InputError(f"set data.path to a CSV, TSV or Parquet file. {_HEADER}", "path")
    if not file.is_file():
        raise MissingData(
            f"there is no table at {file}. Put it there, or name the folder that holds it with "
            "--data-root or ENGINE_DATA.",
            "path",
        )
    with reading(file):
        return _dataset(_open(file), file.parent, tracklets)


def _open(file: Path) -> Source:
    try:
        return open_source(file, "identity", header=True)
    except InputError as error:
        if error.key == "label":
            raise InputError(f"there is no identity column. {_HEADER}") from None
        raise


def _dataset(source: Source, root: Path, tracklets: bool) -> Dataset:
    cells, places = _columns(source)
    people, seen_by = (_numbered(cells[name], places, name) for name in ("identity", "camera"))
    splits: dict[str, list[Sample]] = {"train": [], "query": [], "gallery": []}
    skipped: Counter[str] = Counter()
    listed: dict[str, dict[str, str]] = {}
    rows = zip(cells["path"].to_pylist(), cells["split"].to_pylist(), places, strict=True)
    for row, (written, split, place) in enumerate(rows):
        if (split := split.casefold()) not in splits:
            raise InputError(f"{place}: the split is {split!r}, not train, query or gallery.")
        if not written:
            raise InputError(f"{place}: the path is empty. Fill it in, or remove the row.")
        path = Path(os.path.normpath(root / written.replace("\\", "/")))
        for other, first in listed.setdefault(str(path), {}).items():
            if {split, other} != {"query", "gallery"}:
                raise InputError(
                    f"{place}: {written} is also on {first}. Only a query may be listed twice, "
                    "the second time in the gallery."
                )
        listed[str(path)][split] = place
        if people[row] == JUNK:
            skipped["junk"] += 1
        else:
            folder, names = _frames(path, tracklets, place, skipped)
            splits[split].append(Sample(people[row], seen_by[row], str(folder), "/".join(names)))
    for split, samples in splits.items():
        if not samples:
            raise InputError(f"no row has the split {split!r}. It needs train, query and gallery.")
    return Dataset(splits["train"], splits["query"], splits["gallery"], skipped)


def _columns(source: Source) -> tuple[dict[str, pa.Array], list[str]]:
    """The four columns as text, and what to call each row in a message."""
    names = [name.casefold() for name in source.names]
    for name in _COLUMNS:
        if names.count(name) != 1:
            raise InputError(f"it has the columns {', '.join(source.names)}. {_HEADER}")
    parts: dict[str, list[pa.Array]] = {name: [] for name in _COLUMNS}
    places: list[str] = []
    for block in source.blocks:
        here = [source.row_name(place) for place in block.places]
        for name, part in parts.items():
            part.append(as_text(block.columns[names.index(name)], partial(_at, here, name)))
        places += here
    if not places:
        raise InputError("there are no rows under the header.")
    return {name: pa.concat_arrays(part) for name, part in parts.items()}, places


def _at(places: list[str], column: str, row: int) -> str:
    return f"{places[row]}, column {column!r}"


def _numbered(cells: pa.Array, places: list[str], column: str) -> list[int]:
    """Numbers for a column's names, in natural order: cam2 comes before cam10."""
    codes, values = categories(cells, partial(_at, places, column), column)
    names = [str(value) for value in values]
    # Among numbers, `#REF!` or `−1` is a slip that would pass for one more person.
    words = [code for code, name in enumerate(names) if not re.fullmatch(r"-?\d+", name)]
    if 0 < len(words) < len(names) / 2 or any(_EXPONENT.fullmatch(names[code]) for code in words):
        raise InputError(
            f"{_at(places, column, int((codes == words[0]).argmax()))}: {names[words[0]]!r} is not "
            "a whole number in digits. Use such numbers throughout the column, or names throughout."
        )
    order = sorted(range(len(names)), key=lambda code: _natural(names[code]))
    numbers = np.argsort(order)
    if column == "identity" and str(JUNK) in names:
        numbers[names.index(str(JUNK))] = JUNK
    return numbers[codes].tolist()


def _natural(name: str) -> list[str | int]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", name))]


def _frames(
    path: Path, tracklets: bool, place: str, skipped: Counter[str]
) -> tuple[Path, list[str]]:
    if not path.exists():
        raise InputError(f"{place}: there is no {path}. A path is relative to the table's folder.")
    if path.is_dir() != tracklets:
        kind, setting = ("a file", "false") if tracklets else ("a folder", "true")
        raise InputError(
            f"{place}: {path} is {kind}. Every path is an image, or with data.tracklets a folder "
            f"of frames: mend the row, or set data.tracklets: {setting}."
        )
    if not tracklets:
        return path.parent, [path.name]
    if not (names := image_names(path, skipped)):
        raise InputError(f"{place}: {path} holds no images. Remove the row.")
    return path, names
