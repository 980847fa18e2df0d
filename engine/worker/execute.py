"""Training a pack in this process, from its checkpoints to its stored results."""

import logging
import platform
import socket
import sys
import time
import traceback
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa

from engine.method import InputError, Run, Upstream, find_method
from engine.method.find import installed_methods
from engine.method.run import Pack
from engine.method.train import call_method
from engine.plan.recipes import Recipe, Recipes
from engine.store import Failure, Result, Store, StoreError
from engine.store import trials as stored
from engine.store.values import dump_table, dump_value
from engine.worker.failures import explain, failure, without
from engine.worker.ranks import ending_together
from engine.worker.task import Context, Outcomes, SentTrial

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Placement:
    """Where a trial runs, as its worker sees it."""

    launcher: str
    rank: int = 0
    world_size: int = 1
    device: str = "cpu"
    hosts: Sequence[str] = field(default_factory=lambda: [socket.gethostname()])
    rendezvous: str | None = None
    """Where several workers meet, unless their launcher has already made their process group."""


def execute(
    trials: Sequence[SentTrial], context: Context, placement: Placement, reraise: bool = False
) -> tuple[Outcomes, Failure | None]:
    """The outcomes that there are, and what was raised if that ended the others."""
    sys.path += [path for path in context.import_paths if path not in sys.path]
    outcomes: Outcomes = {}
    try:
        if context.store.folder and not context.store.exists():  # a node that joined late
            raise StoreError(f"{socket.gethostname()} does not mount the store {context.store}.")
        recipes = _recipes(context.data_root, tuple(context.environment.items()), context.id)
        members = [_Member(trial, _recipe(trial, recipes), context.store) for trial in trials]
        if placement.world_size > 1:
            _meet(placement)
        at_step = defaultdict(list)
        for member in members:
            at_step[len(member.checkpoint.get("curve", ())), bool(member.checkpoint)].append(member)
        for together in at_step.values():
            _train(together, context, placement, outcomes)
        return outcomes, None
    except (Exception, SystemExit) as error:
        if reraise:
            raise
        return outcomes, without(context.secrets, explain(error, traceback.format_exc()))


@lru_cache(1)
def _recipes(
    data_root: Path | str, environment: tuple[tuple[str, str], ...], sweep: str
) -> Recipes:
    """A process looks at code and data once for each `sweep`."""
    return Recipes(data_root, dict(environment))


def _meet(placement: Placement) -> None:
    """Every rank has read its checkpoint before any can write one."""
    import torch.distributed as dist

    if placement.rendezvous:
        backend = "gloo" if placement.device == "cpu" else "nccl"
        dist.init_process_group(
            backend, placement.rendezvous, rank=placement.rank, world_size=placement.world_size
        )
    dist.barrier()


def warm_up() -> None:
    """Does once what every trial forked from this process would otherwise do for itself."""
    installed_methods()
    _libraries()
    dump_table(pa.table({"": pa.array([0.0], pa.float64())}))


def _recipe(trial: SentTrial, recipes: Recipes) -> Recipe:
    recipe = recipes.make(find_method(trial.reference), trial.values, trial.objective)
    if recipe.missing:
        raise InputError(f"on {socket.gethostname()}, {recipe.missing}")
    if recipe.key(trial.seed) != trial.key:
        raise InputError(
            f"the code or the data on {socket.gethostname()} is not what the sweep was planned "
            "with. If you have changed either, run the sweep again."
        )
    return recipe


