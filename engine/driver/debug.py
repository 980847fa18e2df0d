"""`--debug`: the first missing trial, without Ray and with the terminal, so that `pdb` works."""

import math
from contextlib import closing
from dataclasses import replace

from engine.method import InputError
from engine.plan.plan import Plan
from engine.schedule.capacity import Capacity
from engine.store import Failure
from engine.store.claims import Claims
from engine.store.trials import write_failure
from engine.worker.devices import usable_gpus
from engine.worker.slot import Slot
from engine.worker.task import Context, Placement, SentTrial


def train_first(plan: Plan, context: Context, capacities: list[Capacity], claims: Claims) -> None:
    """The trial's own exception is let through as a copy."""
    trial = next((t for t in plan.ledger.take_ready() if claims.claim([t.key])), None)
    if trial is None:
        raise InputError("another driver is training every trial that is ready.")
    capacity = next(
        c for r, c in zip(plan.resources, capacities, strict=True) if plan.is_for(trial, r)
    )
    placement = Placement("debug", device="cuda" if capacity.gpus else "cpu")
    context = replace(context, cpus=capacity.cpus, gpus=capacity.gpus)
    own = usable_gpus()[: math.ceil(capacity.gpus)] if capacity.gpus else []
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
