"""The runs that an experiment holds, and writing one of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Experiment, Run, RunTag, ViewType

from engine.store.stints import now
from engine.tracking.layout import MirroredRun
from engine.tracking.names import as_text, safe_keys
from engine.tracking.writers import RunContents, writer_for

OUTDATED = "outdated"
_PARENT = "mlflow.parentRunId"


@dataclass
class Held:
    run_id: str
    name: str
    attempt: str = ""
    holds: str = ""
    """A digest of its contents, once they are all written."""
    parent: str | None = None
    status: str = "RUNNING"
    summary: set[str] = field(default_factory=set)
    """The names of a cell's metrics."""
    deleted: bool = False


class HeldRuns(dict[str, Held]):
    """By slot. What is written may wait for `writer.flush`."""

    def __init__(self, client: MlflowClient, experiment: Experiment, condition: str = "") -> None:
        self._client = client
        self.writer = writer_for(client, experiment)
        for run in search(client, [experiment.experiment_id], condition):
            tags, info = run.data.tags, run.info
            if slot := tags.get("engine.slot"):
                names = run.data.metrics if tags.get("role") == "cell" else ()
                self[slot] = Held(
                    info.run_id,
                    info.run_name,
                    tags.get("engine.attempt", ""),
                    tags.get("engine.holds", "") if info.status != "RUNNING" else "",
                    tags.get(_PARENT),
                    info.status,
                    {name for name in names if name.startswith(("mean/", "sd/", "seeds"))},
                    info.lifecycle_stage == "deleted",
                )

    def parent_of(self, run: MirroredRun) -> str | None:
        return self[run.parent].run_id if run.parent else None

    def serving(self, run: MirroredRun) -> Held | None:
        """One of another attempt is deleted, since MLflow cannot replace points or params."""
        held = self.get(run.slot)
        if held and held.attempt not in ("", run.attempt):
            self.writer.flush()
            self._client.set_tag(held.run_id, "engine.slot", "")
            self._client.set_terminated(held.run_id, "KILLED")
            self._client.delete_run(held.run_id)
            del self[run.slot]
        return self.get(run.slot)

    def put(
        self, run: MirroredRun, holds: str, status: str, tags: dict, params: dict, **rest: Any
    ) -> Held:
        """`rest` are other fields of `RunContents`."""
        held, parent = self.serving(run), self.parent_of(run)
        identity = {"engine.slot": run.slot, "engine.attempt": run.attempt}
        tags = {**tags, OUTDATED: "false", "engine.holds": holds}
        contents = RunContents(
            name=run.name[:250],
            status=status,
            identity=identity | ({_PARENT: parent} if parent else {}),
            tags={name: as_text(value)[:8000] for name, value in safe_keys(tags).items()},
            params={name: as_text(value)[:6000] for name, value in safe_keys(params).items()},
            **{"began": now(), "ended": now(), **rest},
        )
        run_id = self.writer.put(held.run_id if held else None, contents)
        summary = set() if run.key else set(contents.values)
        self[run.slot] = Held(run_id, run.name, run.attempt, holds, parent, status, summary)
        return self[run.slot]

    def interrupt(self, held: Held) -> None:
        if held.status == "RUNNING" and not held.deleted:
            tags = {"state": "interrupted", "engine.holds": ""}
            self.writer.put(held.run_id, RunContents(held.name[:250], "KILLED", 0, now(), tags))
            held.status = "KILLED"

    def outdate(self, held: Held) -> None:
        """A run that the spec no longer asks for stays, but must not pass for a current one."""
        if held.holds == OUTDATED or held.deleted:
            return
        self.interrupt(held)
        self.writer.flush()
        name = f"{held.name.removesuffix(f' ({OUTDATED})')[:230]} ({OUTDATED})"
        self._client.update_run(held.run_id, name=name)
        tags = [RunTag(OUTDATED, "true"), RunTag("engine.holds", OUTDATED)]
        self._client.log_batch(held.run_id, tags=tags)
        held.holds = OUTDATED


def search(client: MlflowClient, experiments: list[str], condition: str) -> Iterator[Run]:
    token = None
    while True:
        page = client.search_runs(experiments, condition, ViewType.ALL, 1000, page_token=token)
        yield from page
        if not (token := page.token):
            return
