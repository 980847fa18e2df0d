"""A spec's `seeds:` as a range."""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from engine.spec.kinds import Count, Part


class AdaptiveSeeds(Part):
    """A range gives more seeds only to cells whose difference from the baseline is still open.

    ```yaml
    seeds: {min: 3, max: 20, within: 0.5}
    ```

    A cell gets more while, for any of the table's metrics, its difference has no verdict and its
    interval is wider than ±`within`. The baseline keeps up with its busiest rival. A cell can stop
    only at counts that are fixed beforehand, here 3, 6, 11 and 20. Each of these looks gets an
    equal share of the error rate, in tests and in intervals.

    Adding seeds by hand until p < 0.05 finds gaps that are not there, and so does raising `max`
    again and again. A cell that stopped early because it was far ahead tends to overstate its lead
    a little. A range needs two variants or more, and does not go with `report.replicates`.
    """

    min: Annotated[Count, Field(ge=2)] = 3
    """The seeds that every cell gets."""
    max: Count
    """The most that any cell gets."""
    within: Annotated[float, Field(ge=0)] = 0
    """A difference that is known to ± this, in the metric's own units, needs no more."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max < self.min:
            raise ValueError("`max` must be at least `min`")
        return self

    @property
    def looks(self) -> list[int]:
        """The numbers of seeds at which a cell may stop. Each is at most about twice the last."""
        steps = math.ceil(math.log2(self.max / self.min))
        ratio = (self.max / self.min) ** (1 / (steps or 1))
        return [round(self.min * ratio**step) for step in range(steps + 1)]
