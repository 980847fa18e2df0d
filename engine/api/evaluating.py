"""`eval`: more metrics for a sweep's table, from what its trials left in the store."""

import inspect
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from engine.api.housekeeping import writable
from engine.api.opened import Opened
from engine.api.trials import finished_trials
from engine.driver.request import owner
from engine.method import InputError, nearest
from engine.method.find import find_function
from engine.method.randomness import seed_globals
from engine.project.code import code_files
from engine.store import Result, Snapshot, Store
from engine.store.code import CodeSnapshot, name_of, read_record
from engine.store.finished import Trial
from engine.store.metrics import with_evaluations
from engine.store.records import Evaluation, Record
from engine.store.sweeps import read_sweep, write_evaluations
from engine.store.tags import read_tag, write_tag
from engine.tables.numbers import counted


class Evaluated(NamedTuple):
    snapshot: Snapshot
    summary: str
    failures: list[str]


class _Cached(Record):
    metrics: dict[str, float]
    reads: str


def evaluate(snapshot: Snapshot, store: Store, name: str, reference: str, rerun: bool) -> Evaluated:
    """`name` is the sweep's or the tag's. The table changes only at the end."""
    _require_own(store, name)
    if not finished_trials(snapshot, store):
        raise InputError(f"no trial of {name} has finished, so there is nothing to evaluate.")
    label, reads = _label(reference), Opened(store)
    others = [one for one in snapshot.evaluations if one.function != label]
    bare = with_evaluations(snapshot, others)
    taken = {metric for result in bare.results.values() for metric in result.metrics}
    values: dict[str, dict[str, float]] = {}
    failures: dict[str, list[str]] = {}
    called = 0
    with reads, redirect_stdout(sys.stderr):
        function, file = find_function(reference)
        if not _takes_one(function):
            raise InputError(f"{reference} must take one argument, the trial.")
        _require_same_code(snapshot, store, file)
        for trial in finished_trials(bare, store):
            result = snapshot.results[trial.key]
            if result.attempt in values:  # two cells share it
                continue
            identity = name_of(f"{file} {label} {result.attempt}".encode())
            path = f"trials/{result.key}/eval-{identity}.json"
            if rerun or (metrics := _cached(store, path, reads)) is None:
                try:
                    metrics, called = _call(function, trial, result), called + 1
                except InputError:
                    raise
                except Exception as error:
                    cause = "".join(traceback.format_exception(error))
                    failures.setdefault(cause + _hint(result), []).append(repr(trial))
                    continue
                store.write(
                    path, _Cached(metrics=metrics, reads=reads.save()).model_dump_json().encode()
                )
            if clash := [metric for metric in metrics if metric in taken]:
                raise InputError(
                    f"{reference} returns {clash[0]!r}, which {name} already has. Rename that."
                )
            values[result.attempt] = metrics
    if values:
        own = Evaluation(function=label, source=file.read_text(errors="replace"), values=values)
        snapshot = _keep(snapshot, store, name, [*others, own])
    lost = sum(map(len, failures.values()))
    summary = f"{called} evaluated, {len(values) - called} reused, {lost} failed"
    told = [
        f"Failed on {counted(len(some), 'trial')}, first {some[0]}:\n{cause}"
        for cause, some in failures.items()
    ]
    return Evaluated(snapshot, summary, told)


def _require_same_code(snapshot: Snapshot, store: Store, file: Path) -> None:
    """A variant's weights must not be scored with the working tree's version of its model."""
    record = snapshot.sweep
    variants = {r.snapshot: r.code for r in snapshot.results.values() if r.code and r.snapshot}
    used = {os.path.relpath(path, record.root): path for path in code_files(file) if variants}
    for name, label in variants.items():
        theirs, ours = (
            read_record(store, one or "", CodeSnapshot) for one in (name, record.snapshot)
        )
        for path in (
            p for p in used if theirs and ours and theirs.files.get(p) != ours.files.get(p)
        ):
            raise InputError(
                f"{file.name} uses your {path}, which {label} changes, so it cannot score that "
                "variant's trials. Compute the metric in the training script."
            )


def forget(snapshot: Snapshot, store: Store, name: str, reference: str) -> Evaluated:
    _require_own(store, name)
    label, known = _label(reference), [one.function for one in snapshot.evaluations]
    if label not in known:
        raise InputError(f"{name} has no metrics from {label}. {nearest(label, known)}")
    others = [one for one in snapshot.evaluations if one.function != label]
    return Evaluated(_keep(snapshot, store, name, others), f"Removed the metrics of {label}", [])


def _label(reference: str) -> str:
    return reference.rpartition("/")[2]


def _require_own(store: Store, name: str) -> None:
    held = read_sweep(writable(store), name) or read_tag(store, name)
    if held is None:
        raise InputError(f"{name} is not in {store}, and MLflow has no weights. Give --storage.")
    if held.owner not in (owner(), ""):
        raise InputError(f"{name} belongs to {held.owner}. Set ENGINE_OWNER if that is you.")


def _keep(snapshot: Snapshot, store: Store, name: str, evaluations: list[Evaluation]) -> Snapshot:
    changed = with_evaluations(snapshot, evaluations)
    if read_sweep(store, name) or (tag := read_tag(store, name)) is None:
        write_evaluations(store, name, evaluations)
        return changed
    now = {one.function: one.values for one in evaluations}
    for old in snapshot.evaluations:
        if any(repr(now.get(old.function, {}).get(k)) != repr(v) for k, v in old.values.items()):
            raise InputError(
                f"that would change what {old.function} gave for {name}, and a tag's numbers never "
                "change. Give the function and its metrics new names."
            )
    write_tag(store, name, tag.model_copy(update={"snapshot": changed}))
    return changed


def _takes_one(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    return True


def _call(function: Callable[[Trial], Any], trial: Trial, result: Result) -> dict[str, float]:
    seed_globals(result.seed)
    try:
        found = function(trial)
    finally:
        trial.release()
    if not isinstance(found, Mapping):
        raise InputError(f"the function must return a dict of metrics, and returned {found!r:.80}.")
    metrics = {}
    for name, value in found.items():
        try:
            metrics[str(name)] = float(None if isinstance(value, str) else value)  # type: ignore[arg-type]
        except (TypeError, ValueError, RuntimeError):
            raise InputError(
                f"the metric {name!r} must be one number, and is {value!r:.80}."
            ) from None
    return metrics


def _hint(result: Result) -> str:
    if "weights" in result.files:
        return ""
    return "That trial has no weights in the store: it reported none, or they were freed."


def _cached(store: Store, path: str, reads: Opened) -> dict[str, float] | None:
    try:
        cached = _Cached.model_validate_json(store.read(path) or b"")
    except ValidationError:
        return None
    return cached.metrics if reads.hold(cached.reads) else None
