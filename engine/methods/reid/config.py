"""The settings of each re-ID method, and what the planner asks of them."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from engine.method import (
    Config,
    DataPath,
    Hardware,
    InputError,
    Metric,
    MissingData,
    Need,
    Published,
    digest_files,
)
from engine.methods.reid.data import Data
from engine.methods.reid.published import EUG_ROUNDS, published
from engine.methods.reid.schedule import last_round

_FEWEST_IMAGES_PER_WORKER = 4
_RANKING = ("map", "map_step", "rank1", "rank5", "rank10", "rank20")
_SCORES = [f"{split}_{name}" for split in ("val", "test") for name in _RANKING]

Side = Annotated[int, Field(ge=8, le=2048)]


class Formulation(NamedTuple):
    """All that tells SPUE-Net, PL and EUG apart. The defaults train a plain classifier."""

    gamma: float = 1.0
    alpha: float = 0.0
    kl_weight: float = 0.0
    gaussian: bool = False
    retrieves_mean: bool = False


class ReidConfig(Config):
    """What every re-ID method has: data, a network, and how one round trains it."""

    version: ClassVar[int] = 1
    objective: ClassVar[str] = "maximize val_map"
    primary: ClassVar[tuple[str, ...]] = ("test_map", "test_rank1")
    metric_directions = {  # noqa: RUF012
        **dict.fromkeys(_SCORES, Metric("maximize")),
        "pseudo_label_precision": Metric("maximize", true_labels=True),
    }
    reuse_process: ClassVar[bool] = True
    added: ClassVar[Mapping[str, Any]] = {"fast_gpu": False, "freeze_norms": False}

    # A mapping, so that the default is validated, and its path resolved under the data root.
    data: Data = Field(default_factory=dict)  # type: ignore[assignment]
    """The data set, and how it is split."""
    backbone: str = Field(default="resnet50.tv_in1k", min_length=1)
    """A timm model's name."""
    pretrained: bool | DataPath = True
    """Whether to start from the backbone's published weights, or a file of weights."""
    image_size: tuple[Side, Side] = (256, 128)
    """The height and width that the network sees."""
    head_width: int = Field(default=1024, ge=1)
    """The width of the identity head. The exclusive head is twice as wide."""
    freeze_early: bool = False
    """Freezes the backbone down to stride 8 (conv1 to layer2). The default is true for video."""
    freeze_norms: bool = False
    """The backbone's batch norms keep their pretrained statistics, which suits short rounds."""
    frames: int = Field(default=16, ge=1)
    """The frames drawn from a tracklet for one training step."""
    lr: float = Field(default=0.1, gt=0, allow_inf_nan=False)
    """The heads' learning rate."""
    backbone_lr: float = Field(default=0.01, ge=0, allow_inf_nan=False)
    """The backbone's learning rate."""
    epochs: int = Field(default=70, ge=0)
    """Epochs in each round. 0 scores the untrained features."""
    batch_size: int = Field(default=16, ge=2)
    """Images or tracklets in a batch, over all workers. The default is 8 for video."""
    precision: Literal["fp32", "bf16", "fp64", "auto"] = "fp32"
    """The arithmetic. bf16 applies to the backbone only. auto is bf16 where the devices have it."""
    fast_gpu: bool = False
    """Keeps still images on the GPU, decodes video in several processes, and uses channels-last.

    cuDNN then chooses the fastest convolutions, whose results may not repeat exactly.
    """

    @model_validator(mode="after")
    def _video_defaults(self) -> Self:
        if self.data.video:
            for name, value in (("batch_size", 8), ("freeze_early", True)):
                if name not in self.model_fields_set:
                    object.__setattr__(self, name, value)
        return self

    def formulation(self) -> Formulation:
        return Formulation()

    @property
    def has_unlabelled(self) -> bool:
        """Whether training meets samples without labels."""
        return self.data.labels == "one_shot" and self.epochs > 0

    def steps(self) -> int:
        return 1

    def unused(self) -> Collection[str]:
        keys = set() if self.data.video and self.epochs else {"frames"}
        if self.epochs == 0:
            keys |= {"lr", "backbone_lr", "batch_size", "freeze_early", "freeze_norms"}
        return keys

    def for_hardware(self, hardware: Hardware) -> Mapping[str, Any]:
        return (
            {"precision": "bf16" if hardware.bf16 else "fp32"} if self.precision == "auto" else {}
        )

    def max_workers(self) -> int:
        images = self.batch_size * (self.frames if self.data.video else 1)
        return max(1, min(self.batch_size, images // _FEWEST_IMAGES_PER_WORKER))

    def contents(self) -> Mapping[str, str]:
        if not isinstance(self.pretrained, Path):
            return {}
        if not self.pretrained.is_file():
            raise MissingData(
                f"there is no weights file at {self.pretrained}. `pretrained` is true, false, or "
                "a file under the data root.",
                "pretrained",
            )
        return {"pretrained": digest_files([("", self.pretrained)])}

    def check(self) -> None:
        from engine.methods.reid.backbone import check_backbone

        self.contents()  # a missing weights file is named before timm meets it
        check_backbone(self.backbone, self.image_size, self.pretrained, self.freeze_early)

    def check_objective(self, metric: str) -> None:
        if metric.startswith("val_") and not self.data.val_identities:
            raise InputError(
                f"{metric} needs validation identities. Set data.val_identities (100 suits "
                "Market-1501); under search.config it holds them out of the search's trials only.",
                "data.val_identities",
            )

    def caveats(self) -> Collection[str]:
        caveats = list(self._data_caveats())
        if self.precision == "bf16":
            caveats.append(
                "Our backbones computed in bf16, with their weights, the heads and the losses in "
                "fp32."
            )
        return caveats

    def published_figures(self, method: str) -> Published | None:
        """Only for the paper's settings, which are the defaults, with or without the fast path."""
        papers = type(self).model_validate({"data": {"format": self.data.format}})
        changed = {name for name, value in self if value != getattr(papers, name)}
        changed -= {"data", "expansion_rate", "fast_gpu", *self.unused()}
        if self.precision == "bf16":  # a caveat says so
            changed.remove("precision")
        if method == "spue_net" and changed == {"rounds"} and self.steps() == 1:
            return published(self.data, "initial", None)
        if method == "spue_net" and changed == {"alpha"} and self.formulation().alpha == 1:
            method, changed = "without_c", set()
        rate = getattr(self, "expansion_rate", None)
        if method == "eug" and rate in EUG_ROUNDS and self.steps() == 1 + EUG_ROUNDS[rate]:
            changed.discard("rounds")
        return None if changed else published(self.data, method, rate)

    def _data_caveats(self) -> Collection[str]:
        if self.data.format == "synthetic":
            return ["These numbers come from synthetic data and are no evidence about the methods."]
        if self.data.identities:
            return [
                f"Only the first {self.data.identities} identities were used, with no distractors: "
                "a quick look, not comparable with published figures."
            ]
        return ()

    def _initial_model(self) -> dict[str, Any]:
        values = {
            field.alias or name: getattr(self, name)
            for name, field in type(self).model_fields.items()
            if name not in ("expansion_rate", "alpha")
        }
        return values | {"data": dict(self.data), "rounds": 0}


class MatchingConfig(ReidConfig):
    """DGM and Stepwise: one round, on labels that they estimate from EUG's initial model."""

    def steps(self) -> int:
        return 2 if self.has_unlabelled else 1

    def needs(self) -> Mapping[str, Need]:
        return {"initial": Need("eug", self._initial_model())} if self.has_unlabelled else {}


class EugConfig(ReidConfig):
    """Self-paced rounds on the identity loss alone."""

    method_name: ClassVar[str] = "eug"

    expansion_rate: float = Field(default=0.1, ge=0.001, le=1)
    """ER: the share of the unlabelled samples that each round adds."""
    rounds: int | None = Field(default=None, ge=0)
    """Stops after this round. 0 is the initial model; null goes on until all are selected."""

    def steps(self) -> int:
        if not self.has_unlabelled:
            return 1
        last = last_round(self.expansion_rate)
        return 1 + (last if self.rounds is None else min(last, self.rounds))

    def step_work(self) -> Sequence[float]:
        """A round trains on the share that it selects, and on a labelled twentieth or so."""
        return [0.05 + min(1, round_ * self.expansion_rate) for round_ in range(self.steps())]

    def needs(self) -> Mapping[str, Need]:
        if self.steps() == 1:
            return {}
        return {"initial": Need(self.method_name, self._initial_model(), weights=False)}

    def unused(self) -> Collection[str]:
        keys = set(super().unused())
        if self.steps() == 1:
            keys.add("expansion_rate")
        if not self.has_unlabelled:
            keys.add("rounds")
        return keys


class PlConfig(EugConfig):
    """EUG, and the exclusive loss on the samples that are not yet selected."""

    method_name: ClassVar[str] = "pl"

    gamma: float = Field(default=0.8, gt=0, le=1)
    """The weight of the identity loss. The exclusive loss has the rest."""

    def formulation(self) -> Formulation:
        return Formulation(gamma=self.gamma if self.has_unlabelled else 1.0)

    def unused(self) -> Collection[str]:
        return {*super().unused(), *(() if self.has_unlabelled else ["gamma"])}


class SpueNetConfig(PlConfig):
    """PL, and a Gaussian embedding of the labelled samples and the surest pseudo-labelled ones."""

    version: ClassVar[int] = 2
    method_name: ClassVar[str] = "spue_net"

    alpha: float = Field(default=0.3, ge=0, le=1)
    """The share of the selected samples that form subset A. 1 is the paper's "w/o C"."""
    lambda_: float = Field(default=0.01, ge=0, allow_inf_nan=False)
    """The weight of the KL term."""
    feature: Literal["pooled", "mean"] = "pooled"
    """What ranks and labels: the backbone's pooled vector, or the Gaussian's mean."""

    def formulation(self) -> Formulation:
        return Formulation(
            gamma=super().formulation().gamma,
            alpha=self.alpha,
            kl_weight=self.lambda_,
            gaussian=True,
            retrieves_mean=self.feature == "mean",
        )

    def unused(self) -> Collection[str]:
        keys = set(super().unused())
        if self.steps() == 1:
            keys.add("alpha")
        if self.epochs == 0:
            keys.add("lambda")
        return keys
