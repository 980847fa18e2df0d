"""A spec's `resources:`."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from engine.spec.kinds import Count, Part
from engine.spec.settings import problems_of
from engine.spec.source import Node

_UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?) *(s|min|m|h|d) *")


def _seconds(value: Any) -> Any:
    if isinstance(value, bool) or (isinstance(value, str) and _AMOUNT.sub("", value.lower())):
        raise ValueError("write seconds, or a time such as 90m, 6h or 1h30m")
    if isinstance(value, str):
        return sum(float(n) * _UNITS[unit] for n, unit in _AMOUNT.findall(value.lower()))
    return value


Duration = Annotated[
    float, Field(gt=0), BeforeValidator(_seconds, json_schema_input_type=float | str)
]


class Resources(Part):
    """What each trial gets. Of this, only a command's number of workers is in its key."""

    workers: Count | Literal["auto"] = 1
    """A number of DDP workers, or `auto`: more than one only where a node's GPUs would idle."""
    cpus: Annotated[float, Field(gt=0)] | Literal["auto"] = "auto"
    """CPUs for each worker, above 0, or `auto`: its GPU's share of the node's, or else 1."""
    gpus: Annotated[float, Field(ge=0)] | Literal["auto", "share"] = "auto"
    """GPUs for each worker: 0, 1, a fraction, several for a command, `auto` for one that nobody
    else computes on, or `share` for as many trials on such a one as fit."""
    max_gpu_hours: Annotated[float, Field(gt=0)] | None = None
    """Starts no more trials once this command has used so many device-hours."""
    timeout: Duration | None = None
    """Fails a trial that trains for longer at a stretch: seconds, or a time such as 90m or 6h."""

    @property
    def fewest_workers(self) -> int:
        return 1 if self.workers == "auto" else self.workers

    @property
    def finds_gpus(self) -> bool:
        """Whether the GPUs that there are decide, and not a number."""
        return isinstance(self.gpus, str)

    @model_validator(mode="after")
    def _whole_gpus_for_several_workers(self) -> Self:
        if self.fewest_workers > 1 and self.gpus == "share":
            raise ValueError(
                f"{self.workers} workers cannot share GPUs, since NCCL refuses two on one. Set "
                "gpus to auto, or workers to 1"
            )
        if isinstance(self.gpus, str):
            return self
        if self.fewest_workers > 1 and 0 < self.gpus < 1:
            raise ValueError(
                f"{self.workers} workers cannot each have {self.gpus:g} of a GPU, since NCCL "
                "refuses two on one. Set gpus to 1, or workers to 1"
            )
        if self.gpus > 1 and (self.gpus % 1 or self.fewest_workers > 1):
            raise ValueError("more than one GPU must be a whole number, for a single worker")
        return self


def read_resources(given: Mapping[str, Node]) -> Resources:
    try:
        return Resources.model_validate({key: node.plain() for key, node in given.items()})
    except ValidationError as error:
        raise [*given.values()][-1].error(f"resources: {next(problems_of(error))[1]}") from None
