"""What every re-ID network has: a backbone that turns pixels into pooled features."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Self

import torch
from timm.layers import DropPath, convert_sync_batchnorm
from timm.models import ResNet
from torch import Tensor, nn

from engine.methods.reid.backbone import build_backbone, early_modules
from engine.methods.reid.batch_norm import TwoBatches
from engine.methods.reid.config import ReidConfig
from engine.methods.reid.device import upload
from engine.methods.reid.small_maps import SmallMapConvolutions


class Encoder(nn.Module):
    """A subclass adds its heads, and then takes the type `dtype_of(config)`."""

    pixel_mean: Tensor
    pixel_std: Tensor
    is_shared = False
    """Whether other workers train on other rows of each batch."""

    def __init__(self, config: ReidConfig, pretrained: bool) -> None:
        super().__init__()
        self.backbone = build_backbone(
            config.backbone, config.image_size, pretrained and config.pretrained
        )
        self.pooled_width: int = getattr(
            self.backbone, "head_hidden_size", self.backbone.num_features
        )
        for name in ("mean", "std"):
            values = 255 * torch.tensor(self.backbone.pretrained_cfg[name]).view(3, 1, 1)
            self.register_buffer(f"pixel_{name}", values, persistent=False)
        self._fast_gpu = config.fast_gpu
        self._bf16 = config.precision == "bf16"
        frozen = early_modules(self.backbone) if config.freeze_early and config.epochs else []
        for module in frozen:
            module.requires_grad_(False)
        # A backbone's own dropout would draw from the global generator.
        random = [m for m in self.backbone.modules() if isinstance(m, nn.Dropout | DropPath)]
        norms = [m for m in self.backbone.modules() if isinstance(m, nn.BatchNorm2d)]
        self._never_training = frozen + random + norms * config.freeze_norms
        self.is_resnet = isinstance(self.backbone, ResNet)
        """Other backbones may fold patches into a batch norm's rows, or wait for the device."""

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._never_training:
            module.eval()
        return self

    def move(self, device: torch.device) -> Self:
        """Goes to `device`, in the memory format that is used there."""
        self.to(device)
        return self.to(memory_format=torch.channels_last) if self._channels_last else self

    def synchronise_norms(self) -> None:
        """Makes every batch norm torch's SyncBatchNorm, which runs only on GPUs."""
        # Conversion replaces the modules, and a frozen one must stay frozen.
        names = [name for name, module in self.named_modules() if module in self._never_training]
        convert_sync_batchnorm(self)
        self._never_training = [self.get_submodule(name) for name in names]

    @property
    def _channels_last(self) -> bool:
        return self._fast_gpu or self.pixel_mean.is_cpu

    def send(self, values: Tensor) -> Tensor:
        """`values` on this network's device."""
        return upload(values, self.pixel_mean.device, pinned=self._fast_gpu)

    def place(self, values: Tensor) -> Tensor:
        """`values` on this network's device, in its type."""
        return self.send(values).to(self.pixel_mean.dtype)

    def frame_features(self, images: Tensor) -> Tensor:
        """Pooled features [N, D] of images [N, 3, H, W] that run from 0 to 255."""
        images = (self.place(images) - self.pixel_mean) / self.pixel_std
        if self._channels_last:
            images = images.contiguous(memory_format=torch.channels_last)
        with self._arithmetic():
            return self._features(images).to(images.dtype)

    def pool(self, clips: Tensor) -> Tensor:
        """The mean features [B, D] of clips [B, T, 3, H, W]."""
        features = self.frame_features(clips.flatten(0, 1))
        return features.view(*clips.shape[:2], self.pooled_width).mean(1)

    def pool_both(self, one: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
        """`pool` of each. A CPU takes them in one pass, and so fetches the weights once."""
        if not (one.is_cpu and self.is_resnet):
            return self.pool(one), self.pool(other)
        with TwoBatches(one.shape[0] * one.shape[1]):
            pooled = self.pool(torch.cat([one, other]))
        return pooled[: len(one)], pooled[len(one) :]

    def embedding(self, pooled: Tensor) -> Tensor:
        """The unit vectors that rank and label samples, from their pooled features [N, D]."""
        raise NotImplementedError

    def _arithmetic(self) -> AbstractContextManager[Any]:
        if self._bf16:
            return torch.autocast(self.pixel_mean.device.type, torch.bfloat16)
        return SmallMapConvolutions() if self.pixel_mean.is_cpu else nullcontext()

    def _features(self, images: Tensor) -> Tensor:
        return self.backbone(images)


def dtype_of(config: ReidConfig) -> torch.dtype:
    return torch.float64 if config.precision == "fp64" else torch.float32


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """timm and torch initialise from the global generator, so it is borrowed and put back."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
