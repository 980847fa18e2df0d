"""The keys of the `noise` section."""

from collections.abc import Collection, Sequence
from typing import Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from engine.method import Config, InputError, nearest


class Noise(Config):
    """Wrong labels to inject. Test labels are never changed."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    added = {"by_group": False, "val": False}  # noqa: RUF012

    type: Literal["symmetric", "pairflip", "map", "nearest"] = "symmetric"
    """What a wrong label becomes: any class, the next one, what `map` says, or the nearest one."""
    rate: float = Field(0.0, ge=0, lt=1)
    """The chance that a training label is made wrong."""
    map: dict[str, str] = {}  # noqa: RUF012
    """For `type: map`, the classes that can be made wrong, each with what it becomes."""
    by_group: bool = False
    """Whether a mistake runs through all the rows that one group has of a class."""
    val: bool = False
    """Whether the validation labels are made wrong too, in the same way."""

    @field_validator("map")
    @classmethod
    def _in_one_order(cls, flips: dict[str, str]) -> dict[str, str]:
        return dict(sorted(flips.items()))

    @model_validator(mode="after")
    def _keys_suit_the_type(self) -> Self:
        if self.type == "nearest" and self.by_group:
            raise InputError("noise.type: nearest decides row by row. Remove one.", "by_group")
        if (self.type == "map") != bool(self.map):
            raise InputError(
                "noise.type: map and a noise.map, such as {walk: run}, need each other.",
                key="map" if self.map else "type",
            )
        return self

    def unused(self) -> Collection[str]:
        if not self.rate:
            return ["type", "map", "by_group", "val"]
        return [] if self.map else ["map"]

    def flips(self, classes: Sequence[str | int]) -> dict[int, int]:
        """`map`, as positions in `classes`."""
        names = [str(name) for name in classes]
        for name in (*self.map, *self.map.values()):
            if name not in names:
                raise InputError(f"there is no class {name!r}. {nearest(name, names)}", "noise.map")
        return {names.index(true): names.index(wrong) for true, wrong in self.map.items()}
