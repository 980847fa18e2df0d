"""Drawing a cell's next distinct config from Optuna."""

import itertools
import json
import math
import random
import warnings
from collections.abc import Callable, Iterator, Mapping
from importlib.util import find_spec
from typing import Any

import optuna
from optuna import distributions, samplers
from optuna.trial import TrialState

from engine.method import InputError
from engine.spec import Cell, Choices, Interval

SAMPLER_DRAWS = 8
"""Repeats allowed to the sampler, before a suggestion is drawn at random."""
RANDOM_DRAWS = 32
MAX_LISTED = 100_000

Params = dict[str, Any]


def distribution(values: Choices | Interval) -> distributions.BaseDistribution:
    if isinstance(values, Choices):
        return distributions.CategoricalDistribution([to_optuna(v) for v in values.values])
    if values.integer:
        low, high, step = int(values.low), int(values.high), int(values.step or 1)
        return distributions.IntDistribution(low, high, values.log, step)
    return distributions.FloatDistribution(values.low, values.high, values.log, values.step)


def to_optuna(value: Any) -> Any:
    """Optuna's choices are scalars, so a list or a mapping goes as its JSON."""
    return json.dumps(value) if isinstance(value, list | dict) else value


def check_sampler(name: str) -> None:
    if name == "cmaes" and find_spec("cmaes") is None:
        raise InputError("Optuna's cmaes sampler needs another package: pip install cmaes.")


def draw(
    study: optuna.Study, cell: Cell, sampler: str, number: int, is_new: Callable[[Params], bool]
) -> tuple[optuna.Trial, Params] | None:
    """Suggestion `number`, or None if the space holds nothing new. Repeats are told as failed."""
    for attempt in range(SAMPLER_DRAWS + RANDOM_DRAWS):
        seed = (number * 1000 + attempt) % 2**32
        with warnings.catch_warnings(
            action="ignore", category=optuna.exceptions.ExperimentalWarning
        ):
            study.sampler = _sampler(sampler if attempt < SAMPLER_DRAWS else "random", seed)
            trial = study.ask()
            params = _walk(cell, lambda key, trial=trial: _suggest(trial, key, cell.space[key]))
        if is_new(params):
            return trial, params
        study.tell(trial, state=TrialState.FAIL)
    for point in _every_point(cell.space, number):
        params = _walk(cell, point.__getitem__)
        if is_new(params):
            study.enqueue_trial({key: to_optuna(value) for key, value in params.items()})
            trial = study.ask()
            for key in params:
                _suggest(trial, key, cell.space[key])
            return trial, params
    return None


def _sampler(name: str, seed: int) -> samplers.BaseSampler:
    if name == "tpe":
        return samplers.TPESampler(seed=seed, n_startup_trials=1)
    if name == "gp":
        return samplers.GPSampler(seed=seed, n_startup_trials=2)
    if name == "qmc":
        return samplers.QMCSampler(seed=seed, warn_independent_sampling=False)
    if name == "cmaes":
        return samplers.CmaEsSampler(seed=seed, warn_independent_sampling=False)
    if name in ("nsgaii", "nsgaiii"):
        genetic = samplers.NSGAIISampler if name == "nsgaii" else samplers.NSGAIIISampler
        return genetic(seed=seed, population_size=10)
    return samplers.RandomSampler(seed)


def _walk(cell: Cell, pick: Callable[..., Any]) -> Params:
    """Picks a value for each key that has an effect, judging that again after each one."""
    params: Params = {}
    while True:
        unused = cell.unused(params)
        key = next((key for key in cell.space if key not in params and key not in unused), None)
        if key is None:
            return {key: params[key] for key in cell.space if key in params and key not in unused}
        params[key] = pick(key)


def _suggest(trial: optuna.Trial, key: str, values: Choices | Interval) -> Any:
    if isinstance(values, Choices):
        choices = [to_optuna(value) for value in values.values]
        return values.values[choices.index(trial.suggest_categorical(key, choices))]
    if values.integer:
        low, high, step = int(values.low), int(values.high), int(values.step or 1)
        return trial.suggest_int(key, low, high, step=step, log=values.log)
    value = trial.suggest_float(key, values.low, values.high, step=values.step, log=values.log)
    if values.step:
        return values.at(round((value - values.low) / values.step))
    # Six digits can be read and typed, and hide the last-bit differences between machines.
    short = float(f"{value:.6g}")
    return (
        short
        if values.high - values.low > 1e-3 * abs(value) and values.low <= short <= values.high
        else value
    )


def _every_point(space: Mapping[str, Choices | Interval], seed: int) -> Iterator[Params]:
    """All of a finite space of moderate size, shuffled. Otherwise nothing."""
    sizes = [values.size() for values in space.values()]
    if math.prod(sizes) > MAX_LISTED:
        return
    points = list(itertools.product(*(range(int(size)) for size in sizes)))
    random.Random(seed).shuffle(points)
    for point in points:
        yield {key: values.at(i) for (key, values), i in zip(space.items(), point, strict=True)}
