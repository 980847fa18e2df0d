"""The split. Test rows come from `data.split_seed`, and validation rows from the trial's seed.

Either may instead be given, as a file of their own.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from engine.method import InputError
from engine.methods.noisy_labels.data_keys import DataKeys
from engine.methods.noisy_labels.table import TEST, TRAIN, VAL, Table


class Split(NamedTuple):
    """Sorted row numbers, and what is taken from each feature and what it is then divided by."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    mean: np.ndarray
    scale: np.ndarray


class Dataset:
    """A table whose test rows are set aside. If it can be built, any seed can split the rest."""

    def __init__(self, table: Table, data: DataKeys) -> None:
        self.table, self._data = table, data
        rng = np.random.default_rng(data.split_seed)
        self._groups = np.arange(len(table.labels)) if table.groups is None else table.groups
        rows, self._val, self._test = (np.flatnonzero(table.parts == p) for p in (TRAIN, VAL, TEST))
        if data.balance is not None:
            rows = rows[balanced(table.labels[rows], data.balance, rng)]
        self._draws_val = data.val_rows != 0 and not data.val_path
        draws_test = data.format != "mnist" and not data.test_path
        self._refuse_too_few(rows, draws_test)
        if draws_test:
            # The draw is told that there is one class, so that no label decides what is tested.
            tested = hold_out(self._groups[rows], np.zeros_like(rows), len(rows) / 10, rng)
            rows, self._test = rows[~tested], rows[tested]
        self.rest = rows
        """The rows that a seed may train on."""
        if (data.val_rows or 0) >= len(rows):
            raise InputError(f"only {len(rows):,} rows are outside the test set.", key="val_rows")
        self._refuse_untrained_classes(draws_test)
        self.fill = self._fill_blanks()
        """What stands for a missing number in each column, if anything does."""
        self.split = lru_cache(maxsize=16)(self._split)
        self.split(0)

    @property
    def _unit(self) -> str:
        return "row" if self.table.groups is None else "group" if self._data.group else "file"

    def _error(self, message: str) -> InputError:
        if self._unit == "file":
            message += " If a file's rows may be split up, set data.by_file: false."
        return InputError(message, key="group" if self._data.group else "path")

    def _refuse_too_few(self, rows: np.ndarray, draws_test: bool) -> None:
        for key, own in (("path", rows), ("val_path", self._val), ("test_path", self._test)):
            if getattr(self._data, key) and not len(own):
                raise InputError("every row of it has a blank cell.", key)
        drawn = ["training", *["validation"] * self._draws_val, *["test"] * draws_test]
        if (count := len(np.unique(self._groups[rows]))) < len(drawn):
            raise self._error(
                f"{', '.join(drawn[:-1])} and {drawn[-1]} need a {self._unit} each, and there are "
                f"only {count}."
            )

    def _refuse_untrained_classes(self, draws_test: bool) -> None:
        labels = self.table.labels
        for key, rows in (("val_path", self._val), ("test_path", self._test)):
            for code in np.setdiff1d(labels[rows], labels[self.rest]):
                name = self.table.classes[code]
                if key == "val_path" or not draws_test:
                    raise InputError(f"it has class {name!r}, and no training row does.", key)
                raise self._error(
                    f"the split leaves class {name!r} out of training: every {self._unit} that has "
                    "it falls in the test set. Add rows of that class, remove it, or choose "
                    "another data.split_seed."
                )

    def _fill_blanks(self) -> np.ndarray | None:
        features, missing = self.table.features, self._data.missing
        if missing in ("refuse", "skip"):
            return None
        fill = np.empty(features.shape[1])
        for number, (name, values) in enumerate(zip(self.table.columns, features.T, strict=True)):
            if missing == "mean" and np.isnan(values[self.rest]).all():
                raise InputError(f"column {name!r} has no mean. List it in data.drop.", "missing")
            fill[number] = np.nanmean(values[self.rest]) if missing == "mean" else missing
            values[np.isnan(values)] = fill[number]
        return fill

    def _split(self, seed: int) -> Split:
        train, val = self._drawn(seed) if self._draws_val else (self.rest, self._val)
        features = self.table.features
        if self._data.divide_by is None:
            return Split(train, val, self._test, *standardisation(features, train))
        zeros = np.zeros(features.shape[1])
        return Split(train, val, self._test, zeros, zeros + self._data.divide_by)

    def _drawn(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Training and validation rows."""
        rest, rng = self.rest, np.random.default_rng(seed)
        wanted = self._data.val_rows or len(rest) / 9
        held = hold_out(self._groups[rest], self.table.labels[rest], wanted, rng)
        if not held.any():
            raise self._error(
                f"no {self._unit} can be spared for validation, as each is the last that holds "
                f"some class. Every class needs more than one {self._unit} outside the test set."
            )
        return rest[~held], rest[held]


def balanced(labels: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Sorted row numbers with at most `most` of each class. No row is repeated."""
    shuffled = rng.permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    place = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    return np.sort(by_class[place < most])


def hold_out(
    groups: np.ndarray, labels: np.ndarray, wanted: float, rng: np.random.Generator
) -> np.ndarray:
    """A mask of whole groups, drawn until it is nearest to `wanted` rows.

    A group that holds the last rows of some class is passed over.
    """
    by_group = np.argsort(groups, kind="stable")
    bounds = np.flatnonzero(np.diff(groups[by_group], prepend=-1, append=-1))
    left = np.bincount(labels)
    held, taken = np.zeros(len(groups), dtype=bool), 0
    for group in rng.permutation(len(bounds) - 1):
        rows = by_group[bounds[group] : bounds[group + 1]]
        if taken and taken + len(rows) / 2 > wanted:
            break
        after = left - np.bincount(labels[rows], minlength=len(left))
        if np.count_nonzero(after) == np.count_nonzero(left):
            held[rows], taken, left = True, taken + len(rows), after
    return held


def standardisation(features: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation over `rows`. A constant column's scale is 1."""
    # Taken in blocks, to copy no large table; and about one row, so a constant gives exactly 0.
    blocks = np.array_split(rows, len(rows) // 2**14 + 1)
    origin = features[rows[0]].astype(np.float64)
    mean = origin + sum((features[block] - origin).sum(0) for block in blocks) / len(rows)
    variance = sum(np.square(features[block] - mean).sum(0) for block in blocks) / len(rows)
    return mean, np.where(variance > 0, np.sqrt(variance), 1.0)
