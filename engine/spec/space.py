"""The ranges of a search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from engine.method import nearest
from engine.method.plain import UNTYPED
from engine.spec.habits import RANGE_KEYS
from engine.spec.settings import Settings, flatten, types_of
from engine.spec.source import Node


@dataclass(frozen=True)
class Choices:
    values: Sequence[Any]

    def extremes(self) -> Sequence[Any]:
        return self.values

    def size(self) -> float:
        return len(self.values)

    def at(self, index: int) -> Any:
        return self.values[index]


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    step: float | None = None
    log: bool = False
    integer: bool = False

    def extremes(self) -> Sequence[Any]:
        return self.low, self.high

    def size(self) -> float:
        """How many values it holds."""
        if self.step or self.integer:
            return round((self.high - self.low) / (self.step or 1)) + 1
        return math.inf

    def at(self, index: int) -> float:
        """A stepped range's value as it would be typed: 0.15, not 0.15000000000000002."""
        value = Decimal(str(self.low)) + index * Decimal(str(self.step or 1))
        return int(value) if self.integer else float(value)


class _Bounds(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    low: float
    high: float
    step: float | None = None
    log: bool = False


def flatten_space(space: Node, prefix: str = "") -> Settings:
    """Dotted keys to their ranges, which are lists or mappings of scalars."""
    ranges: Settings = {}
    for name, node in space.mapping().items():
        parts = node.mapping()
        nested = (
            parts.keys() - {"values"}
            and not bundles_of(node)
            and all(isinstance(part.value, dict | list) for part in parts.values())
        )
        ranges |= flatten_space(node, f"{prefix}{name}.") if nested else {prefix + name: node}
    return ranges


def bundles_of(node: Node, may_be_listed: bool = False) -> dict[str, Settings]:
    """Labelled settings, as on the grid. Nothing if it is a range, or a section with ranges."""
    if may_be_listed and isinstance(node.value, list) and all(n.mapping() for n in node.value):
        return {item.typed(): flatten(item) for item in node.value}
    if not all(isinstance(part.value, dict | None) for part in node.mapping().values()):
        return {}
    bundles = {label: flatten(part) for label, part in node.mapping().items()}
    leaves = [(k.rpartition(".")[2], v) for bundle in bundles.values() for k, v in bundle.items()]
    of_ranges = {*_Bounds.model_fields, *RANGE_KEYS}
    has_value = any(name not in of_ranges and not isinstance(v.value, list) for name, v in leaves)
    return bundles if has_value else {}


def read_range(
    key: str, node: Node, field: FieldInfo | None, given: Node | None = None
) -> Choices | Interval:
    """The field's type makes a range integer or real.

    Without a type, it is real if a bound, the default or the value `given` in `config` is.
    """
    if isinstance(node.value, list):
        values = node.plain()
        if not values:
            raise node.error(f"the search range of {key} has no choices.")
        if twice := node.repeated():
            raise node.error(f"the search range of {key} has the choice {twice.typed()} twice.")
        return Choices(values)
    try:
        bounds = _Bounds.model_validate(node.plain())
    except ValidationError:
        unknown = [name for name in node.mapping() if name not in _Bounds.model_fields]
        hints = (RANGE_KEYS.get(name) or nearest(name, _Bounds.model_fields) for name in unknown)
        hint = "".join(f" {sentence}" for sentence in dict.fromkeys(hints))
        raise node.error(
            f"{key}: {node.typed()} is no search range. Write {{low: 0.1, high: 0.9}}, with `step` "
            f"or `log: true` if wanted, or a list of choices.{hint}"
        ) from None
    kinds = set(types_of(field.annotation)) if field else {float}
    if field and UNTYPED in kinds:
        values = [*node.plain().values(), field.default, given and given.value]
        kinds = {float if any(isinstance(value, float) for value in values) else int}
    if not kinds & {int, float, Any}:
        raise node.error(f"{key} is not a number, so search it over a list of choices.")
    integer = int in kinds and float not in kinds
    if fault := _fault(bounds, integer):
        raise node.error(f"the search range of {key}, {node.typed()}, {fault}")
    if integer:
        step = None if bounds.log else int(bounds.step or 1)
        return Interval(int(bounds.low), int(bounds.high), step, bounds.log, integer=True)
    return Interval(bounds.low, bounds.high, bounds.step, bounds.log)


def _fault(bounds: _Bounds, integer: bool) -> str | None:
    low, high, step = bounds.low, bounds.high, bounds.step
    if low >= high:
        return "is empty: `low` must be below `high`." if low == high else "is inverted."
    if bounds.log and low <= 0:
        return "is logarithmic, so `low` must be above zero."
    if integer and any(value % 1 for value in (low, high, step or 1)):
        return "is for a whole number, so its bounds and step must be whole."
    if step is None:
        return None
    if bounds.log:
        return "cannot have both `step` and `log`."
    if step <= 0:
        return "needs a `step` above zero."
    if (Decimal(str(high)) - Decimal(str(low))) % Decimal(str(step)):
        return "does not reach `high` in whole steps."
    return None
