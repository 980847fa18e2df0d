"""A trial's run: growing while it trains, and whole once it has ended."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import isfinite
from pathlib import Path

from engine.store import Result, Store
from engine.store.executions import Event, Execution, events_in, events_of, executions_of, log_of
from engine.store.files import redact
from engine.store.trial_files import SMALL_BYTES, TrialFile, copy_out, kept_files, logged_files
from engine.store.trials import read_curve_table
from engine.tracking.database import upload
from engine.tracking.held import Held, HeldRuns
from engine.tracking.history import History
from engine.tracking.layout import MirroredRun
from engine.tracking.names import safe_keys

LOG_ARTIFACT = "output.log"
ARTIFACT_SECONDS = 30
"""How often a running trial's artifacts are brought up to date."""

_LOG_BYTES = _IMAGE_BYTES = 10 * SMALL_BYTES
_IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".pdf")
_MOST_FILES = 200


@dataclass
class _Followed:
    execution: str
    history: History
    earlier: list[Execution]
    heard: int = 0
    """The offset in its execution's events."""
    attached: tuple[int, dict[str, str]] = field(default_factory=lambda: (0, {}))
    attach_at: float = 0


class TrialRuns:
    def __init__(self, store: Store, held: HeldRuns, warn: Callable[[str], None]) -> None:
        self._store, self._held, self._warn = store, held, warn
        self._followed: dict[str, _Followed] = {}

    def follow(
        self, runs: Sequence[MirroredRun], execution: Execution, live: Sequence[Execution]
    ) -> None:
        """Adds what `runs`, which all train in `execution`, have said since the last call."""
        for run in runs:
            if (known := self._followed.get(run.slot)) is None or known.execution != execution.id:
                assert run.key is not None
                every = executions_of(self._store, run.key, live)
                earlier = [other for other in every if other.id < execution.id]
                self._followed[run.slot] = _Followed(
                    execution.id, History(run, bool(earlier)), earlier
                )
        by_offset = defaultdict(list)
        for run in runs:
            by_offset[self._followed[run.slot].heard].append(run)
        for offset, together in by_offset.items():
            content = execution.read(self._store, "events", offset)
            events = list(events_in(content))
            for run in together:
                self._grow(
                    run, execution, [event for event in events if event.key in (run.key, "")]
                )
                self._followed[run.slot].heard = offset + content.rfind(b"\n") + 1

    def _grow(self, run: MirroredRun, execution: Execution, events: list[Event]) -> None:
        assert run.key is not None
        followed, held = self._followed[run.slot], self._held.get(run.slot)
        history, executions = followed.history, [*followed.earlier, execution]
        is_new = followed.attach_at == 0 or held is None or held.status != "RUNNING"
        if followed.attach_at == 0:
            events = [*events_of(self._store, run.key, followed.earlier), *events]
        points, attach = history.add(events), None
        attached = execution.size("log"), dict(history.files)
        if time.monotonic() > followed.attach_at and (is_new or attached != followed.attached):
            news = dict(history.files.items() - followed.attached[1].items())
            attach = partial(self._attach, executions, logged_files(self._store, run.key, news))
            followed.attached, followed.attach_at = attached, time.monotonic() + ARTIFACT_SECONDS
        if is_new or attach or any(event.kind not in ("step", "log", "files") for event in events):
            tags = {**history.tags(), **run.tags, "state": "running", "failure": ""}
            rest = {"began": executions[0].began, "points": points, "attach": attach}
            self._held.put(run, "", "RUNNING", tags, history.params(run), **rest)
        elif held and points:
            self._held.writer.extend(held.run_id, points)

    def finish(self, run: MirroredRun, holds: str, live: Sequence[Execution]) -> Held:
        assert run.key is not None and run.outcome is not None
        store, outcome, held = self._store, run.outcome, self._held.serving(run)
        result = outcome if isinstance(outcome, Result) else None
        followed = self._followed.pop(run.slot, None)
        executions = executions_of(store, run.key, live)
        if result:
            executions = [
                execution for execution in executions if execution.reruns[run.key] == result.rerun
            ]
        history = History(run, resumed=sum(execution.rank == 0 for execution in executions) > 1)
        points = history.add(events_of(store, run.key, executions)) + history.end()
        ended = int(
            1000 * (outcome.finished_at if isinstance(outcome, Result) else outcome.failed_at)
        )
        last = [execution.id for execution in executions if execution.rank == 0][-1:]
        written = (
            followed.history.count if held and followed and [followed.execution] == last else 0
        )
        values, dropped, files = {}, set(), logged_files(store, run.key, history.files)
        is_attached = False
        if held and result and held.holds.startswith(f"{result.attempt}/"):
            points, files = [], {}  # only its name, tags or values have changed
            is_attached = any(
                execution.size("log") for execution in executions
            )  # older runs lack an empty log
        elif result:
            curve = read_curve_table(store, result).to_pydict()
            lacking, lost = history.finish(curve, result.chosen_step, ended)
            dropped = {name for name, _, _ in lost}
            points = lacking + [
                point
                for index, point in enumerate(points)
                if (index >= written or point[0] in dropped) and point[:3] not in lost
            ]
            files = {f"files/{name}": file for name, file in _small_files(result).items()} | files
        if result:
            # MLflow shows a curve's last point, so the chosen step's values go under `result/`.
            values = safe_keys({f"result/{name}": v for name, v in result.metrics.items()})
            if run.tags["role"] == "search":
                values |= history.reported_as(result.metrics) | safe_keys(run.summary)
        return self._held.put(
            run,
            holds,
            "FAILED" if result is None else "KILLED" if result.pruned else "FINISHED",
            {**history.tags(), **run.tags},
            history.params(run),
            began=executions[0].began
            if executions
            else ended - int(1000 * result.seconds if result else 0),
            ended=ended,
            points=points,
            values={name: value for name, value in values.items() if isfinite(value)},
            dropped=dropped,
            attach=None if is_attached else partial(self._attach, executions, files),
        )

    def _attach(
        self, executions: Sequence[Execution], files: Mapping[str, TrialFile], uri: str
    ) -> None:
        with tempfile.TemporaryDirectory() as folder:
            try:
                copy_out(self._store, files, Path(folder))
                Path(folder, LOG_ARTIFACT).write_bytes(
                    log_of(self._store, executions)[-_LOG_BYTES:]
                )
                upload(Path(folder), uri, self._held.writer.uri)
            except (
                Exception
            ) as error:  # a server may keep artifacts where this machine cannot write
                cause = redact(str(error)).partition("\n")[0][:200]
                self._warn(f"Some trials' logs or files are not among MLflow's artifacts: {cause}")


def _small_files(result: Result) -> dict[str, TrialFile]:
    small = [
        (name, file)
        for name, file in sorted(kept_files(result).items())
        if file.size <= (_IMAGE_BYTES if name.lower().endswith(_IMAGES) else SMALL_BYTES)
    ]
    return dict(small[:_MOST_FILES])
