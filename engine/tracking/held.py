"""The runs that an experiment holds, and writing one of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from engine.store.executions import now
from engine.tracking.entities import Experiment, RunContents
from engine.tracking.layout import MirroredRun
from engine.tracking.names import as_text, outdated_name, safe_keys
from engine.tracking.writers import Writer

OUTDATED = "outdated"
_AXIS = "OUTDATED"
"""An outdated cell's param. The chart of compared runs starts with it: capitals sort first."""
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
    params: Mapping[str, str] = field(default_factory=dict)
    """A cell's."""


class HeldRuns(dict[str, Held]):
    """By slot. What is written may wait for `writer.flush`."""

    def __init__(self, writer: Writer, experiment: Experiment, **tags: str) -> None:
        """Only the runs that have `tags`."""
        self.writer, self._experiment = writer, experiment
        for run in writer.runs(experiment, tags):
            if slot := run.tags.get("engine.slot"):
                is_cell = run.tags.get("role") == "cell"
                names = run.metrics if is_cell else ()
                self[slot] = Held(
                    run.id,
                    run.name,
                    run.tags.get("engine.attempt", ""),
                    run.tags.get("engine.holds", "") if run.status != "RUNNING" else "",
                    run.tags.get(_PARENT),
                    run.status,
                    {name for name in names if name.startswith(("mean/", "sd/", "seeds"))},
                    run.deleted,
                    run.params if is_cell else {},
                )

    def parent_of(self, run: MirroredRun) -> str | None:
        return self[run.parent].run_id if run.parent else None

    def serving(self, run: MirroredRun) -> Held | None:
        """One that holds what the writer cannot take back is deleted, and so will be made anew."""
        if (held := self.get(run.slot)) is None:
            return None
        if run.key:
            is_spoilt = held.attempt not in ("", run.attempt)
        else:
            is_spoilt = not self.writer.can_retract and any(_withdrawn(held, run))
        if is_spoilt:
            self._mark(held, {"engine.slot": ""})  # links that were printed still lead to it
            self.writer.delete(held.run_id, now())
            del self[run.slot]
        return self.get(run.slot)

    def put_parent(self, run: MirroredRun, holds: str) -> None:
        was = self.serving(run)
        metrics, params = _withdrawn(was, run) if was else ((), ())
        rest = {"values": safe_keys(run.summary), "dropped": metrics, "dropped_params": params}
        held = self.put(run, holds, run.status, dict(run.tags), dict(run.params), **rest)
        held.summary, held.params = set(safe_keys(run.summary)), _texts(run.params)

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
            params=_texts(params),
            **{"began": now(), "ended": now(), **rest},
        )
        run_id = self.writer.put(self._experiment, held.run_id if held else None, contents)
        self[run.slot] = Held(run_id, run.name, run.attempt, holds, parent, status)
        return self[run.slot]

    def interrupt(self, held: Held) -> None:
        if held.status == "RUNNING" and not held.deleted:
            tags = {"state": "interrupted", "engine.holds": ""}
            killed = RunContents(held.name[:250], "KILLED", 0, now(), tags)
            self.writer.put(self._experiment, held.run_id, killed)
            held.status = "KILLED"

    def outdate(self, held: Held) -> None:
        """A run that the spec no longer asks for stays, but must not pass for a current one."""
        if not (held.deleted or (held.holds, held.name) == (OUTDATED, outdated_name(held.name))):
            self.interrupt(held)
            self._mark(held, {})

    def _mark(self, held: Held, tags: Mapping[str, str]) -> None:
        held.name = outdated_name(held.name)[:250]
        # Only a param in which runs differ is charted, so each has a value of its own.
        axis = {_AXIS: f"old {held.run_id[:6]}"} if held.params else {}
        tags = {**tags, OUTDATED: "true", "engine.holds": OUTDATED}
        self.writer.relabel(held.run_id, held.name, tags, axis)
        held.holds, held.params = OUTDATED, {**held.params, **axis}


def _texts(params: Mapping[str, Any]) -> dict[str, str]:
    return {name: as_text(value)[:6000] for name, value in safe_keys(params).items()}


def _withdrawn(held: Held, run: MirroredRun) -> tuple[set[str], set[str]]:
    """The metrics that a parent should no longer have, and the params that are no longer so."""
    wanted = _texts(run.params)
    params = {name for name, text in held.params.items() if wanted.get(name) != text}
    return held.summary - safe_keys(run.summary).keys(), params
