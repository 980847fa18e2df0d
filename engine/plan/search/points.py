"""Places in a search space, where each key's range runs from 0 to 1."""

import math
from collections.abc import Iterable, Mapping
from random import Random
from typing import Any

from engine.spec import Choices, Interval

Range = Choices | Interval
Point = dict[str, float]

_KEPT_CHOICE = 0.75
"""The chance that a point near another has its choice, where choices have no order."""


def spread(keys: Iterable[str], seed: object, index: int, size: int) -> Point:
    """Point `index` of a Latin hypercube: each `size`-th of each range has one of its points."""
    point = {}
    for key in keys:
        strata = Random(f"{seed} {key}").sample(range(size), size)
        point[key] = (strata[index] + Random(f"{seed} {key} {index}").random()) / size
    return point


def point_of(params: Mapping[str, Any], space: Mapping[str, Range]) -> Point:
    """A number outside its range counts as the nearer end. Any other stray value is left out."""
    places = {key: _place(params[key], space[key]) for key in space if key in params}
    return {key: place for key, place in places.items() if place is not None}


def near(centre: Point, space: Mapping[str, Range], width: float, random: Random) -> Point:
    """Gaussian steps, reflected at the ends. Keys that `centre` lacks go anywhere."""
    point = {}
    for key, values in space.items():
        if key not in centre:
            point[key] = random.random()
        elif isinstance(values, Choices) and not _are_numbers(values):
            point[key] = centre[key] if random.random() < _KEPT_CHOICE else random.random()
        else:
            point[key] = 1 - abs(1 - random.gauss(centre[key], width) % 2)
    return point


def value_at(place: float, values: Range) -> Any:
    if isinstance(values, Interval) and not values.step:
        low, high = _ends(values)
        value = low + place * (high - low)
        value = math.exp(value) if values.log else value
        return min(max(round(value) if values.integer else value, values.low), values.high)
    index = min(int(place * values.size()), int(values.size()) - 1)
    return _in_order(values)[index] if isinstance(values, Choices) else values.at(index)


def _place(value: Any, values: Range) -> float | None:
    if isinstance(values, Choices):
        choices = _in_order(values)
        return (choices.index(value) + 0.5) / len(choices) if value in choices else None
    if type(value) not in (int, float):
        return None
    value = min(max(value, values.low), values.high)
    if values.step:
        return ((value - values.low) / values.step + 0.5) / values.size()
    low, high = _ends(values)
    return float(((math.log(value) if values.log else value) - low) / (high - low))


def _ends(values: Interval) -> tuple[float, float]:
    low, high = values.low - values.integer / 2, values.high + values.integer / 2
    return (math.log(low), math.log(high)) if values.log else (low, high)


def _are_numbers(choices: Choices) -> bool:
    return all(type(value) in (int, float) for value in choices.values)


def _in_order(choices: Choices) -> list[Any]:
    return sorted(choices.values) if _are_numbers(choices) else list(choices.values)
