"""One trial of a command: starting it, following its metrics, and saving its folder."""

import json
import math
import re
import shutil
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from engine.method import Run
from engine.method.command import PORT, Command
from engine.method.plain import settings_of
from engine.method.pythons import program_of, variables_for
from engine.method.run import Curve, Stopped
from engine.method.template import joined, yaml_of
from engine.plan.arriving import options_of, withheld_options
from engine.plan.recipes import Recipe
from engine.plan.rereading import fields_of, fields_of_curve, source_of
from engine.project.libraries import search_path
from engine.reading.doubts import WHOLE
from engine.reading.reader import Reading
from engine.reading.record import read
from engine.sandbox.inside import LOG
from engine.sandbox.startup import engine_command, engine_settings
from engine.sandbox.watch import Watch
from engine.worker.command.forking import Forking
from engine.worker.command.process import Process, environment_with, is_python, program_for
from engine.worker.command.recording import Recording
from engine.worker.failures import Failed, failure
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


class Printed(NamedTuple):
    """What has come of a command's output."""

    archive: Path
    fields: dict[str, Any]
    """Of its result."""


def run_command(
    recipe: Recipe, run: Run, around: Surroundings, placement: Placement, stops: Stops
) -> Printed | None:
    """Only the command's own reads count, and not this process's as it follows the command."""
    assert recipe.method.command is not None
    with around.watched(False):
        return _Running(recipe.method.command, recipe, run, around, stops).train(placement)


