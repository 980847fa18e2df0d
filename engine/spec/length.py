"""What a spec says of a trial's steps: how many there are, and which keys leave the first alone."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from pydantic.fields import FieldInfo

from engine.spec.kinds import Part
from engine.spec.settings import CLAIMS


class Length(Part):
    """How many steps a trial reports.

    ```yaml
    length: {key: epochs, continues: true}
    grid: {epochs: [5, 10, 20]}
    ```

    It sets the scale of a search's budget, of pruning and of cost estimates. A Config that has
    `steps()` needs it only for `continues`.

    Steps are saved by going on from a stored state. So a method must give `state` to `run.report`
    at every step, and a command needs `resume` and a checkpoint at every step. Without a state, a
    trial trains straight through, and the sweep says how many steps were repeated.
    """

    key: str | None = None
    """The setting that says so, such as `epochs`."""
    continues: bool = False
    """Whether the first n steps are the same for any value of that key.

    A grid of 5, 10 and 20 epochs then costs 20, and a later sweep of 30 goes on from there. It is
    false under a cosine or linear schedule, so test it with `engine check`. The claim is part of
    its trials' keys, so adding it retrains.
    """


class StepRules(NamedTuple):
    """`length` and `starts_at`, as far as one method has their keys."""

    length: str | None = None
    continues: bool = False
    starts_at: Mapping[str, int] = {}

    @classmethod
    def known_to(
        cls,
        fields: Mapping[str, FieldInfo],
        length: Length | None,
        starts_at: Mapping[str, int | None],
    ) -> "StepRules":
        starts = {key: n for key, n in sorted(starts_at.items()) if n and key in fields}
        if length and length.key and length.key in fields:
            return cls(length.key, length.continues, starts)
        return cls(starts_at=starts)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "StepRules":
        return cls(*values.get(CLAIMS, ()))

    @property
    def keyed(self) -> dict[str, Any]:
        """The part that results depend on if it is false."""
        said = {"continues": self.continues and self.length, "starts_at": dict(self.starts_at)}
        return {name: claim for name, claim in said.items() if claim}

    def idle(self, keys: Collection[str], steps: int) -> set[str]:
        """Those of `keys` that have no effect on the first `steps`."""
        late = [key for key, start in self.starts_at.items() if start >= steps]
        late += [self.length] if self.continues and self.length else []
        return {key for key in keys if any(f"{key}.".startswith(f"{one}.") for one in late)}
