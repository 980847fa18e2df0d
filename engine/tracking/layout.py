"""The runs that MLflow should hold for a sweep.

A parent run is a cell, and a child run is one trial in that cell. Trials needed only upstream go
under the parent `shared`, and the run `report` holds the spec and the table.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import floor, isfinite, log10, nan
from statistics import fmean, stdev
from typing import Any

from engine.project.diffs import summary
from engine.store.records import CellRecord, Failure, Result, Snapshot
from engine.tables.frame import Frame
from engine.tracking.colours import colours
from engine.tracking.names import (
    cell_names,
    outdated_name,
    short_digest,
    short_keys,
    suggestion_name,
)
from engine.tracking.settings import cell_params, with_config
from engine.tracking.views import cell_note

REPORT = "report"
SNAPSHOT_ARTIFACT = "results.json"

_COLOUR = "mlflow.runColor"
_DIGITS = 7
"""Of a cell's means and spreads. MLflow's lists print every digit that they are given."""
_WINNER, _LOSER = "#d55e00", "#8fa8bd"


@dataclass(frozen=True)
class MirroredRun:
    slot: str
    """What it is found by again."""
    name: str
    parent: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    tags: Mapping[str, Any] = field(default_factory=dict)
    summary: Mapping[str, float] = field(default_factory=dict)
    """Metrics that sum up several trials, and so change as those finish."""
    attempt: str = ""
    """Names a trial's curves, which MLflow cannot change."""
    status: str = "FINISHED"
    """A parent's. A trial's follows from its outcome."""
    key: str | None = None
    """Only a trial has one."""
    outcome: Result | Failure | None = None
    charted: Sequence[str] = ()
    """The metrics whose curves come first."""
    reference: str | None = None
    """A table trial's method, which can export its model."""


