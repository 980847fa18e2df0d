"""How long a trial will take, judged by the stored trials that are most like it."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from statistics import median
from typing import Any, NamedTuple

from engine.plan.recipes import Recipe, digest
from engine.store import Result, Store
from engine.store.sweeps import read_sweep, sweep_names
from engine.store.trials import Damaged, read_result

_MOST_READ = 300


class Timing(NamedTuple):
    seconds: float
    """Its share of its pack's wall time."""
    device: str
    workers: int = 1
    gpus: float = 0
    pack_size: float = 1

    @property
    def device_seconds(self) -> float:
        return self.seconds * self.workers * (self.gpus or 1)


class Timings:
    """Like trials differ only in their seed or, failing that, in real numbers and length.

    A learning rate rarely changes what a step costs. A width, a batch size or a data set does.
    """

    def __init__(
        self, results: Iterable[Result] = (), lengths: Collection[str] = ("epochs",)
    ) -> None:
        """`lengths` has the `epochs_key` of every recipe that will be asked about."""
        self.probed: dict[str, Timing] = {}
        """By `shape_of`."""
        self._lengths = lengths
        self._found: dict[str, list[Result]] = defaultdict(list)
        self.add(results)

    def add(self, results: Iterable[Result]) -> None:
        for result in (result for result in results if not result.pruned):
            data = result.identity.get("data")
            shapes = {_shape(result.method, result.config, data, key) for key in self._lengths}
            for name in (digest(result.identity), *shapes):
                self._found[name].append(result)

    def search_store(self, store: Store, methods: Collection[str]) -> None:
        """Adds a trial for each config that any sweep has with one of `methods`."""
        keys: dict[tuple[str, str], str] = {}
        for name in sweep_names(store):
            with suppress(Damaged):
                record = read_sweep(store, name)
                for key, trial in record.trials.items() if record else ():
                    if trial.method in methods:
                        keys.setdefault((trial.settings, trial.data), key)

        def read(key: str) -> Result | None:
            try:
                return read_result(store, key)
            except Damaged:
                return None

        chosen = list(keys.values())[:: 1 + len(keys) // _MOST_READ]
        self.add(filter(None, store.each(read, chosen)))

    def of(self, recipe: Recipe) -> Timing | None:
        """On the kind of device that a like trial ran on last."""
        like = self._found.get(recipe.digest) or self._found.get(shape_of(recipe))
        if not like:
            return self.probed.get(shape_of(recipe, exact_length=True))
        hardware = _hardware(max(like, key=lambda result: result.finished_at))
        like = [result for result in like if _hardware(result) == hardware][-50:]
        return Timing(
            median(result.seconds * _length_ratio(recipe, result) for result in like),
            *hardware,
            median(result.placement.get("pack_size", 1) for result in like),
        )


def shape_of(recipe: Recipe, exact_length: bool = False) -> str:
    shape = _shape(recipe.method.name, recipe.settings, recipe.data, recipe.epochs_key)
    length = recipe.settings.get(recipe.epochs_key), recipe.steps
    return f"{shape} {length}" if exact_length else shape


def _shape(method: str, settings: Mapping[str, Any], data: Any, length: str) -> str:
    kept = {k: v for k, v in settings.items() if not isinstance(v, float) and k != length}
    return json.dumps([method, kept, data], sort_keys=True)


def _hardware(result: Result) -> tuple[str, int, float]:
    placement = result.placement
    return placement.get("device", "cpu"), placement.get("world_size", 1), placement.get("gpus", 0)


def _length_ratio(recipe: Recipe, result: Result) -> float:
    """Epochs are either the steps themselves, or what each step consists of."""
    mine, theirs = recipe.settings.get(recipe.epochs_key), result.config.get(recipe.epochs_key)
    steps = recipe.steps
    ratio = recipe.work() / (result.work or max(1, result.steps)) if steps else 1.0
    if isinstance(mine, int) and isinstance(theirs, int) and mine != steps:
        ratio *= max(1, mine) / max(1, theirs)
    return ratio
