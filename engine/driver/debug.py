"""`--debug`: the first missing trial, in this process and without Ray, so that breakpoints work."""

import math
import os
from dataclasses import replace
from unittest.mock import patch

from engine.method import InputError
from engine.plan.plan import Plan
from engine.schedule.capacity import Capacity
from engine.store import Failure
from engine.store.claims import Claims
from engine.store.trials import write_failure
from engine.worker.devices import usable_gpus
from engine.worker.execute import Placement, execute
from engine.worker.task import Context, SentTrial


def train_first(plan: Plan, context: Context, capacities: list[Capacity], claims: Claims) -> None:
    """The trial's own exception is let through, for its traceback or a post-mortem."""
    trial = next((t for t in plan.ledger.take_ready() if claims.claim([t.key])), None)
    if trial is None:
        raise InputError("another driver is training every trial that is ready.")
    capacity = next(
        c for r, c in zip(plan.resources, capacities, strict=True) if plan.is_for(trial, r)
    )
    placement = Placement("debug", device="cuda" if capacity.gpus else "cpu")
    context = replace(context, cpus=capacity.cpus, gpus=capacity.gpus)
    own = usable_gpus()[: math.ceil(capacity.gpus)] if capacity.gpus else []
    gpu = {"CUDA_VISIBLE_DEVICES": ",".join(own)} if own else {}
    with patch.dict(os.environ, gpu | context.environment):
        sent = SentTrial.of(trial, plan.ledger.lines.stored(trial))
        outcome = execute([sent], context, placement, reraise=True)[0][trial.key]
    if isinstance(outcome, Failure):
        write_failure(context.store, trial.key, outcome)
    plan.settle(trial.key, outcome)
