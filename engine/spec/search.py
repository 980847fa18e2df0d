"""A spec's `search:`."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from engine.method import Objective
from engine.spec.kinds import Count, Part, Seed, Settings, Trainings
from engine.spec.layout import Names

Sampler = Literal["tpe", "random", "qmc", "gp", "cmaes", "nsgaii", "nsgaiii"]


class Search(Part):
    """One Optuna study for each cell, on the objective.

    ```yaml
    search:
      space:
        lr: {low: 1e-4, high: 1e-1, log: true}
        dropout: {low: 0.0, high: 0.5, step: 0.1}
        width: [64, 128]
      trials: 12
    maximize: val_acc
    ```

    Every cell has the same budget. Its winner then trains on the table's seeds, and the search has
    seeds of its own. `engine best` writes the winners as a spec.

    - A key is not searched where a variant or an override sets it, or where the method lacks it or
      does not use it.
    - A suggestion that fails uses up budget and never wins. Running the sweep again retries it.
    - Timing, the number of machines and interruptions change no study, beyond rounding. The store
      keeps the draws, so another version of Optuna changes only later suggestions.
    - Search trials keep no weights.

    The report warns where a winner is on the edge of its range, or a search was still improving.
    """

    space: Settings = Field(default={})
    """Config key to `{low, high}`, with `step` or `log: true`, to a list of choices, or a name to
    labelled bundles.

    ```yaml
    search:
      space:
        size: {small: {width: 32, head: 16}, large: {width: 64, head: 32}}
    ```

    A setting's type makes its range whole or real. A command's settings have no types. There a
    range is of whole numbers, unless it or the value in `config` has a decimal point or an
    exponent.
    """
    trials: Count = 20
    """Distinct suggestions for each cell.

    A repeat costs nothing, and a finite space ends when it is exhausted. Raising it trains only the
    new suggestions.
    """
    budget: Trainings | None = None
    """In place of `trials`: steps worth this many full trainings for each cell, from 1 up.

    ```yaml
    length: {key: epochs}
    search:
      space: {lr: {low: 1e-5, high: 1, log: true}}
      budget: 4
    ```

    It starts many suggestions, and lets only the promising ones go on. They stop after 4%, 12% and
    30% of their steps, where at first about a third pass. A stop whose order proves misleading
    passes more, or is left out. That evidence includes the store's earlier searches of the same
    method, objective and length.

    - It needs the objective and a state at every step: see `length`.
    - The first suggestion is the value that each key has without the search. With a budget of 3 or
      more it trains to the end, so no winner has a worse validation score.
    - The winner is the best of those that trained to the end. While all of those fail, up to four
      others take their place, beyond the budget.
    - A budget from 3 up is rounded down to 3, 4, 6, 8 and so on. Raising it wastes nothing, and
      gives the search that the larger one would have given.
    - It is for each of `search.seeds`. Upstream trials train whole, outside it.
    - Stopped suggestions keep their checkpoints until `engine store clean --weights`.
    - It does not go with `pruner` or `objectives`, and ignores `startup` and `batch`.
    """
    share: bool | Names | None = None
    """The axes along which cells learn from each other. `budget` or `true` gives `[variant]`.

    Up to half of a cell's suggestions then lie near another's best. Which of them wins is measured
    in the cell itself. Under `true`, variants stay apart if they differ in a `DataPath`, a setting
    beside one, or a key of `report.replicates`. With `false`, the default under `trials`, every
    cell starts from the same draws.

    **Never share across folds or splits,** where one cell's validation rows are another's test
    rows. Put those on an axis of the grid, which shares only if you list it.

    Cells that share draw different suggestions, and the table's intervals do not include that luck.
    A finished cell keeps its suggestions when variants are added, but a new store would give it
    others. Changing the axes begins the searches anew.
    """
    seed: Seed | None = None
    """Another one draws other suggestions. By default, 0."""
    startup: Annotated[int, Field(ge=0)] = 5
    """How many of the first suggestions are spread evenly over the space."""
    batch: Count = 4
    """Suggestion n sees the results up to n - batch, so this many run at once."""
    seeds: Count = 1
    """Seeds for each suggestion, from 1,000,000 up. Their mean is its value."""
    sampler: Sampler = "tpe"
    """One of Optuna's samplers.

    `cmaes` is untested, and needs the package `cmaes`. `budget` and `share` have a sampler of their
    own. If you name `tpe`, `gp` or `random` there, it draws the suggestions that are near neither
    other cells' best nor the defaults.
    """
    pruner: Literal["median", "hyperband", "none"] | None = None
    """Stops unpromising suggestions early. By default, none does.

    Where the number of steps is known, trials are compared at 20 equal fractions of training, from
    10% on. `median` waits for three complete suggestions. A pruned trial is never reused as a
    finished one.
    """
    config: Settings | None = None
    """Settings for search trials only, such as fewer `epochs`."""
    tune_on: Settings | None = None
    """`variant` or axes, to where to search. The other cells take the values found there.

    ```yaml
    grid: {fold: [0, 1, 2, 3, 4]}
    search:
      space: {lr: {low: 1e-4, high: 1e-1, log: true}}
      tune_on: {variant: Full}
      mean_over: [fold]
    ```

    This runs one search. It costs less than tuning every variant, and favours the one that was
    tuned. A note under the table says so. A variant keeps a value that it sets itself.
    """
    mean_over: Names | None = None
    """Axes along which all cells get one config, chosen by its mean.

    Without it each fold picks its own config, and their average is a score that no config has. A
    suggestion that fails on one fold never wins.
    """
    objectives: dict[str, Literal["maximize", "minimize"]] | None = None
    """Two or more metrics, each to `maximize` or `minimize`, for a Pareto front.

    ```yaml
    search:
      space: {width: [16, 32, 64, 128]}
      objectives: {val_acc: maximize, latency_ms: minimize}
    maximize: val_acc
    ```

    The spec's own objective picks the table's row from the front. `engine best --front` writes a
    spec with a variant for each point. The front's scores come from the search's seeds, so train
    that spec before you quote them. It does not go with a pruner.
    """

    @property
    def is_budgeted(self) -> bool:
        """Whether its suggestions go in waves."""
        return bool(self.budget or self.share)

    @property
    def shares(self) -> bool | Sequence[str]:
        return bool(self.budget) if self.share is None else self.share

    @property
    def names_sampler(self) -> bool:
        return "sampler" in self.model_fields_set

    def others(self) -> list[Objective]:
        return [Objective.parse(f"{way} {name}") for name, way in (self.objectives or {}).items()]
