"""Writing whole runs to MLflow: through its client, or many at once into a SQLite file."""

import sqlite3
import uuid
from collections import defaultdict
from contextlib import closing
from typing import Any, NamedTuple

from mlflow import MlflowClient
from mlflow.entities import Experiment, Metric, Param, RunTag

from engine.tracking.database import sqlite_file

TESTED_SCHEMAS = {"f4a9b2c7d1e6"}
"""The revisions of MLflow's tables on which `SqliteWriter` has been compared with the client."""

_ROWS_AT_ONCE = 50_000


class RunContents(NamedTuple):
    name: str
    status: str
    began: int
    ended: int
    """Milliseconds. Every point has this timestamp."""
    identity: dict[str, str]
    """The tags that a run must have from the moment that it exists, or is reopened."""
    tags: dict[str, str]
    params: dict[str, str]
    points: list[tuple[str, float, int]]
    """Metric, value and step, with each metric's steps in order."""


class ClientWriter:
    """A run that it has not finished writing is left RUNNING."""

    def __init__(self, client: MlflowClient, experiment: Experiment) -> None:
        self._client = client
        self._experiment = experiment

    def put(self, run_id: str | None, run: RunContents) -> str:
        """Without a `run_id`, a new run."""
        client = self._client
        if run_id is None:
            experiment = self._experiment.experiment_id
            run_id = str(
                client.create_run(experiment, run.began, run.identity, run.name).info.run_id
            )
        else:
            client.update_run(run_id, "RUNNING", run.name)
            client.log_batch(run_id, tags=[RunTag(*tag) for tag in run.identity.items()])
        client.log_batch(
            run_id,
            [Metric(name, value, run.ended, step) for name, value, step in run.points],
            [Param(*param) for param in run.params.items()],
            [RunTag(*tag) for tag in run.tags.items()],
        )
        client.set_terminated(run_id, run.status, run.ended)
        return run_id

    def flush(self) -> None:
        pass


class SqliteWriter:
    """The rows that the client would write, in one transaction for many runs.

    The client takes seven transactions for a run, which costs more than a short trial does.
    """

    def __init__(self, uri: str, experiment: Experiment) -> None:
        self._uri = uri
        self._experiment = experiment
        self._rows: dict[str, list[dict[str, Any]]] = defaultdict(list)

    def put(self, run_id: str | None, run: RunContents) -> str:
        run_id = run_id or uuid.uuid4().hex
        rows = self._rows
        rows["runs"].append(
            {
                "run_uuid": run_id,
                "name": run.name,
                "status": run.status,
                "start_time": run.began,
                "end_time": run.ended,
                "experiment_id": int(self._experiment.experiment_id),
                "artifact_uri": f"{self._experiment.artifact_location}/{run_id}/artifacts",
                "user_id": "unknown",
                "source_type": "UNKNOWN",
                **dict.fromkeys(("source_name", "entry_point_name", "source_version"), ""),
            }
        )
        tags = {"mlflow.runName": run.name} | run.identity | run.tags
        for table, values in (("tags", tags), ("params", run.params)):
            rows[table] += ({"run_uuid": run_id, "key": k, "value": v} for k, v in values.items())
        point = {"run_uuid": run_id, "timestamp": run.ended, "is_nan": False}
        points = [point | {"key": k, "value": v, "step": step} for k, v, step in run.points]
        rows["metrics"] += points
        rows["latest_metrics"] += {row["key"]: row for row in points}.values()
        if sum(map(len, rows.values())) >= _ROWS_AT_ONCE:
            self.flush()
        return run_id

    def flush(self) -> None:
        from mlflow.store.tracking.dbmodels.models import SqlRun
        from sqlalchemy import NullPool, create_engine
        from sqlalchemy.dialects.sqlite import insert

        rows, self._rows = self._rows, defaultdict(list)
        if not rows:
            return
        replaced = {
            "runs": ("name", "status", "end_time"),
            "tags": ("value",),
            "latest_metrics": ("value", "timestamp", "step"),
        }
        database = create_engine(self._uri, poolclass=NullPool, connect_args={"timeout": 60})
        with database.begin() as connection:
            for name in filter(rows.get, rows):
                table = SqlRun.metadata.tables[name]
                statement = insert(table)
                if columns := replaced.get(name):
                    new = {column: statement.excluded[column] for column in columns}
                    statement = statement.on_conflict_do_update(
                        index_elements=list(table.primary_key), set_=new
                    )
                else:
                    statement = statement.on_conflict_do_nothing()
                connection.execute(statement, rows[name])


Writer = ClientWriter | SqliteWriter


def writer_for(client: MlflowClient, experiment: Experiment) -> Writer:
    if file := sqlite_file(client.tracking_uri):
        with closing(sqlite3.connect(file, timeout=60)) as database:
            (schema,) = database.execute("SELECT version_num FROM alembic_version").fetchone()
        if schema in TESTED_SCHEMAS:
            return SqliteWriter(client.tracking_uri, experiment)
    return ClientWriter(client, experiment)
