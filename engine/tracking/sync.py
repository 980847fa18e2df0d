"""Bringing an MLflow experiment level with a sweep in the store.

Each run carries its slot and a digest of what it holds, so any database, new or half written, is
put right by the same pass.
"""

import math
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from engine.store.activity import Activity
from engine.store.files import Store
from engine.store.records import Failure, Result, Snapshot
from engine.tracking.database import artifact_folder, experiment_name, open_client
from engine.tracking.entities import Experiment
from engine.tracking.held import HeldRuns
from engine.tracking.layout import REPORT, SNAPSHOT_ARTIFACT, Layout, MirroredRun
from engine.tracking.names import short_digest
from engine.tracking.trials import TrialRuns
from engine.tracking.views import OWN, VIEW_TAG, is_own_note, sweep_links, sweep_note, view_tags
from engine.tracking.writers import Writer

LogModel = Callable[[str, str, Result], bool]
"""Takes a run, its method's reference and its result. False means that it is worth another try."""

_NOTE = "mlflow.note.content"
_FORM = 2
"""Raised when runs are written in another way, so that those of earlier releases are rewritten."""
_REPORT_SECONDS = 60
"""Between the reports of a sweep that is still running."""


class _Wanted(NamedTuple):
    layout: Layout
    runs: list[MirroredRun]
    contents: dict[str, str]
    """A digest for each slot."""
    state: str
    """A digest of them all."""


