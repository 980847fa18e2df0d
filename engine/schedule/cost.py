"""What a plan will cost, before it is launched."""

import math
import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from pydantic import ValidationError

from engine.plan.plan import Plan
from engine.plan.recipes import Recipe
from engine.plan.summary import varying_chain
from engine.schedule.timings import Timing, Timings
from engine.spec.resources import Resources
from engine.store import Store
from engine.store.records import Record

_PACE_FILE = "pace.json"
_MOST_OVERHEAD = 120
_PACK_OVERHEAD = 1 / 8
"""A pack's fixed cost, as a share of what the members of a full one add to it."""


class Pace(Record):
    """How the store's last sweep ran."""

    on_cluster: bool
    slots: int
    cpus: float
    overhead: float
    """Seconds not spent in trials: starting Ray and its workers, and the last writes to MLflow."""


class Estimate(NamedTuple):
    device_seconds: float
    wall_seconds: float
    slots: int
    devices: list[str]
    timed: int
    untimed: int
    """Trials with no like trial to judge by. The seconds leave them out."""

    @property
    def known(self) -> bool:
        return bool(self.timed) and not self.untimed

    def __str__(self) -> str:
        if not self.timed:
            return "Cost: unknown, since no similar trial is stored. --probe measures it."
        hours = self.device_seconds / 3600
        amount = f"{hours:,.0f}" if hours >= 10 else f"{max(hours, 1e-4):.2g}"
        cost = (
            f"{amount} device-hours ({', '.join(self.devices)}), {duration(self.wall_seconds)} on "
            f"{self.slots} worker{'' if self.slots == 1 else 's'}"
        )
        if self.untimed:
            return (
                f"Cost: unknown for {self.untimed} trials (--probe measures them). "
                f"The other {self.timed}: about {cost}"
            )
        return f"Cost: about {cost}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s" if seconds >= 1 else "under 1 s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def work_left(plan: Plan) -> dict[Recipe, float]:
    """How many full trainings each recipe has left. Unasked suggestions count as one like them."""
    work: dict[Recipe, float] = defaultdict(float)
    for trial in plan.ledger.missing():
        work[trial.recipe] += plan.ledger.share_left(trial)
    counted = set(plan.ledger.needed)
    for planned in plan.involved:
        study = planned.study
        if study is None or study.finished:
            continue
        table = plan.seeds if planned.chosen else []
        stages = (True, planned.search_seeds, study.unspent), (False, table, 1)
        for searching, seeds, times in stages:
            fixed = {recipe.digest for recipe in varying_chain(plan, planned, searching)[1]}
            last = plan.any_recipe(planned.cell, searching)
            for recipe in set(last.chain()):
                keys = {plan.ledger.key(recipe, seed) for seed in seeds}
                if recipe.digest in fixed:
                    work[recipe] += len(keys - counted)
                    counted |= keys
                else:  # what a suggestion needs upstream is trained whole
                    is_upstream = searching and recipe is not last
                    work[recipe] += len(keys) * (study.unasked if is_upstream else times)
    return {recipe: amount for recipe, amount in work.items() if amount}


def timings_for(plan: Plan, store: Store, work: Collection[Recipe]) -> Timings:
    lengths = {link.epochs_key for planned in plan.cells for link in planned.recipe.chain()}
    timings = Timings(plan.ledger.results.values(), lengths)
    if untimed := {recipe.method.name for recipe in work if timings.of(recipe) is None}:
        timings.search_store(store, untimed)
    return timings


def estimate(
    work: Mapping[Recipe, float],
    timings: Timings,
    pace: Pace,
    most_left: Mapping[Recipe, float] | None = None,
) -> Estimate:
    """`most_left` is the largest share that one trial of a recipe has to go, if not all."""
    found = {recipe: timing for recipe in work if (timing := timings.of(recipe))}
    company: dict[object, int] = defaultdict(int)
    for recipe, count in work.items():
        company[_stack(recipe)] += max(1, math.ceil(count))
    packed = {r: _in_pack(r, timing, company[_stack(r)]) for r, timing in found.items()}

    # By digest, since a row of the table and the same trial upstream are two Recipes.
    lasting = {
        r.digest: timing.seconds * timing.pack_size * (most_left or {}).get(r, 1)
        for r, timing in packed.items()
    }

    def chain_seconds(recipe: Recipe) -> float:
        own = lasting.get(recipe.digest, 0.0)
        return own + max(map(chain_seconds, recipe.needs.values()), default=0.0)

    busy = sum(timing.seconds * timing.workers * work[r] for r, timing in packed.items())
    longest = max(map(chain_seconds, packed), default=0.0)
    return Estimate(
        sum(timing.device_seconds * work[recipe] for recipe, timing in packed.items()),
        max(busy / pace.slots, longest) + pace.overhead,
        pace.slots,
        sorted({timing.device for timing in found.values()}),
        sum(math.ceil(work[recipe]) for recipe in found),
        sum(math.ceil(count) for recipe, count in work.items() if recipe not in found),
    )


def read_pace(store: Store, resources: Resources, on_cluster: bool, on_gpu: bool) -> Pace:
    """Without a like sweep to go by: this machine's cores, or else one device."""
    cpus = _cpus(resources)
    try:
        pace = Pace.model_validate_json(store.read(_PACE_FILE) or b"")
        if (pace.on_cluster, pace.cpus) == (on_cluster, cpus):
            return pace
    except ValidationError:
        pass
    cores = 1 if on_cluster or on_gpu else os.cpu_count() or 1
    slots = max(1, int(cores / cpus))
    return Pace(on_cluster=on_cluster, slots=slots, cpus=cpus, overhead=0)


def write_pace(store: Store, plan: Plan, on_cluster: bool, slots: int, seconds: float) -> None:
    """After a sweep that took `seconds`: what its trials do not account for is overhead."""
    ledger = plan.ledger
    trained = {
        key: result
        for key in ledger.trained
        if (result := ledger.results.get(key) or ledger.pruned.get(key))
    }

    def chain_seconds(key: str) -> float:
        own = trained[key].seconds * trained[key].placement["pack_size"] if key in trained else 0.0
        return own + max((chain_seconds(need.key) for need in ledger.trials[key].needs), default=0)

    busy = sum(r.seconds * r.own_share * r.placement["world_size"] for r in trained.values())
    overhead = seconds - max([busy / slots, *map(chain_seconds, trained)])
    pace = Pace(
        on_cluster=on_cluster,
        slots=slots,
        cpus=_cpus(plan.sweep.resources),
        overhead=min(max(0, overhead), _MOST_OVERHEAD),
    )
    store.write(_PACE_FILE, pace.model_dump_json().encode())


def _cpus(resources: Resources) -> float:
    """A share of a GPU's node gives as many slots as one core does."""
    return 1 if resources.cpus == "auto" else resources.cpus


def _stack(recipe: Recipe) -> object:
    key = recipe.hooks.stack_key() if recipe.method.train_pack else None
    return None if key is None else (recipe.method.train_pack, key)


def _in_pack(recipe: Recipe, timing: Timing, company: int) -> Timing:
    """A larger pack spreads its fixed cost over more members."""
    if _stack(recipe) is None or timing.workers > 1:
        return timing._replace(pack_size=1)
    device: Literal["cpu", "cuda"] = "cuda" if timing.gpus else "cpu"
    limit = max(1, recipe.hooks.pack_limit(device))
    size = company / -(-company // limit)
    fixed = limit * _PACK_OVERHEAD
    seconds = timing.seconds * (1 + fixed / size) / (1 + fixed / timing.pack_size)
    return timing._replace(seconds=seconds, pack_size=size)
