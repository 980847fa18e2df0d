"""What the engine takes for granted of a method, put to the test on one recipe.

Trials run as they do on a worker, on the CPU and in scratch stores.
"""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from engine.driver.context import context_of
from engine.plan.lineages import starting_states_for
from engine.plan.recipes import Recipe
from engine.plan.trial import Trial
from engine.project.variants import take_snapshots
from engine.spec import Sweep
from engine.store import Failure, Store
from engine.store import trials as stored
from engine.store.code import write_contents
from engine.worker.execute import Placement
from engine.worker.slot import Slot
from engine.worker.task import SentTrial

ROUNDING = 1e-4
"""How far packed members may be from themselves alone. Reruns and resumed runs must be equal."""

_DRAFTS = shutil.ignore_patterns("*.part")
_KEPT, _LATEST = "kept", "latest"


class Finding(NamedTuple):
    promise: str
    verdict: Literal["holds", "BROKEN", "does not apply"]
    detail: str = ""


class _Failed(Exception):
    pass


class _Keeping(Store):
    """It keeps a checkpoint from about the middle of a trial: the last but one of 1, 2, 4, 8…"""

    _count = 0

    def write(self, path: str, content: bytes) -> None:
        super().write(path, content)
        if path.endswith("checkpoint.pt"):
            self._count += 1
            if self._count.bit_count() == 1:
                trial, latest = Path(self.uri, path).parent, Path(self.uri, _LATEST)
                for source, target in (
                    (latest if latest.exists() else trial, _KEPT),
                    (trial, _LATEST),
                ):
                    shutil.rmtree(Path(self.uri, target), ignore_errors=True)
                    shutil.copytree(source, Path(self.uri, target), ignore=_DRAFTS)


def check_contract(
    recipe: Recipe, sweep: Sweep, leaders: Mapping[str, Recipe | None]
) -> Iterator[Finding]:
    """`leaders` has, for each claim on its first steps, a recipe that should share them."""
    with (
        tempfile.TemporaryDirectory(prefix="engine-check-") as folder,
        closing(Slot()) as slot,
    ):
        bench = _Bench(recipe, Path(folder), sweep, slot)
        try:
            yield from bench.findings(leaders)
        except _Failed as failure:
            yield Finding("It trains", "BROKEN", str(failure))


