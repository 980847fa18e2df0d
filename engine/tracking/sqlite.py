"""Writing to MLflow's SQLite file the rows that its client would, without importing MLflow.

That import takes longer than a small sweep does, and the client's seven transactions for a run
take longer than a short trial.
"""

import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from engine.store.executions import now
from engine.tracking.database import transaction, upload
from engine.tracking.entities import Experiment, ListedRun, Point, RunContents

TESTED_SCHEMAS = {"f4a9b2c7d1e6"}
"""The revisions of MLflow's tables on which `SqliteWriter` has been compared with the client."""

_ROWS_AT_ONCE = 50_000

_POINT = "(run_uuid, key, value, step, timestamp, is_nan) VALUES (?, ?, ?, ?, ?, 0)"
_PAIR = "(run_uuid, key, value) VALUES (?, ?, ?) ON CONFLICT (key, run_uuid) DO UPDATE SET"
_STATEMENTS = {
    "removed": "DELETE FROM metrics WHERE run_uuid = ? AND key = ?",
    "removed_latest": "DELETE FROM latest_metrics WHERE run_uuid = ? AND key = ?",
    "removed_params": "DELETE FROM params WHERE run_uuid = ? AND key = ?",
    "runs": """
        INSERT INTO runs (
            run_uuid, name, status, start_time, end_time, experiment_id, artifact_uri,
            lifecycle_stage, user_id, source_type, source_name, entry_point_name, source_version
        ) VALUES (?, ?, ?, ?, ?, ?, ?, 'active', 'unknown', 'UNKNOWN', '', '', '')
        ON CONFLICT (run_uuid) DO UPDATE
        SET name = excluded.name, status = excluded.status, end_time = excluded.end_time""",
    "tags": f"INSERT INTO tags {_PAIR} value = excluded.value",
    "params": f"INSERT INTO params {_PAIR} value = excluded.value",
    "metrics": f"INSERT INTO metrics {_POINT} ON CONFLICT DO NOTHING",
    "latest": f"""
        INSERT INTO latest_metrics {_POINT} ON CONFLICT (key, run_uuid) DO UPDATE
        SET step = excluded.step, timestamp = excluded.timestamp, value = excluded.value
        WHERE (excluded.step, excluded.timestamp, excluded.value) > (step, timestamp, value)""",
    "names": "UPDATE runs SET name = ? WHERE run_uuid = ?",
    "deleted": """
        UPDATE runs SET status = 'KILLED', end_time = ?, deleted_time = ?,
        lifecycle_stage = 'deleted' WHERE run_uuid = ?""",
}
"""In the order in which a transaction runs them."""


