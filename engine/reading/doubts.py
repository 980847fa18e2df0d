"""Two readings of a log that differ, and the words that choose between them."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from engine.reading.logged import Where

WHOLE = ""
"""Stands for the name of a doubt about all of a trial's values."""


class Option(NamedTuple):
    """One reading."""

    answer: dict[str, Any]
    """Keys of the spec's `metrics:`, or else `objective`."""
    number: float | None
    where: Where | None
    meaning: str = ""


class Doubt(Exception):
    def __init__(self, text: str, options: Sequence[Option] = (), lines: Sequence[Where] = ()):
        self.text, self.options, self.lines = text, options, lines


def choosing(name: str, chosen: Sequence[str], word: str) -> dict[str, Any]:
    return {"choose": {name: [*chosen, word]}}


def differ(numbers: Sequence[float | None]) -> bool:
    """One number is not another if it is only rounded, by at most a 2,000th."""
    exact = max(numbers, key=lambda number: len(repr(number)), default=None)
    return not all(repr(number) == repr(exact) or _is_rounded(number, exact) for number in numbers)


def _is_rounded(number: float | None, exact: float | None) -> bool:
    if number is None or exact is None or not math.isfinite(number):
        return False
    places = -int(Decimal(repr(number)).as_tuple().exponent)
    return round(exact, places) == number and math.isclose(number, exact, rel_tol=5e-4)
