"""`wait` and `stop`, wherever the sweep runs."""

import time
from pathlib import Path

from engine.api.lookup import find_snapshot, find_store
from engine.api.status import counts_of
from engine.cluster import following
from engine.cluster.launch import launches_of, running_launches
from engine.cluster.place import Place, lies_on_cluster
from engine.driver.sweep import Outcome
from engine.driver.watcher import Watcher
from engine.method import InputError
from engine.store import Store, open_store
from engine.store.claims import live_drivers


def wait_for(place: Place, storage: str | None, name: str, watcher: Watcher) -> Outcome:
    """How it ends, or has ended."""
    if (store := _own_store(place, storage)) and (launches := launches_of(store, name)):
        for launch in running_launches(store, name) or launches[-1:]:
            outcome = following.follow(launch, store, watcher, attaching=True)
        return outcome if len(launches) == 1 else _as_stored(store, name)
    if not place.is_local:
        from engine.cluster.submit import await_job

        if found := await_job(place, storage, name, watcher):
            return found
    while any(driver.sweep == name for driver in live_drivers(find_store(storage, place))):
        time.sleep(1)
    return _as_stored(find_store(storage, place), name)


def stop(place: Place, storage: str | None, name: str) -> str:
    """Returns once it has ended, with a sentence that says so."""
    if not ((store := _own_store(place, storage)) and following.stop(store, name)):
        if place.is_local:
            raise InputError(
                f"no sweep {name!r} runs detached in {store}. Ctrl-C stops one that has a "
                "terminal, and --cluster or --address names a Ray cluster."
            )
        from engine.cluster.submit import stop_sweep

        stop_sweep(place, name)
    return f"Stopped {name}. Its finished trials are stored, and running it again resumes it."


def _own_store(place: Place, storage: str | Path | None) -> Store | None:
    """Unless only a cluster's machines have it."""
    uri = place.storage(storage)
    if lies_on_cluster(storage, place):
        return None
    return open_store(uri) if place.is_local else Store(uri)


def _as_stored(store: Store, name: str) -> Outcome:
    snapshot = find_snapshot(store, name)
    counts, cells = counts_of(snapshot, store), snapshot.sweep.cells
    complete = not (counts.left or counts.failed) and all(cell.keys for cell in cells)
    return Outcome(
        name, counts, [], [cell.id for cell in cells], store, snapshot, complete=complete
    )