class _Member:
    """One trial of a pack, between the store and its Run."""

    def __init__(self, trial: SentTrial, recipe: Recipe, store: Store) -> None:
        self.trial = trial
        self.recipe = recipe
        self._store = store
        found = stored.read_checkpoint(store, trial.key)
        usable = found and found["rerun"] == trial.rerun and found["code"] == recipe.code_digest
        self.checkpoint = found if found and usable else {}
        self._earlier_seconds = self.checkpoint.get("seconds", 0.0)
        self._writing: Future[None] | None = None

    def start(
        self,
        pack: Pack,
        placement: Placement,
        writer: ThreadPoolExecutor,
        clock: Callable[[], float],
    ) -> Run:
        self._writer, self._clock = writer, clock
        checkpoint, self.checkpoint = self.checkpoint, {}
        return Run(
            self.trial.seed,
            device=placement.device,
            rank=placement.rank,
            world_size=placement.world_size,
            inputs={name: self._upstream(need) for name, need in self.recipe.needs.items()},
            best_by=self.recipe.best_by,
            pack=pack,
            checkpoint=checkpoint,
            write_checkpoint=self._save,
            should_prune=self._pruner() if placement.rank == 0 else None,
        )

    def finish(self, run: Run, placement: dict[str, Any], seconds: float) -> Result | Failure:
        trial, recipe = self.trial, self.recipe
        if run.failure:
            return failure(run.failure)
        if recipe.best_by and run.chosen_step is None:
            reported = (name for step in run.curve for name in step)
            return failure(
                recipe.best_by.unreported(recipe.method.name, reported), kind="objective"
            )
        weights = run.kept_weights()
        keep = trial.keep_weights and not run.pruned
        result = Result(
            key=trial.key,
            method=recipe.method.name,
            version=recipe.version,
            code_digest=recipe.code_digest,
            config=recipe.settings,
            identity=recipe.identity,
            seed=trial.seed,
            metrics=run.result(),
            steps=len(run.curve),
            chosen_step=run.chosen_step,
            pruned=run.pruned,
            weights_dropped=weights is not None and not keep,
            rerun=trial.rerun,
            attempt=uuid.uuid4().hex[:12],
            seconds=self._earlier_seconds + seconds,
            finished_at=time.time(),
            placement=placement,
            libraries=_libraries(),
        )
        outputs = {} if run.pruned else run.outputs
        return stored.write_result(
            self._store, result, run.curve, outputs, weights if keep else None
        )

    def _upstream(self, recipe: Recipe) -> Upstream:
        result = stored.read_result(self._store, recipe.key(self.trial.seed))
        if result is None:
            raise stored.Damaged(f"the upstream trial {recipe.key(self.trial.seed)} is gone.")
        outputs = {
            n: stored.read_output(self._store, result, n) for n in stored.output_names(result)
        }
        weights = partial(stored.read_weights, self._store, result)
        return Upstream(recipe.config, result.metrics, outputs, weights)

    def _pruner(self) -> Callable[[Any], bool] | None:
        if not self.trial.rules:
            return None
        from engine.plan.search.pruning import Judge

        judges = [Judge(rule) for rule in self.trial.rules]
        return lambda curve: all(judge(curve) for judge in judges)

    def _save(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= {
            "rerun": self.trial.rerun,
            "code": self.recipe.code_digest,
            "seconds": self._earlier_seconds + self._clock(),
        }
        content = dump_value(checkpoint)
        if self._writing:
            if self._writing.done() and not self._writing.cancelled():
                self._writing.result()
            self._writing.cancel()  # if the store is slow or away, only the newest one waits
        self._writing = self._writer.submit(self._write, content)

    def _write(self, content: bytes) -> None:
        try:
            stored.write_checkpoint(self._store, self.trial.key, content)
        except StoreError as error:
            log.warning("A checkpoint was not saved: %s", error)


def _train(
    members: list[_Member], context: Context, placement: Placement, outcomes: Outcomes
) -> None:
    started = time.monotonic()

    def share() -> float:
        return (time.monotonic() - started) / len(members)

    pack = Pack(context.checkpoint_seconds)
    with ThreadPoolExecutor(1) as writer:
        runs = [member.start(pack, placement, writer, share) for member in members]
        with ending_together(runs[0]):
            call_method(members[0].recipe.method, [m.recipe.config for m in members], runs)
    seconds = share()
    seen = {
        "launcher": placement.launcher,
        "world_size": placement.world_size,
        "hosts": list(placement.hosts),
        "device": _device_name(placement.device),
        "gpus": context.gpus,
        "pack_size": len(members),
    }
    for member, run in zip(members, runs, strict=True):
        if placement.rank == 0 or run.failure:
            outcomes[member.trial.key] = member.finish(run, seen, seconds)


def _device_name(device: str) -> str:
    if device == "cpu":
        return device
    import torch

    try:
        return torch.cuda.get_device_name(device)
    except Exception:  # a name is not worth a result
        return device


@cache
def _libraries() -> dict[str, str]:
    names = ("engine", "torch", "numpy")
    return {"python": platform.python_version(), **{name: version(name) for name in names}}
