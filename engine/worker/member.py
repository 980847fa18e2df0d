"""One trial of a pack, between the store and its Run."""

import logging
import math
import os
import socket
import tempfile
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from engine.method import Run, Upstream
from engine.method.config import primary_metrics
from engine.method.run import Pack, last_values
from engine.plan.changes import Changes
from engine.plan.fingerprints import LOOKS
from engine.plan.recipes import Recipe
from engine.plan.survey import patterns
from engine.store import Failure, Result, Store, StoreError
from engine.store import trials as stored
from engine.store.code import Reads, packed, write_record
from engine.store.kept import Keeper, fetch_kept
from engine.store.records import KeptFile
from engine.store.values import dump_value
from engine.worker import mlflow_calls
from engine.worker.command.running import modules_loaded
from engine.worker.failures import failure
from engine.worker.folder import Differences
from engine.worker.landing import note_given
from engine.worker.libraries import loaded_versions
from engine.worker.reads import Seen
from engine.worker.surroundings import Surroundings
from engine.worker.task import Placement, SentTrial

log = logging.getLogger(__name__)

_OF_EACH_PROCESS = (
    *("CUDA_VISIBLE_DEVICES", "PWD", "PYTHONPATH", "RANK", "LOCAL_RANK", "WORLD_SIZE"),
    mlflow_calls.URI,
)
_OF_EACH_COMMAND = ("LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", "NODE_RANK", "PATH")


