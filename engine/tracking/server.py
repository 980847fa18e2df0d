"""MLflow's UI on a store's results, and links into it."""

import logging
import os
import socket
import warnings
from contextlib import suppress
from pathlib import Path

from engine.method import InputError
from engine.method.made import cache_folder
from engine.store import Store, StoreError
from engine.store.claims import driving
from engine.store.files import redact
from engine.tracking.database import artifact_folder, quiet_environment, tracking_uri
from engine.tracking.names import short_digest
from engine.tracking.pages import amend
from engine.tracking.passes import Mirrored
from engine.tracking.visitors import for_own_user

PORT = 5000


def link_lines(store: Store, mirrored: Mirrored, ui: str) -> list[str]:
    """What `engine sweep` prints: the link to its cells, whose page links to the other views.

    `ui` is the command that serves this store.
    """
    if mirrored.is_left_to_ui:
        return [f"`{ui}` shows it in MLflow."]
    uri = mirrored.server or tracking_uri(store)
    if not (link := links_at(address(uri, PORT), mirrored).get("Runs")):
        return []
    return ["In MLflow:" if is_server(uri) else f"In MLflow, once `{ui}` is running:", link]


def links_at(base: str, mirrored: Mirrored) -> dict[str, str]:
    if mirrored.experiment_id is None:
        return {}
    return {name: f"{base}/{link}" for name, link in mirrored.links.items()}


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
    amend(pages)
    # Or a header could give another port as the visitor's.
    config = uvicorn.Config(for_own_user(app), log_level="critical", proxy_headers=False)
    uvicorn.Server(config).run([listener])
