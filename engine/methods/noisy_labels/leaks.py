"""Features that give the label away: copies of it, ids, counters and times."""

import re
from collections.abc import Collection, Iterator

import numpy as np

from engine.methods.noisy_labels.table import Table

_SAMPLED_ROWS = 20_000
_FEWEST_CHANCES = 10
_CERTAIN, _NOTABLE, _STEADY = 0.95, 0.3, 0.9
_TELLING_NAME = re.compile(
    r"id|idx|index|no|label|class|target|tag|frame|time|timestamp|date|subject|recording"
)


def leaks(table: Table, rows: np.ndarray, trusted: Collection[str]) -> Iterator[str]:
    """A sentence for each kind of suspect column, judged on `rows`, which are in order."""
    # Shuffled, or equal values would follow the file's order, which may itself tell the label.
    sample = np.random.default_rng(0).permutation(rows)[:_SAMPLED_ROWS]
    labels, known = table.labels[sample], {name.casefold() for name in trusted}
    groups = sample if table.groups is None else table.groups[sample]
    found: dict[str, list[str]] = {}
    for name, column in zip(table.columns, table.features.T, strict=True):
        values = column[sample]
        tells, is_told = agreement(values, labels, groups), agreement(labels, values, groups)
        sign = _sign(name, tells, is_told, is_counter(column[rows]))
        if sign and name.casefold() not in known:
            found.setdefault(sign, []).append(repr(name))
    for sign, names in found.items():
        shown = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")
        yield (
            f"{'Each of the columns' if names[1:] else 'Column'} {shown} {sign}, so accuracy may "
            "be too high. List it in data.drop, or in data.trust if it is a real feature."
        )


def _sign(name: str, tells: float, is_told: float, counts: bool) -> str | None:
    if is_told >= _CERTAIN:
        return "is the label again" if tells >= _CERTAIN else "follows from the label"
    if counts:
        return "rises or falls from row to row, like a counter or a clock"
    if tells >= _CERTAIN:
        return "gives the label away on its own, as an id or a time can"
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    if tells >= _NOTABLE and any(_TELLING_NAME.fullmatch(word.lower()) for word in words):
        return "is named like a label, an id or a time, and tells much of the label"
    return None


def agreement(by: np.ndarray, of: np.ndarray, groups: np.ndarray) -> float:
    """How far rows that are neighbours in `by` are equal in `of`: 0 by chance, and 1 if always.

    Two rows of one group do not count, as the split keeps them together. If `by` is whole numbers
    that mostly repeat, only equal neighbours count, so that an id of a few rows shows.
    """
    order = np.argsort(by, kind="stable")
    firsts, seconds = order[:-1], order[1:]
    counted, tied = groups[firsts] != groups[seconds], by[firsts] == by[seconds]
    if 2 * (tied & counted).sum() >= counted.sum() and not (by % 1).any():
        counted &= tied
    firsts, seconds = firsts[counted], seconds[counted]
    shares = np.unique(of[firsts], return_counts=True)[1] / max(1, len(firsts))
    by_chance = len(firsts) * (1 - np.square(shares).sum())
    if by_chance < _FEWEST_CHANCES:
        return 0.0
    return float(1 - (of[firsts] != of[seconds]).sum() / by_chance)


def is_counter(values: np.ndarray) -> bool:
    """Whether nearly all changes go one way. It may start again with each recording."""
    rises, falls = (values[1:] > values[:-1]).sum(), (values[1:] < values[:-1]).sum()
    return bool(max(rises, falls) >= max(2 * _FEWEST_CHANCES, _STEADY * (rises + falls)))
