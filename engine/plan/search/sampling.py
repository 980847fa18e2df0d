"""Drawing a cell's next distinct config from Optuna."""

import itertools
import json
import math
import random
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, Literal

import optuna
from optuna import distributions, samplers
from optuna.trial import TrialState

from engine.method import InputError
from engine.plan.recipes import digest
from engine.plan.search.points import Point, Range, value_at
from engine.spec import Cell, Choices
from engine.store import Suggestion

SAMPLER_DRAWS = 8
"""Repeats allowed to the sampler, before a suggestion is drawn at random."""
RANDOM_DRAWS = 32
MAX_LISTED = 100_000

Params = dict[str, Any]

_STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
    "waiting": TrialState.RUNNING,
}


def distribution(values: Range) -> distributions.BaseDistribution:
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


class PointSampler(samplers.BaseSampler):
    """Suggests the values at one point."""

    def __init__(self, point: Point, space: Mapping[str, Range]) -> None:
        self._point, self._space = point, space

    def infer_relative_search_space(self, study: Any, trial: Any) -> dict[str, Any]:
        return {}

    def sample_relative(self, study: Any, trial: Any, search_space: Any) -> dict[str, Any]:
        return {}

    def sample_independent(
        self, study: Any, trial: Any, param_name: str, param_distribution: Any
    ) -> Any:
        return to_optuna(value_at(self._point[param_name], self._space[param_name]))


def study_from(
    space: Mapping[str, Range],
    suggestions: Sequence[Suggestion],
    directions: Sequence[Literal["minimize", "maximize"]],
    name: str = "search",
) -> optuna.Study:
    """Its trial n is suggestion n, whose trials' keys are in `user_attrs["keys"]`."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    ranges = {key: distribution(values) for key, values in space.items()} if suggestions else {}
    study = optuna.create_study(study_name=name, directions=directions)
    study.add_trials(
        optuna.create_trial(
            state=_STATES[suggestion.state],
            value=None if directions[1:] else suggestion.value,
            values=(list(suggestion.scores.values()) or None) if directions[1:] else None,
            params={key: to_optuna(value) for key, value in suggestion.params.items()},
            distributions={key: ranges[key] for key in suggestion.params},
            intermediate_values=suggestion.intermediate,
            user_attrs={"keys": suggestion.keys},
        )
        for suggestion in suggestions
    )
    return study


def seed_of(*parts: object) -> int:
    return int(digest(parts)[:8], 16)


def draw(
    study: optuna.Study,
    cell: Cell,
    sampler: Callable[[int, str | None], samplers.BaseSampler],
    number: int,
    is_new: Callable[[Params], bool],
) -> tuple[optuna.Trial, Params] | None:
    """Suggestion `number`, or None if the space holds nothing new. Repeats are told as failed.

    `sampler` is given the attempt's number and, after too many repeats, the name `random`.
    """
    for attempt in range(SAMPLER_DRAWS + RANDOM_DRAWS):
        with warnings.catch_warnings(
            action="ignore", category=optuna.exceptions.ExperimentalWarning
        ):
            study.sampler = sampler(attempt, None if attempt < SAMPLER_DRAWS else "random")
            trial = study.ask()
            params = _walk(cell, lambda key, trial=trial: _suggest(trial, key, cell.space[key]))
        if is_new(params):
            return trial, params
        study.tell(trial, state=TrialState.FAIL)
    for point in _every_point(cell.space, number):
        if is_new(params := _walk(cell, point.__getitem__)):
            return ask_for(study, cell, params), params
    return None


def ask_for(study: optuna.Study, cell: Cell, params: Params) -> optuna.Trial:
    study.enqueue_trial({key: to_optuna(value) for key, value in params.items()})
    trial = study.ask()
    for key in params:
        _suggest(trial, key, cell.space[key])
    return trial


def named(name: str, seed: int) -> samplers.BaseSampler:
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


def _suggest(trial: optuna.Trial, key: str, values: Range) -> Any:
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


def _every_point(space: Mapping[str, Range], seed: int) -> Iterator[Params]:
    """All of a finite space of moderate size, shuffled. Otherwise nothing."""
    sizes = [values.size() for values in space.values()]
    if math.prod(sizes) > MAX_LISTED:
        return
    points = list(itertools.product(*(range(int(size)) for size in sizes)))
    random.Random(seed).shuffle(points)
    for point in points:
        yield {key: values.at(i) for (key, values), i in zip(space.items(), point, strict=True)}
