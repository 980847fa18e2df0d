"""Sweeps in the store: `sweeps/<name>/sweep.json`, and each revision's trials beside it."""

import json
from urllib.parse import quote, unquote

from pydantic import ValidationError

from engine.method import InputError, nearest
from engine.store.decisions import rerun_stamps
from engine.store.examples.saved import with_examples
from engine.store.files import Store
from engine.store.metrics import as_declared, with_evaluations
from engine.store.records import Evaluation, Failure, Record, Result, Snapshot, SweepRecord
from engine.store.trials import Damaged, read_failure, read_result


class _Evaluations(Record):
    items: list[Evaluation]


def sweep_names(store: Store) -> list[str]:
    folders = (entry.base_name for entry in store.entries("sweeps") if not entry.is_file)
    return sorted(unquote(name) for name in folders if store.size(f"sweeps/{name}/sweep.json"))


def read_sweep(store: Store, name: str) -> SweepRecord | None:
    content = store.read(f"{folder_of(name)}/sweep.json")
    try:
        return None if content is None else SweepRecord.model_validate_json(content)
    except ValidationError:
        raise Damaged(
            f"the record of the sweep {name!r} in {store} is damaged. Its trials are not: run the "
            "sweep again to rewrite it."
        ) from None


def write_sweep(store: Store, record: SweepRecord) -> None:
    revision = {"spec": record.spec, "keys": list(record.trials)}
    folder = folder_of(record.name)
    store.write(f"{folder}/revisions/{record.revision}.json", json.dumps(revision).encode())
    store.write(f"{folder}/sweep.json", record.model_dump_json().encode())


def load_snapshot(store: Store, name: str) -> Snapshot:
    record = read_sweep(store, name)
    if record is None:
        hint = nearest(name, sweep_names(store))
        raise InputError(f"there is no sweep {name!r} in {store}. {hint}")
    return snapshot_of(store, record)


def snapshot_of(store: Store, record: SweepRecord) -> Snapshot:
    """A trial counts as unfinished if it is damaged, or a rerun of it or its upstream is due."""
    searched = {
        key
        for cell in record.cells
        if cell.search and cell.search.pruner
        for suggestion in cell.search.suggestions
        for key in suggestion.keys
    }

    due, withheld = rerun_stamps(store), set(record.withheld)

    def outcome(key: str) -> Result | Failure | None:
        try:
            result = read_result(store, key)
            if result is None and key in searched:
                result = read_result(store, key, pruned=True)
        except Damaged:
            result = None
        is_due = result and result.rerun < due.get(key, 0)
        counts = result and not (is_due or key in withheld)
        return result if counts else read_failure(store, key)

    snapshot = Snapshot(sweep=record, results={})
    reruns: dict[str, int] = {}
    # A record lists upstream trials before those that need them.
    for key, found in zip(record.trials, store.each(outcome, record.trials), strict=True):
        reruns[key] = max([due.get(key, 0), *(reruns[need] for need in record.trials[key].needs)])
        if isinstance(found, Failure):
            snapshot.failures[key] = found
        elif found and found.rerun >= reruns[key]:
            reruns[key] = found.rerun
            (snapshot.pruned if found.pruned else snapshot.results)[key] = found
    return as_shown(snapshot, store)


def as_shown(snapshot: Snapshot, store: Store) -> Snapshot:
    """With each result's metrics as its table has them."""
    content = store.read(path := f"{folder_of(snapshot.sweep.name)}/evaluations.json")
    try:
        evaluations = _Evaluations.model_validate_json(content).items if content else []
    except ValidationError:
        raise Damaged(f"{path} in {store} is damaged. Delete it, and run `engine eval`.") from None
    snapshot = with_evaluations(as_declared(snapshot, store), evaluations)
    return with_examples(snapshot, store, folder_of(snapshot.sweep.name))


def write_evaluations(store: Store, name: str, evaluations: list[Evaluation]) -> None:
    content = _Evaluations(items=evaluations).model_dump_json()
    store.write(f"{folder_of(name)}/evaluations.json", content.encode())


def safe_name(name: str) -> str:
    """A sweep's name as one file name, which can lead nowhere else."""
    escaped = "".join(quote(c, safe="") if c in "%/\\" or not c.isprintable() else c for c in name)
    return "%2E" + escaped[1:] if escaped.startswith(".") else escaped


def folder_of(name: str) -> str:
    return f"sweeps/{safe_name(name)}"
