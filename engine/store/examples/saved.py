"""The sums in a Snapshot, and their copy in the sweep's folder, which outlives the scores."""

import json
from contextlib import suppress

from pydantic import ValidationError

from engine.store.code import name_of
from engine.store.files import Store
from engine.store.metrics import with_evaluations
from engine.store.records import ExampleSums, Snapshot


def with_examples(snapshot: Snapshot, store: Store, folder: str) -> Snapshot:
    """With the sums that its `report.examples` asks for. `folder` is its sweep's."""
    name = (snapshot.sweep.spec.get("report") or {}).get("examples")
    if not isinstance(name, str):
        return snapshot.model_copy(update={"examples": None}) if snapshot.examples else snapshot
    results = with_evaluations(snapshot, []).results
    cells = {
        cell.id: own
        for cell in snapshot.sweep.cells
        if (own := [results[key] for key in cell.keys or () if key in results])
    }
    parts = {c: [(r.key, r.attempt, r.metrics) for r in own] for c, own in cells.items()}
    digest = name_of(json.dumps([name, parts], sort_keys=True).encode())
    sums = snapshot.examples
    if sums is None or sums.digest != digest:
        sums = _saved(store, folder)
    if sums is None or sums.digest != digest:
        from engine.store.examples.summing import sums_of

        metrics, faults = sums_of(store, cells, name)
        sums = ExampleSums(digest=digest, metrics=metrics, faults=faults)
    return snapshot.model_copy(update={"examples": sums})


def save_examples(snapshot: Snapshot, store: Store, folder: str) -> None:
    if snapshot.examples:
        store.write(f"{folder}/examples.json", snapshot.examples.model_dump_json().encode())


def _saved(store: Store, folder: str) -> ExampleSums | None:
    with suppress(ValidationError):  # the scores are read again
        return ExampleSums.model_validate_json(store.read(f"{folder}/examples.json") or b"")
    return None