class _Bench:
    def __init__(self, recipe: Recipe, folder: Path, sweep: Sweep, slot: Slot) -> None:
        self._recipe, self._folder, self._sweep, self._slot = recipe, folder, sweep, slot

    def findings(self, leaders: Mapping[str, Recipe | None]) -> Iterator[Finding]:
        recipe = self._recipe
        packs = recipe.method.train_pack is not None and recipe.hooks.stack_key() is not None
        upstream = Store(str(self._folder / "upstream"))
        upstream.create()
        self._project, _, contents = take_snapshots(self._sweep, upstream.folder)
        write_contents(upstream, contents)
        for link in {link.digest: link for link in list(recipe.chain())[:-1]}.values():
            for seed in range(1 + packs):
                self._train(upstream, [seed], link)

        first = self._train(keeping := self._store("first", _Keeping), [0])
        again = self._train(self._store("again"), [0])
        yield _compared("The same seed gives the same result", first, again, 0)

        promise = "Resuming equals an unbroken run"
        if Path(keeping.uri, _KEPT).exists():
            resuming = self._store("resumed")
            shutil.copytree(Path(keeping.uri, _KEPT), f"{resuming.uri}/trials/{recipe.key(0)}")
            yield _compared(promise, first, self._train(resuming, [0]), 0)
        else:
            yield Finding(
                promise, "does not apply", "it reports or reads no state, and so starts again"
            )

        for number, (promise, leader) in enumerate(leaders.items()):
            yield self._going_on(promise, leader, self._store(f"line {number}"), first)

        promise = "A pack equals its members alone"
        if packs:
            alone = first | self._train(self._store("alone"), [1])
            yield _compared(promise, alone, self._train(self._store("pack"), [0, 1]), ROUNDING)
        else:
            yield Finding(promise, "does not apply", "it does not train in packs")

    def _going_on(
        self, promise: str, leader: Recipe | None, store: Store, straight: dict[str, Any]
    ) -> Finding:
        if leader is None:
            return Finding(promise, "does not apply", "no other value would share its first steps")
        self._train(store, [0], leader)
        own = self._train(store, [0])
        result = stored.read_result(store, self._recipe.key(0))
        if not (result and result.resumed_at):
            detail = "it leaves no state at that step, and so trains straight through"
            return Finding(promise, "does not apply", detail)
        found = _compared(promise, straight, own, 0)
        advice = (
            f". It went on from step {result.resumed_at}. Either the key acts sooner, as a length "
            "does in a cosine schedule, or the state brings the other trial's value back, as an "
            "optimizer's does its rate"
        )
        return found._replace(detail=found.detail and found.detail + advice)

    def _store(self, name: str, kind: type[Store] = Store) -> Store:
        return kind(str(shutil.copytree(self._folder / "upstream", self._folder / name)))

    def _train(self, store: Store, seeds: list[int], link: Recipe | None = None) -> dict[str, Any]:
        recipe = link or self._recipe
        planned = [_trial(recipe, seed, link is not None) for seed in seeds]
        trials = [
            SentTrial.of(trial, starting_states_for(store, recipe, trial.seed)) for trial in planned
        ]
        every = 0 if isinstance(store, _Keeping) else float("inf")
        context = replace(context_of(self._sweep, store, self._project), checkpoint_seconds=every)
        outcomes = self._slot.train(trials, context, Placement("check"))
        left = {}
        for trial in trials:
            result = outcomes[trial.key]
            if isinstance(result, Failure):
                raise _Failed(f"{result.reason}\n{result.traceback}".strip())
            if result.placement["pack_size"] < len(trials):
                raise _Failed("train_pack raised, and its members were trained apart")
            names = stored.output_names(result)
            left[f"seed {trial.seed}"] = {
                "step": stored.read_curve(store, result),
                "weights": stored.read_weights(store, result),
                "outputs": {name: stored.read_output(store, result, name) for name in names},
            }
        return left


def _trial(recipe: Recipe, seed: int, is_upstream: bool) -> Trial:
    needs = [_trial(need, seed, True) for need in recipe.needs.values()]
    return Trial(recipe.key(seed), recipe, seed, needs, height=int(is_upstream), weights=True)


def _compared(promise: str, one: Any, other: Any, tolerance: float) -> Finding:
    difference = next(_differences(one, other, tolerance, ()), None)
    if difference and tolerance:
        difference += ". If that is rounding grown large, check in fp64 or with fewer steps"
    return Finding(promise, "BROKEN" if difference else "holds", difference or "")


def _differences(one: Any, other: Any, tolerance: float, path: tuple[Any, ...]) -> Iterator[str]:
    place = " / ".join(map(str, path))
    one, other = _plain(one), _plain(other)
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        if one.keys() != other.keys():
            yield f"{place} has other entries: {len(one)}, and then {len(other)}"
            return
        for key in one:
            yield from _differences(one[key], other[key], tolerance, (*path, key))
    elif isinstance(one, float | np.ndarray) and np.asarray(one).dtype.kind == "f":
        if np.shape(one) != np.shape(other):
            yield f"{place} has another shape"
        elif not np.allclose(one, other, tolerance, tolerance, equal_nan=True):
            yield f"{place} differs by {np.nanmax(np.abs(one - other)):.2g}"
    elif not np.array_equal(one, other):
        yield f"{place} differs"


def _plain(value: Any) -> Any:
    """Containers as mappings, and tensors as arrays."""
    if isinstance(value, pa.Table):
        return {name: value[name].to_numpy() for name in value.column_names}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return dict(enumerate(value))
    if hasattr(value, "is_floating_point"):
        return (value.double() if value.is_floating_point() else value).detach().numpy()
    return value