class SqliteWriter:
    """As `ClientWriter`, but runs wait for `flush`, and what that can only supersede is removed."""

    can_retract = True

    def __init__(self, uri: str, file: Path) -> None:
        self.uri = uri
        self._file = file
        self._rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)

    def find_experiment(self, name: str) -> Experiment | None:
        with transaction(self._file) as database:
            found = database.execute(
                "SELECT experiment_id, artifact_location, lifecycle_stage = 'deleted' "
                "FROM experiments WHERE name = ? AND workspace = 'default'",
                [name],
            ).fetchone()
            if found is None:
                return None
            query = "SELECT key, value FROM experiment_tags WHERE experiment_id = ?"
            tags = dict(database.execute(query, found[:1]))
        return Experiment(str(found[0]), found[1], bool(found[2]), tags)

    def create_experiment(self, name: str, place: str | None, tags: dict[str, str]) -> Experiment:
        assert place is not None
        with transaction(self._file) as database:
            number = database.execute(
                "INSERT INTO experiments (name, artifact_location, creation_time, "
                "last_update_time, lifecycle_stage, workspace) "
                "VALUES (:name, :place, :now, :now, 'active', 'default')",
                {"name": name, "place": place, "now": now()},
            ).lastrowid
            database.executemany(
                "INSERT INTO experiment_tags (experiment_id, key, value) VALUES (?, ?, ?)",
                [(number, *tag) for tag in tags.items()],
            )
        return Experiment(str(number), place, False, tags)

    def tag_experiment(self, experiment: Experiment, tags: Mapping[str, str | None]) -> None:
        with transaction(self._file) as database:
            database.executemany(
                "DELETE FROM experiment_tags WHERE experiment_id = ? AND key = ?",
                [(experiment.id, name) for name in tags],
            )
            database.executemany(
                "INSERT INTO experiment_tags (experiment_id, key, value) VALUES (?, ?, ?)",
                [(experiment.id, *tag) for tag in tags.items() if tag[1] is not None],
            )

    def runs(self, experiment: Experiment, tags: Mapping[str, str]) -> Iterator[ListedRun]:
        has_tag = " AND run_uuid IN (SELECT run_uuid FROM tags WHERE key = ? AND value = ?)"
        chosen = f"WHERE experiment_id = ?{has_tag * len(tags)}"
        values = [experiment.id, *(part for tag in tags.items() for part in tag)]
        pairs: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
        with transaction(self._file) as database:
            runs = database.execute(
                "SELECT run_uuid, name, status, lifecycle_stage = 'deleted' "
                f"FROM runs {chosen} ORDER BY start_time DESC, run_uuid",
                values,
            ).fetchall()
            for table in ("tags", "latest_metrics", "params"):
                only = [] if table == "tags" else ["role", "cell"]
                query = f"SELECT run_uuid, key, value FROM runs JOIN {table} USING (run_uuid)"
                query += f" {chosen}{has_tag * bool(only)}"
                for run_id, name, value in database.execute(query, [*values, *only]):
                    pairs[table, run_id][name] = value
        for run_id, name, status, is_deleted in runs:
            own = pairs["tags", run_id], pairs["latest_metrics", run_id], pairs["params", run_id]
            yield ListedRun(run_id, name, status, bool(is_deleted), *own)

    def put(self, experiment: Experiment, run_id: str | None, run: RunContents) -> str:
        rows = self._rows
        for statement in ("removed", "removed_latest") if run_id else ():
            rows[statement] += ((run_id, name) for name in (*run.values, *run.dropped))
        rows["removed_params"] += ((run_id, name) for name in run.dropped_params)
        run_id = run_id or uuid.uuid4().hex
        artifacts = f"{experiment.artifact_location}/{run_id}/artifacts"
        if run.attach:
            run.attach(artifacts)
        times = run.began, None if run.status == "RUNNING" else run.ended
        rows["runs"].append((run_id, run.name, run.status, *times, experiment.id, artifacts))
        self._tag(run_id, run.name, {**run.identity, **run.tags})
        rows["params"] += ((run_id, *param) for param in run.params.items())
        self.extend(run_id, [*run.points, *((k, v, 0, run.ended) for k, v in run.values.items())])
        return run_id

    def extend(self, run_id: str, points: Sequence[Point]) -> None:
        latest: dict[str, tuple[int, int, float]] = {}
        for name, value, step, time in points:
            latest[name] = max(latest.get(name, (step, time, value)), (step, time, value))
        self._rows["metrics"] += ((run_id, *point) for point in points)
        self._rows["latest"] += ((run_id, k, v, step, t) for k, (step, t, v) in latest.items())
        if sum(map(len, self._rows.values())) >= _ROWS_AT_ONCE:
            self.flush()

    def relabel(
        self, run_id: str, name: str, tags: Mapping[str, str], params: Mapping[str, str]
    ) -> None:
        self._rows["params"] += ((run_id, *param) for param in params.items())
        self._rows["names"].append((name, run_id))
        self._tag(run_id, name, tags)

    def delete(self, run_id: str, ended: int) -> None:
        self._rows["deleted"].append((ended, ended, run_id))

    def attach_texts(self, run_id: str, texts: Mapping[str, str]) -> None:
        with transaction(self._file) as database:
            query = "SELECT artifact_uri FROM runs WHERE run_uuid = ?"
            (artifacts,) = database.execute(query, [run_id]).fetchone()
        with tempfile.TemporaryDirectory() as folder:
            for file, text in texts.items():
                Path(folder, file).write_text(text, encoding="utf-8")
            upload(Path(folder), artifacts, self.uri)

    def flush(self) -> None:
        rows, self._rows = self._rows, defaultdict(list)
        if any(rows.values()):
            with transaction(self._file) as database:
                for name, statement in _STATEMENTS.items():
                    database.executemany(statement, rows[name])

    def _tag(self, run_id: str, name: str, tags: Mapping[str, str]) -> None:
        self._rows["tags"] += ((run_id, *tag) for tag in {"mlflow.runName": name, **tags}.items())
