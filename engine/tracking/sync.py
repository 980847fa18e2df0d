"""Bringing an MLflow experiment level with a sweep in the store.

Each run carries its slot and a digest of what it holds, so any database, new or half written, is
put right by the same pass. Points have fixed timestamps: logging one again changes nothing.
"""

import math
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Experiment, RunTag, ViewType

from engine.store.files import Store
from engine.store.records import Failure, Result, Snapshot
from engine.store.trials import read_curve
from engine.tracking.database import artifact_folder, experiment_name
from engine.tracking.layout import (
    REPORT,
    SNAPSHOT_ARTIFACT,
    MirroredRun,
    as_text,
    runs_of,
    safe_keys,
    short_digest,
)
from engine.tracking.writers import RunContents, Writer, writer_for

_OUTDATED = "outdated"

LogModel = Callable[[str, str, Result], bool]
"""Takes a run, its method's reference and its result. False means that it is worth another try."""


@dataclass
class _Held:
    run_id: str
    name: str
    attempt: str
    """Which outcome its metrics are from."""
    holds: str
    """A digest of its contents, once they are all written."""
    updates: int = 0
    deleted: bool = False


class Mirror:
    """One sweep's experiment. Only one Mirror at a time may be in `sync` for it."""

    def __init__(self, client: MlflowClient, store: Store, name: str) -> None:
        self._client = client
        self._store = store
        self._name = experiment_name(client.tracking_uri, name)
        self._writer = uuid.uuid4().hex
        self._held: dict[str, _Held] = {}
        self.experiment_id = ""

    def sync(
        self,
        snapshot: Snapshot,
        artifacts: Callable[[], Mapping[str, str]] | None,
        log_model: LogModel | None = None,
    ) -> dict[str, str]:
        """Returns each cell's parent run. Without `artifacts`, only trials are updated."""
        runs = runs_of(snapshot)
        contents = {run.slot: _contents(run, log_model is not None) for run in runs}
        state = short_digest([contents, snapshot.sweep.revision])
        experiment = self._experiment()
        if experiment.tags.get("engine.state") == state:
            return self._parents(runs)
        if experiment.tags.get("engine.writer") != self._writer:
            self._tag_experiment(writer=self._writer)
            self._held = self._read_runs()
        self._tag_experiment(state="")
        writer = writer_for(self._client, experiment)
        for run in runs:
            held = self._held.get(run.slot)
            if held and (held.holds == contents[run.slot] or held.deleted):
                continue
            if run.outcome or (not run.is_trial and (held is None or artifacts)):
                self._write(writer, run, contents[run.slot], log_model)
        writer.flush()
        if artifacts:
            for slot in self._held.keys() - contents.keys():
                self._mark_outdated(self._held[slot])
            files = {SNAPSHOT_ARTIFACT: snapshot.model_dump_json(), **artifacts()}
            for file, text in files.items() if not self._held[REPORT].deleted else ():
                self._client.log_text(self._held[REPORT].run_id, text, file)
            level = all(held.holds or held.deleted for held in self._held.values())
            self._tag_experiment(report=self._held[REPORT].run_id, state=state if level else "")
        return self._parents(runs)

    def _experiment(self) -> Experiment:
        experiment = self._client.get_experiment_by_name(self._name)
        if experiment is None:
            folder = artifact_folder(self._client.tracking_uri)
            place = (folder / short_digest(self._name)).as_uri() if folder else None
            tags = {"mlflow.experimentKind": "custom_model_development"}  # not the GenAI view
            created = self._client.create_experiment(self._name, place, tags)
            experiment = self._client.get_experiment(created)
        elif experiment.lifecycle_stage == "deleted":  # its name stays taken
            self._client.restore_experiment(experiment.experiment_id)
        self.experiment_id = experiment.experiment_id
        return experiment

    def _tag_experiment(self, **tags: str) -> None:
        for name, value in tags.items():
            self._client.set_experiment_tag(self.experiment_id, f"engine.{name}", value)

    def _parents(self, runs: list[MirroredRun]) -> dict[str, str]:
        held = self._held or self._read_runs("tags.role = 'cell'")
        cells = (run for run in runs if run.tags["role"] == "cell" and run.slot in held)
        return {run.tags["cell"]: held[run.slot].run_id for run in cells}

    def _read_runs(self, condition: str = "") -> dict[str, _Held]:
        held: dict[str, _Held] = {}
        token = None
        while True:
            page = self._client.search_runs(
                [self.experiment_id], condition, ViewType.ALL, 1000, page_token=token
            )
            for run in page:
                tags = run.data.tags
                if slot := tags.get("engine.slot"):
                    whole = run.info.status != "RUNNING"
                    held[slot] = _Held(
                        run.info.run_id,
                        run.info.run_name,
                        tags.get("engine.attempt", ""),
                        tags.get("engine.holds", "") if whole else "",
                        int(tags.get("engine.updates", 0)),
                        run.info.lifecycle_stage == "deleted",
                    )
            if not (token := page.token):
                return held

    def _write(
        self, writer: Writer, run: MirroredRun, contents: str, log_model: LogModel | None
    ) -> None:
        client = self._client
        result = run.outcome if isinstance(run.outcome, Result) else None
        attempt = result.attempt if result else ""
        held = self._held.get(run.slot)
        if held and held.attempt not in ("", attempt):  # trained again: points cannot be replaced
            client.set_tag(held.run_id, "engine.slot", "")
            client.set_terminated(held.run_id, "KILLED")
            client.delete_run(held.run_id)
            held = None
        updates = held.updates + 1 if held else 0
        identity = {"engine.slot": run.slot, "engine.attempt": attempt}
        if updates:
            identity["engine.updates"] = str(updates)
        if run.parent:
            identity["mlflow.parentRunId"] = self._held[run.parent].run_id
        points = [(name, value, updates) for name, value in safe_keys(run.summary).items()]
        with_model = result and run.reference and log_model
        tags = {**run.tags, _OUTDATED: "false", "engine.holds": "" if with_model else contents}
        failed = isinstance(run.outcome, Failure)
        ended = int(1000 * (result.finished_at if result else time.time()))
        whole = RunContents(
            name=run.name[:250],
            status="FAILED" if failed else "KILLED" if result and result.pruned else "FINISHED",
            began=ended - int(1000 * result.seconds) if result else ended,
            ended=ended,
            identity=identity,
            tags={name: as_text(value)[:8000] for name, value in safe_keys(tags).items()},
            params={name: as_text(value)[:6000] for name, value in safe_keys(run.params).items()},
            points=points + (self._points(result, run.with_curve) if result else []),
        )
        run_id = writer.put(held.run_id if held else None, whole)
        if result and run.reference and log_model:
            writer.flush()
            if not log_model(run_id, run.reference, result):
                contents = ""
            client.set_tag(run_id, "engine.holds", contents)
        self._held[run.slot] = _Held(run_id, run.name, attempt, contents, updates)

    def _points(self, result: Result, with_curve: bool) -> list[tuple[str, float, int]]:
        """MLflow shows a curve's last point, so the chosen step's values go under `result/`."""
        curve = read_curve(self._store, result) if with_curve else [result.metrics]
        chosen = {f"result/{name}": value for name, value in result.metrics.items()}
        names = {name: name for step in (*curve, chosen) for name in step}
        safe = {name: key for key, name in safe_keys(names).items()}
        steps = [*enumerate(curve), (0, chosen)]
        return [
            (safe[name], value, step)
            for step, values in steps
            for name, value in values.items()
            if math.isfinite(value)
        ]

    def _mark_outdated(self, held: _Held) -> None:
        """A run that the spec no longer asks for stays, but must not pass for a current one."""
        if held.holds == _OUTDATED or held.deleted:
            return
        name = held.name.removesuffix(f" ({_OUTDATED})")
        self._client.update_run(
            held.run_id, None if held.holds else "KILLED", f"{name} ({_OUTDATED})"
        )
        tags = [RunTag(_OUTDATED, "true"), RunTag("engine.holds", _OUTDATED)]
        self._client.log_batch(held.run_id, tags=tags)
        held.holds = _OUTDATED


def _contents(run: MirroredRun, with_model: bool) -> str:
    outcome: Any = run.outcome.attempt if isinstance(run.outcome, Result) else None
    parts = [run.name, run.tags, run.summary, outcome, with_model and bool(run.reference)]
    return short_digest(parts)
