"""Reading a table: which columns are the label, the group and the features."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from engine.method import InputError, nearest
from engine.methods.noisy_labels.alphapose import BOOKKEEPING, KEYPOINTS
from engine.methods.tabular.columns import Numbers, as_text, categories
from engine.methods.tabular.sources import Source, open_source, reading

_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)
_UNNAMED = re.compile(r"|unnamed: \d+(\.\d+)?|__index_level_\d+__", re.IGNORECASE)

TRAIN, VAL, TEST = range(3)


@dataclass(frozen=True)
class Table:
    features: np.ndarray
    """[rows, columns]: float64, or bytes for pixels."""
    columns: list[str]
    labels: np.ndarray
    """[rows], as positions in `classes`."""
    classes: list[str] | list[int]
    groups: np.ndarray | None = None
    lines: np.ndarray | None = None
    """Each row's line, if the file is text."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The columns that are not used, each with the reason."""
    parts: np.ndarray | None = None
    """TRAIN, VAL or TEST for each row, if some came in files of their own."""


def read_table(
    path: Path,
    label: str = "label",
    group: str | None = None,
    drop: Sequence[str] = (),
    decimal: str | None = None,
) -> Table:
    """Reads a file block by block, so that memory holds its numbers and never all of its text."""
    with reading(path):
        return _read(open_source(path, label), label, group, drop, decimal)


def _read(
    source: Source, label: str, group: str | None, drop: Sequence[str], decimal: str | None
) -> Table:
    names = source.names
    roles = {"label": _find(label, names, "label")}
    if group is not None:
        roles["group"] = _find(group, names, "group")
        if roles["group"] == roles["label"]:
            raise InputError("data.group must be another column than data.label.", key="group")
    used, skipped = _features(source, set(roles.values()), drop)

    def place(column: int, places: np.ndarray, row: int) -> str:
        return f"{source.row_name(places[row])}, column {names[column]!r}"

    numbers = Numbers(decimal, source.delimiter)
    blocks, block_places = [], []
    texts: dict[str, list[pa.Array]] = {role: [] for role in roles}
    for cells, places in source.blocks:
        values = [numbers.convert(cells[c], partial(place, c, places)) for c in used]
        blocks.append(np.stack(values, axis=1))
        block_places.append(places)
        for role, column in roles.items():
            texts[role].append(as_text(cells[column], partial(place, column, places)))
    if not sum(map(len, blocks)):
        raise InputError("there are no rows under the header.")
    numbers.refuse_doubt()
    places = np.concatenate(block_places)
    coded = {
        role: categories(pa.concat_arrays(texts[role]), partial(place, column, places), role)
        for role, column in roles.items()
    }
    labels, classes = coded["label"]
    if len(classes) < 2:
        raise InputError(
            f"column {names[roles['label']]!r} holds the single class {classes[0]!r}. Set "
            "data.label to a column with at least two.",
            key="label",
        )
    last = classes[labels[-1]]
    if _SUMMARY.fullmatch(str(last)) and (labels == labels[-1]).sum() == 1:
        raise InputError(
            f"{place(roles['label'], places, -1)}: {last!r} looks like a summary of the rows above "
            "it, and not a class. Remove that row."
        )
    return Table(
        np.concatenate(blocks),
        [names[column] for column in used],
        labels,
        classes,
        coded["group"][0] if group is not None else None,
        places if source.delimiter else None,
        skipped,
    )


def _features(
    source: Source, taken: set[int], drop: Sequence[str]
) -> tuple[list[int], dict[str, str]]:
    names = source.names
    dropped = {_find(name, names, "drop") for name in drop}
    imported = set(KEYPOINTS) <= {name.casefold() for name in names}
    used, skipped = [], {}
    for column, name in enumerate(names):
        if column in taken:
            continue
        if column in dropped:
            skipped[name] = "listed in data.drop"
        elif _UNNAMED.fullmatch(name) or name in source.index_columns:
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


def _find(wanted: str, names: Sequence[str], key: str) -> int:
    """The column of this name, or failing that, of this name in another letter case."""
    wanted = wanted.strip()
    found = [column for column, name in enumerate(names) if name == wanted]
    found = found or [c for c, name in enumerate(names) if name.casefold() == wanted.casefold()]
    if not found:
        hint = nearest(wanted, names)
        raise InputError(f"there is no column {wanted!r}, which data.{key} names. {hint}", key=key)
    if len(found) > 1:
        raise InputError(f"{len(found)} columns are named {wanted!r}. Rename all but one.", key=key)
    return found[0]
