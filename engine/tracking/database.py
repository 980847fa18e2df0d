"""Which MLflow database mirrors a store, and opening it."""

import logging
import os
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote, urlsplit

from engine.method.made import cache_folder
from engine.store.executions import now
from engine.store.files import Store

if TYPE_CHECKING:
    from mlflow import MlflowClient

ORIGINAL = "engine-original"
"""Beside a working copy of a database, the link to that database."""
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
    return os.environ.get("MLFLOW_TRACKING_URI") or sqlite_uri(local_folder(store) / "mlflow.db")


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
    return _artifacts_of(file) if file else None


def _artifacts_of(file: Path) -> Path:
    link = file.with_name(ORIGINAL)
    return (link.readlink() if link.is_symlink() else file).parent / "mlflow-artifacts"


def quiet_environment() -> dict[str, str]:
    return {name: os.environ.get(name, value) for name, value in _QUIET.items()}


def open_client(uri: str, create: bool = True) -> "MlflowClient":
    prepared_file(uri, create)
    _import_quietly()
    from mlflow import MlflowClient

    return MlflowClient(uri)


def prepared_file(uri: str, create: bool) -> Path | None:
    """If `uri` is a SQLite database, its file, which then exists."""
    if (file := sqlite_file(uri)) and not file.exists():
        if not create:
            raise FileNotFoundError(f"there is no file {file}")
        _create(file)
    return file


@contextmanager
def transaction(file: Path) -> Iterator[sqlite3.Connection]:
    place = f"{file.as_uri()}?mode=rw"  # one that has been deleted must not come back empty
    with closing(sqlite3.connect(place, timeout=60, uri=True)) as database, database:
        yield database


def upload(folder: Path, artifacts: str, uri: str) -> None:
    """Adds the files in `folder` to a run's `artifacts`, in the MLflow at `uri`."""
    if not artifacts.startswith("file:///"):
        _import_quietly()
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        get_artifact_repository(artifacts, uri).log_artifacts(str(folder))
        return
    for file in filter(Path.is_file, folder.rglob("*")):
        target = Path(unquote(urlsplit(artifacts).path), file.relative_to(folder))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)


def follow_move(uri: str) -> None:
    """MLflow records where artifacts are by whole paths, which go wrong when the folder moves."""
    if not ((file := sqlite_file(uri)) and (folder := artifact_folder(uri))):
        return
    with transaction(file) as database:
        places = database.execute("SELECT artifact_location FROM experiments").fetchall()
        old = {p.rpartition("/")[0] for (p,) in places if (p or "").startswith("file:")}
        moved = {place for place in old if place.endswith(f"/{folder.name}")} - {folder.as_uri()}
        for (table, column), place in product(_ARTIFACT_COLUMNS, moved):
            database.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                {"old": f"{place}/", "new": f"{folder.as_uri()}/"},
            )


def _import_quietly() -> None:
    os.environ.update(quiet_environment())
    import mlflow  # noqa: F401 - importing it sets the level of its loggers

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.ERROR)


def _create(file: Path) -> None:
    """MLflow's schema migration survives neither a rival nor a kill, so it works on a draft.

    It also takes seconds, so this machine keeps the empty database for the next store.
    """
    from filelock import FileLock

    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{file}.lock"):
        if file.exists():
            return
        for leftover in file.parent.glob("mlflow-draft.db*"):
            leftover.unlink()
        draft = file.with_name("mlflow-draft.db")
        artifacts = _artifacts_of(file).as_uri()
        empty = cache_folder() / "mlflow" / f"empty-{version('mlflow-skinny')}.db"
        try:
            _copy_empty(empty, draft, artifacts)
        except (OSError, sqlite3.DatabaseError):
            draft.unlink(missing_ok=True)
            _migrate(draft, artifacts)
            with suppress(OSError):
                empty.parent.mkdir(parents=True, exist_ok=True)
                Path(shutil.copyfile(draft, f"{empty}.{uuid.uuid4().hex}")).rename(empty)
        draft.rename(file)


def _copy_empty(empty: Path, draft: Path, artifacts: str) -> None:
    shutil.copyfile(empty, draft)
    with transaction(draft) as database:
        database.execute(
            "UPDATE experiments SET artifact_location = :artifacts || '/' || experiment_id, "
            "creation_time = :now, last_update_time = :now",
            {"artifacts": artifacts, "now": now()},
        )


def _migrate(draft: Path, artifacts: str) -> None:
    _import_quietly()
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    SqlAlchemyStore(sqlite_uri(draft), artifacts).engine.dispose()


def sqlite_uri(file: Path) -> str:
    return _SQLITE + "".join(quote(c) if c in "%?" else c for c in str(file))


def sqlite_file(uri: str) -> Path | None:
    if not uri.startswith(_SQLITE):
        return None
    return Path(unquote(uri.removeprefix(_SQLITE).partition("?")[0])).absolute()
