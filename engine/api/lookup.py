"""Finding a stored sweep by its name or its spec file."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from engine.cluster.place import Place, lies_on_cluster
from engine.method import InputError, nearest
from engine.project.changes import listed
from engine.spec import read_spec
from engine.spec.grid import Point, matches, read_conditions
from engine.spec.overlay import changed_configs
from engine.store import CellRecord, Snapshot, Store, open_store
from engine.store.files import redact
from engine.store.sweeps import load_snapshot, read_sweep, snapshot_of, sweep_names
from engine.store.tags import read_tag, tag_names


def _is_spec(sweep: str | Path) -> bool:
    return Path(sweep).suffix.lower() in (".yaml", ".yml") or Path(sweep).is_file()


def sweep_name(sweep: str | Path, profile: str | None = None, sets: Sequence[str] = ()) -> str:
    """With its `@TAG`, if it has one."""
    if _is_spec(sweep):
        return read_spec(sweep, profile, sets).name
    tagged, at, tag = str(sweep).rpartition("@")
    if at and (profile or _is_spec(tagged)):
        return f"{sweep_name(tagged, profile, sets)}@{tag}"
    if sets:
        raise InputError("--set goes with a spec file, not with a sweep's name.")
    return f"{sweep}-{profile}" if profile else str(sweep)


def find_store(storage: str | Path | None, place: Place) -> Store:
    """The store to read results from."""
    if place.file and lies_on_cluster(storage, place):
        from engine.cluster.reach import copy_of_store

        return copy_of_store(place.file, place.storage(storage))
    return open_store(place.storage(storage))


def find_results(
    store: Store, sweep: str | Path, profile: str | None = None, sets: Sequence[str] = ()
) -> Snapshot:
    """A name gives the sweep as it was swept. A spec file gives only what is true of it now."""
    snapshot = find_snapshot(store, sweep_name(sweep, profile, sets))
    if not _is_spec(sweep):
        return snapshot
    from engine.plan.edited import edited_since

    record = snapshot.sweep
    if changed := changed_configs(record.spec, read_spec(sweep, profile, sets).plain()):
        raise InputError(
            f"{sweep} has changed in {', '.join(changed)} since it was swept. Run `engine sweep` "
            f"on it, or give the name {shlex.quote(record.name)} for the results as they were."
        )
    for cell in record.cells:
        if cell.outdated:
            cell.keys, cell.search, cell.outdated = None, None, False
    if edited := edited_since(snapshot, store):
        record.doubts.append(
            f"Warning: {listed(edited)} changed after this sweep, whose trials read it. Run "
            "`engine sweep` again."
        )
    return snapshot


def find_snapshot(store: Store, name: str) -> Snapshot:
    """From the store or, failing that, from the MLflow at `MLFLOW_TRACKING_URI`."""
    if record := read_sweep(store, name):
        return snapshot_of(store, record)
    if tag := read_tag(store, name):
        return tag.snapshot
    if "@" in name and read_sweep(store, name.rpartition("@")[0]):
        raise InputError(f"there is no tag {name!r} in {store}. {nearest(name, tag_names(store))}")
    if not (uri := os.environ.get("MLFLOW_TRACKING_URI")):
        return load_snapshot(store, name)
    from engine.tracking.reading import fetch_snapshot, mirrored_names

    try:
        if snapshot := fetch_snapshot(uri, name):
            return snapshot
        mirrored = mirrored_names(uri)
    except Exception as error:
        cause = (
            f"there is no sweep {name!r} in {store}, and MLflow at {uri} cannot be read: {error}"
        )
        raise InputError(redact(cause)) from None
    hint = nearest(name, [*sweep_names(store), *mirrored])
    raise InputError(redact(f"there is no sweep {name!r} in {store} or in MLflow at {uri}. {hint}"))


def cells_where(cells: Sequence[CellRecord], where: Sequence[str]) -> list[CellRecord]:
    """The stored cells that `--where` names."""
    positions = [
        {"variant": Point(cell.variant, cell.variant, {})}
        | {axis: Point(value, cell.grid_text[axis], {}) for axis, value in cell.grid.items()}
        for cell in cells
    ]
    wanted = read_conditions(where, positions)
    chosen = [cell for cell, at in zip(cells, positions, strict=True) if matches(wanted, at)]
    if not chosen:
        raise InputError(f"no cell matches --where {' --where '.join(where)}.")
    return chosen


def require_seed(snapshot: Snapshot, seed: int | None) -> None:
    if seed is not None and seed not in (seeds := snapshot.sweep.seeds):
        listed = ", ".join(map(str, seeds))
        raise InputError(f"--seed {seed}: the seeds of {snapshot.sweep.name} are {listed}.")


def trial_names(snapshot: Snapshot, cells: Sequence[CellRecord]) -> dict[str, str]:
    """By key, for the trials of `cells` and then those upstream of them."""
    trials, names = snapshot.sweep.trials, dict[str, str]()
    for cell in cells:
        for number, suggestion in enumerate(cell.search.suggestions if cell.search else ()):
            for key in suggestion.keys:
                names.setdefault(key, f"{cell.label} (suggestion {number})")
        for key in cell.keys or ():
            names.setdefault(key, f"{cell.label} (seed {trials[key].seed})")
    for key in (keys := list(names)):
        for need in (need for need in trials[key].needs if need not in names):
            names[need] = f"upstream {trials[need].method} {need[:6]} (seed {trials[need].seed})"
            keys.append(need)
    return names
