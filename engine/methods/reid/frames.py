"""Pixels: still images are decoded once and kept, and a video's frames are streamed."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2 import functional as transforms

from engine.method import InputError
from engine.methods.reid.data import Data
from engine.methods.reid.device import upload
from engine.methods.reid.samples import Dataset
from engine.methods.reid.synthetic import draw

_KEPT_BYTES = 4 * 2**30


class Frames:
    """Loads frames by name at one size, keeping up to `room` bytes of them."""

    def __init__(self, read: Callable[[str], Tensor], size: tuple[int, int], room: int) -> None:
        self._read = read
        self._size = size
        self._room = room
        self._kept: dict[str, Tensor] = {}

    def load(self, names: Sequence[str]) -> Tensor:
        """uint8 images, [N, 3, H, W]."""
        new = [name for name in dict.fromkeys(names) if name not in self._kept]
        decoded = dict(zip(new, _in_threads(self._read_small, new), strict=True))
        for name, image in decoded.items():
            if image.nbytes <= self._room:
                self._kept[name] = image
                self._room -= image.nbytes
        images = [decoded[name] if name in decoded else self._kept[name] for name in names]
        if not images:
            return torch.empty((0, 3, *self._size), dtype=torch.uint8)
        if len({image.shape for image in images}) == 1:
            return resized(torch.stack(images), self._size)
        return torch.stack([resized(image, self._size) for image in images])

    def _read_small(self, name: str) -> Tensor:
        # Enlarging waits until the image is used: Market-1501 then takes 0.8 GB, not 3.2.
        image = self._read(name)
        larger = image.shape[1] * image.shape[2] > self._size[0] * self._size[1]
        return resized(image, self._size) if larger else image


class ResidentFrames(Frames):
    """All the named frames as one tensor on a device, so that loading a batch is one gather."""

    def __init__(
        self,
        read: Callable[[str], Tensor],
        size: tuple[int, int],
        names: Sequence[str],
        device: torch.device,
    ) -> None:
        super().__init__(read, size, room=0)
        self._rows = {name: row for row, name in enumerate(names)}
        self._images = torch.empty((len(names), 3, *size), dtype=torch.uint8, device=device)
        for start in range(0, len(names), 256):
            self._images[start : start + 256].copy_(super().load(names[start : start + 256]))

    def load(self, names: Sequence[str]) -> Tensor:
        rows = torch.tensor([self._rows[name] for name in names], dtype=torch.long)
        return self._images[upload(rows, self._images.device, pinned=True)]


def open_frames(data: Data, size: tuple[int, int], device: torch.device | None = None) -> Frames:
    """The loader that the last trial in this process used, unless its files have changed since.

    With a `device`, still images are kept on it.
    """
    drawn = data.format == "synthetic"
    if data.video and not drawn:
        return Frames(decode, size, 0)
    files = "" if drawn else f"{data.path}/{data.contents()['path']}"
    names = () if device is None else tuple(file for _, file in data.read().labelled_files())
    return _frames(_drawn if drawn else decode, size, files, names, device)


def resized(images: Tensor, size: tuple[int, int]) -> Tensor:
    """uint8 images, [..., 3, h, w], at `size`."""
    return transforms.resize(images, list(size), antialias=True)


def decode(file: str) -> Tensor:
    """A file's uint8 image, [3, h, w]. torchvision's own decoder is deprecated."""
    try:
        with Image.open(file) as image:
            # Pillow's conversion clips 16-bit grey, where it should scale it.
            scaled = image.point(lambda value: value / 256) if image.mode == "I;16" else image
            pixels = np.array(scaled.convert("RGB"))
    except (OSError, SyntaxError, ValueError):
        raise InputError(f"cannot read the image {file}. Replace or remove it.", "path") from None
    return torch.from_numpy(pixels).permute(2, 0, 1)


def check_readable(dataset: Dataset) -> None:
    """Decodes every still image, and the first frame of every tracklet."""
    files = [sample.frames()[0] for split in dataset.splits.values() for sample in split]
    for start in range(0, len(files), 256):
        _in_threads(decode, files[start : start + 256])


@lru_cache(maxsize=1)
def _frames(
    read: Callable[[str], Tensor],
    size: tuple[int, int],
    _files: str,
    names: tuple[str, ...],
    device: torch.device | None,
) -> Frames:
    if device is None:
        return Frames(read, size, _KEPT_BYTES)
    return ResidentFrames(read, size, names, device)


def _drawn(name: str) -> Tensor:
    return torch.from_numpy(draw(name)).permute(2, 0, 1)


def _in_threads(read: Callable[[str], Tensor], names: Sequence[str]) -> list[Tensor]:
    if len(names) < 2 or torch.get_num_threads() == 1:
        return [read(name) for name in names]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(read, names))
