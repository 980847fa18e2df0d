"""Which MLflow database mirrors a store, and opening it."""

import logging
import os
import sqlite3
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from filelock import FileLock

from engine.store.files import Store

if TYPE_CHECKING:
    from mlflow import MlflowClient

_SQLITE = "sqlite:///"
_ARTIFACT_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
)
_QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",  # the mirror catches up later, so it need not insist
}


def local_folder(store: Store) -> Path:
    """Where this machine keeps what cannot live in a bucket: SQLite and logs."""
    return store.folder or Path(os.environ.get("ENGINE_LOCAL_FOLDER") or "runs").absolute()


def tracking_uri(store: Store) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or _sqlite_uri(local_folder(store) / "mlflow.db")


def experiment_name(uri: str, sweep: str) -> str:
    """Databricks takes only a path in its workspace, and every workspace has /Shared."""
    return f"{_experiment_folder(uri)}{sweep}"


def sweep_of_experiment(uri: str, experiment: str) -> str:
    return experiment.removeprefix(_experiment_folder(uri))


def _experiment_folder(uri: str) -> str:
    usual = "/Shared" if uri.partition(":")[0] == "databricks" else ""
    folder = os.environ.get("ENGINE_MLFLOW_FOLDER") or usual
    return folder and f"{folder.rstrip('/')}/"


def artifact_folder(uri: str) -> Path | None:
    """Artifacts lie beside a SQLite database. A server decides for itself."""
    file = sqlite_file(uri)
    return file.parent / "mlflow-artifacts" if file else None


def quiet_environment() -> dict[str, str]:
    return {name: os.environ.get(name, value) for name, value in _QUIET.items()}


def open_client(uri: str, create: bool = True) -> "MlflowClient":
    os.environ.update(quiet_environment())
    from mlflow import MlflowClient

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.ERROR)
    if (file := sqlite_file(uri)) and not file.exists():
        if not create:
            raise FileNotFoundError(f"there is no file {file}")
        _create(file)
    return MlflowClient(uri)


def follow_move(uri: str) -> None:
    """MLflow records where artifacts are by whole paths, which go wrong when the folder moves."""
    if not ((file := sqlite_file(uri)) and (folder := artifact_folder(uri))):
        return
    with closing(sqlite3.connect(file, timeout=60)) as database, database:
        places = database.execute("SELECT artifact_location FROM experiments").fetchall()
        old = {p.rpartition("/")[0] for (p,) in places if (p or "").startswith("file:")}
        moved = {place for place in old if place.endswith(f"/{folder.name}")} - {folder.as_uri()}
        for (table, column), place in product(_ARTIFACT_COLUMNS, moved):
            database.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                {"old": f"{place}/", "new": f"{folder.as_uri()}/"},
            )


def _create(file: Path) -> None:
    """MLflow's schema migration survives neither a rival nor a kill, so it works on a draft."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{file}.lock"):
        if file.exists():
            return
        for leftover in file.parent.glob("mlflow-draft.db*"):
            leftover.unlink()
        draft = file.with_name("mlflow-draft.db")
        artifacts = (file.parent / "mlflow-artifacts").as_uri()
        SqlAlchemyStore(_sqlite_uri(draft), artifacts).engine.dispose()
        draft.rename(file)


def _sqlite_uri(file: Path) -> str:
    return _SQLITE + "".join(quote(c) if c in "%?" else c for c in str(file))


def sqlite_file(uri: str) -> Path | None:
    if not uri.startswith(_SQLITE):
        return None
    return Path(unquote(uri.removeprefix(_SQLITE).partition("?")[0])).absolute()
