"""The rows of all of a config's files, as one table of numbers and classes."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from engine.method import InputError
from engine.methods.noisy_labels.data_keys import DataKeys
from engine.methods.noisy_labels.labelled import Column, Labelled, read_labelled
from engine.methods.noisy_labels.sheet import Sheet, columns_named
from engine.methods.tabular.columns import NOT_A_FEATURE, are_missing, categories

_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)

TRAIN, VAL, TEST = range(3)
_PARTS = {"": TRAIN, "val_": VAL, "test_": TEST}


@dataclass(frozen=True)
class Table:
    features: np.ndarray
    """[rows, columns]: float64, or bytes for pixels. A cell that is yet to be filled is NaN."""
    columns: list[str]
    labels: np.ndarray
    """[rows], as positions in `classes`."""
    classes: list[str] | list[int]
    parts: np.ndarray
    """[rows]: VAL or TEST for the rows of a file that was given as such, and otherwise TRAIN."""
    origins: pa.Table
    """Each row's `row` in its file, its `line` if that is text, and its `file` if one of many."""
    groups: np.ndarray | None = None
    skipped: dict[str, str] = field(default_factory=dict)
    """The columns that are not used, each with the reason."""
    incomplete: int = 0
    """How many of the files' rows had a cell left blank."""


def read_table(data: DataKeys) -> Table:
    pairs = data.pairs()
    files = [read_labelled(data, *pair) for pair in pairs]
    sheets = [file.sheet for file in files]
    sizes = [len(sheet) for sheet in sheets]
    aligned = [_aligned(sheet, sheets[0]) for sheet in sheets]
    features = aligned[0] if len(aligned) == 1 else np.concatenate(aligned)
    kept, incomplete = _rows_to_use(data, files, features)
    labels, classes = _coded([file.roles["label"] for file in files], kept, "label")
    parts = np.repeat([_PARTS[pair.prefix] for pair in pairs], sizes)[kept]
    owners = np.repeat(np.arange(len(files)), sizes)[kept]
    groups = None
    if data.group:
        groups, _ = _coded([file.roles["group"] for file in files], kept, "group")
    elif data.by_file and sum(not pair.prefix for pair in pairs) > 1:
        groups = owners
    table = Table(
        features if len(kept) == len(features) else features[kept],
        sheets[0].columns,
        labels,
        classes,
        parts,
        _origins(sheets).take(kept),
        groups,
        {name: reason for file in files for name, reason in file.skipped.items()},
        incomplete,
    )
    _refuse_false_classes(table, files, owners)
    return table


def _aligned(sheet: Sheet, first: Sheet) -> np.ndarray:
    """A file's features, in the first file's order of columns."""
    if sheet.columns == first.columns:
        return sheet.features
    for one, other in ((sheet, first), (first, sheet)):
        for name in one.columns:
            if len(columns_named(name, other.columns)) != 1:
                raise InputError(
                    f"{one.file} has the feature {name!r}, and {other.file} does not. All files "
                    "need the same columns.",
                    key="path",
                )
    return sheet.features[:, [columns_named(name, sheet.columns)[0] for name in first.columns]]


def _rows_to_use(
    data: DataKeys, files: Sequence[Labelled], features: np.ndarray
) -> tuple[np.ndarray, int]:
    """And how many are incomplete."""
    blank = np.isnan(features)
    incomplete = blank.any(1)
    if data.missing == "skip":
        for role in files[0].roles:
            incomplete |= are_missing(pa.concat_arrays([file.roles[role].text for file in files]))
    count = int(incomplete.sum())
    if data.missing == "refuse" and count:
        first = next(file.sheet.first_blank for file in files if file.sheet.first_blank)
        raise InputError(
            f"{first}. {count:,} of the {len(features):,} rows lack a number. Set data.missing to "
            f"skip them, or to fill them with the mean or a number. {NOT_A_FEATURE}",
            key="missing",
        )
    if data.missing != "skip":
        return np.arange(len(features)), count
    if incomplete.all():
        worst = files[0].sheet.columns[blank.sum(0).argmax()]
        raise InputError(
            f"every row has a blank cell, and column {worst!r} has the most. {NOT_A_FEATURE}",
            key="missing",
        )
    return np.flatnonzero(~incomplete), count


def _coded(
    columns: Sequence[Column], kept: np.ndarray, role: str
) -> tuple[np.ndarray, list[str] | list[int]]:
    starts = np.cumsum([0, *(len(column.sheet) for column in columns)])

    def place(row: int) -> str:
        file = int(np.searchsorted(starts, kept[row], side="right")) - 1
        return columns[file].place(kept[row] - starts[file])

    text = pa.concat_arrays([column.text for column in columns]).take(kept)
    try:
        return categories(text, place, role)
    except InputError as error:
        raise InputError(str(error), key="path") from None


def _origins(sheets: Sequence[Sheet]) -> pa.Table:
    columns = {"row": np.concatenate([np.arange(len(sheet)) for sheet in sheets])}
    if all(sheet.source.delimiter for sheet in sheets):
        columns["line"] = np.concatenate([sheet.places for sheet in sheets])
    if len(sheets) == 1:
        return pa.table(columns)
    root = os.path.commonpath([sheet.file for sheet in sheets])
    names = pa.array([str(sheet.file.relative_to(root)) for sheet in sheets])
    owners = np.repeat(np.arange(len(sheets)), [len(sheet) for sheet in sheets])
    return pa.table({"file": names.take(owners), **columns})


def _refuse_false_classes(table: Table, files: Sequence[Labelled], owners: np.ndarray) -> None:
    if len(table.classes) < 2:
        sheet, column = files[0].roles["label"]
        raise InputError(
            f"{sheet.file}: column {sheet.source.names[column]!r} holds the single class "
            f"{table.classes[0]!r}. Set data.label to a column with at least two.",
            key="label",
        )
    is_last = np.diff(owners, append=-1) != 0
    for code in np.setdiff1d(table.labels[is_last], table.labels[~is_last]):
        if _SUMMARY.fullmatch(str(name := table.classes[code])):
            row = int((table.labels == code).argmax())
            place = files[owners[row]].roles["label"].place(table.origins["row"][row].as_py())
            raise InputError(
                f"{place}: {name!r} looks like a summary of the rows above it, and not a class. "
                "Remove that row.",
                key="path",
            )