class Mirror:
    """One sweep's experiment. Only one Mirror at a time may be writing to it."""

    def __init__(
        self, writer: Writer, store: Store, name: str, warn: Callable[[str], None]
    ) -> None:
        self._writer, self._store, self._warn = writer, store, warn
        self._name = experiment_name(writer.uri, name)
        self._id = uuid.uuid4().hex
        self._held: HeldRuns | None = None
        self.experiment_id = ""
        self.trials: dict[str, list[MirroredRun]] = {}
        """By key, as of the last `sync`."""
        self.is_behind = False
        """Whether that left out trials which had only just ended."""
        self.links: dict[str, str] = {}
        self.has_followed = False
        self._reported_at = -math.inf

    def sync(
        self,
        snapshot: Snapshot,
        activity: Activity,
        artifacts: Callable[[], Mapping[str, str]],
        final: bool,
        log_model: LogModel | None = None,
    ) -> None:
        """`artifacts` are the report's. Read `activity` after `snapshot`."""
        experiment = self._experiment()
        wanted = _wanted(snapshot, experiment)
        layout, runs, contents, state = wanted
        self.trials, self.is_behind = defaultdict(list), False
        for run in runs:
            if run.key:
                self.trials[run.key].append(run)
        if self._holds(experiment, wanted):
            return
        held = self._take_over(experiment)
        for run in runs:
            was = held.get(run.slot)
            if was and (
                was.deleted or (was.holds, was.parent) == (contents[run.slot], held.parent_of(run))
            ):
                continue
            if run.key is None:
                held.put_parent(run, contents[run.slot])
            elif run.key in activity.claimed and not run.attempt:
                self.is_behind |= run.outcome is not None
            elif (
                run.key in activity.claimed
                and not final
                and (not was or run.key in activity.running)
            ):
                self.is_behind = True  # its worker may still be storing its log
            elif run.outcome:
                self._write_trial(held, run, contents[run.slot], activity, log_model)
            elif was:
                (held.outdate if was.holds else held.interrupt)(was)
        for slot in held.keys() - contents.keys():
            held.outdate(held[slot])
        held.writer.flush()
        report = experiment.tags.get("engine.report")
        # An earlier sweep's report must not stand for this one while it runs.
        is_due = report and time.monotonic() > self._reported_at + _REPORT_SECONDS
        if (final or is_due) and not held[REPORT].deleted:
            report = held[REPORT].run_id
            texts = {SNAPSHOT_ARTIFACT: snapshot.model_dump_json(), **artifacts()}
            self._writer.attach_texts(report, texts)
            self._reported_at = time.monotonic()
        self._note_links(layout, runs, held, report)
        self._write_views(experiment, layout, runs, held)
        if final:
            ended = (held.get(run.slot) for run in runs if run.outcome)
            level = all(was and (was.holds or was.deleted) for was in ended)
            level = level and all(was.status != "RUNNING" or was.deleted for was in held.values())
            tags = {"engine.report": held[REPORT].run_id, "engine.state": state if level else ""}
            self._writer.tag_experiment(experiment, tags)

    def is_level(self, snapshot: Snapshot) -> bool:
        """Whether `sync` would have nothing to write. If so, it has set `links`."""
        experiment = self._writer.find_experiment(self._name)
        if experiment is None or experiment.deleted:
            return False
        self.experiment_id = experiment.id
        return self._holds(experiment, _wanted(snapshot, experiment))

    def follow(self, activity: Activity) -> None:
        """Brings the runs of the trials that are training up to date."""
        by_execution: dict[str, list[MirroredRun]] = defaultdict(list)
        for key, execution in activity.running.items():
            by_execution[execution.id] += (
                run for run in self.trials.get(key, ()) if not run.attempt
            )
        if not any(by_execution.values()):
            return
        held, self.has_followed = self._take_over(self._experiment()), True
        for execution in activity.live:
            runs = [run for run in by_execution[execution.id] if run.parent in held]
            runs = [run for run in runs if not (run.slot in held and held[run.slot].deleted)]
            self._trial_runs.follow(runs, execution, activity.live)
        held.writer.flush()

    def interrupt(self) -> None:
        """The driver has gone, and its trials with it."""
        if self._held:
            for was in self._held.values():
                self._held.interrupt(was)
            self._held.writer.flush()

    def _holds(self, experiment: Experiment, wanted: _Wanted) -> bool:
        if experiment.tags.get("engine.state") != wanted.state:
            return False
        cells = self._held or HeldRuns(self._writer, experiment, role="cell")
        self._note_links(wanted.layout, wanted.runs, cells, experiment.tags.get("engine.report"))
        return True

    def _experiment(self) -> Experiment:
        experiment = self._writer.find_experiment(self._name)
        if experiment is None:
            folder = artifact_folder(self._writer.uri)
            place = (folder / short_digest(self._name)).as_uri() if folder else None
            tags = {"mlflow.experimentKind": "custom_model_development"}  # not the GenAI view
            experiment = self._writer.create_experiment(self._name, place, tags)
        elif experiment.deleted:  # its name stays taken
            open_client(self._writer.uri).restore_experiment(experiment.id)
        self.experiment_id = experiment.id
        return experiment

    def _take_over(self, experiment: Experiment) -> HeldRuns:
        if self._held is None or experiment.tags.get("engine.writer") != self._id:
            self._writer.tag_experiment(experiment, {"engine.writer": self._id})
            self._held = HeldRuns(self._writer, experiment)
            self._trial_runs = TrialRuns(self._store, self._held, self._warn)
        if experiment.tags.get("engine.state"):
            self._writer.tag_experiment(experiment, {"engine.state": ""})
        return self._held

    def _write_trial(
        self,
        held: HeldRuns,
        run: MirroredRun,
        contents: str,
        activity: Activity,
        log_model: LogModel | None,
    ) -> None:
        if not (log_model and run.reference and isinstance(run.outcome, Result)):
            self._trial_runs.finish(run, contents, activity.live)
            return
        written = self._trial_runs.finish(run, "", activity.live)
        held.writer.flush()
        logged = open_client(self._writer.uri).get_run(written.run_id).outputs
        if (logged and logged.model_outputs) or log_model(
            written.run_id, run.reference, run.outcome
        ):
            held.writer.relabel(written.run_id, run.name[:250], {"engine.holds": contents}, {})
            written.holds = contents

    def _note_links(
        self, layout: Layout, runs: list[MirroredRun], held: HeldRuns, report: str | None
    ) -> None:
        """One cell without a score would leave "Side by side" with no metric to chart."""
        cells = [run for run in runs if run.tags["role"] == "cell" and run.slot in held]
        scored = [run for run in cells if len(run.summary) > 1] or cells
        compared = [held[run.slot].run_id for run in scored]
        self.links = sweep_links(self.experiment_id, layout.frame, compared, report)

    def _write_views(
        self, experiment: Experiment, layout: Layout, runs: list[MirroredRun], held: HeldRuns
    ) -> None:
        cells = {r.tags["cell"]: held[r.slot].run_id for r in runs if r.tags["role"] == "cell"}
        tags = view_tags(layout.frame, layout.names, cells)
        if is_own_note(experiment.tags.get(_NOTE)):
            tags[_NOTE] = sweep_note(self.links)
        changed = {name: text for name, text in tags.items() if experiment.tags.get(name) != text}
        gone = (name for name in experiment.tags.keys() - tags if name.startswith(VIEW_TAG + OWN))
        self._writer.tag_experiment(experiment, {**changed, **dict.fromkeys(gone)})


def _wanted(snapshot: Snapshot, experiment: Experiment) -> _Wanted:
    layout = Layout(snapshot, experiment.id)
    runs, with_models = layout.runs(), bool(snapshot.sweep.spec.get("log_models"))
    contents = {run.slot: _contents(run, with_models) for run in runs}
    return _Wanted(layout, runs, contents, short_digest([contents, snapshot.sweep.revision]))


def _contents(run: MirroredRun, with_model: bool) -> str:
    outcome = run.outcome
    detail = outcome.failed_at if isinstance(outcome, Failure) else outcome and outcome.metrics
    parts = [_FORM, run.name, run.status, run.tags, run.summary, detail if run.key else run.params]
    return f"{run.attempt}/{short_digest([*parts, with_model and bool(run.reference)])}"
