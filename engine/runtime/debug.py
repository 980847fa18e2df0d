"""`--debug`: the first missing trial, in this process and without Ray, so that breakpoints work."""

from dataclasses import replace

from engine.method import InputError
from engine.plan.capacity import Capacity
from engine.plan.plan import Plan
from engine.runtime.execute import Placement, execute
from engine.runtime.task import Job, Setting
from engine.spec.schema import Resources
from engine.store import Failure
from engine.store.claims import Claims
from engine.store.trials import write_failure


def debug_capacity(resources: Resources) -> Capacity:
    import torch

    return Capacity(1, resources.cpus, float(resources.gpus != 0 and torch.cuda.is_available()))


def train_first(plan: Plan, setting: Setting, capacity: Capacity, claims: Claims) -> None:
    """The trial's own exception is let through, for its traceback or a post-mortem."""
    trial = next((t for t in plan.ledger.take_ready() if claims.claim([t.key])), None)
    if trial is None:
        raise InputError("another driver is training every trial that is ready.")
    placement = Placement("debug", device="cuda" if capacity.gpus else "cpu")
    setting = replace(setting, gpus=capacity.gpus)
    outcome = execute([Job.of(trial)], setting, placement, reraise=True)[trial.key]
    if isinstance(outcome, Failure):
        write_failure(setting.store, trial.key, outcome)
    plan.settle(trial.key, outcome)
