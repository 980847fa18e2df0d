"""`report.averages`: what a column over several values of an axis holds."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Protocol

from pydantic import AfterValidator, Discriminator, Field, FiniteFloat, Tag

from engine.spec.kinds import Part


class Value(Protocol):
    """One of an axis's."""

    @property
    def value(self) -> Any: ...

    @property
    def text(self) -> str: ...


def _rising(bounds: list[float]) -> list[float]:
    if len(bounds) != 2 or bounds[0] >= bounds[1]:
        raise ValueError("write [low, high], with the lower number first")
    return bounds


Members = list[Any] | Literal["all"]
Bounds = Annotated[list[FiniteFloat], AfterValidator(_rising)]


class Average(Part):
    of: Members = "all"
    """A list of the values that it covers, or `all`."""
    statistic: Literal["mean", "iqm"] = "mean"
    """`iqm` is the interquartile mean of all runs, with a stratified bootstrap interval.

    It is the mean of the middle half of all runs on all tasks (Agarwal et al., 2021). Its 95%
    percentile interval, from 20,000 seeded resamples, is too narrow with few seeds. So an IQM gets
    no p, verdict or bold. It does not go with `replicates`.
    """
    bounds: dict[str, dict[str, Bounds]] = Field(default={})
    """A metric, to each value of the axis, to the scores `[low, high]` that become 0 and 1.

    Other metrics get no such average, and `scale` and `margin` do not apply to it.
    """

    def covers(self, point: Value) -> bool:
        return self.of == "all" or point.value in self.of or point.text in self.of

    def unbounded(self, points: Sequence[Value]) -> Iterator[tuple[str, str]]:
        """Each metric whose bounds leave some of its values out, and a sentence."""
        for metric, bounds in self.bounds.items():
            if lacking := [p.text for p in points if self.covers(p) and p.text not in bounds]:
                yield metric, f"{metric} has no bounds for {', '.join(lacking)}."


AnyAverage = Annotated[
    Annotated[Average, Tag("<mapping>")] | Annotated[Members, Tag("<values>")],
    Discriminator(lambda given: "<mapping>" if isinstance(given, dict | Average) else "<values>"),
]