class Member:
    def __init__(self, trial: SentTrial, recipe: Recipe, around: Surroundings, alone: bool) -> None:
        self.trial, self.recipe = trial, recipe
        self._around, self._folder, self._store = around, around.folder, around.context.store
        self._alone = alone
        self._dir = self._folder.run_dir if alone else self._folder.own / "members" / trial.key
        self._keeper = Keeper(self._store, trial.key)
        self._writing: Future[None] | None = None
        self._replaced: set[str] = set()
        self._resumed_key, self.checkpoint = self._checkpoint()
        self._earlier_seconds = self.checkpoint.get("seconds", 0.0)
        self._earlier_reads = self.checkpoint.get("reads")
        self._inputs = {name: self._upstream(name) for name in recipe.needs}

    def put_files(self) -> None:
        """Those of its upstream trials where the project hands them on, and then its own."""
        if not self._alone:
            self._dir.mkdir(parents=True, exist_ok=True)
        project = self._folder.project
        if project.hands_on and not project.in_place:
            for key in self.trial.upstream.values():
                self._fetch(key, self._result_of(key).kept, self._folder.run_dir)
        for part, folder in (("shared", self._folder.run_dir), ("own", self._dir)):
            files = {name: KeptFile(**f) for name, f in self.checkpoint.get(part, {}).items()}
            self._fetch(self._resumed_key, files, folder)
            self._replaced.update(file.name for file in files.values())

    def start(
        self,
        pack: Pack,
        placement: Placement,
        writer: ThreadPoolExecutor,
        clock: Callable[[], float],
    ) -> Run:
        self._writer, self._clock = writer, clock
        checkpoint, self.checkpoint = self.checkpoint, {}
        recipe, tell = self.recipe, partial(self._around.tell, self.trial.key)
        if placement.rank == 0:
            tell("config", len(checkpoint.get("curve", ())), recipe.settings)
        return Run(
            self.trial.seed,
            device=placement.device,
            rank=placement.rank,
            world_size=placement.world_size,
            inputs=self._inputs,
            best_by=recipe.best_by,
            pack=pack,
            checkpoint=checkpoint,
            write_checkpoint=self._save,
            should_prune=self._pruner() if placement.rank == 0 else None,
            dir=self._dir,
            vital=[*primary_metrics(recipe.config), *(recipe.objective or ())[1:]],
            check_storable=None if recipe.method.is_built_in else dump_value,
            tell=tell,
        )

    def finish(
        self, run: Run, placement: dict[str, Any], seconds: float, seen: Seen, changed: Differences
    ) -> Result | Failure:
        trial, recipe, context = self.trial, self.recipe, self._around.context
        if cause := self._fault(run):
            return cause
        weights, metrics = run.kept_weights(), run.result()
        keep = trial.keep_weights and not run.pruned
        chosen = run.curve[run.chosen_step or 0] if recipe.best_by else metrics
        reads = _stored(self._store, packed(self._reads(seen)), context.id)
        result = Result(
            key=trial.key,
            method=recipe.method.name,
            version=f"code-{reads[:12]}" if recipe.hooks.version is None else recipe.version,
            code_digest="",
            config=recipe.settings,
            identity=recipe.identity,
            seed=trial.seed,
            metrics=metrics,
            steps=len(run.curve),
            chosen_step=run.chosen_step,
            pruned=run.pruned,
            weights_dropped=weights is not None and not keep,
            rerun=trial.rerun,
            attempt=uuid.uuid4().hex[:12],
            seconds=self._earlier_seconds + seconds,
            finished_at=time.time(),
            placement=placement,
            libraries=loaded_versions(modules_loaded(self._folder)),
            reads=reads,
            snapshot=context.project.snapshot,
            commit=context.project.commit,
            upstream=trial.upstream,
            variables={
                name: mark
                for name, mark in seen.variables.items()
                if name not in _OF_EACH_PROCESS
                and name not in context.variables()
                and not (recipe.method.command and name in _OF_EACH_COMMAND)
            },
            exchanged=seen.exchanged,
            kept=self._keeper.send(self._to_keep(changed)) if not run.pruned else {},
            last=last_values(run.curve) if recipe.best_by else None,
            late=[name for name in metrics if name not in chosen],
        )
        outputs = {} if run.pruned else run.outputs
        result = stored.write_result(
            self._store, result, run.curve, outputs, weights if keep else None
        )
        if self._resumed_key != trial.key:
            stored.delete_checkpoint(self._store, self._resumed_key)
        return result

    def _fault(self, run: Run) -> Failure | None:
        recipe, name = self.recipe, self.recipe.method.name
        if run.failure:
            return failure(run.failure)
        if recipe.best_by and run.chosen_step is None:
            reported = (metric for step in run.curve for metric in step)
            return failure(recipe.best_by.unreported(name, reported), kind="objective")
        if not (run.curve or run.outputs or self.trial.is_upstream):
            if recipe.method.is_plain:
                return failure(f'{name} reported nothing. Return a dict, as {{"name": value}}.')
            return failure(
                f'{name} reported nothing. Call run.report({{"name": value}}) after each epoch, or '
                "once at the end. What the function returns is not read."
            )
        if not (recipe.objective or primary_metrics(recipe.config)):  # so the table shows them all
            for metric, value in run.result().items():
                if not math.isfinite(value):
                    return failure(f"diverged: {metric} is {value} at step {len(run.curve) - 1}")
        return None

    def _checkpoint(self) -> tuple[str, dict[str, Any]]:
        """Its own, or that of the same trial before an edit of a file that it had not read."""
        trial, recipe = self.trial, self.recipe
        for key in (trial.key, *trial.other_keys):
            found = stored.read_checkpoint(self._store, key)
            if not found or found["rerun"] != trial.rerun:
                continue
            if "reads" not in found:
                holds = found["code"] == recipe.code_digest()
            else:
                changes = Changes(self._folder.project, self._store)
                reads, same_host = Reads(**found["reads"]), found["host"] == socket.gethostname()
                holds = found["upstream"] == trial.upstream and not changes.among(
                    reads, recipe.method, same_host
                )
            files = [f for part in ("own", "shared") for f in found.get(part, {}).values()]
            sizes = (self._store.size(f"trials/{key}/{f['name']}") == f["size"] for f in files)
            if holds and all(sizes):
                return key, found
        return trial.key, {}

    def _reads(self, seen: Seen) -> Reads:
        reads = seen.reads(self.recipe.method, self._folder)
        if earlier := self._earlier_reads:
            read = {name: then for name, then in reads.files.items() if then not in LOOKS}
            reads.files = reads.files | earlier["files"] | read
            reads.written = sorted({*reads.written, *earlier["written"]})
        return reads

    def _written(self, changed: Differences) -> dict[str, dict[str, Path]]:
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
        trial, project, top = self.trial, self._folder.project, self._folder.top
        if not (trial.keep_weights or trial.is_upstream) or (self._alone and not changed.written):
            return {}
        written = self._written(changed)
        files = written["shared"] | written["own"]
        data = f"{project.data_root}/".replace(project.root, str(top), 1)
        wanted = None if project.keep is None or trial.is_upstream else patterns(project.keep)
        return {
            name: file
            for name, file in files.items()
            if (data == f"{top}/" or not str(file).startswith(data))
            and (wanted is None or wanted.match_file(name))
        }

    def _fetch(self, key: str, files: Mapping[str, KeptFile], folder: Path) -> None:
        targets = {Path(os.path.normpath(folder / name)): file for name, file in files.items()}
        inside = (self._folder.top, self._folder.own)
        targets = {t: file for t, file in targets.items() if any(map(t.is_relative_to, inside))}
        if targets:
            fetch_kept(self._store, key, targets)
            note_given(self._folder, targets)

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

    def _pruner(self) -> Callable[[Any], bool] | None:
        if not self.trial.rules:
            return None
        from engine.plan.search.pruning import Judge

        judges = [Judge(rule) for rule in self.trial.rules]
        return lambda curve: all(judge(curve) for judge in judges)

    def _save(self, checkpoint: dict[str, Any]) -> None:
        if not checkpoint["resumes"]:  # it would start from the beginning anyway
            return
        with self._around.watched(False):
            seen, changed = self._around.seen()
            try:
                files = {p: self._keeper.send(some) for p, some in self._written(changed).items()}
            except StoreError as error:
                log.warning("A checkpoint was not saved: %s", error)
                return
            checkpoint |= {
                part: {name: file.model_dump() for name, file in some.items()}
                for part, some in files.items()
            }
            checkpoint |= {
                "rerun": self.trial.rerun,
                "reads": self._reads(seen).model_dump(),
                "host": socket.gethostname(),
                "upstream": self.trial.upstream,
                "seconds": self._earlier_seconds + self._clock(),
            }
            content = dump_value(checkpoint)
        current = {file.name for some in files.values() for file in some.values()}
        self._replaced |= self._keeper.forget_all_but(current)
        if self._writing:
            if self._writing.done() and not self._writing.cancelled():
                self._writing.result()
            self._writing.cancel()  # if the store is slow or away, only the newest one waits
        self._writing = self._writer.submit(self._write, content, set(self._replaced))

    def _write(self, content: bytes, replaced: set[str]) -> None:
        try:
            stored.write_checkpoint(self._store, self.trial.key, content)
            for name in replaced:
                self._store.delete(f"trials/{self.trial.key}/{name}")
                self._replaced.discard(name)
        except StoreError as error:
            log.warning("A checkpoint was not saved: %s", error)


@lru_cache(8)
def _stored(store: Store, content: bytes, sweep: str) -> str:
    """Trials that follow each other mostly read the same."""
    return write_record(store, content)
