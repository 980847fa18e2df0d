"""`report.quoted`: figures from elsewhere, as rows of the table.

A key whose value reads as a figure is a metric, so `source` and `where` may name metrics too.
"""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from engine.method import nearest
from engine.spec.averages import Value

Path = tuple[str | int, ...]
"""The keys and indices that lead to a value."""
Dimensions = Mapping[str, Sequence[Value]]
"""`variant` and each axis, to its values."""
Given = dict[str, Any] | list[dict[str, Any]]

_PLUS_MINUS = re.compile(r"±|\+/?-")


class Figure(NamedTuple):
    mean: float
    sd: float | None = None


class Quotation(NamedTuple):
    where: dict[str, list[int]]
    """Indices into the values of each dimension that it names."""
    figures: dict[str, Figure]
    source: str


def read_row(given: Given, dimensions: Dimensions) -> tuple[list[Quotation], dict[Path, str]]:
    """The entries that are sound, and what is wrong with the others."""
    entries = enumerate(given) if isinstance(given, list) else [(None, given)]
    sound: list[Quotation] = []
    problems: dict[Path, str] = {}
    source = ""
    for index, entry in entries:
        quotation, faults = _read_entry(entry, dimensions, source)
        faults = faults or dict(_repeats(quotation, sound))
        source, lead = quotation.source, () if index is None else (index,)
        problems |= {(*lead, *path): sentence for path, sentence in faults.items()}
        sound += [] if faults or not quotation.figures else [quotation]
    if not (sound or problems):
        problems[()] = "it has no figure. Write `metric: number`."
    return sound, problems


def _read_entry(
    entry: dict[str, Any], dimensions: Dimensions, source: str
) -> tuple[Quotation, dict[Path, str]]:
    where, figures, faults = {}, {}, dict[Path, str]()
    for key, value in entry.items():
        if figure := _figure(value):
            figures[key] = figure
        elif key == "source" and isinstance(value, str):
            source = value
        elif key == "where" and isinstance(value, dict):
            for axis, wanted in value.items():
                try:
                    where[axis] = _indices(dimensions, axis, wanted)
                except LookupError as error:
                    faults[key, axis] = str(error)
        elif key == "where":
            faults[key,] = "`where` is a mapping, such as {horizon: 96}."
        else:
            faults[key,] = f"{key}: {value!r} is not a number. Write 80.3, or 80.3 ± 0.4."
    return Quotation(where, figures, source), faults


def _figure(value: Any) -> Figure | None:
    with suppress(ValueError):
        numbers = [float(part) for part in _PLUS_MINUS.split(str(value), maxsplit=1)]
        if all(map(math.isfinite, numbers)) and all(sd >= 0 for sd in numbers[1:]):
            return Figure(*numbers)
    return None


def _indices(dimensions: Dimensions, axis: str, wanted: Any) -> list[int]:
    if axis not in dimensions:
        raise LookupError(f"there is no axis {axis!r}. {nearest(axis, dimensions)}")
    points = dimensions[axis]

    def at(value: Any) -> list[int]:
        return [i for i, p in enumerate(points) if value == p.value or str(value) == p.text]

    found = [at(wanted)] if at(wanted) or not isinstance(wanted, list) else list(map(at, wanted))
    if not (found and all(found)):
        known = ", ".join(point.text for point in points)
        raise LookupError(f"{axis} is never {wanted!r}. It takes: {known}.")
    return list(itertools.chain(*found))


def _repeats(new: Quotation, earlier: Sequence[Quotation]) -> Iterator[tuple[Path, str]]:
    for old in earlier:
        shared = new.where.keys() & old.where.keys()
        if all(set(new.where[axis]) & set(old.where[axis]) for axis in shared):
            for metric in (metric for metric in new.figures if metric in old.figures):
                yield (metric,), f"an earlier entry gives {metric} there. Part them by `where`."
