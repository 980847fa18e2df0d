"""`ui`: MLflow's UI on a store's results."""

import sys
import threading

from engine.api.lookup import find_store
from engine.cluster.place import Place
from engine.cluster.reach import cluster_mlflow
from engine.driver.watcher import Watcher
from engine.tracking.server import serve


def show(place: Place, storage: str | None, port: int, watcher: Watcher) -> None:
    """The MLflow on the cluster's head while that is up, and else one of this machine's own."""
    store = find_store(storage, place)
    with cluster_mlflow(place, storage, port) as tunnelled:
        serve(store, port, watcher.notice)
        if tunnelled:
            sys.stdout.flush()
            watcher.notice(f"That is a tunnel to the MLflow of {place}. Ctrl-C closes it.")
            threading.Event().wait()
