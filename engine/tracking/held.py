"""The runs that an experiment holds, and writing one of them."""

from dataclasses import dataclass, field
from typing import Any

from engine.store.stints import now
from engine.tracking.entities import Experiment, RunContents
from engine.tracking.layout import MirroredRun
from engine.tracking.names import as_text, safe_keys
from engine.tracking.writers import Writer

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

    def __init__(self, writer: Writer, experiment: Experiment, **tags: str) -> None:
        """Only the runs that have `tags`."""
        self.writer, self._experiment = writer, experiment
        for run in writer.runs(experiment, tags):
            if slot := run.tags.get("engine.slot"):
                names = run.metrics if run.tags.get("role") == "cell" else ()
                self[slot] = Held(
                    run.id,
                    run.name,
                    run.tags.get("engine.attempt", ""),
                    run.tags.get("engine.holds", "") if run.status != "RUNNING" else "",
                    run.tags.get(_PARENT),
                    run.status,
                    {name for name in names if name.startswith(("mean/", "sd/", "seeds"))},
                    run.deleted,
                )

    def parent_of(self, run: MirroredRun) -> str | None:
        return self[run.parent].run_id if run.parent else None

    def serving(self, run: MirroredRun) -> Held | None:
        """One of another attempt is deleted, since MLflow cannot replace points or params."""
        held = self.get(run.slot)
        if held and held.attempt not in ("", run.attempt):
            self.writer.relabel(held.run_id, held.name[:250], {"engine.slot": ""})
            self.writer.delete(held.run_id, now())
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
        run_id = self.writer.put(self._experiment, held.run_id if held else None, contents)
        summary = set() if run.key else set(contents.values)
        self[run.slot] = Held(run_id, run.name, run.attempt, holds, parent, status, summary)
        return self[run.slot]

    def interrupt(self, held: Held) -> None:
        if held.status == "RUNNING" and not held.deleted:
            tags = {"state": "interrupted", "engine.holds": ""}
            killed = RunContents(held.name[:250], "KILLED", 0, now(), tags)
            self.writer.put(self._experiment, held.run_id, killed)
            held.status = "KILLED"

    def outdate(self, held: Held) -> None:
        """A run that the spec no longer asks for stays, but must not pass for a current one."""
        if held.holds == OUTDATED or held.deleted:
            return
        self.interrupt(held)
        name = f"{held.name.removesuffix(f' ({OUTDATED})')[:230]} ({OUTDATED})"
        self.writer.relabel(held.run_id, name, {OUTDATED: "true", "engine.holds": OUTDATED})
        held.holds = OUTDATED
