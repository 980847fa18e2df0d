"""The settings of `spue_plus`. Each idea is one key."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from engine.method import InputError, Need
from engine.methods.reid.config import EugConfig


class SpuePlusConfig(EugConfig):
    """Self-paced rounds that start from the untrained features, and so need no initial model."""

    version: ClassVar[int] = 2
    added: ClassVar[Mapping[str, Any]] = {
        **EugConfig.added,
        **dict.fromkeys(("clusters", "carry", "erase"), False),
        "late_round": None,
        "test": "each",
    }

    stripes: int = Field(default=8, ge=0, le=64)
    """Horizontal stripes pooled at strides 4, 8 and 16. 0 is the backbone's own pooled vector."""
    camera_norm: bool = True
    """Standardises features camera by camera before labelling, and not over all cameras."""
    neighbours: int = Field(default=10, ge=0)
    """Labels spread over a graph of so many neighbours. 0 takes the nearest labelled sample's."""
    centroids: bool = True
    """Classifies against each identity's running mean feature, and not against learnt vectors."""
    clusters: bool = False
    """Trains on every cluster of samples, with or without a label, and leaves outliers out."""
    radius: float = Field(default=0.5, gt=0, lt=1)
    """Under `clusters`: the Jaccard distance within which two samples are close."""
    proxies: bool = True
    """Under `clusters`: a cluster has a mean feature for each camera, and not one for all."""
    carry: bool = False
    """Each round goes on from the last one's weights, and not from the first."""
    erase: bool = False
    """Covers a random box in half of the training images."""
    late_round: int | None = Field(default=None, ge=1)
    """From this round on, the learning rate is a tenth."""
    test: Literal["each", "last", "never"] = "each"
    """Which rounds score the test set."""
    adam_lr: float = Field(default=3.5e-4, gt=0, allow_inf_nan=False)
    """Adam's learning rate, for the whole network."""
    temperature: float = Field(default=0.15, gt=0, allow_inf_nan=False)
    """Divides the cosines between a feature and the centroids."""
    epochs: int = Field(default=5, ge=0)
    """Epochs in each round. 0 scores the untrained features."""
    batch_size: int = Field(default=32, ge=2)
    """Images or tracklets in a batch, over all workers. The default is 8 for video."""

    @model_validator(mode="after")
    def _can_work(self) -> Self:
        if self.clusters and not self.neighbours:
            raise InputError("clusters are made of neighbours. Set 20 or so.", "neighbours")
        if self.test == "never" and not self.data.val_identities:
            raise InputError("nothing would be scored. Set data.val_identities.", "test")
        return self

    @property
    def clustered(self) -> bool:
        return self.clusters and self.has_unlabelled

    def steps(self) -> int:
        if self.clustered and self.rounds is not None:
            return 1 + self.rounds
        return super().steps()

    def step_work(self) -> Sequence[float]:
        return () if self.clustered else super().step_work()

    def check_selection(self) -> None:
        if self.test == "last" and self.steps() > 1:
            raise InputError(
                "under `select: best_val` any round may be the result, and `last` scores the test "
                "set in only one. Set `test: each`.",
                "test",
            )

    def needs(self) -> Mapping[str, Need]:
        return {}

    @property
    def trains(self) -> bool:
        return self.epochs > 0 and (self.data.labels == "all" or self.rounds != 0)

    def unused(self) -> Collection[str]:
        keys = {*super().unused(), "head_width", "lr", "backbone_lr"}
        if self.steps() == 1:
            keys |= {"camera_norm", "neighbours", "carry", "late_round"}
        if not self.clustered:
            keys |= {"radius", "proxies"}
        elif self.rounds is None:
            keys |= {"centroids"}
        else:
            keys |= {"centroids", "expansion_rate"}
        if not self.trains:
            keys |= {"centroids", "adam_lr", "temperature", "erase"}
        return keys

    def check(self) -> None:
        from engine.methods.reid.backbone import build_backbone
        from engine.methods.reid.plus.stripes import prune_to_stripes

        super().check()
        if self.stripes:
            prune_to_stripes(build_backbone(self.backbone, self.image_size, pretrained=False))
