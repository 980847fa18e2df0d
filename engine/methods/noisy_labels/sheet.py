"""One file of a table: which of its columns are features, and their numbers."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from engine.method import InputError, nearest
from engine.methods.noisy_labels.alphapose import BOOKKEEPING, KEYPOINTS
from engine.methods.noisy_labels.data_keys import DataKeys
from engine.methods.tabular.columns import Numbers, as_text
from engine.methods.tabular.sources import Source

_UNNAMED = re.compile(r"|unnamed: \d+(\.\d+)?|__index_level_\d+__", re.IGNORECASE)


class Sheet:
    """Read block by block, so that memory holds a file's numbers and never all of its text."""

    def __init__(
        self,
        file: Path,
        source: Source,
        as_numbers: Sequence[int],
        as_texts: Collection[int],
        decimal: str | None,
    ) -> None:
        self.file, self.source = file, source
        self.columns = [source.names[column] for column in as_numbers]
        numbers = Numbers(decimal, source.delimiter)
        blocks, places = [], []
        texts: dict[int, list[pa.Array]] = {column: [] for column in as_texts}
        for cells, here in source.blocks:
            values = [numbers.convert(cells[c], partial(self._at, c, here)) for c in as_numbers]
            blocks.append(np.stack(values, axis=1) if values else np.empty((len(here), 0)))
            places.append(here)
            for column, parts in texts.items():
                parts.append(as_text(cells[column], partial(self._at, column, here)))
        if not sum(map(len, places)):
            raise InputError("there are no rows under the header.")
        numbers.refuse_doubt()
        self.features, self.places = np.concatenate(blocks), np.concatenate(places)
        """A missing number is NaN."""
        self.texts = {column: pa.concat_arrays(parts) for column, parts in texts.items()}
        self.first_blank = numbers.first_blank and f"{file}: {numbers.first_blank}"

    def __len__(self) -> int:
        return len(self.places)

    def place(self, column: int, row: int) -> str:
        return f"{self.file}: {self._at(column, self.places, row)}"

    def _at(self, column: int, places: np.ndarray, row: int) -> str:
        return f"{self.source.row_name(places[row])}, column {self.source.names[column]!r}"


def feature_columns(
    source: Source, taken: Collection[int], data: DataKeys
) -> tuple[list[int], dict[str, str]]:
    """The features' places, and the names of the columns that are skipped, with the reasons."""
    names = source.names
    dropped = {find_column(name, names, "drop") for name in data.drop}
    imported = set(KEYPOINTS) <= {name.casefold() for name in names}
    used, skipped = [], {}
    for column, name in enumerate(names):
        if column in taken:
            continue
        if column in dropped:
            skipped[name] = "listed in data.drop"
        elif is_index(source, column):
            skipped[name or f"column {column + 1}"] = "an index, or a column without a name"
        elif imported and name.casefold() in BOOKKEEPING:
            skipped[name] = "says where an imported skeleton came from"
        else:
            used.append(column)
    if not used:
        raise InputError("no column is left to be a feature.")
    ((name, count),) = Counter(names[column] for column in used).most_common(1)
    if count > 1:
        raise InputError(f"{count} columns are named {name!r}. Rename all but one.")
    return used, skipped


def is_index(source: Source, column: int) -> bool:
    name = source.names[column]
    return bool(_UNNAMED.fullmatch(name)) or name in source.index_columns


def columns_named(wanted: str, names: Sequence[str]) -> list[int]:
    """Those of this name, or failing that, of this name in another letter case."""
    wanted = wanted.strip()
    found = [column for column, name in enumerate(names) if name == wanted]
    return found or [c for c, name in enumerate(names) if name.casefold() == wanted.casefold()]


def find_column(wanted: str, names: Sequence[str], key: str) -> int:
    if not (found := columns_named(wanted, names)):
        hint = nearest(wanted, names)
        raise InputError(f"there is no column {wanted!r}, which data.{key} names. {hint}", key=key)
    if len(found) > 1:
        raise InputError(f"{len(found)} columns are named {wanted!r}. Rename all but one.", key=key)
    return found[0]
