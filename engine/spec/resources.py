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
    """What each trial gets. Of this, only a command's number of workers is in its key.

    ```yaml
    resources: {gpus: 1, timeout: 6h}
    ```

    Only one GPU has been tried, so NCCL is untested.
    """

    workers: Count | Literal["auto"] = 1
    """A number of DDP workers, or `auto`: more than one only where a node's GPUs would idle.

    A number of workers may span nodes, and each needs a whole GPU or none. They start under Ray
    Train, which takes tens of seconds. `auto` stays within one node and the method's
    `max_workers()`.

    A command runs once on each worker, with `RANK`, `LOCAL_RANK`, `WORLD_SIZE`, `LOCAL_WORLD_SIZE`,
    `NODE_RANK`, `MASTER_ADDR` and `MASTER_PORT`. Rank 0's metrics are the trial's. For a method,
    see `engine.Run`.
    """
    cpus: Annotated[float, Field(gt=0)] | Literal["auto"] = "auto"
    """CPUs for each worker, above 0, or `auto`: its GPU's share of the node's, or else 1.

    A worker has as many threads as cores, unless `env` sets `OMP_NUM_THREADS`.
    """
    gpus: Annotated[float, Field(ge=0)] | Literal["auto", "share"] = "auto"
    """GPUs for each worker: 0, 1, a fraction, several for a command, `auto` for one that nobody
    else computes on, or `share` for as many trials on such a one as fit.

    - 0 hides every GPU. Any other number uses GPUs whoever is on them. Several are of one machine,
      for `torchrun` or Lightning to share out.
    - `auto` uses the CPU if no GPU of this machine works. If all are busy, the sweep waits. A GPU
      is busy if it has a compute process that is not this sweep's, or over 2 GiB that no listed
      process holds. On a cluster, `auto` goes by Ray's count.
    - `share` gives the first trial a GPU to itself, for up to two minutes of computing. Later ones
      get the largest peak of memory so far, and a tenth more. One that runs out beside others is
      tried again alone. Each still takes `cpus`. On a cluster `share` is refused, so give a
      fraction there.

    `CUDA_VISIBLE_DEVICES` limits the choice.
    """
    max_gpu_hours: Annotated[float, Field(gt=0)] | None = None
    """Starts no more seeds than are expected to fit in so many device-hours, for each run of a
    sweep.

    The sweep then ends with exit code 1, and a whole table of fewer seeds. The searches and the
    first seed always begin. Once the limit is passed by 10%, or by a minute if that is more, no
    trial starts. Without GPUs, each worker counts as a device. It does not go with `resources` in
    overrides or stages.
    """
    timeout: Duration | None = None
    """Fails a trial that trains for longer at a stretch: seconds, or a time such as 90m or 6h.

    Its processes are ended. The time starts again when a trial resumes. With several workers,
    native code that hangs while it holds Python's interpreter lock escapes it.
    """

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
