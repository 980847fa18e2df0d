"""Training views, a batch at a time. What is random is drawn apart from the pixels it acts on."""

import torch
import torch.nn.functional as F
from torch import Tensor

_TRIES = 10
_GREY = 114


def sample_frames(length: int, count: int, generator: torch.Generator) -> list[int]:
    """`count` random frame numbers, with replacement only if the tracklet is too short."""
    if length < count:
        return torch.randint(length, (count,), generator=generator).tolist()
    return torch.randperm(length, generator=generator)[:count].tolist()


def random_views(count: int, generator: torch.Generator) -> Tensor:
    """Crops, half of them mirrored, as affine maps [count, 2, 3] from output to image.

    A crop covers 0.64 to 1 of a 2:1 image and is 2 to 3 times as high as wide. If none of ten
    such crops fits, the view is the whole image.
    """
    area, aspect = torch.rand(2, count, _TRIES, generator=generator)
    area, aspect = 0.64 + 0.36 * area, 2 + aspect
    height, width = (area * aspect / 2).sqrt(), (area * 2 / aspect).sqrt()
    fits = height <= 1
    first = fits.byte().argmax(1, keepdim=True)
    height, width = (side.where(fits, 1).gather(1, first)[:, 0] for side in (height, width))
    across, down, mirror = 2 * torch.rand(3, count, generator=generator) - 1
    views = torch.zeros(count, 2, 3)
    views[:, 0, 0], views[:, 0, 2] = width.copysign(mirror), across * (1 - width)
    views[:, 1, 1], views[:, 1, 2] = height, down * (1 - height)
    return views


def apply_views(images: Tensor, views: Tensor) -> Tensor:
    """Floating-point images [N, 3, H, W], each seen through its view [N, 2, 3]."""
    if len(images) == 0:  # affine_grid refuses an empty batch
        return images
    grid = F.affine_grid(views, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def erase(clips: Tensor, draws: Tensor) -> Tensor:
    """Clips [B, T, 3, H, W], about half of them with a grey box over a part.

    `draws` are [B, 5], uniform from 0 to 1. A box's sides are 20% to 60% of the image's.
    """
    sides, places, covered = draws.split([2, 2, 1], 1)
    sides = (0.2 + 0.4 * sides) * (covered < 0.5)
    starts, within = places * (1 - sides), []
    for axis, size in enumerate(clips.shape[-2:]):
        middles = (torch.arange(size, device=clips.device) + 0.5) / size - starts[:, axis, None]
        within.append((middles > 0) & (middles < sides[:, axis, None]))
    box = within[0][:, None, None, :, None] & within[1][:, None, None, None, :]
    return clips.masked_fill(box, _GREY)
