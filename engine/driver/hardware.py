"""What the devices that a sweep trains on can do, for settings that are `auto`."""

from collections.abc import Callable
from functools import cached_property

from engine.driver.request import Request
from engine.method import InputError
from engine.plan.plan import Plan
from engine.runtime import GPU_WITH_BF16
from engine.spec import Sweep
from engine.store import SweepRecord
from engine.worker.devices import has_bf16, usable_gpus


class SweepHardware:
    """A sweep keeps its first answer, so that other machines reuse its trials, until `--rerun`.

    No device is examined unless a method asks.
    """

    def __init__(
        self,
        sweep: Sweep,
        request: Request,
        previous: SweepRecord | None,
        notice: Callable[[str], None],
    ) -> None:
        self._notice = notice
        self._resources = list({str(c.resources): c.resources for c in sweep.cells}.values())
        self._address = None if request.debug or request.inline else request.address
        self._nodes = request.nodes
        is_afresh = request.rerun and not request.where
        self._earlier = previous.bf16 if previous and not is_afresh else None

    @property
    def bf16(self) -> bool:
        return self._has_bf16 if self._earlier is None else self._earlier

    def check(self, plan: Plan) -> None:
        """Raises if the plan's missing trials would emulate what the earlier ones had."""
        chooses = any(trial.recipe.chosen for trial in plan.ledger.missing())
        if self._earlier and chooses and not self._has_bf16:
            raise InputError(
                "this sweep began on devices with bf16, which those here are not known to have. "
                "Add --rerun to train all of it again without, or --set config.precision=bf16 "
                "to go on with it, which may be slow."
            )

    @cached_property
    def _has_bf16(self) -> bool:
        if self._nodes:
            on_gpus = self._nodes.gpus and all(r.gpus != 0 for r in self._resources)
            return bool(on_gpus and GPU_WITH_BF16.match(self._nodes.declared_gpu or ""))
        if self._address:
            from engine.runtime.checks import cluster_has_bf16

            return cluster_has_bf16(self._address, self._resources, self._notice)
        return all(has_bf16(bool(r.gpus and usable_gpus())) for r in self._resources)