class _Running:
    def __init__(
        self, command: Command, recipe: Recipe, run: Run, around: Surroundings, stops: Stops
    ) -> None:
        self._stops, self._length, self._recipe = stops, recipe.steps, recipe
        self._command, self._config, self._run = command, recipe.config, run
        self._around, self._folder = around, around.folder
        self._objective = recipe.objective.metric if recipe.objective else None
        self._own, self._source = around.folder.own / "command", source_of(recipe, run.seed)
        self._resumed = run.state if command.resume is not None else None
        self._steps_before, self._has_checkpoint = len(run.curve), bool(self._resumed)
        self._save_at = 0.0
        shutil.rmtree(self._own, ignore_errors=True)
        self._own.mkdir()
        if run.rank == 0:
            looks = self._folder, around.differences, around.context.secrets
            self._recording = Recording(recipe, self._source, *looks, self._resumed)

    def train(self, placement: Placement) -> Printed | None:
        command = self._command
        if "config" in command.placeholders and not command.base:
            (self._own / "config.yaml").write_text(yaml_of(command.others(self._config)), "utf-8")
        variables = distributed_variables(placement)
        self._places = self._places_of(variables.get("MASTER_PORT"))
        words = self._filled([*command.words, *(command.resume or () if self._resumed else ())])
        python = program_of(command.python, self._folder.project.launch)
        variables |= self._variables(python)
        program = program_for(words[0], python, variables["PATH"])
        if is_python(program, words):
            variables[engine_command.SEED] = str(self._run.seed)
        named = [part for word in words[1:] for part in (word, word.partition("=")[2]) if part]
        named += (variables[name] for name in command.env)
        self._around.watch.tell(Watch.prepare_for, (), named)
        if self._stops.pause or self._stops.starting_states:
            import_module("torch")  # for the checkpoint, and too slow to do between two steps
        print(f"$ {joined(words)}", file=sys.stderr, flush=True)
        words, environment = [program, *words[1:]], environment_with(variables)
        forking = Forking(self._around.watch, words, environment)
        is_plain = placement.world_size == 1 and placement.launcher != "debug"
        self._process = Process(words, environment, forking.start() if is_plain else None)
        with closing(self._process), suppress(Stopped):
            self._follow()
            self._process.end()
            forking.end()
            self._hear(self._process.unread_lines(ended=True))
            self._check_ending()
        if self._run.rank or self._run.failure:
            return None
        is_undrawn = (self._own / engine_command.UNDRAWN).exists() and not self._resumed
        has_drawn = engine_command.SEED in variables and not is_undrawn
        return self._finish(is_seeded=has_drawn or "seed" in command.placeholders)

    def _filled(self, words: list[str]) -> list[str]:
        return self._command.filled(words, self._config, self._places)

    def _places_of(self, port: str | None) -> dict[str, Any]:
        """What its placeholders stand for, but for its settings'."""
        command, run = self._command, self._run
        config = self._folder.cwd / command.base if command.base else self._own / "config.yaml"
        places: dict[str, Any] = {"dir": run.dir, "config": config, "seed": run.seed}
        if PORT in command.places:
            with socket.create_server(("", 0)) as free:
                places[PORT] = port or free.getsockname()[1]
        return places | {f"{name}.dir": run.inputs[name].dir for name in command.stages}

    def _variables(self, python: str) -> dict[str, str]:
        cell = {"options": options_of(self._recipe), "settings": settings_of(self._config)}
        cell["withheld"] = withheld_options(self._recipe)
        (self._own / engine_settings.CELL).write_text(json.dumps(cell, default=str))
        variables = {engine_command.FOLDER: str(self._own), "PATH": search_path()}
        variables |= variables_for(python, self._own / "bin") if self._command.python else {}
        variables |= self._command.variables(self._config, self._places)
        if self._source == "wandb":
            variables |= {engine_command.WANDB: str(self._own / "wandb"), "WANDB_MODE": "disabled"}
            variables["WANDB_ERROR_REPORTING"] = "false"
        return variables

    def _follow(self) -> None:
        look_at, steps, stepped_at = 0.0, len(self._run.curve), time.monotonic()
        is_printed = self._source in ("stdout", "stderr")
        while self._process.code is None:
            if (new := len(self._run.curve) - steps) > 0:
                each = (time.monotonic() - stepped_at) / new
                stepped_at = time.monotonic()
                self._after_step(min(LOOK_SECONDS, each / 8), came_alone=new == 1)
            steps += new
            self._hear(self._process.lines(LOOK_SECONDS))
            if (now := time.monotonic()) >= look_at:
                self._report()
                spent = time.monotonic() - now
                is_cheap = is_printed and spent < LOOK_SECONDS * _LOOKING_SHARE
                look_at = 0 if is_cheap else now + max(LOOK_SECONDS, spent / _LOOKING_SHARE)
                if self._run.save_due and now >= self._save_at:
                    self._save()
                    self._save_at = time.monotonic() + LOOK_SECONDS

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
            self._recording.hear(lines)

    def _report(self) -> None:
        if self._run.rank == 0 and (reading := self._recording.reading()):
            self._report_steps(reading.curve[: reading.steps - (self._objective is None)])

    def _report_steps(self, steps: Curve) -> None:
        """Those that it has reported may since have been put right, or abandoned."""
        run = self._run
        run.curve[:], run.chosen_step = steps[: len(run.curve)], None
        for step in steps[len(run.curve) :]:
            run.report(step)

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

    def _state(self, unsure: bool = False, closing: Reading | None = None) -> dict[str, Any]:
        return self._recording.state(closing) | {"unsure": unsure}

    def _is_whole(self, writing: list[str]) -> bool:
        """Whether it has only logs open, and is not between two files of one checkpoint."""
        own = (path for path in writing if path.startswith(f"{self._folder.top}/"))
        return all(map(LOG.search, own)) and not self._around.watch.tell(Watch.is_between_files)

    def _catch_up(self) -> None:
        self._hear(self._process.unread_lines(ended=False))
        self._report()

    def _can_resume(self) -> bool:
        """Whether it has written anything, and every file that `resume` names."""
        words = self._filled(self._command.resume or [])
        named = (word.rpartition("=")[2].strip("'") for word in words)
        paths = [Path(path) for path in named if _PATH.search(path)]
        return all(map(Path.exists, paths)) and bool(self._around.differences().written)

    def _check_ending(self) -> None:
        if (said := self._own / engine_settings.CONTRADICTION).exists():
            raise Failed(failure(said.read_text("utf-8"), kind="doubt"))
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
        if re.search(r"EADDRINUSE|[Aa]ddress already in use", output):
            reason += " Trials run side by side. In the command, {port} gives each a free port."
        is_stuck = bool(self._resumed) and len(self._run.curve) == self._steps_before
        is_torn = is_stuck and bool(self._resumed and self._resumed["unsure"])
        if is_stuck and not is_torn:
            reason += " (It was resuming. --rerun starts it afresh.)"
        raise Failed(failure(reason, output).model_copy(update={"resumable": not is_torn}))

    def _finish(self, is_seeded: bool) -> Printed:
        run, recipe, record = self._run, self._recipe, self._recording.record()
        reading, _ = read(record, self._source, self._command, recipe.objective, recipe.selection)
        fields = fields_of(reading, recipe)
        if run.pruned and WHOLE not in reading.doubts:  # as the search saw it
            fields = fields_of_curve(run.curve, recipe)
        else:
            run.curve[:] = reading.curve
        for number, step in enumerate(reading.curve if self._objective else ()):
            if not math.isfinite(value := step.get(self._objective or "", 0)):
                raise Failed(failure(f"diverged: {self._objective} is {value} at step {number}"))
        leave = self._stops.starting_states.get(reading.steps)
        if leave and reading.steps == self._length and self._can_resume():
            checkpoint = run.checkpoint(self._state(closing=reading))
            leave(checkpoint | {"curve": reading.curve[: reading.steps]})
        record.write(archive := self._own / "printed.zip")
        return Printed(archive, fields | {"is_seeded": is_seeded})


def _cause(errors: list[str]) -> str:
    """Launchers and Hydra print advice after the exception."""
    raised = (
        line for line in reversed(errors) if re.search(r"(Error|Exception|error)\b.*: ", line)
    )
    return next(raised, errors[-1] if errors else "").strip()
