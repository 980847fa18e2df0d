"""The runs that MLflow should hold for a sweep.

A parent run is a cell, and a child run is one trial in that cell. Trials needed only upstream go
under the parent `shared`, and the run `report` holds the spec and the table.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import isfinite, nan
from statistics import fmean, stdev
from typing import Any, TypeVar

from engine.store.records import CellRecord, Failure, Result, Snapshot

T = TypeVar("T")

REPORT = "report"
SNAPSHOT_ARTIFACT = "results.json"


@dataclass(frozen=True)
class MirroredRun:
    slot: str
    """What it is found by again."""
    name: str
    parent: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    tags: Mapping[str, Any] = field(default_factory=dict)
    summary: Mapping[str, float] = field(default_factory=dict)
    """A parent's metrics, which change as its trials finish."""
    is_trial: bool = False
    outcome: Result | Failure | None = None
    with_curve: bool = True
    reference: str | None = None
    """A table trial's method, which can export its model."""


def runs_of(snapshot: Snapshot) -> list[MirroredRun]:
    """Parents come before their children."""
    runs = [MirroredRun(REPORT, REPORT, tags={"role": REPORT})]
    for cell in snapshot.sweep.cells:
        if cell.trial_keys():
            runs += _cell_runs(snapshot, cell)
    in_cells = {key for cell in snapshot.sweep.cells for key in cell.trial_keys()}
    if upstream := [key for key in snapshot.sweep.trials if key not in in_cells]:
        runs.append(MirroredRun("shared", "shared", tags={"role": "shared"}))
    for key in upstream:
        trial = snapshot.sweep.trials[key]
        name = f"{trial.method} {key[:6]}"
        runs.append(_trial_run(snapshot, key, "shared", name, {}, {"role": "upstream"}))
    return runs


def safe_keys(values: Mapping[str, T]) -> dict[str, T]:
    """MLflow refuses a whole batch for one key such as `rank@1`."""
    safe = {key: _safe(key) for key in values}
    uses = Counter(safe.values())
    return {
        name if name == key or uses[name] == 1 else f"{name}_{short_digest(key)[:6]}": values[key]
        for key, name in safe.items()
    }


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def short_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _safe(key: str) -> str:
    name = re.sub(r"[^\w.:/ -]", "_", key.replace("@", "_at_"))[:230]
    return "/".join(re.sub(r"^\.+|^$", "_", part) for part in name.split("/"))


def _cell_runs(snapshot: Snapshot, cell: CellRecord) -> Iterator[MirroredRun]:
    slot = "cell/" + short_digest([cell.id, cell.digest])
    position = {"variant": cell.variant, **cell.grid}

    def origin(role: str, params: Mapping[str, Any] | None) -> dict[str, Any]:
        chosen = None if params is None else cell.settings | dict(params)
        return {"role": role, "variant": cell.variant, "cell": cell.id, "settings": chosen}

    table = cell.params if cell.search else {}
    params = {"method": cell.method, **position}
    yield MirroredRun(
        slot, cell.label, None, params, origin("cell", table), _summary(snapshot, cell)
    )
    for number, suggestion in enumerate(cell.search.suggestions if cell.search else ()):
        tags = origin("search", suggestion.params) | {"suggestion": number}
        for key in suggestion.keys:
            name = f"{cell.label}, suggestion {number}"
            yield _trial_run(snapshot, key, slot, name, position, tags)
    for key in cell.keys or ():
        run = _trial_run(snapshot, key, slot, cell.label, position, origin("final", table))
        yield replace(run, reference=cell.reference)


def _trial_run(
    snapshot: Snapshot, key: str, parent: str, name: str, position: dict, tags: dict
) -> MirroredRun:
    trial = snapshot.sweep.trials[key]
    result = snapshot.results.get(key) or snapshot.pruned.get(key)
    params = {"method": trial.method, "seed": trial.seed, **position}
    tags = tags | {"key": key}
    if result:
        clashing = {k for k in result.config if k in params and params[k] != result.config[k]}
        params |= {f"config.{k}" if k in clashing else k: v for k, v in result.config.items()}
        state = "pruned" if result.pruned else "finished"
        tags |= result.placement | {"state": state, "version": result.version, "failure": ""}
        tags |= {"chosen_step": result.chosen_step, "seconds": round(result.seconds, 2)}
    elif failure := snapshot.failures.get(key):
        tags |= {"state": "failed", "failure": f"{failure.reason}\n{failure.traceback}"[:7000]}
    return MirroredRun(
        f"{parent}/{tags['role']}/{key}",
        f"{name}, seed {trial.seed}",
        parent,
        params,
        tags,
        is_trial=True,
        outcome=result or snapshot.failures.get(key),
        with_curve=tags["role"] != "search",
    )


def _summary(snapshot: Snapshot, cell: CellRecord) -> dict[str, float]:
    results = [snapshot.results[key].metrics for key in cell.keys or () if key in snapshot.results]
    summary: dict[str, float] = {"seeds": len(results)}
    for metric in dict.fromkeys(name for metrics in results for name in metrics):
        values = [metrics[metric] for metrics in results if isfinite(metrics.get(metric, nan))]
        if not values:
            continue
        summary[f"mean/{metric}"] = fmean(values)
        if len(values) > 1:
            summary[f"sd/{metric}"] = stdev(values)
    return summary
