"""Which metric a column of scores belongs to: the one that its mean agrees with."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from engine.store.examples.files import Scores

_FACTORS = (1, 100, 0.01)
_FLOAT32 = 2e-6


class Column(NamedTuple):
    name: str
    factor: float
    """What brings it to the metric's units."""


Agreeing = dict[str, list[Column]]
"""One trial's columns, by the metric that they agree with."""


def agreeing(scores: Sequence[Scores], metrics: Sequence[Mapping[str, float]]) -> list[Agreeing]:
    """For one cell's trials. A column that is named as a metric can belong to no other."""
    finite = [{k: v for k, v in own.items() if math.isfinite(v)} for own in metrics]
    names = dict.fromkeys(name for own in finite for name in own)
    digits = {name: _digits([own[name] for own in finite if name in own]) for name in names}
    found: list[Agreeing] = [{} for _ in scores]
    for own, reported, agreed in zip(scores, finite, found, strict=True):
        for name, column in own.columns.items():
            mean, slack = float(column.mean()), _rounding_of_mean(column)
            for metric in [name] if name in reported else reported:
                value = reported[metric]
                room = _rounding(value, *digits[metric]) + _FLOAT32 * abs(value)
                fits = [f for f in _FACTORS if abs(f * mean - value) <= room + f * slack]
                if fits:
                    agreed.setdefault(metric, []).append(Column(name, fits[0]))
    return found


def columns_of(
    metric: str, found: Mapping[str, Agreeing], scores: Mapping[str, Scores]
) -> dict[str, list[Column]]:
    """By trial, what may be its column: several, if nothing tells them apart."""
    votes = Counter(column.name for own in found.values() for column in own.get(metric, ()))
    most = max(votes.values(), default=0)
    names = {name for name, count in votes.items() if count == most}
    chosen = {}
    for key, own in found.items():
        # Variants may name their columns differently. A rival that agrees by chance is not that.
        usual = names & scores[key].columns.keys()
        usual = {metric} if metric in scores[key].columns else usual
        columns = [column for column in own.get(metric, ()) if column.name in usual or not usual]
        values = [column.factor * scores[key].columns[column.name] for column in columns]
        is_one = all(np.allclose(values[0], other) for other in values[1:])
        chosen[key] = columns[:1] if is_one else columns
    return chosen


def _digits(values: Sequence[float]) -> tuple[int, int]:
    """The most decimal places and significant digits. A printed value may have ended in zeros."""
    parts = [Decimal(f"{value:.12g}").as_tuple() for value in values]
    return max(-int(part.exponent) for part in parts), max(len(part.digits) for part in parts)


def _rounding(value: float, places: int, significant: int) -> float:
    first = math.floor(math.log10(abs(value))) if value else -math.inf
    unit = 10.0 ** max(-places, first + 1 - significant)
    return min(unit, 0.01 if abs(value) <= 1 else 1) / 2


def _rounding_of_mean(column: np.ndarray) -> float:
    """About seven standard errors of what the file's own rounding does to its mean."""
    head = column[:200]
    if len(np.unique(head)) > 10:
        for places in range(1, 7):
            if (np.abs(head - head.round(places)) < 1e-12).all():
                return 2 * 10.0**-places / math.sqrt(len(column)) * bool((head % 1).any())
    return 0
