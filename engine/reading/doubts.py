"""Two readings of a log that differ, and the words that choose between them."""

from collections.abc import Sequence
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
    return len(set(map(repr, numbers))) > 1
