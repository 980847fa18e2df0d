"""`--debug`: the first missing trial, without Ray and with the terminal, so that `pdb` works."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial

from engine.driver.gpus import await_gpus
from engine.method import InputError
from engine.plan.plan import Plan
from engine.schedule.capacity import Capacity
from engine.store import Failure
from engine.store.claims import Claims
from engine.store.trials import write_failure
from engine.worker.slot import Slot
from engine.worker.task import Context, Placement, SentTrial


def train_first(
    plan: Plan,
    context: Context,
    capacities: list[Capacity],
    claims: Claims,
    notice: Callable[[str], None],
) -> None:
    """The trial's own exception is let through as a copy."""
    trial = next((t for t in plan.ledger.take_ready() if claims.claim([t.key])), None)
    if trial is None:
        raise InputError("another driver is training every trial that is ready.")
    resources, capacity = next(
        (r, c) for r, c in zip(plan.resources, capacities, strict=True) if plan.is_for(trial, r)
    )
    placement = Placement("debug", device="cuda" if capacity.gpus else "cpu")
    context = replace(
        context, cpus=capacity.cpus, gpus=capacity.gpus, hides_gpus=resources.gpus == 0
    )
    free = await_gpus(resources, capacity, notice, partial(claims.wait_with, {trial.key}))
    claims.wait_with(set(), "")
    own = free[: math.ceil(capacity.gpus)]
    sent = SentTrial.of(trial, plan.ledger.lineages.stored(trial))
    with closing(Slot()) as slot:
        slot.has_terminal = True
        slot.variables = {"CUDA_VISIBLE_DEVICES": ",".join(own)} if own else {}
        outcome = slot.train([sent], replace(context, timeout=None), placement)[trial.key]
    if slot.raised:
        raise slot.raised
    if isinstance(outcome, Failure) and outcome.kind == "doubt":
        raise InputError(outcome.reason)
    if isinstance(outcome, Failure):
        write_failure(context.store, trial.key, outcome)
    plan.settle(trial.key, outcome)
