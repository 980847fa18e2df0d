"""From all that a command gave to its curve, its result and the doubts about them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import fmean

from engine.method import Objective
from engine.method.command import Command
from engine.method.run import Curve
from engine.method.selection import BEST, LAST, Selection
from engine.reading.doubts import WHOLE, Doubt, Option, choosing, differ
from engine.reading.joining import Joiner
from engine.reading.logged import SCORE, STEP, Logged, Where
from engine.reading.series import Collected, Series, Value, is_counter
from engine.reading.steps import Stepper, runs_of, values_of, with_lead, without_batches

AXIS = "step"
"""In a curve, a logger's own number of each step."""
_RUNS = {"last": "the last run", "first": "the first", "mean": "their mean", "all": "as one curve"}


@dataclass
class Reading:
    curve: Curve = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    sources: dict[str, tuple[int | None, Where]] = field(default_factory=dict)
    """For each of those, its step and its line. Of a mean, the last."""
    chosen_step: int | None = None
    late: list[str] = field(default_factory=list)
    doubts: dict[str, Doubt] = field(default_factory=dict)
    """By metric. None of those is among the `metrics`."""
    steps: int = 0
    """How many values the objective has."""
    used: set[Series] = field(default_factory=set)

    def put(self, name: str, number: float, step: int | None, value: Value) -> None:
        self.metrics[name], self.sources[name] = number, (step, value.where)


