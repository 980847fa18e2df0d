"""One trial of a command: starting it, following its metrics, and saving its folder."""

import json
import os
import re
import shutil
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import partial
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from engine.method import Run
from engine.method.command import STREAMS, Command
from engine.method.run import Curve, Stopped
from engine.method.template import joined, placeholders, yaml_of
from engine.plan.recipes import Recipe
from engine.project.changes import listed
from engine.sandbox.inside import LOG
from engine.sandbox.startup import engine_command
from engine.sandbox.watch import Watch
from engine.store import Failure
from engine.worker.command.files import EVENTS, Files
from engine.worker.command.lines import Lines
from engine.worker.command.process import Process, is_python
from engine.worker.command.steps import Logged, Steps
from engine.worker.failures import Failed, failure
from engine.worker.mlflow_calls import MlflowCalls, folder_in
from engine.worker.ranks import distributed_variables
from engine.worker.surroundings import Surroundings
from engine.worker.task import Placement

LOOK_SECONDS = 0.1
_LOOKING_SHARE = 0.02
"""Files are looked at less often where that would take more than this share of the time."""

_PATH = re.compile(r"/|\.[A-Za-z]\w*$")


class Stops(NamedTuple):
    """The steps after which a command's folder is saved for a later trial."""

    pause: Callable[[Curve], bool] | None = None
    """Whether it has come as far as a search wants it for now."""
    starting_states: Mapping[int, Callable[[dict[str, Any]], None]] = {}


def run_command(
    recipe: Recipe, run: Run, around: Surroundings, placement: Placement, stops: Stops
) -> None:
    """Only the command's own reads count, and not this process's as it follows the command."""
    assert recipe.method.command is not None
    with around.watched(False), suppress(Stopped):
        _Running(recipe.method.command, recipe, run, around, stops).train(placement)


