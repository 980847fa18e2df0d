"""A sweep's dimensions (variant, axes, metric) and its `report:`, read forgivingly.

A mistake in `report:` becomes a warning under the table, and never costs the table.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from engine.spec.ablation import Ablation, label_of
from engine.spec.averages import Average
from engine.spec.layout import VARIANT, Layout, metric_dimension, offer
from engine.spec.seeds import AdaptiveSeeds
from engine.store import CellRecord, Snapshot
from engine.store.metrics import is_seedless

Position = tuple[int, ...]
"""An index into the points of the variants, and of each axis."""

_SPLIT = re.compile(r"^(train|val|valid|validation|dev|test)[_/.-]", re.IGNORECASE)


@dataclass
class Point:
    value: Any
    text: str
    label: str
    members: list[int] = field(default_factory=list)
    """If it is an average, the points of its axis that it covers."""
    absent: list[Any] = field(default_factory=list)
    """The values that an average asks for and the axis lacks."""
    average: Average | None = None
    is_quoted: bool = False


class Frame:
    def __init__(self, snapshot: Snapshot, pooled: bool = True) -> None:
        """Unless `pooled`, the axes under `report.replicates` are axes like any other."""
        self.snapshot = snapshot
        self.sweep = sweep = snapshot.sweep
        self.warnings: list[str] = []
        self._mistyped: set[str] = set()
        self.layout = self._read_layout()
        seeds = sweep.spec.get("seeds")
        self.adaptive = AdaptiveSeeds(**seeds) if isinstance(seeds, dict) else None
        grid = list(sweep.cells[0].grid) if sweep.cells else []
        named = dict.fromkeys(self.layout.replicates or ())
        self.replicates = [axis for axis in named if pooled and axis in grid]
        self.examples = None if self.replicates else self.layout.examples
        if self.replicates and self.layout.examples:
            self.warnings.append("report.examples is ignored: it does not go with replicates.")
        self.axes = [axis for axis in grid if axis not in self.replicates]
        self.dimensions = [VARIANT, *self.axes]
        self.metric_dimension = metric_dimension(self.axes)
        self.points = {name: self._points(name) for name in self.dimensions}
        places = {
            name: {_key(point.value): index for index, point in enumerate(points)}
            for name, points in self.points.items()
        }
        self.repeats: dict[Position, dict[str, CellRecord]] = defaultdict(dict)
        """Each position's cells, by split. Without replicates there is one."""
        for cell in sweep.cells:
            at = tuple(places[name][_key(_value(cell, name))] for name in self.dimensions)
            self.repeats[at][_key([cell.grid[axis] for axis in self.replicates])] = cell
        self.cells = {at: next(iter(cells.values())) for at, cells in self.repeats.items()}
        self.splits = list(dict.fromkeys(s for cells in self.repeats.values() for s in cells))
        ablation = Ablation.model_validate(sweep.spec.get("ablate", {}))
        self.components = {
            label_of(removed): {name: name not in removed for name in ablation.components}
            for removed in (ablation.removals() if ablation.components else ())
        }
        """For each variant that `ablate` made, whether it has each component."""
        self.baseline = places[VARIANT].get(_key(sweep.baseline))
        self.varying = [name for name in self.dimensions if len(self.points[name]) > 1]
        for axis in (axis for axis in self.axes if axis in self.varying):
            self._add_averages(axis)
        results = (snapshot.results.get(key) for cell in sweep.cells for key in cell.keys or ())
        self.reported = list(dict.fromkeys(m for r in results if r for m in r.metrics))
        primary = list(dict.fromkeys(metric for cell in sweep.cells for metric in cell.primary))
        declared = {metric for cell in sweep.cells for metric in cell.directions}
        self.metrics = (
            self.known_metrics(self.layout.metrics, "report.metrics", declared)
            or self.known_metrics(primary, "The method's primary")
            or self.reported
        )
        for evaluation in snapshot.evaluations:  # unless `report.metrics` picks among them
            if set(evaluation.metrics).isdisjoint(self.metrics):
                self.metrics = [
                    *self.metrics,
                    *(m for m in evaluation.metrics if m in self.reported),
                ]
        for key in (
            "maximize",
            "minimize",
            "curves",
            "scatter",
            "digits",
            "scale",
            "unit",
            "margin",
        ):
            if isinstance(names := getattr(self.layout, key), list | dict):
                self.known_metrics(list(names), f"report.{key}", declared)
        for point in (point for points in self.points.values() for point in points):
            if point.average:
                self.known_metrics(list(point.average.bounds), f"The bounds of {point.label}")

    @cached_property
    def seedless(self) -> set[Position]:
        """The cells in which several seeds all gave one result, timings apart."""
        results = self.snapshot.results
        return {
            position
            for position, cell in self.cells.items()
            if is_seedless([results[key] for key in cell.keys or () if key in results])
        }

    @property
    def title(self) -> str:
        return self.layout.title or self.sweep.name

    @property
    def compared(self) -> str | None:
        """The dimension along which values compete to be the best."""
        if self.layout.compare in self.varying:
            return self.layout.compare
        if VARIANT in self.varying or len(self.varying) == 1:
            return self.varying[0]
        return None

    def label(self, name: str) -> str:
        return (self.layout.labels or {}).get(name, name)

    def heading(self, metric: str) -> str:
        """A metric's label, for wherever its values are scaled."""
        unit = self.layout.of("unit", metric)
        return self.label(metric) + (f" ({unit})" if unit else "")

    def scale(self, metric: str) -> float:
        return self.layout.of("scale", metric) or 1

    def speaks_for_itself(self, dimension: str) -> bool:
        """Whether its values mean something without its name, as words do and numbers do not."""
        points = (point for point in self.points[dimension] if not point.members)
        return all(isinstance(p.value, str) and p.text not in ("on", "off") for p in points)

    def name_of(self, dimension: str, index: int) -> str:
        """A point, in words that stand alone."""
        point = self.points[dimension][index]
        if point.members or point.is_quoted or self.speaks_for_itself(dimension):
            return point.label
        return f"{self.label(dimension)} = {point.label}"

    def points_at(self, position: Position) -> list[Point]:
        return [self.points[name][i] for name, i in zip(self.dimensions, position, strict=True)]

    def describe(self, position: Position, without: tuple[str | None, ...] = ()) -> str:
        places = zip(self.dimensions, position, strict=True)
        return ", ".join(
            self.name_of(name, index)
            for name, index in places
            if name in self.varying and name not in without
        )

    def direction(self, metric: str) -> str | None:
        """`maximize` or `minimize`, if the spec or the method says. `val_x` speaks for `test_x`."""
        for direction in ("maximize", "minimize"):
            if metric in (getattr(self.layout, direction) or ()):
                return direction
        cells = self.sweep.cells
        stem = _SPLIT.sub("", metric)
        objectives = {cell.objective for cell in cells if cell.objective}
        found: set[str] = (
            {o.direction for o in objectives if o.metric == metric}
            or {cell.directions[metric] for cell in cells if metric in cell.directions}
            or {o.direction for o in objectives if _SPLIT.sub("", o.metric) == stem}
        )
        return found.pop() if len(found) == 1 else None

    def known_metrics(
        self, names: list[str] | None, source: str, declared: Collection[str] = ()
    ) -> list[str]:
        """Until a trial has finished, any name may be right. One that is `declared` is no typo."""
        names = list(dict.fromkeys(names or ()))
        unknown = [name for name in names if self.reported and name not in self.reported]
        for name in (name for name in unknown if name not in {*declared, *self._mistyped}):
            self._mistyped.add(name)
            self.warnings.append(
                f"{source}: no finished trial reports {name!r}. {offer(name, self.reported)}"
            )
        return [name for name in names if name not in unknown]

    def _read_layout(self) -> Layout:
        given = dict(self.sweep.spec.get("report") or {})
        try:
            return Layout.model_validate(given)
        except ValidationError as error:
            faults = {str(detail["loc"][0]): detail["msg"] for detail in error.errors()}
        self.warnings += [f"report.{key} is ignored: {cause}." for key, cause in faults.items()]
        return Layout.model_validate({k: v for k, v in given.items() if k not in faults})

    def _points(self, name: str) -> list[Point]:
        points = {}
        for cell in self.sweep.cells:
            value, text = _value(cell, name), cell.grid_text.get(name, cell.variant)
            label = self.label(text)
            if name in (self.layout.percent or ()) and is_number(value):
                label = f"{100 * value:g}%"
            points[_key(value)] = Point(value, text, label)
        # `exclude` can make the cells meet an axis's values out of order.
        listed = self.layout.order if name == VARIANT else self.sweep.spec.get("grid", {}).get(name)
        first = map(_key, listed if isinstance(listed, list | dict) else ())
        return [points[key] for key in dict.fromkeys([*first, *points]) if key in points]

    def _add_averages(self, axis: str) -> None:
        points = list(self.points[axis])
        for label, average in self.layout.averages_over(axis).items():
            wanted = () if average.of == "all" else average.of
            members = [index for index, point in enumerate(points) if average.covers(point)]
            absent = [v for v in wanted if not any(v in (p.value, p.text) for p in points)]
            if lacks := [sentence for _, sentence in average.unbounded(points)]:
                self.warnings.append(f"{label} is left out: {lacks[0]}")
            elif members:
                self.points[axis].append(Point(label, label, label, members, absent, average))
            else:
                known = ", ".join(point.text for point in points)
                self.warnings.append(f"{label} is left out: {axis} takes only {known}.")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def moved(position: Position, place: int, index: int) -> Position:
    return (*position[:place], index, *position[place + 1 :])


def _value(cell: CellRecord, dimension: str) -> Any:
    return cell.variant if dimension == VARIANT else cell.grid[dimension]


def _key(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)