class Reader:
    def __init__(
        self, command: Command, objective: Objective | None, selection: Selection, resumes: int
    ) -> None:
        """`resumes` is how often the command was interrupted and went on."""
        self._command, self._objective, self._selection = command, objective, selection
        self._resumes = resumes
        self.collected = Collected(objective.metric if objective else None)

    def add(self, rows: Iterable[Logged]) -> None:
        for logged in rows:
            self.collected.add(logged)

    def reading(self, asks: bool = True) -> Reading:
        """Of what it has had so far. Unless it `asks`, the likeliest."""
        names = self.collected.names()
        try:
            if self._objective is None:
                return self._unstepped(names, asks)
            return self._stepped(names, self._objective, asks)
        except Doubt as doubt:
            return Reading(doubts={WHOLE: doubt})

    def _stepped(self, names: dict[str, list[Series]], objective: Objective, asks: bool) -> Reading:
        if not any(
            objective.metric in series.name[:3] for series in self.collected.series.values()
        ):
            return Reading()
        stepper = Stepper(objective, self._selection, self._chosen(objective.metric), asks)
        own, values = stepper.series_among(names)
        stepper.ask_about(self.collected.missed, own, values)
        others = {
            name: [series for series in found if not series.is_redrawn]
            for name, found in names.items()
            if name != objective.metric and not any(series in own for series in found)
        }
        others = {name: found for name, found in others.items() if found}
        runs = [values] if self._command.runs == "all" else list(runs_of(values, self._resumes))
        parts = zip(runs, _divided(others, runs), strict=True)
        readings = [self._of_run(stepper, run, own, theirs, asks) for run, theirs in parts]
        return self._of_runs(readings, objective.metric, asks)

    def _of_run(
        self,
        stepper: Stepper,
        values: list[Value],
        own: list[Series],
        others: dict[str, list[Series]],
        asks: bool,
    ) -> Reading:
        assert self._objective
        metric, steps = self._objective.metric, stepper.steps(values, self._resumes)
        ends = [values[places[0]] for places in steps.kept]
        joiner = Joiner(steps, self._objective, self._selection, asks)
        reading = Reading([{metric: end.number} for end in ends], steps=len(ends), used={*own})
        last, late = joiner.chosen[-1], dict[str, float]()
        reading.chosen_step = last
        reading.put(metric, stepper.outcome(ends)[0], last, ends[last])
        is_picked = any(series.name.lead in self._chosen(metric) for series in own)
        for name, found in others.items():
            beside = [s for s in found if s.values[0].order == values[0].order and is_picked]
            try:
                one = joiner.joined(name, beside or found, self._chosen(name))
            except Doubt as doubt:
                reading.doubts[name] = doubt
                continue
            for step, value in one.steps.items():
                reading.curve[step][name] = value.number
            if one.result is not None and one.source:
                at = next((n for n, value in one.steps.items() if value is one.source), None)
                reading.put(name, one.result, at, one.source)
                late |= {name: one.result} if one.is_late else {}
                reading.used.update(s for s in found if any(v is one.source for v in s.values))
        for row, end in zip(reading.curve, ends, strict=True):
            if self._command.is_logger and STEP in end.counters:
                row.setdefault(AXIS, end.counters[STEP])
        reading.curve += [late] * bool(late)
        reading.late = list(late) if self._selection.rule != LAST else []
        if self._selection.rule != BEST:
            reading.chosen_step = len(reading.curve) - 1
        places = {name: at for at, (name, _) in enumerate(self.collected.series)}
        first = {n: places[found[0].name] for n, found in (others | {metric: own}).items()}
        reading.metrics = dict(sorted(reading.metrics.items(), key=lambda item: first[item[0]]))
        return reading

    def _of_runs(self, readings: list[Reading], name: str, asks: bool) -> Reading:
        if not readings[1:]:
            return readings[0]
        having = [n for n in readings[-1].metrics if all(n in one.metrics for one in readings)]
        mean = replace(
            readings[-1],
            metrics={n: fmean(one.metrics[n] for one in readings) for n in having},
            doubts={n: doubt for one in readings for n, doubt in one.doubts.items()},
        )
        taken = {"last": readings[-1], "first": readings[0], "mean": mean}
        if self._command.runs or not (asks and differ_in_any(readings)):
            return taken[self._command.runs or "last"]
        differing = [n for n in having if differ([one.metrics[n] for one in readings])]
        name = next(filter(SCORE.search, differing), name or [*differing, *having][0])
        options = [
            Option({"runs": word}, one.metrics.get(name), one.sources[name][1], _RUNS[word])
            for word, one in taken.items()
        ]
        text = f"the log holds {len(readings)} runs, with different values of {name}"
        raise Doubt(text, [*options, Option({"runs": "all"}, None, None, _RUNS["all"])])

    def _unstepped(self, names: dict[str, list[Series]], asks: bool) -> Reading:
        """Each metric's result is its last value."""
        names = {name: [s for s in found if not s.is_redrawn] for name, found in names.items()}
        longest = max((s for found in names.values() for s in found), key=_length, default=None)
        runs = [] if longest is None else list(runs_of(values_of(longest), self._resumes))
        runs = runs[:1] if self._command.runs == "all" else runs
        readings = [self._last_values(some, asks) for some in _divided(names, runs)]
        reading = self._of_runs(readings, "", asks) if readings else Reading()
        called = {s.name: n for n, found in names.items() for s in found if n in reading.metrics}
        for step in filter(None, self.collected.steps):
            values = {called[name]: value.number for name, value in step if name in called}
            axis = step[0][1].counters.get(STEP) if self._command.is_logger else None
            reading.curve.append(values if axis is None else {AXIS: axis} | values)
        reading.steps, reading.chosen_step = len(reading.curve), len(reading.curve) - 1
        return reading

    def _last_values(self, names: dict[str, list[Series]], asks: bool) -> Reading:
        reading = Reading()
        for name, found in names.items():
            chosen = self._chosen(name)
            found = sorted(
                without_batches(with_lead(found, chosen)), key=lambda s: -s.values[-1].order
            )
            begun = min(series.values[0].order for series in found[:1])
            # What ended before the last kind of line began was a setting, or an earlier stage.
            ends = [
                s
                for s in found
                if s.values[-1].order >= begun or s.values[1:] or not found[0].values[1:]
            ]
            if asks and not is_counter(name) and differ([s.values[-1].number for s in ends]):
                options = [
                    Option(
                        choosing(name, chosen, s.name.lead), s.values[-1].number, s.values[-1].where
                    )
                    for s in ends
                ]
                reading.doubts[name] = Doubt(f"{name} comes in lines of several kinds", options)
            else:
                reading.put(name, found[0].values[-1].number, None, found[0].values[-1])
                reading.used.add(found[0])
        return reading

    def _chosen(self, name: str) -> list[str]:
        return self._command.choose.get(name, [])


def differ_in_any(readings: list[Reading]) -> bool:
    return any(repr(one.metrics) != repr(readings[0].metrics) for one in readings)


def _length(series: Series) -> tuple[int, bool]:
    numbered = len(values_of(series)) * bool(series.values[0].counters)
    return numbered, bool(SCORE.search(series.name.base))


def _divided(
    names: dict[str, list[Series]], runs: list[list[Value]]
) -> list[dict[str, list[Series]]]:
    """Each run's share. Between two runs, a series goes as it does at the log's two ends."""
    if not runs[1:]:
        return [names] * len(runs)
    shares: list[dict[str, list[Series]]] = [{} for _ in runs]
    for name, series in ((name, series) for name, found in names.items() for series in found):
        orders = [value.order for value in series.values]
        opening = sum(order < runs[0][0].order for order in orders)
        closes, cuts = orders[-1] > runs[-1][-1].order, [0]
        for earlier, later in pairwise(runs):
            start = sum(order <= earlier[-1].order for order in orders)
            end = sum(order < later[0].order for order in orders)
            cuts.append(max(start, end - opening) if closes else start)
        for share, (start, end) in zip(shares, pairwise([*cuts, len(orders)]), strict=True):
            if values := series.values[start:end]:
                share.setdefault(name, []).append(replace(series, values=values))
    return shares