class Layout:
    def __init__(self, snapshot: Snapshot, experiment_id: str) -> None:
        self.frame = frame = Frame(snapshot)
        self.names = cell_names(frame)
        place = frame.dimensions.index(frame.compared) if frame.compared else 0
        order = sorted(frame.cells, key=lambda at: (at[:place], at[place + 1 :], at[place]))
        self.cells = [frame.cells[at] for at in order if frame.cells[at].trial_keys()]
        """Rivals come next to each other."""
        self._snapshot, self._experiment_id = snapshot, experiment_id
        self._pruned = dict(snapshot.pruned)
        """Without the trials that have been told to go on, and so are shown as they train."""
        for search in (cell.search for cell in self.cells if cell.search):
            for one in (one for one in search.suggestions if one.state == "waiting"):
                for key in self._pruned.keys() & one.keys:
                    if self._pruned[key].steps in one.intermediate:
                        del self._pruned[key]
        self._params = cell_params(snapshot.sweep.cells)

    def runs(self) -> list[MirroredRun]:
        """Parents come before their children."""
        sweep = self._snapshot.sweep
        runs = [MirroredRun(REPORT, REPORT, tags={"role": REPORT})]
        for cell, colour in zip(self.cells, colours(), strict=False):
            runs += self._cell_runs(cell, colour)
        in_cells = {key for cell in sweep.cells for key in cell.trial_keys()}
        if upstream := [key for key in sweep.trials if key not in in_cells]:
            status = self._status(upstream)
            runs.append(MirroredRun("shared", "shared", tags={"role": "shared"}, status=status))
        for key in upstream:
            trial = sweep.trials[key]
            name = f"{trial.method} {key[:6]}, seed {trial.seed}"
            runs.append(self._trial_run(key, "shared", name, {}, {}, {"role": "upstream"}))
        return runs

    def _cell_runs(self, cell: CellRecord, colour: str) -> Iterator[MirroredRun]:
        slot, name = slot_of(cell), self.names[cell.id]
        position = {"variant": cell.variant, **cell.grid}
        charted = [*(cell.objective or ())[1:], *cell.primary[:1]]

        def origin(role: str, params: Mapping[str, Any] | None) -> dict[str, Any]:
            chosen = None if params is None else cell.settings_with(params)
            return {"role": role, "variant": cell.variant, "cell": cell.id, "settings": chosen}

        table = cell.params if cell.search else {}
        links = cell_note(self._experiment_id, self.frame, cell)
        note = {"mlflow.note.content": links} if links else {}
        sweep = self._snapshot.sweep
        code = {"code_diff": summary(sweep.diff_of(cell))} if sweep.diffs else {}
        yield MirroredRun(
            slot,
            outdated_name(name) if cell.outdated else name,
            params=self._params[cell.id],
            tags=origin("cell", table) | note | code | {"method": cell.method, _COLOUR: colour},
            summary=self._summary(cell),
            status=self._status(
                cell.keys or (), searching=bool(cell.search and not cell.search.finished)
            ),
        )
        if search := cell.search:
            short = short_keys(self.frame, search.space)
            for number, suggestion in enumerate(search.suggestions):
                won, params = number == search.winner, suggestion.params
                tags = origin("search", params) | {"suggestion": number, "winner": won}
                tags[_COLOUR] = _WINNER if won else _LOSER
                title = suggestion_name(params, short) + " (winner)" * won
                judged = {}
                if (
                    cell.objective
                    and suggestion.state == "complete"
                    and suggestion.value is not None
                ):
                    judged[f"search/{cell.objective.metric}"] = suggestion.value
                for index, key in enumerate(suggestion.keys):
                    own = f"{title}, {f'repeat {index}, ' if index else ''}{name}"
                    yield self._trial_run(
                        key, slot, own, position, params, tags, charted=charted[:1], summary=judged
                    )
        tags = origin("final", table) | {_COLOUR: colour}
        for key in cell.keys or ():
            own = f"seed {self._snapshot.sweep.trials[key].seed}, {name}"
            yield self._trial_run(
                key, slot, own, position, {}, tags, charted=charted, reference=cell.reference
            )

    def _trial_run(
        self, key: str, parent: str, name: str, position: dict, given: dict, tags: dict, **rest: Any
    ) -> MirroredRun:
        snapshot = self._snapshot
        trial = snapshot.sweep.trials[key]
        result = snapshot.results.get(key) or self._pruned.get(key)
        params = {"method": trial.method, "seed": trial.seed, **position}
        tags = tags | {"key": key}
        if result:
            state = "pruned" if result.pruned else "finished"
            tags |= result.placement | {"state": state, "version": result.version, "failure": ""}
            tags |= {"chosen_step": result.chosen_step, "seconds": round(result.seconds, 2)}
        elif failure := snapshot.failures.get(key):
            tags |= {"state": "failed", "failure": f"{failure.reason}\n{failure.traceback}"[:7000]}
        return MirroredRun(
            f"{parent}/{tags['role']}/{key}",
            name,
            parent,
            with_config(params, result.config if result else given),
            tags,
            attempt=result.attempt if result else "",
            key=key,
            outcome=result or snapshot.failures.get(key),
            **rest,
        )

    def _summary(self, cell: CellRecord) -> dict[str, float]:
        """The score comes first, since "Side by side" charts whichever metric was logged first."""
        snapshot, summary = self._snapshot, {}
        results = [snapshot.results[k].metrics for k in cell.keys or () if k in snapshot.results]
        reported = (name for metrics in results for name in metrics)
        for metric in dict.fromkeys([*self.frame.metrics, *reported]):
            values = [metrics[metric] for metrics in results if isfinite(metrics.get(metric, nan))]
            if values:
                summary[f"mean/{metric}"] = _rounded(fmean(values))
            if len(values) > 1:
                summary[f"sd/{metric}"] = _rounded(stdev(values))
        if results or any(map(snapshot.blocker, cell.trial_keys())):
            summary["seeds"] = len(results)
        return summary

    def _status(self, keys: Sequence[str], searching: bool = False) -> str:
        """Of a parent of the trials `keys`. RUNNING is kept for what a process is writing."""
        snapshot = self._snapshot
        unfinished = [key for key in keys if key not in snapshot.results]
        if searching or not all(map(snapshot.blocker, unfinished)):
            return "SCHEDULED"
        return "FAILED" if len(unfinished) == len(keys) else "FINISHED"


def slot_of(cell: CellRecord) -> str:
    return "cell/" + short_digest([cell.id, cell.digest])


def _rounded(value: float) -> float:
    return value and round(value, max(0, _DIGITS - 1 - floor(log10(abs(value)))))
