"""One trial of a pack, between the store and its Run."""

import math
import os
import socket
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from engine.method import Run, Upstream
from engine.method.config import primary_metrics
from engine.method.run import Pack
from engine.plan.lineages import stops_of
from engine.plan.pause import Pause
from engine.plan.recipes import Recipe
from engine.plan.rereading import fields_of_curve
from engine.plan.reuse import FIRST_SEARCH_SEED
from engine.project.changes import code_folder
from engine.project.fingerprints import STORED
from engine.project.libraries import engine_version
from engine.project.survey import patterns
from engine.sandbox.folder import Differences
from engine.sandbox.reads import Seen, joined
from engine.sandbox.watch import Watch
from engine.store import Failure, Result, Store
from engine.store import trials as stored
from engine.store.code import Reads, packed, write_record
from engine.store.kept import fetch_kept
from engine.store.records import KeptFile
from engine.store.secrets import put_back
from engine.store.values import dump_value
from engine.worker.checkpoints import Checkpoint, Checkpoints, Files
from engine.worker.command.running import Printed, Stops
from engine.worker.failures import failure
from engine.worker.surroundings import Interrupted, Surroundings
from engine.worker.task import Placement, SentTrial


class Member:
    def __init__(self, trial: SentTrial, recipe: Recipe, around: Surroundings, alone: bool) -> None:
        self.trial, self.recipe = trial, recipe
        self._around, self._folder, self._store = around, around.folder, around.context.store
        self._alone = alone
        self._dir = self._folder.run_dir if alone else self._folder.own / "members" / trial.key
        self._states = Checkpoints(around.context, trial, recipe, self._folder.own)
        self.stops = Stops()
        """Where a command has its folder saved. Any other method's Run sees to that."""
        self.printed: Printed | None = None
        self._earlier_seconds = self.checkpoint.get("seconds", 0.0)
        self._earlier_reads = self.checkpoint.get("reads")
        self._inputs = {name: self._upstream(name) for name in recipe.needs}

    @property
    def checkpoint(self) -> Checkpoint:
        """What it begins from, until it has begun."""
        return self._states.found

    def put_files(self) -> None:
        """Those of its checkpoint."""
        if not self._alone:
            self._dir.mkdir(parents=True, exist_ok=True)
        for part, folder in (("shared", self._folder.run_dir), ("own", self._dir)):
            files = {name: KeptFile(**f) for name, f in self.checkpoint.get(part, {}).items()}
            self._fetch(self._states.source, files, folder)

    def start(
        self,
        pack: Pack,
        placement: Placement,
        writer: ThreadPoolExecutor,
        clock: Callable[[], float],
    ) -> Run:
        self._writer, self._clock = writer, clock
        self._saves_all = placement.launcher == "check"
        checkpoint, self._states.found = self.checkpoint, {}
        self._resumed_at = len(checkpoint.get("curve", ()))
        recipe, tell = self.recipe, partial(self._around.tell, self.trial.key)
        if placement.rank == 0:
            tell("config", self._resumed_at, recipe.settings)
        rules = self.trial.rules if placement.rank == 0 else []
        judges, pauses = [r.judge() for r in rules], any(isinstance(r, Pause) for r in rules)
        stop = (lambda curve: all(judge(curve) for judge in judges)) if judges else None
        starting_states: dict[int, Callable[[Checkpoint], None]] = {
            steps: partial(self._save, partial(self._states.leave_starting_state, steps))
            for steps in stops_of(recipe)
            if placement.rank == 0 and steps > self._resumed_at
        }
        if (command := recipe.method.command) and command.resume is not None:
            self.stops, stop = (
                Stops(stop if pauses else None, starting_states),
                None if pauses else stop,
            )
        return Run(
            self.trial.seed,
            device=placement.device,
            rank=placement.rank,
            world_size=placement.world_size,
            inputs=self._inputs,
            best_by=recipe.best_by,
            pack=pack,
            checkpoint=checkpoint,
            write_checkpoint=partial(self._save, self._states.save),
            should_prune=stop,
            dir=self._dir,
            vital=[*primary_metrics(recipe.config), *(recipe.objective or ())[1:]],
            check_storable=None if recipe.method.is_built_in else dump_value,
            tell=tell,
            pauses=pauses,
            starting_states=starting_states,
        )

    def finish(
        self, run: Run, placement: dict[str, Any], seconds: float, seen: Seen, changed: Differences
    ) -> Result | Failure:
        trial, recipe, context = self.trial, self.recipe, self._around.context
        fields = self.printed.fields if self.printed else fields_of_curve(run.curve, recipe)
        if cause := self._fault(run, fields["metrics"]) or self._spared(seen):
            return cause
        weights, keep = run.kept_weights(), trial.keep_weights and not run.pruned
        read = self._reads(seen)
        reads = _stored(self._store, packed(read), context.id)
        result = Result(
            key=trial.key,
            method=recipe.method.name,
            version=f"code-{reads[:12]}" if not recipe.is_declared else recipe.version,
            config=recipe.settings,
            identity=recipe.identity,
            seed=trial.seed,
            **fields,
            pruned=run.pruned,
            weights_dropped=weights is not None and not keep,
            rerun=trial.rerun,
            attempt=uuid.uuid4().hex[:12],
            seconds=self._earlier_seconds + seconds,
            finished_at=time.time(),
            placement=placement,
            libraries=self._libraries(read, seen),
            reads=reads,
            snapshot=context.project.snapshot,
            commit=context.project.commit,
            code=recipe.code,
            upstream=trial.upstream,
            left_in_shared=seen.left_in_shared,
            unkept_bytes=sum(map(os.path.getsize, self._in_data_root(changed))),
            kept=self._states.keeper.send(self._to_keep(changed)) if not run.pruned else {},
            pauses=self._pauses(run),
            resumed_at=self._resumed_at,
            resumed_seconds=self._earlier_seconds,
            work=sum(recipe.hooks.step_work()) or None,
        )
        if self.printed:
            result = stored.store_printed(self._store, result, self.printed.archive)
        outputs = {} if run.pruned else run.outputs
        is_paused = run.pruned and any(isinstance(rule, Pause) for rule in trial.rules)
        spared = {stored.CHECKPOINT, *self._states.latest} if is_paused else ()
        result = stored.write_result(
            self._store, result, run.curve, outputs, weights if keep else None, spared
        )
        self._states.end()
        return result

    def _fault(self, run: Run, metrics: Mapping[str, float]) -> Failure | None:
        recipe, name = self.recipe, self.recipe.method.name
        if run.failure:
            return failure(run.failure)
        if not (run.curve or self.printed or run.outputs or self.trial.is_upstream):
            if recipe.method.is_plain:
                return failure(f'{name} reported nothing. Return a dict, as {{"name": value}}.')
            return failure(
                f'{name} reported nothing. Call run.report({{"name": value}}) after each epoch, or '
                "once at the end. What the function returns is not read."
            )
        if not (recipe.objective or primary_metrics(recipe.config)):  # so the table shows them all
            for metric, value in metrics.items():
                if not math.isfinite(value):
                    return failure(f"diverged: {metric} is {value} at step {len(run.curve) - 1}")
        return None

    def _spared(self, seen: Seen) -> Failure | None:
        """A stage must not have used a script whose constants were left as they are."""
        command, project = self.recipe.method.command, self._folder.project
        read = {path for (path, _), mark in seen.files.items() if mark.startswith(STORED)}
        for name in command.spared if command and not seen.unwatched else ():
            if f"{project.root}/{project.from_root(name)}" in read:
                text = (
                    f"the stage {self.recipe.stage} read {name}, whose constants were not set for "
                    f"it. Give the stage `constants: [{name}]`, or `constants: []` for none."
                )
                return failure(text, kind="doubt")
        return None

    def _reads(self, seen: Seen) -> Reads:
        reads = seen.reads(self._folder.project, code_folder(self.recipe.method))
        return joined(Reads(**self._earlier_reads), reads) if self._earlier_reads else reads

    def _libraries(self, reads: Reads, seen: Seen) -> dict[str, str]:
        """A command's Python may be another than engine's."""
        pythons = sorted(seen.pythons, key=lambda program: program == sys.executable)
        python = (
            {"python": seen.pythons[pythons[0]]} if self.recipe.method.command and pythons else {}
        )
        found = {
            n: v.partition(" ")[0] for some in reads.libraries.values() for n, v in some.items()
        }
        return {"engine": engine_version(), **dict(sorted(found.items())), **python}

    def _in_data_root(self, changed: Differences) -> list[Path]:
        """One that the project does not have, so that it is the trial's own."""
        project, top = self._folder.project, self._folder.top
        start = f"{project.data_root}/".removeprefix(f"{project.root}/")
        written = (top / path for path in changed.written if start and path.startswith(start))
        return [file for file in written if file.is_file()]

    def _written(self, changed: Differences) -> Files:
        """By path from `run.dir`: what it wrote itself, and what its pack wrote in their folder."""
        folder = self._folder
        # A hidden file that it has only added to, such as .env, is still never stored.
        paths = (p for p in changed.written if not ("/." in f"/{p}" and p in folder.entries))
        files = (folder.top / path for path in paths)
        shared = {os.path.relpath(f, folder.run_dir): f for f in files if f.is_file()}
        if self._alone:
            return {"own": shared, "shared": {}}
        own = {str(f.relative_to(self._dir)): f for f in self._dir.rglob("*") if f.is_file()}
        return {"own": own, "shared": shared}

    def _to_keep(self, changed: Differences) -> dict[str, Path]:
        trial, project = self.trial, self._folder.project
        if not (trial.keep_weights or trial.is_upstream) or (self._alone and not changed.written):
            return {}
        written = self._written(changed)
        files = {**written["shared"], **written["own"]}
        data = set(() if self.recipe.stage else self._in_data_root(changed))
        keep = project.options.get("keep")
        wanted = None if keep is None or trial.is_upstream else patterns(keep)
        return {
            name: file
            for name, file in files.items()
            if file not in data and (wanted is None or wanted.match_file(name))
        }

    def _fetch(self, key: str, files: Mapping[str, KeptFile], folder: Path) -> None:
        targets = {Path(os.path.normpath(folder / name)): file for name, file in files.items()}
        inside = (self._folder.top, self._folder.own)
        targets = {t: file for t, file in targets.items() if any(map(t.is_relative_to, inside))}
        if targets:
            fetch_kept(self._store, key, targets)
            for target, file in targets.items():
                put_back(self._around.context.secrets, target, file.starred)
            self._around.watch.tell(Watch.given, [*map(str, targets)])

    def _result_of(self, key: str) -> Result:
        if (result := stored.read_result(self._store, key)) is None:
            raise stored.Damaged(f"the upstream trial {key} is gone.")
        return result

    def _upstream(self, name: str) -> Upstream:
        result = self._result_of(self.trial.upstream[name])
        outputs = {
            n: stored.read_output(self._store, result, n) for n in stored.output_names(result)
        }

        def files() -> Path:
            (self._folder.own / "members").mkdir(exist_ok=True)
            folder = Path(tempfile.mkdtemp(dir=self._folder.own / "members"))
            inside = {n: file for n, file in result.kept.items() if not n.startswith("../")}
            self._fetch(result.key, inside, folder)
            return folder

        weights = partial(stored.read_weights, self._store, result)
        return Upstream(self.recipe.needs[name].config, result.metrics, outputs, weights, files)

    def _pauses(self, run: Run) -> dict[int, dict[str, float]]:
        trial, pauses = self.trial, {}
        for rule in (rule for rule in trial.rules if isinstance(rule, Pause)):
            if (value := rule.value(run.curve)) is not None:
                pauses[rule.steps] = {rule.objective.metric: value}
        with suppress(stored.Damaged):
            if trial.seed >= FIRST_SEARCH_SEED:
                before = stored.read_result(self._store, trial.key, pruned=True)
                pauses |= before.pauses if before and before.rerun == trial.rerun else {}
        return pauses

    def _save(
        self, write: Callable[[Checkpoint, Files, ThreadPoolExecutor], None], checkpoint: Checkpoint
    ) -> None:
        if not checkpoint["resumes"]:  # it would start from the beginning anyway
            return
        with self._around.watched(False):
            seen, changed = self._around.seen(not self.recipe.method.command)
            checkpoint |= {
                "rerun": self.trial.rerun,
                "reads": self._reads(seen).model_dump(),
                "host": socket.gethostname(),
                "upstream": self.trial.upstream,
                "seconds": self._earlier_seconds + self._clock(),
            }
            write(checkpoint, self._written(changed), self._writer)
        if self._saves_all or Pack.is_urgent:  # or else a later one might take its place
            self._writer.submit(int).result()
        if Pack.is_urgent and self._alone and write == self._states.save:
            raise Interrupted


@lru_cache(8)
def _stored(store: Store, content: bytes, sweep: str) -> str:
    """Trials that follow each other mostly read the same."""
    return write_record(store, content)
