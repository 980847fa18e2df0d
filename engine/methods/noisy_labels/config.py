"""Each method's keys. The defaults are the JoCoT paper's, where it gives any."""

from collections.abc import Collection, Hashable, Mapping
from itertools import pairwise
from typing import ClassVar, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from engine.method import Config, InputError, Metric, Need, Published
from engine.methods.noisy_labels.data import Data
from engine.methods.noisy_labels.noise_keys import Noise
from engine.methods.noisy_labels.published import SIMILAR_DIGITS, published
from engine.methods.noisy_labels.schedules import BETA1

Teacher = Literal["coteaching", "jocor"]

OWN_LABELS_CAVEAT = "Accuracy is measured against the table's own labels, wrong ones included."
SCORES = ("accuracy", "balanced_accuracy", "macro_f1")
REJECTED = "rejected_share/"
"""Starts the name of a metric that is reported only for a class that was mostly rejected."""

_PACK_BYTES = {"cpu": 32 * 2**20, "cuda": 4 * 2**30}
_PACK_TRIALS = {"cpu": 32, "cuda": 256}
_ROWS_PER_WORKER = 4096
_DECAY_FROM = 80 / 300


class StandardConfig(Config):
    """Plain training, whose keys every method of the family has."""

    version = 1
    objective = "maximize val_accuracy"
    primary = "test_accuracy"
    metric_directions = {  # noqa: RUF012
        **{f"{part}_{name}": Metric("maximize") for part in ("val", "test") for name in SCORES},
        "noise_recall": Metric("maximize", last=True, true_labels=True),
        "noise_precision": Metric("maximize", last=True, true_labels=True),
        "kept_share": Metric(last=True),
    }
    reuse_process = True
    added = {"decay_from": _DECAY_FROM, "decay_beta1": BETA1, "mean_of_last": 1}  # noqa: RUF012
    kind: ClassVar[str] = "standard"
    networks: ClassVar[int] = 1

    data: Data = Data()
    """The table, and how it is split."""
    noise: Noise = Noise()
    """Wrong labels to inject into the training rows."""
    hidden: tuple[PositiveInt, ...] = (1024, 1024)
    """The widths of each network's hidden layers."""
    lr: float = Field(1e-4, gt=0, allow_inf_nan=False)
    """Adam's learning rate, until it starts to decay."""
    decay_from: float = Field(_DECAY_FROM, ge=0, lt=1)
    """The share of the epochs after which the learning rate falls linearly to zero."""
    decay_beta1: float = Field(BETA1, ge=0, lt=1)
    """Adam's β₁ while the learning rate falls. Until then it is 0.9."""
    epochs: int = Field(300, ge=1)
    """Passes over the training rows."""
    batch_size: int = Field(128, ge=1)
    """Rows in a batch, over all workers."""
    select: Literal["best_val", "last"] = "best_val"  # type: ignore[misc]
    """Which epoch is the result: the best on the validation rows, or the last."""
    mean_of_last: int = Field(1, ge=1)
    """An epoch's accuracies are their means over this many epochs, of which it is the last."""
    precision: Literal["fp32", "bf16", "fp64"] = "fp32"
    """The networks' arithmetic. Under bf16, weights and losses stay in fp32."""

    @model_validator(mode="after")
    def _can_select(self) -> Self:
        if self.select == "best_val" and self.data.val_rows == 0:
            raise InputError(
                "without validation rows no epoch is the best. Set select: last.", "data.val_rows"
            )
        return self

    @property
    def tau(self) -> float:
        """The share of each batch that is rejected once the ramp is over."""
        return 0.0

    @property
    def predicts_jointly(self) -> bool:
        """Whether the networks make one prediction between them, and not one each."""
        return False

    def check(self) -> None:
        if self.noise.map:
            self.noise.flips(self.data.load().table.classes)
        if self.noise.by_group and self.data.load().table.groups is None:
            raise InputError("this table has no groups. Set data.group.", "noise.by_group")

    def check_objective(self, metric: str) -> None:
        if self.data.val_rows == 0 and "val_" in metric:
            raise InputError(f"a search by {metric} needs validation rows.", "data.val_rows")

    def stack_key(self) -> Hashable:
        data, schedule = self.data.model_dump_json(), (self.decay_from, self.decay_beta1)
        return self.kind, data, self.hidden, self.epochs, schedule, self.batch_size, self.precision

    def pack_limit(self, device: Literal["cpu", "cuda"]) -> int:
        """As many trials as fit a CPU's last-level cache, or a small part of a GPU's memory."""
        # Planning reads no table, so its shape is a guess.
        widths = (784 if self.data.format == "mnist" else 64, *self.hidden, 16)
        weights = sum(inputs * outputs for inputs, outputs in pairwise(widths))
        # A weight comes with a gradient and two moments, and an activation with a gradient.
        numbers = self.networks * (4 * weights + 2 * self.batch_size * sum(widths))
        size = numbers * (8 if self.precision == "fp64" else 4)
        return max(1, min(_PACK_TRIALS[device], _PACK_BYTES[device] // size))

    def max_workers(self) -> int:
        """Networks this small gain from more workers only when batches are very large."""
        return max(1, self.batch_size // _ROWS_PER_WORKER)

    def steps(self) -> int:
        return self.epochs

    def published_figures(self, method: str) -> Published | None:
        noise = self.noise
        if noise.by_group or noise.val:
            return None
        tau = noise.rate / 2 if noise.type == "map" else noise.rate
        if noise.map not in ({}, SIMILAR_DIGITS) or (self.kind != "standard" and self.tau != tau):
            return None
        return published(self, self.data, method, noise.type, noise.rate)

    def caveats(self) -> Collection[str]:
        caveats = list(self.data.caveats())
        if self.mean_of_last > 1:
            caveats.append(
                f"Accuracy is the mean of {self.mean_of_last} epochs, ending with the result's."
            )
        if self.noise.val and self.noise.rate and self.data.val_rows != 0:
            caveats.append("Validation labels were made wrong too, and test labels were not.")
        if self.noise.type == "pairflip" and self.noise.rate >= 0.5:
            caveats.append(
                "At pairflip rates of 0.5 and above, the noisy labels alone cannot tell a class "
                "from the one that it is flipped to."
            )
        return caveats

    def result_caveats(self, metrics: Mapping[str, float]) -> Collection[str]:
        names = [name.removeprefix(REJECTED) for name in metrics if name.startswith(REJECTED)]
        # Injected noise starves other classes in each cell, and one sentence serves for them all.
        which = {"some class" if self.noise.rate else f"class {name!r}" for name in names}
        can_mend = not getattr(self, "per_class", True)
        return [
            f"Warning: in one trial or more, the method rejected most training rows of {one}, "
            "and may seldom predict it. See test_balanced_accuracy"
            + (", and try per_class: true." if can_mend else ".")
            for one in sorted(which)
        ]


class _SelectingConfig(StandardConfig):
    """The keys of every method that rejects rows."""

    added = {**StandardConfig.added, "per_class": False}  # noqa: RUF012

    forget_rate: float | None = Field(None, ge=0, lt=1)
    """τ, the share of each batch that is rejected from epoch 10 on. By default, `noise.rate`."""
    per_class: bool = False
    """Rejects that share of each class, so that a rare one is not rejected whole."""

    @property
    def tau(self) -> float:
        return self.noise.rate if self.forget_rate is None else self.forget_rate

    def stack_key(self) -> Hashable:
        return super().stack_key(), self.per_class

    def caveats(self) -> Collection[str]:
        caveats = list(super().caveats())
        if self.data.format == "table" and self.tau and not self.noise.rate:
            caveats.append(OWN_LABELS_CAVEAT)
        return caveats


class CoteachingConfig(_SelectingConfig):
    kind = "coteaching"
    networks = 2


class CoteachingPlusConfig(_SelectingConfig):
    kind = "coteaching_plus"
    networks = 2
    added = {**_SelectingConfig.added, "extra_softmax": False, "extra_mean": False}  # noqa: RUF012

    warmup_epochs: int = Field(0, ge=0)
    """Epochs of plain Co-teaching before only disagreements count."""
    extra_softmax: bool = False
    """Takes a softmax before the cross-entropy's own, as the authors' code does."""
    extra_mean: bool = False
    """Divides the kept rows' mean loss by their number again, as the authors' code does."""

    def stack_key(self) -> Hashable:
        return super().stack_key(), self.warmup_epochs, self.extra_softmax, self.extra_mean

    def caveats(self) -> Collection[str]:
        absent = [key for key in ("extra_softmax", "extra_mean") if not getattr(self, key)]
        loss = "its authors' loss, which takes a softmax before the cross-entropy"
        if absent:
            loss = f"cross-entropy without its authors' {' and '.join(absent)}, and may be weaker"
        return [*super().caveats(), f"Co-teaching+ uses {loss}."]


class _JointConfig(_SelectingConfig):
    """The keys that JoCoT hands on to its JoCoR teacher."""

    lambda_: float = Field(0.85, ge=0, le=1)
    """λ, the weight of the networks' agreement against their fit to the labels, in JoCoR."""


class JocorConfig(_JointConfig):
    kind = "jocor"
    networks = 2


class JocotConfig(_JointConfig):
    kind = "jocot"

    teachers: tuple[Teacher, ...] = Field(("coteaching", "jocor"), min_length=1)
    """The methods that must all have kept a row for the student to train on it."""

    @field_validator("teachers")
    @classmethod
    def _in_one_order(cls, teachers: tuple[Teacher, ...]) -> tuple[Teacher, ...]:
        return tuple(sorted(set(teachers)))

    def needs(self) -> Mapping[str, Need]:
        return {teacher: Need(teacher, self, weights=False) for teacher in self.teachers}

    def unused(self) -> Collection[str]:
        return [*super().unused(), *([] if "jocor" in self.teachers else ["lambda"])]
