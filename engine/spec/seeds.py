"""A spec's `seeds:` as a range."""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from engine.spec.kinds import Count, Part


class AdaptiveSeeds(Part):
    """More seeds only for the cells whose difference from the baseline is still open."""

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
