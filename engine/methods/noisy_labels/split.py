"""The split. Test rows come from `data.split_seed`, and validation rows from the trial's seed.

Either may instead be given, as a file of their own.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from engine.method import InputError
from engine.methods.noisy_labels.table import TEST, TRAIN, Table


class Split(NamedTuple):
    """Sorted row numbers, and what is taken from each feature and what it is then divided by."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    mean: np.ndarray
    scale: np.ndarray


class Dataset:
    """A table whose test rows are set aside. If it can be built, any seed can split the rest."""

    def __init__(
        self,
        table: Table,
        balance: int | None,
        split_seed: int,
        val_rows: int | None = None,
        divide_by: float | None = None,
    ) -> None:
        self.table, self._val_rows, self._divide_by = table, val_rows, divide_by
        rng = np.random.default_rng(split_seed)
        everything = np.arange(len(table.labels))
        self._groups = everything if table.groups is None else table.groups
        parts = np.full_like(everything, TRAIN) if table.parts is None else table.parts
        rows, self._test = everything[parts == TRAIN], everything[parts == TEST]
        if balance is not None:
            rows = rows[balanced(table.labels[rows], balance, rng)]
        drawn = ["training", *["validation"] * (val_rows != 0), *["test"] * (not len(self._test))]
        if (count := len(np.unique(self._groups[rows]))) < len(drawn):
            raise InputError(
                f"{', '.join(drawn[:-1])} and {drawn[-1]} need a {self._unit} each, and there are "
                f"only {count}.",
                key=self._key,
            )
        if "test" in drawn:
            # The draw is told that there is one class, so that no label decides what is tested.
            tested = hold_out(self._groups[rows], np.zeros_like(rows), len(rows) / 10, rng)
            rows, self._test = rows[~tested], rows[tested]
        self._rest = rows
        if (val_rows or 0) >= len(rows):
            raise InputError(f"only {len(rows):,} rows are outside the test set.", key="val_rows")
        self._refuse_untrained_classes()
        self.split = lru_cache(maxsize=16)(self._split)
        self.split(0)

    @property
    def _unit(self) -> str:
        return "row" if self.table.groups is None else "group"

    @property
    def _key(self) -> str:
        return "path" if self.table.groups is None else "group"

    def _refuse_untrained_classes(self) -> None:
        table = self.table
        absent = np.setdiff1d(table.labels[self._test], table.labels[self._rest])
        if len(absent):
            raise InputError(
                f"the split leaves class {table.classes[absent[0]]!r} out of training: every "
                f"{self._unit} that has it falls in the test set. "
                "Add rows of that class, remove it, or choose another data.split_seed.",
                key=self._key,
            )

    def _split(self, seed: int) -> Split:
        train, val = (self._rest, self._rest[:0]) if self._val_rows == 0 else self._drawn(seed)
        features = self.table.features
        if self._divide_by is None:
            return Split(train, val, self._test, *standardisation(features, train))
        zeros = np.zeros(features.shape[1])
        return Split(train, val, self._test, zeros, zeros + self._divide_by)

    def _drawn(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Training and validation rows."""
        rest, rng = self._rest, np.random.default_rng(seed)
        wanted = self._val_rows or len(rest) / 9
        held = hold_out(self._groups[rest], self.table.labels[rest], wanted, rng)
        if not held.any():
            raise InputError(
                f"no {self._unit} can be spared for validation, as each is the last that holds "
                f"some class. Every class needs more than one {self._unit} outside the test set.",
                key=self._key,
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