class _Running:
    def __init__(
        self, command: Command, recipe: Recipe, run: Run, around: Surroundings, stops: Stops
    ) -> None:
        self._stops, self._length = stops, recipe.steps
        self._command, self._config, self._run = command, recipe.config, run
        self._around, self._folder = around, around.folder
        self._objective = recipe.objective.metric if recipe.objective else None
        self._own = around.folder.own / "command"
        self._resumed = run.state if command.resume is not None else None
        self._steps = Steps(self._objective, self._resumed)
        self._lines = Lines(command.patterns, self._objective)
        self._names: dict[str, None] = dict.fromkeys(name for step in run.curve for name in step)
        self._steps_before, self._has_checkpoint = len(run.curve), bool(self._resumed)

    def train(self, placement: Placement) -> None:
        shutil.rmtree(self._own, ignore_errors=True)
        self._own.mkdir()
        command = self._command
        if "config" in placeholders([*command.words, *(command.resume or ())]):
            (self._own / "config.yaml").write_text(yaml_of(command.others(self._config)), "utf-8")
        words = self._filled([*command.words, *(command.resume or () if self._resumed else ())])
        variables = {engine_command.FOLDER: str(self._own), **distributed_variables(placement)}
        if is_python(words):
            variables[engine_command.SEED] = str(self._run.seed)
        named = [part for word in words[1:] for part in (word, word.partition("=")[2]) if part]
        self._around.watch.tell(Watch.prepare_for, (), named)
        self._news = self._reader(variables)
        if self._stops.pause or self._stops.starting_states:
            import_module("torch")  # for the checkpoint, and too slow to do between two steps
        print(f"$ {joined(words)}", file=sys.stderr, flush=True)
        self._process = Process(words, variables)
        with closing(self._process):
            self._follow()
            self._process.end()
            self._hear(self._process.unread_lines(ended=True))
            self._check_ending()
            self._take(self._news(True))
            if self._run.rank == 0:
                self._finish()

    def _filled(self, words: list[str], dir: Path | None = None) -> list[str]:
        places: dict[str, object] = {
            "dir": dir or self._run.dir,
            "config": self._own / "config.yaml",
        }
        return self._command.filled(words, self._config, places | {"seed": self._run.seed})

    def _reader(self, variables: dict[str, str]) -> Callable[[bool], list[Logged]]:
        """What gives the records that are new, told whether the command has ended."""
        source = self._command.source
        if source == "wandb":
            spool = self._own / "wandb"
            variables |= {engine_command.WANDB: str(spool), "WANDB_MODE": "disabled"}
            variables["WANDB_ERROR_REPORTING"] = "false"
        if source in STREAMS or self._run.rank:
            return lambda ended: []
        if source == "wandb":
            return _Spool(spool).news
        if source == "mlflow":
            return partial(_logged, MlflowCalls(folder_in(self._folder.own)))
        (pattern,) = [EVENTS] if source == "tensorboard" else self._filled([source], Path())
        return Files(self._folder, self._around.differences, pattern, self._lines).news

    def _follow(self) -> None:
        look_at, steps, stepped_at = 0.0, len(self._run.curve), time.monotonic()
        while self._process.code is None:
            if new := len(self._run.curve) - steps:
                each = (time.monotonic() - stepped_at) / new
                steps, stepped_at = steps + new, time.monotonic()
                self._after_step(min(LOOK_SECONDS, each / 8), came_alone=new == 1)
            self._hear(self._process.lines(LOOK_SECONDS))
            if (now := time.monotonic()) >= look_at:
                self._take(self._news(False))
                look_at = now + max(LOOK_SECONDS, (time.monotonic() - now) / _LOOKING_SHARE)
                if self._run.save_due:
                    self._save()

    def _after_step(self, seconds: float, came_alone: bool) -> None:
        run, steps = self._run, len(self._run.curve)
        # Otherwise the step was held in a buffer or ended by the next, and the folder is past it.
        is_fresh = came_alone and self._objective and self._command.source != "tensorboard"
        if self._stops.pause and self._stops.pause(run.curve):
            with self._at_rest(seconds, steps + 1) as is_still:
                if self._process.code is not None:
                    return
                if is_still and self._can_resume():
                    run.save(self._state())
                run.pruned = True
                self._process.end()
                raise Stopped
        if (leave := self._stops.starting_states.get(steps)) and steps != self._length and is_fresh:
            with self._at_rest(seconds, steps) as is_still:
                if is_still and len(run.curve) == steps and self._can_resume():
                    leave(run.checkpoint(self._state()))

    @contextmanager
    def _at_rest(self, seconds: float, last: int) -> Iterator[bool]:
        """Holds it once it has written nothing for `seconds`, or else has gone past step `last`.

        A script saves just before or just after it reports a step, so its folder then matches
        what it has reported, or lags.
        """
        before = None
        while True:
            with self._process.paused() as writing:
                self._catch_up()
                files = (self._folder.top / p for p in self._around.differences().written)
                now = {f: f.lstat().st_mtime_ns for f in files if not LOG.search(f.name)}
                is_still = self._is_whole(writing)
                if (is_still and now == before) or len(self._run.curve) > last:
                    yield is_still
                    return
            before = now if is_still else None
            if self._process.code is not None:
                yield False
                return
            time.sleep(seconds)

    def _hear(self, lines: list[tuple[str, str]]) -> None:
        if self._run.rank == 0:
            own = (line for stream, line in lines if stream == self._command.source)
            self._take([Logged(values) for values in map(self._lines.values, own) if values])

    def _take(self, records: list[Logged]) -> None:
        for record in records:
            self._names |= dict.fromkeys(record.values)
            if (step := self._steps.add(record)) is not None:
                self._run.report(_without(self._lines.surplus(), step))

    def _save(self, unsure: bool = False) -> None:
        """Once there is something to resume from, and never a file that is being written."""
        if self._command.resume is None or not self._can_resume():
            return
        import_module("torch")  # for the checkpoint, and too slow to keep the command waiting
        with self._process.paused() as writing:
            if self._is_whole(writing):
                self._catch_up()
                self._run.save(self._state(unsure))
                self._has_checkpoint = True

    def _state(self, unsure: bool = False, without: Collection[str] = ()) -> dict[str, Any]:
        return self._steps.state(without) | {"unsure": unsure}

    def _is_whole(self, writing: list[str]) -> bool:
        """Whether it has only logs open, and is not between two files of one checkpoint."""
        own = (path for path in writing if path.startswith(f"{self._folder.top}/"))
        return all(map(LOG.search, own)) and not self._around.watch.tell(Watch.is_between_files)

    def _catch_up(self) -> None:
        self._hear(self._process.unread_lines(ended=False))
        self._take(self._news(False))

    def _can_resume(self) -> bool:
        """Whether it has written anything, and every file that `resume` names."""
        words = self._filled(self._command.resume or [])
        named = (word.rpartition("=")[2].strip("'") for word in words)
        paths = [Path(path) for path in named if _PATH.search(path)]
        return all(map(Path.exists, paths)) and bool(self._around.differences().written)

    def _check_ending(self) -> None:
        code, file = self._process.code or 0, self._own / engine_command.SIGNALS
        heard = {signal.SIGINT, signal.SIGTERM} & set(file.read_bytes() if file.exists() else b"")
        if not (code or heard):
            return
        errors = [*(self._process.last["stderr"] or self._process.last["stdout"])]
        output = "\n".join(errors)
        if heard or code < 0:
            if not self._has_checkpoint and self._run.rank == 0:
                self._save(unsure=True)  # it may have been killed while it wrote a file
            name = signal.strsignal(min(heard) if heard else -code)
            raise Failed(failure(f"the command was ended by a signal ({name})", output, "death"))
        reason = f"the command ended with exit code {code}. {_cause(errors)}".strip()
        is_stuck = bool(self._resumed) and len(self._run.curve) == self._steps_before
        is_torn = is_stuck and bool(self._resumed and self._resumed["unsure"])
        if is_stuck and not is_torn:
            reason += " (It was resuming. --rerun starts it afresh.)"
        raise Failed(failure(reason, output).model_copy(update={"resumable": not is_torn}))

    def _finish(self) -> None:
        surplus = self._lines.surplus()
        steps, rest = self._steps.whole()
        if not (steps or (rest and self._objective is None)):
            raise Failed(self._unreported([name for name in self._names if name not in surplus]))
        self._run.curve[:] = [_without(surplus, step) for step in steps]
        leave = self._stops.starting_states.get(len(steps)) if len(steps) == self._length else None
        if leave and self._can_resume():  # what it reported after its loop is of this length alone
            leave(self._run.checkpoint(self._state(without=rest)))
        if rest:
            self._run.report(_without(surplus, rest))

    def _unreported(self, names: list[str]) -> Failure:
        source, last = self._command.source, self._process.last
        wanted = f"the objective {self._objective}" if self._objective else "a metric"
        lines = [
            f"{wanted} never appeared in {source}, from `{self._command.text}`. What did: "
            f"{listed(names, 30) or 'nothing'}."
        ]
        if source not in STREAMS:
            start = f"{os.path.relpath(self._run.dir, self._folder.top)}/"
            written = [path.removeprefix(start) for path in self._around.differences().written]
            lines.append(f"Files that it wrote: {listed(sorted(written), 10) or 'none'}.")
        elif not names or self._command.patterns:
            lines.append("Lines of another form need metrics.pattern, with named groups.")
        for stream in (stream for stream in STREAMS if last[stream]):
            lines += [f"The end of its {stream}:", *(f"  {text}" for text in [*last[stream]][-8:])]
        return failure("\n".join(lines), kind="objective" if self._objective else "error")


