"""Each method's keys. The defaults are the JoCoT paper's, where it gives any."""

from collections.abc import Collection, Hashable, Mapping
from itertools import pairwise
from typing import ClassVar, Literal

from pydantic import Field, PositiveInt, field_validator

from engine.method import Config, Metric, Need, Published
from engine.methods.noisy_labels.data import TABLE_KEYS, Data
from engine.methods.noisy_labels.published import published

Teacher = Literal["coteaching", "jocor"]

OWN_LABELS_CAVEAT = "Accuracy is measured against the table's own labels, wrong ones included."

_PACK_BYTES = {"cpu": 32 * 2**20, "cuda": 4 * 2**30}
_PACK_TRIALS = {"cpu": 32, "cuda": 256}
_ROWS_PER_WORKER = 4096


class Noise(Config):
    """Wrong labels to inject. Validation and test labels are never changed."""

    type: Literal["symmetric", "pairflip"] = "symmetric"
    """What a wrong label becomes: any other class, or the next class in sorted order."""
    rate: float = Field(0.0, ge=0, lt=1)
    """The chance that a training label is made wrong."""


class StandardConfig(Config):
    """Plain training, whose keys every method of the family has."""

    version = 1
    objective = "maximize val_accuracy"
    primary = "test_accuracy"
    metric_directions = {  # noqa: RUF012
        "noise_recall": Metric("maximize", last=True, true_labels=True),
        "noise_precision": Metric("maximize", last=True, true_labels=True),
        "kept_share": Metric(last=True),
    }
    reuse_process = True
    kind: ClassVar[str] = "standard"
    networks: ClassVar[int] = 1

    data: Data = Data()
    """The table, and how it is split."""
    noise: Noise = Noise()
    """Wrong labels to inject into the training rows."""
    hidden: tuple[PositiveInt, ...] = (1024, 1024)
    """The widths of each network's hidden layers."""
    lr: float = Field(1e-4, gt=0, allow_inf_nan=False)
    """Adam's learning rate, which falls linearly to zero after 80/300 of the epochs."""
    epochs: int = Field(300, ge=1)
    """Passes over the training rows."""
    batch_size: int = Field(128, ge=1)
    """Rows in a batch, over all workers."""
    select: Literal["best_val", "last"] = "best_val"  # type: ignore[misc]
    """Which epoch is the result: the best on the validation rows, or the last."""
    precision: Literal["fp32", "bf16", "fp64"] = "fp32"
    """The networks' arithmetic. Under bf16, weights and losses stay in fp32."""

    @property
    def tau(self) -> float:
        """The share of each batch that is rejected once the ramp is over."""
        return 0.0

    @property
    def predicts_jointly(self) -> bool:
        """Whether the networks make one prediction between them, and not one each."""
        return False

    def unused(self) -> Collection[str]:
        keys = [] if self.noise.rate else ["noise.type"]
        if self.data.format != "table":
            keys += [f"data.{key}" for key in TABLE_KEYS]
        return keys

    def stack_key(self) -> Hashable:
        data = self.data.model_dump_json()
        return self.kind, data, self.hidden, self.epochs, self.batch_size, self.precision

    def pack_limit(self, device: Literal["cpu", "cuda"]) -> int:
        """As many trials as fit a CPU's last-level cache, or a small part of a GPU's memory."""
        widths = (64, *self.hidden, 16)  # planning reads no table, so its shape is a guess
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
        """Only for the paper's settings, which are the defaults. It tuned λ, so any λ will do."""
        papers = type(self)()
        changed = {name for name, value in self if value != getattr(papers, name)}
        if changed - {"data", "noise", "lambda_"}:
            return None
        return published(self.data, method, self.noise.type, self.noise.rate)

    def caveats(self) -> Collection[str]:
        caveats = list(self.data.caveats())
        if self.noise.type == "pairflip" and self.noise.rate >= 0.5:
            caveats.append(
                "At pairflip rates of 0.5 and above, the noisy labels alone cannot tell a class "
                "from the one that it is flipped to."
            )
        return caveats


class _SelectingConfig(StandardConfig):
    """The keys of every method that rejects rows."""

    forget_rate: float | None = Field(None, ge=0, lt=1)
    """τ, the share of each batch that is rejected from epoch 10 on. By default, `noise.rate`."""

    @property
    def tau(self) -> float:
        return self.noise.rate if self.forget_rate is None else self.forget_rate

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

    warmup_epochs: int = Field(0, ge=0)
    """Epochs of plain Co-teaching before only disagreements count."""

    def stack_key(self) -> Hashable:
        return super().stack_key(), self.warmup_epochs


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
