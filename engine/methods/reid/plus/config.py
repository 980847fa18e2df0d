"""The settings of `spue_plus`. Each idea is one key."""

from collections.abc import Collection, Mapping
from typing import ClassVar

from pydantic import Field

from engine.method import Need
from engine.methods.reid.config import EugConfig


class SpuePlusConfig(EugConfig):
    """Self-paced rounds that start from the untrained features, and so need no initial model."""

    version: ClassVar[int] = 2

    stripes: int = Field(default=8, ge=0, le=64)
    """Horizontal stripes pooled at strides 4, 8 and 16. 0 is the backbone's own pooled vector."""
    camera_norm: bool = True
    """Standardises features camera by camera before labelling, and not over all cameras."""
    neighbours: int = Field(default=10, ge=0)
    """Labels spread over a graph of so many neighbours. 0 takes the nearest labelled sample's."""
    centroids: bool = True
    """Classifies against each identity's running mean feature, and not against learnt vectors."""
    adam_lr: float = Field(default=3.5e-4, gt=0, allow_inf_nan=False)
    """Adam's learning rate, for the whole network."""
    temperature: float = Field(default=0.15, gt=0, allow_inf_nan=False)
    """Divides the cosines between a feature and the centroids."""
    epochs: int = Field(default=5, ge=0)
    """Epochs in each round. 0 scores the untrained features."""
    batch_size: int = Field(default=32, ge=2)
    """Images or tracklets in a batch, over all workers. The default is 8 for video."""

    def needs(self) -> Mapping[str, Need]:
        return {}

    @property
    def trains(self) -> bool:
        return self.epochs > 0 and (self.data.labels == "all" or self.rounds != 0)

    def unused(self) -> Collection[str]:
        keys = {*super().unused(), "head_width", "lr", "backbone_lr"}
        if self.steps() == 1:
            keys |= {"camera_norm", "neighbours"}
        if not self.trains:
            keys |= {"centroids", "adam_lr", "temperature"}
        return keys

    def check(self) -> None:
        from engine.methods.reid.backbone import build_backbone
        from engine.methods.reid.plus.stripes import prune_to_stripes

        super().check()
        if self.stripes:
            prune_to_stripes(build_backbone(self.backbone, self.image_size, pretrained=False))
