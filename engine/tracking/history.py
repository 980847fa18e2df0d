"""A trial's events, as the points, params and tags of its run.

The same events always give the same points, times included, so writing them again adds nothing.
"""

from collections.abc import Iterable, Mapping, Sequence
from math import isfinite
from typing import Any

from engine.store.executions import Event
from engine.tracking.entities import Point
from engine.tracking.layout import MirroredRun
from engine.tracking.names import as_text, safe_key, safe_keys, short_digest
from engine.tracking.settings import with_config
from engine.tracking.thinning import Thinning, kept_steps

_OWN_TAGS = {
    *("role", "variant", "cell", "settings", "key", "state", "version", "failure", "outdated"),
    *("suggestion", "winner", "chosen_step", "seconds"),
    *("device", "gpus", "world_size", "launcher", "hosts", "pack_size"),
}


class History:
    def __init__(self, run: MirroredRun, resumed: bool) -> None:
        """A trial that has `resumed` repeats what it had reported since its checkpoint."""
        self.files: dict[str, str] = {}
        """The artifacts that it logged, and their names in its folder of the store."""
        self.count = 0
        """Of the points so far."""
        self._charted, self._has_curves = list(run.charted), run.tags["role"] != "search"
        self._given: dict[str, dict[str, Any]] = {"config": {}, "params": {}, "tags": {}}
        self._owners = {safe_key(name): ("step", name) for name in run.charted}
        self._names: dict[tuple[str, ...], list[str]] = {}
        self._reported: set[tuple[str, float, int]] = set()
        self._logged: set[tuple[str, float, int]] | None = set() if resumed else None
        self._thinning = Thinning()

    def add(self, events: Iterable[Event]) -> list[Point]:
        return self._add(self._thinning.kept(events))

    def end(self) -> list[Point]:
        """The last points of the curves that were thinned."""
        return self._add(self._thinning.ends())

    def _add(self, events: Iterable[Event]) -> list[Point]:
        points = []
        for event in events:
            if event.kind in ("step", "log"):
                seen = self._reported if event.kind == "step" else self._logged
                for point in self._points(event.kind, event.step, event.values):
                    if seen is None or point not in seen:
                        points.append((*point, event.time))
                    if seen is not None:
                        seen.add(point)
            else:
                self._given.get(event.kind, self.files).update(event.values)
        self.count += len(points)
        return points

    def finish(
        self, curve: Mapping[str, Sequence[float | None]], chosen_step: int | None, ended: int
    ) -> tuple[list[Point], set]:
        """The points that no event gave, and those that were reported but are not in `curve`."""
        due = {*kept_steps(curve.values()), chosen_step or 0, *(p[2] for p in self._reported)}
        length, whole = max(map(len, curve.values()), default=0), []
        for step in sorted(step for step in due if step < length):
            values = {k: v for k, column in curve.items() if (v := column[step]) is not None}
            whole += self._points("step", step, values)
        lacking = [(*point, ended) for point in whole if point not in self._reported]
        return lacking, self._reported.difference(whole)

    def reported_as(self, values: Mapping[str, float]) -> dict[str, float]:
        return dict(zip(self._keys("step", values), values.values(), strict=True))

    def params(self, run: MirroredRun) -> dict[str, Any]:
        params = with_config(run.params, {} if run.attempt else self._given["config"])
        return params | {
            f"logged.{name}" if name in params else name: value
            for name, value in self._given["params"].items()
            if name not in params or value not in (str(params[name]), as_text(params[name]))
        }

    def tags(self) -> dict[str, Any]:
        return {
            f"logged.{name}" if name in _OWN_TAGS or name.startswith("engine.") else name: value
            for name, value in self._given["tags"].items()
        }

    def _points(
        self, kind: str, step: int, values: Mapping[str, float]
    ) -> list[tuple[str, float, int]]:
        named = list(zip(self._keys(kind, values), values.values(), strict=True))
        if kind == "step":
            self._charted = self._charted or list(values)[:1]
            # A run's page has its charts in the order of their prefixes, and the bare names last.
            first = {safe_key(f"curve/{n}"): values[n] for n in self._charted if n in values}
            named = list(((dict(named) if self._has_curves else {}) | first).items())
        return [(name, value, step) for name, value in named if isfinite(value)]

    def _keys(self, kind: str, values: Mapping[str, float]) -> list[str]:
        """Steps and batches must not share a curve, so whichever came first keeps the name."""
        if (given := (kind, *values)) not in self._names:
            self._names[given] = keys = []
            for key, name in safe_keys({name: name for name in values}).items():
                is_taken = kind == "log" and key.startswith(("result/", "curve/", "search/"))
                aside = f"{'curve' if kind == 'step' else 'logged'}/{key}"
                for choice in [key, aside, f"{aside}_{short_digest(name)[:6]}"][is_taken:]:
                    if self._owners.setdefault(choice, (kind, name)) == (kind, name):
                        break
                keys.append(choice)
        return self._names[given]
