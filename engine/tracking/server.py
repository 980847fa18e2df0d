"""MLflow's UI on a store's results, and links into it."""

import json
import os
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from urllib.parse import quote

from engine.method import InputError
from engine.method.data import cache_folder
from engine.store import Store, StoreError
from engine.store.claims import driving
from engine.store.files import redact
from engine.store.sweeps import sweep_names
from engine.tracking.database import quiet_environment, tracking_uri
from engine.tracking.layout import short_digest
from engine.tracking.process import Mirrored, SweepMirror

PORT = 5000


def links(store: Store, mirrored: Mirrored, cells: Sequence[str], port: int = PORT) -> list[str]:
    """To a sweep's runs, and to its cells side by side."""
    if mirrored.experiment_id is None:
        return []
    uri = mirrored.server or tracking_uri(store)
    base = (
        redact(uri).replace("***@", "").rstrip("/")
        if _is_server(uri)
        else f"http://127.0.0.1:{port}"
    )
    lines = [
        f"Runs: {base}/#/experiments/{mirrored.experiment_id}/runs?workflowType=machine_learning"
    ]
    if len(runs := [mirrored.parents[cell] for cell in cells if cell in mirrored.parents]) > 1:
        ids = (
            quote(json.dumps(v, separators=(",", ":"))) for v in (runs, [mirrored.experiment_id])
        )
        lines.append("Side by side: {}/#/compare-runs?runs={}&experiments={}".format(base, *ids))
    return lines if _is_server(uri) else ["In MLflow, once `engine ui` is running:", *lines]


def serve(store: Store, port: int, notice: Callable[[str], None]) -> None:
    """Catches MLflow up, and then becomes its server, unless it is one already."""
    if not (names := sweep_names(store)) and "MLFLOW_TRACKING_URI" not in os.environ:
        raise InputError(
            f"there are no sweeps in {store}. Run `engine sweep` first, or give --storage."
        )
    if not _is_server(tracking_uri(store)):
        _require_free(port)
    if names:
        _catch_up(store, names, notice)
    uri = tracking_uri(store)
    if _is_server(uri):
        print(redact(uri))
        return
    print(f"http://127.0.0.1:{port}", flush=True)
    notice("MLflow is starting. Ctrl-C stops it.")
    environment = {
        **os.environ,
        **quiet_environment(),
        "MLFLOW_BACKEND_STORE_URI": uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # a dozen processes that viewing never needs
    }
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", "server", *options], environment)


def _catch_up(store: Store, names: Sequence[str], notice: Callable[[str], None]) -> None:
    """Writers to one MLflow take turns through the store, so a mere reader fills its own."""
    with ExitStack() as stack:
        try:
            claims = stack.enter_context(driving(store, sweep=""))
        except StoreError:
            if os.environ.get("MLFLOW_TRACKING_URI"):
                notice(f"You cannot write to {store}, so its MLflow is shown as it is.")
                return
            own = Store(str(cache_folder() / "mlflow" / short_digest(str(store))))
            os.environ["MLFLOW_TRACKING_URI"] = tracking_uri(own)
            claims = stack.enter_context(driving(own, sweep=""))
        for name in names:
            for warning in SweepMirror(store, name, claims).sync(final=True).warnings:
                notice(warning)


def _is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def _require_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port}: {error.strerror}. Give another --port."
        ) from None
