"""A result's metrics as its cell declares them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial

from engine.method import InputError, find_method
from engine.method.config import declared_metrics
from engine.method.find import installed_methods
from engine.method.run import last_values, late_values
from engine.store.files import Store
from engine.store.records import Evaluation, Result, Snapshot
from engine.store.trials import Damaged, read_curve

UNSCORED = re.compile(
    r"time|sec|duration|elapsed|latency|speed|throughput|memory|^seed$", re.IGNORECASE
)

_completed: dict[tuple[str, str], Result] = {}


def as_declared(snapshot: Snapshot, store: Store) -> Snapshot:
    """Under `select: best_val`, some metrics are shown with their last value. In place."""
    results = snapshot.results
    for cell in snapshot.sweep.cells:
        if cell.select != "best_val" or cell.objective is None:
            continue
        objective = cell.objective.metric
        if cell.last_step is None:
            cell.last_step = _last_step_of(cell.method)
        keys = [key for key in cell.keys or () if key in results]
        whole = store.each(partial(_whole, store, objective), [results[key] for key in keys])
        for key, result in zip(keys, whole, strict=True):
            last = {k: v for k, v in (result.last or {}).items() if k in cell.last_step}
            last.pop(objective, None)
            results[key] = result.model_copy(update={"metrics": result.metrics | last})
    return snapshot


def with_evaluations(snapshot: Snapshot, evaluations: Sequence[Evaluation]) -> Snapshot:
    """With the metrics of `evaluations` in place of any that it had. A trial's own come first."""
    if not (evaluations or snapshot.evaluations):
        return snapshot
    results = {}
    for key, result in snapshot.results.items():
        before = {
            name for one in snapshot.evaluations for name in one.values.get(result.attempt, ())
        }
        own = {name: value for name, value in result.metrics.items() if name not in before}
        added = {k: v for e in evaluations for k, v in e.values.get(result.attempt, {}).items()}
        results[key] = result.model_copy(update={"metrics": own | added | own})
    return snapshot.model_copy(update={"results": results, "evaluations": list(evaluations)})


def is_seedless(results: Sequence[Result]) -> bool:
    """Whether several seeds all gave one result, timings apart."""
    scores = [{k: v for k, v in one.metrics.items() if not UNSCORED.search(k)} for one in results]
    return len(scores) > 1 and bool(scores[0]) and all(one == scores[0] for one in scores)


def _whole(store: Store, objective: str, result: Result) -> Result:
    """A result that did not record its last and late values gets them from its curve."""
    if result.last is not None:
        return result
    if (identity := (result.key, result.attempt)) not in _completed:
        try:
            curve = read_curve(store, result)
        except (Damaged, KeyError):
            return result
        late = late_values(curve, objective, result.metrics)
        update = {"metrics": result.metrics | late, "late": list(late), "last": last_values(curve)}
        _completed[identity] = result.model_copy(update=update)
    return _completed[identity]


@cache
def _last_step_of(method: str) -> list[str]:
    """For a record that does not say. Reading a store runs no code but installed methods'."""
    with suppress(InputError):
        if method in installed_methods():
            metrics = declared_metrics(find_method(method).config)
            return [name for name, metric in metrics.items() if metric.last]
    return []