class _Spool:
    """Lines of JSON, each with a logging call's values and its step."""

    def __init__(self, file: Path) -> None:
        self._file, self._offset = file, 0
        file.touch()

    def news(self, ended: bool) -> list[Logged]:
        with self._file.open("rb") as file:
            file.seek(self._offset)
            lines = file.read().split(b"\n")[:-1]
        self._offset += sum(map(len, lines)) + len(lines)
        return [Logged(*json.loads(line)) for line in lines]


def _logged(calls: MlflowCalls, ended: bool) -> list[Logged]:
    """MLflow keeps each metric in a file of its own, so one call's are found by time and step."""
    together: dict[tuple[int, int, int], dict[str, float]] = defaultdict(dict)
    for event in (event for event in calls.events() if event.kind == "log"):
        moments = ((event.time, event.step, number) for number in count())
        free = next(at for at in moments if together[at].keys().isdisjoint(event.values))
        together[free] |= event.values
    return [Logged(values, at[1]) for at, values in sorted(together.items())]


def _without(names: set[str], values: dict[str, float]) -> dict[str, float]:
    return {name: value for name, value in values.items() if name not in names}


def _cause(errors: list[str]) -> str:
    """Launchers and Hydra print advice after the exception."""
    raised = (
        line for line in reversed(errors) if re.search(r"(Error|Exception|error)\b.*: ", line)
    )
    return next(raised, errors[-1] if errors else "").strip()
