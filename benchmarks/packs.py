"""Trains noisy-label trials in this process, packed as a sweep would pack them."""

from collections.abc import Mapping, Sequence
from typing import Any

from engine.method import Objective, Run, Upstream, find_method
from engine.method.run import Pack
from engine.method.train import call_method, selects_best


def train_in_packs(
    name: str, trials: Sequence[tuple[Mapping[str, Any], int]], device: str = "cpu"
) -> dict[str, list[Run]]:
    """The runs of (config, seed) pairs with one stack key, and of their teachers, by method."""
    method = find_method(name)
    configs = [method.config.model_validate(values) for values, _ in trials]
    seeds = [seed for _, seed in trials]
    teachers: dict[str, list[Run]] = {}
    for teacher in configs[0].needs():
        needed = [method.upstream(config.needs()[teacher])[1] for config in configs]
        wanted = {repr(trial): trial for trial in zip(needed, seeds, strict=True)}
        trained = train_in_packs(teacher, list(wanted.values()), device)[teacher]
        shared = dict(zip(wanted, trained, strict=True))
        teachers[teacher] = [shared[repr(trial)] for trial in zip(needed, seeds, strict=True)]
    best_by = Objective.parse(configs[0].objective) if selects_best(configs[0]) else None
    packs = -(-len(trials) // configs[0].pack_limit(device))
    size = -(-len(trials) // packs)
    runs: list[Run] = []
    for start in range(0, len(trials), size):
        pack = Pack()
        for index in range(start, min(start + size, len(trials))):
            done = {teacher: own[index] for teacher, own in teachers.items()}
            inputs = {
                teacher: Upstream(configs[index], run.result(), run.outputs, run.kept_weights)
                for teacher, run in done.items()
            }
            Run(seeds[index], device=device, inputs=inputs, best_by=best_by, pack=pack)
        call_method(method, configs[start : start + size], pack.runs)
        runs += pack.runs
    return {**teachers, name: runs}
