"""MLflow's UI on a store's results, and links into it."""

import json
import logging
import os
import socket
import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from engine.method import InputError
from engine.method.made import cache_folder
from engine.store import Store, StoreError
from engine.store.claims import driving
from engine.store.files import redact
from engine.tracking.database import artifact_folder, quiet_environment, tracking_uri
from engine.tracking.names import short_digest
from engine.tracking.passes import Mirrored

PORT = 5000

_MOST_COMPARED = 100
"""Its link has 39 characters for each cell, and its page a column."""
_FIRST_VISIT = """<script>
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
</script>"""
"""A new browser gets the GenAI pages, which show no runs, and a chat panel over the columns."""


def links(store: Store, mirrored: Mirrored, cells: Sequence[str], port: int = PORT) -> list[str]:
    """As `engine sweep` prints them."""
    uri = mirrored.server or tracking_uri(store)
    lines = [
        f"{name}: {link}" for name, link in links_at(address(uri, port), mirrored, cells).items()
    ]
    is_served = is_server(uri) or not lines
    return lines if is_served else ["In MLflow, once `engine ui` is running:", *lines]


def links_at(base: str, mirrored: Mirrored, cells: Collection[str] | None) -> dict[str, str]:
    """To a sweep's views, and to `cells`, or all, side by side."""
    if mirrored.experiment_id is None:
        return {}
    found = list(mirrored.links.items())
    chosen = mirrored.parents.keys() if cells is None else set(cells)
    runs = [run for cell, run in mirrored.parents.items() if cell in chosen]
    if 1 < len(runs) <= _MOST_COMPARED:
        ids = (
            quote(json.dumps(v, separators=(",", ":"))) for v in (runs, [mirrored.experiment_id])
        )
        found.insert(1, ("Side by side", "#/compare-runs?runs={}&experiments={}".format(*ids)))
    return {name: f"{base}/{link}" for name, link in found}


def address(uri: str, port: int) -> str:
    if is_server(uri):
        return redact(uri).replace("***@", "").rstrip("/")
    return f"http://127.0.0.1:{port}"


def is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://"))


def store_for_turns(store: Store) -> Store | None:
    """Writers to one MLflow take turns through the store, so a mere reader fills its own."""
    with suppress(StoreError), driving(store, sweep=""):
        return store
    if os.environ.get("MLFLOW_TRACKING_URI"):
        return None
    own = Store(str(cache_folder() / "mlflow" / short_digest(str(store))))
    os.environ["MLFLOW_TRACKING_URI"] = tracking_uri(own)
    return own


def listen(port: int) -> socket.socket:
    """A browser that comes before `serve` then waits for it."""
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port}: {error.strerror}. Give another --port."
        ) from None


def serve(uri: str, listener: socket.socket) -> None:
    """MLflow's server, in this process and until Ctrl-C."""
    os.environ.update(quiet_environment())
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"  # viewing needs none of its jobs
    import uvicorn
    from mlflow.server import constants

    artifacts = artifact_folder(uri) or Path("mlartifacts").absolute()
    os.environ |= {
        constants.BACKEND_STORE_URI_ENV_VAR: uri,
        constants.ARTIFACT_ROOT_ENV_VAR: artifacts.as_uri(),
        constants.ARTIFACTS_DESTINATION_ENV_VAR: str(artifacts),
        constants.SERVE_ARTIFACTS_ENV_VAR: "true",
    }
    with warnings.catch_warnings(action="ignore"):
        from mlflow.server import app as pages
        from mlflow.server.fastapi_app import app

    logging.getLogger("mlflow.server.handlers").disabled = True  # an error for each artifact shown
    index = Path(str(pages.static_folder), "index.html").read_text()
    pages.view_functions["serve"] = lambda: index.replace("<head>", f"<head>{_FIRST_VISIT}", 1)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
