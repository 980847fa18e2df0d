"""`--probe`: timing a recipe by training a little of it as a worker would. Nothing is stored."""

import os
import statistics
import sys
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import pairwise

from engine.method import Run, Upstream
from engine.method.train import call_method
from engine.plan.recipes import Recipe, Recipes
from engine.sandbox.doubts import Doubt, Unguarded
from engine.sandbox.folder import Folder
from engine.sandbox.supervisor import Watched
from engine.schedule.timings import Timing
from engine.worker.failures import explain, without
from engine.worker.slot import Slot
from engine.worker.surroundings import Surroundings
from engine.worker.task import Context, SentTrial
from engine.worker.warm import Died

PROBE_SECONDS = 10
"""A run that is longer ends at its next step, once it has had `_FEWEST_STEPS`."""
_FEWEST_STEPS = 5
_CLEAR_GROWTH = 4
"""In standard errors. Noise that passed for growth would be extrapolated a long way."""
_ENOUGH_SECONDS = 1
"""What the added epochs must take for their time to stand out from the noise."""


class Unmeasurable(Exception):
    """Its text says why."""


def probe_here(trial: SentTrial, context: Context, gpu: str | None = None) -> Timing | str:
    """In a process like a trial's. Without a timing, why there is none."""
    slot = _slot(os.environ.get("CUDA_VISIBLE_DEVICES"))
    slot.variables = {"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}
    try:
        return slot.try_out(partial(_timing, trial), context.of(trial))
    except TimeoutError:
        return "it was ended at resources.timeout"
    except (Doubt, Unguarded) as cause:
        return str(cause)
    except Died as ending:
        return f"its process ended with {ending}"


@lru_cache(1)
def _slot(visible: str | None) -> Slot:
    return Slot()


def _timing(trial: SentTrial, watched: Watched, context: Context, folder: Folder) -> Timing | str:
    around = Surroundings(watched, folder, context, is_alone=True)
    around.begin([trial])
    recipes = around.recipes
    try:
        with around.entered(), around.watched():
            recipe = recipes.make(recipes.method(trial.reference), trial.values, trial.objective)
            if recipe.missing:
                raise recipe.missing
            if recipe.method.command:
                raise Unmeasurable("a command cannot be shortened. Run one seed to time it")
            sys.argv = [str(recipe.method.file)]
            return Probe(recipes, context.gpus).timing(recipe)
    except Unmeasurable as error:
        return str(error)
    except Exception as error:  # the method's own code, which may raise anything
        return without(context.secrets, explain(error, "")).reason


def seconds_to_come(steps: Sequence[float], left: int) -> float:
    """For `left` more steps after those that took `steps`: on a line, if they clearly grow."""
    count, mean = len(steps), statistics.fmean(steps)
    slope, start = statistics.linear_regression(range(count), steps)
    misses = sum((seconds - start - slope * step) ** 2 for step, seconds in enumerate(steps))
    error = (misses / (count - 2) / (count * statistics.pvariance(range(count)))) ** 0.5
    growth = slope if slope > _CLEAR_GROWTH * error else 0
    return left * (mean + growth * (count + left) / 2)


class Probe:
    def __init__(self, recipes: Recipes, gpus: float) -> None:
        self._recipes = recipes
        self._gpus = gpus
        self._device = "cuda" if gpus else "cpu"
        self._finished: dict[str, Upstream] = {}

    def timing(self, recipe: Recipe) -> Timing:
        """A method is run with few epochs, and the rest are extrapolated."""
        seconds = self._extrapolated(recipe)
        if not self._gpus:
            return Timing(seconds, "cpu")
        import torch

        return Timing(seconds, torch.cuda.get_device_name(), gpus=self._gpus)

    def _extrapolated(self, recipe: Recipe) -> float:
        epochs = recipe.settings.get(recipe.epochs_key)
        if not isinstance(epochs, int) or epochs <= 2:
            return self._run(recipe)

        def seconds(few: int) -> float:
            return self._run(self._recipes.vary(recipe, {recipe.epochs_key: few}))

        seconds(1)  # imports, and reading the data, are paid for once in a sweep
        first, few = seconds(1), 3
        while (last := seconds(few)) < first + _ENOUGH_SECONDS and few < epochs:
            few = min(epochs, 3 * few)
        return last + (epochs - few) * max(0, last - first) / (few - 1)

    def _run(self, recipe: Recipe) -> float:
        inputs = {name: self._upstream(need) for name, need in recipe.needs.items()}
        times = [time.monotonic()]

        def has_had_enough(curve: Sequence[Mapping[str, float]]) -> bool:
            times.append(time.monotonic())
            is_last = len(curve) == recipe.steps
            is_long = times[-1] - times[0] > PROBE_SECONDS
            return len(curve) >= _FEWEST_STEPS and is_long and not is_last

        run = Run(
            0,
            device=self._device,
            inputs=inputs,
            best_by=recipe.best_by,
            should_prune=has_had_enough,
            vital=(),
        )
        call_method(recipe.method, [recipe.config], [run])
        seconds = time.monotonic() - times[0]
        if run.failure:
            raise Unmeasurable(run.failure)
        if not run.pruned:
            weights = run.kept_weights()
            upstream = Upstream(recipe.config, run.result(), run.outputs, lambda: weights)
            self._finished[recipe.digest] = upstream
            return seconds
        if (steps := recipe.steps) is None:
            raise Unmeasurable("it is long, and has no known length. Give the spec `length:`")
        taken = [end - start for start, end in pairwise(times[1:])]  # the first includes setting up
        return seconds + seconds_to_come(taken, steps - len(run.curve))

    def _upstream(self, recipe: Recipe) -> Upstream:
        if recipe.digest not in self._finished:
            self._run(recipe)
        if recipe.digest not in self._finished:
            raise Unmeasurable(f"it needs {recipe.method.name}, which is too long to probe whole")
        return self._finished[recipe.digest]
