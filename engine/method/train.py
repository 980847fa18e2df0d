"""Calling a method on its runs, in this process."""

from collections.abc import Mapping, Sequence
from typing import Any

from engine.method.config import Config, hooks_of, own_objective
from engine.method.find import Method, find_method
from engine.method.randomness import seed_globals
from engine.method.run import Pack, Run, Stopped, Upstream


def selects_best(config: Config) -> bool:
    return getattr(config, "select", "last") == "best_val"


def call_method(method: Method, configs: Sequence[Config], runs: Sequence[Run]) -> None:
    """Trains one trial, or a pack whose runs are all at the same step."""
    seed_globals(runs[0].seed)
    try:
        if len(runs) > 1 and method.train_pack:
            method.train_pack(list(configs), list(runs))
        else:
            (config,), (run,) = configs, runs
            method.train(config, run)
    except Stopped:
        pass
    except SystemExit as ending:
        if ending.code not in (None, 0):
            raise


def train_here(
    reference: str,
    members: Sequence[tuple[Mapping[str, Any], int]],
    *,
    checkpoints: Sequence[Mapping[str, Any]] | None = None,
    checkpoint_seconds: float = 0,
    **run_options: Any,
) -> list[Run]:
    """Trains (config, seed) pairs as one pack, after their upstream trials. Nothing is stored.

    This is for tests and profiling: it needs no Ray, store or spec. `run_options` go to each Run.

    >>> (run,) = train_here("standard", [({"hidden": [8], "epochs": 2}, 0)])
    >>> len(run.curve)
    2
    """
    method = find_method(reference)
    placement = {k: v for k, v in run_options.items() if k in ("device", "rank", "world_size")}
    pack = Pack(checkpoint_seconds)
    configs = [method.config.model_validate(values) for values, _ in members]
    for index, (config, (_, seed)) in enumerate(zip(configs, members, strict=True)):
        inputs = {}
        for name, need in hooks_of(config).needs().items():
            upstream, values = method.upstream(need)
            (done,) = train_here(upstream.reference, [(values, seed)], **placement)
            upstream_config = upstream.config.model_validate(values)
            inputs[name] = Upstream(upstream_config, done.result(), done.outputs, done.kept_weights)
        Run(
            seed,
            inputs=inputs,
            best_by=own_objective(config) if selects_best(config) else None,
            pack=pack,
            checkpoint=checkpoints[index] if checkpoints else None,
            **run_options,
        )
    call_method(method, configs, pack.runs)
    return pack.runs
