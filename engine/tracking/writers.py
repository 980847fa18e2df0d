"""Writing runs to MLflow: through its client, or many at once into a SQLite file."""

import sqlite3
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from math import nan
from typing import Any, NamedTuple

from mlflow import MlflowClient
from mlflow.entities import Experiment, Metric, Param, RunTag

from engine.tracking.database import sqlite_file

TESTED_SCHEMAS = {"f4a9b2c7d1e6"}
"""The revisions of MLflow's tables on which `SqliteWriter` has been compared with the client."""

_ROWS_AT_ONCE = 50_000

Point = tuple[str, float, int, int]
"""Metric, value, step and time."""


class RunContents(NamedTuple):
    name: str
    status: str
    began: int
    ended: int
    """Milliseconds. For a run that is RUNNING, the present."""
    identity: dict[str, str]
    """The tags that a run must have from the moment that it exists, or is reopened."""
    tags: Mapping[str, str] = {}
    params: Mapping[str, str] = {}
    points: Sequence[Point] = ()
    values: Mapping[str, float] = {}
    """Metrics without steps, each of which takes the place of an earlier value."""
    dropped: Collection[str] = ()
    """Metrics whose earlier points no longer hold."""
    attach: Callable[[str], None] | None = None
    """Puts the run's artifacts at the URI that it is given."""


class ClientWriter:
    """A run that it has not finished writing is left RUNNING. It can remove or change nothing."""

    def __init__(self, client: MlflowClient, experiment: Experiment) -> None:
        self._client = client
        self._experiment = experiment

    def put(self, run_id: str | None, run: RunContents) -> str:
        """Without a `run_id`, a new run."""
        client = self._client
        if run_id is None:
            held = client.create_run(
                self._experiment.experiment_id, run.began, run.identity, run.name
            )
            run_id = str(held.info.run_id)
        else:
            client.update_run(run_id, "RUNNING", run.name)
            client.log_batch(run_id, tags=[RunTag(*tag) for tag in run.identity.items()])
            held = client.get_run(run_id)
        latest = {m.key: m for m in held.data.to_proto().metrics}
        gone = (latest.keys() & run.dropped) - {point[0] for point in run.points}
        points = list(run.points)
        for name, value in {**dict.fromkeys(gone, nan), **run.values}.items():
            if (was := latest.get(name)) is None:
                points.append((name, value, 0, run.ended))
            elif was.value != value:
                points.append((name, value, was.step, max(run.ended, was.timestamp + 1)))
        client.log_batch(
            run_id,
            [Metric(name, value, time, step) for name, value, step, time in points],
            [Param(*param) for param in run.params.items() if param[0] not in held.data.params],
            [RunTag(*tag) for tag in run.tags.items()],
        )
        if run.attach:
            run.attach(held.info.artifact_uri)
        if run.status != "RUNNING":
            client.set_terminated(run_id, run.status, run.ended)
        return run_id

    def extend(self, run_id: str, points: Sequence[Point]) -> None:
        self._client.log_batch(run_id, [Metric(k, v, time, step) for k, v, step, time in points])

    def flush(self) -> None:
        pass


class SqliteWriter:
    """The rows that the client would write, in one transaction for many runs.

    The client takes seven transactions for a run, which costs more than a short trial does.
    What the client can only supersede, this removes.
    """

    def __init__(self, uri: str, experiment: Experiment) -> None:
        self._uri = uri
        self._experiment = experiment
        self._rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._removed: list[tuple[str, str]] = []

    def put(self, run_id: str | None, run: RunContents) -> str:
        if run_id:
            self._removed += ((run_id, name) for name in (*run.values, *run.dropped))
        run_id = run_id or uuid.uuid4().hex
        artifacts = f"{self._experiment.artifact_location}/{run_id}/artifacts"
        if run.attach:
            run.attach(artifacts)
        rows = self._rows
        rows["runs"].append(
            {
                "run_uuid": run_id,
                "name": run.name,
                "status": run.status,
                "start_time": run.began,
                "end_time": None if run.status == "RUNNING" else run.ended,
                "experiment_id": int(self._experiment.experiment_id),
                "artifact_uri": artifacts,
                "user_id": "unknown",
                "source_type": "UNKNOWN",
                **dict.fromkeys(("source_name", "entry_point_name", "source_version"), ""),
            }
        )
        tags = {"mlflow.runName": run.name, **run.identity, **run.tags}
        for table, values in (("tags", tags), ("params", run.params)):
            rows[table] += ({"run_uuid": run_id, "key": k, "value": v} for k, v in values.items())
        self.extend(run_id, [*run.points, *((k, v, 0, run.ended) for k, v in run.values.items())])
        return run_id

    def extend(self, run_id: str, points: Sequence[Point]) -> None:
        latest: dict[str, tuple[int, int, float]] = {}
        for name, value, step, time in points:
            latest[name] = max(latest.get(name, (step, time, value)), (step, time, value))
        last = [(name, value, step, time) for name, (step, time, value) in latest.items()]
        for table, some in (("metrics", points), ("latest_metrics", last)):
            self._rows[table] += (
                {"run_uuid": run_id, "key": k, "value": v, "step": s, "timestamp": t, "is_nan": 0}
                for k, v, s, t in some
            )
        if sum(map(len, self._rows.values())) >= _ROWS_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        from mlflow.store.tracking.dbmodels.models import SqlRun
        from sqlalchemy import NullPool, create_engine, tuple_
        from sqlalchemy.dialects.sqlite import insert

        rows, self._rows = self._rows, defaultdict(list)
        removed, self._removed = self._removed, []
        if not any(rows.values()):
            return
        replaced = {
            "runs": ("name", "status", "end_time"),
            "tags": ("value",),
            "params": ("value",),
            "latest_metrics": ("step", "timestamp", "value"),
        }
        database = create_engine(self._uri, poolclass=NullPool, connect_args={"timeout": 60})
        with database.begin() as connection:
            for name in ("metrics", "latest_metrics") if removed else ():
                deletion = f"DELETE FROM {name} WHERE run_uuid = ? AND key = ?"
                connection.exec_driver_sql(deletion, removed)
            for name in filter(rows.get, rows):
                table = SqlRun.metadata.tables[name]
                statement = insert(table)
                if columns := replaced.get(name):
                    new = {column: statement.excluded[column] for column in columns}
                    is_later = tuple_(*new.values()) > tuple_(*(table.c[c] for c in columns))
                    statement = statement.on_conflict_do_update(
                        index_elements=list(table.primary_key),
                        set_=new,
                        where=is_later if name == "latest_metrics" else None,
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
