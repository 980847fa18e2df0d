"""`--probe`: timing a recipe by training a little of it in this process. Nothing is stored."""

import time
from collections.abc import Mapping, Sequence

from engine.method import Run, Upstream
from engine.method.train import call_method
from engine.plan.recipes import Recipe, Recipes
from engine.schedule.capacity import Capacity
from engine.schedule.timings import Timing

PROBE_SECONDS = 10
"""A run that is longer ends at its next step, once it has had three."""
_ENOUGH_SECONDS = 1
"""What the added epochs must take for their time to stand out from the noise."""


class Unmeasurable(Exception):
    """Its text says why."""


class Probe:
    def __init__(self, recipes: Recipes, capacity: Capacity) -> None:
        self._recipes = recipes
        self._gpus = capacity.gpus
        self._device = "cuda" if capacity.gpus else "cpu"
        self._finished: dict[str, Upstream] = {}
        self._cpus = capacity.cpus

    def timing(self, recipe: Recipe) -> Timing:
        """A method with `epochs` is run with few of them, and the rest are extrapolated."""
        import torch

        threads = torch.get_num_threads()
        torch.set_num_threads(max(1, int(self._cpus)))  # as many as a worker has
        try:
            seconds = self._extrapolated(recipe)
        finally:
            torch.set_num_threads(threads)
        name = torch.cuda.get_device_name() if self._gpus else "cpu"
        return Timing(seconds, name, gpus=self._gpus)

    def _extrapolated(self, recipe: Recipe) -> float:
        epochs = recipe.settings.get("epochs")
        if not isinstance(epochs, int) or epochs <= 2:
            return self._run(recipe)

        def seconds(few: int) -> float:
            values = recipe.values | {"epochs": few}
            return self._run(self._recipes.make(recipe.method, values, recipe.objective))

        seconds(1)  # imports, and reading the data, are paid for once in a sweep
        first, few = seconds(1), 3
        while (last := seconds(few)) < first + _ENOUGH_SECONDS and few < epochs:
            few = min(epochs, 3 * few)
        return last + (epochs - few) * (last - first) / (few - 1)

    def _run(self, recipe: Recipe) -> float:
        inputs = {name: self._upstream(need) for name, need in recipe.needs.items()}
        times = [time.monotonic()]

        def has_had_enough(curve: Sequence[Mapping[str, float]]) -> bool:
            times.append(time.monotonic())
            is_last = len(curve) == recipe.hooks.steps()
            return len(curve) >= 3 and times[-1] - times[0] > PROBE_SECONDS and not is_last

        run = Run(
            0,
            device=self._device,
            inputs=inputs,
            best_by=recipe.best_by,
            should_prune=has_had_enough,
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
        if (steps := recipe.hooks.steps()) is None:
            raise Unmeasurable("it is long, and its Config has neither `epochs` nor steps()")
        done = len(run.curve)
        return seconds + (steps - done) * (times[-1] - times[1]) / (done - 1)

    def _upstream(self, recipe: Recipe) -> Upstream:
        if recipe.digest not in self._finished:
            self._run(recipe)
        if recipe.digest not in self._finished:
            raise Unmeasurable(f"it needs {recipe.method.name}, which is too long to probe whole")
        return self._finished[recipe.digest]
