"""Pixels: still images are decoded once and kept, and a video's frames are streamed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from threading import Lock

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as transforms

from engine.methods.reid.data import Data
from engine.methods.reid.decoding import Decoders, decode, in_processes
from engine.methods.reid.device import upload
from engine.methods.reid.synthetic import draw

_KEPT_BYTES = 4 * 2**30
_UPLOADED_AT_ONCE = 256


class Frames:
    """Loads frames by name at one size, keeping up to `room` bytes of them."""

    def __init__(self, read: Callable[[str], Tensor], size: tuple[int, int], room: int) -> None:
        self._read = read
        self._size = size
        self._room = room
        self._kept: dict[str, Tensor] = {}
        self._keeping = Lock()

    def load(self, names: Sequence[str]) -> Tensor:
        """uint8 images, [N, 3, H, W]. Several threads may call it at once."""
        distinct = {name: self._small(name) for name in dict.fromkeys(names)}
        images = [distinct[name] for name in names]
        if not images:
            return torch.empty((0, 3, *self._size), dtype=torch.uint8)
        if len({image.shape for image in images}) == 1:
            return resized(_stacked(images), self._size)
        return _stacked([resized(image, self._size) for image in images])

    def load_each(self, batches: Iterable[Sequence[str]], decoders: Decoders) -> Iterator[Tensor]:
        """`map(self.load, batches)`, with the next few batches under way."""
        return decoders.ahead(self.load, batches)

    def _small(self, name: str) -> Tensor:
        if name in self._kept:
            return self._kept[name]
        # Enlarging waits until the image is used: Market-1501 then takes 0.8 GB, not 3.2.
        image = self._read(name)
        if image.shape[1] * image.shape[2] > self._size[0] * self._size[1]:
            image = resized(image, self._size)
        with self._keeping:
            if image.nbytes <= self._room and name not in self._kept:
                self._kept[name] = image
                self._room -= image.nbytes
        return image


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
        parts = [slice(n, n + _UPLOADED_AT_ONCE) for n in range(0, len(names), _UPLOADED_AT_ONCE)]
        with Decoders() as decoders:
            loaded = decoders.ahead(super().load, (names[part] for part in parts))
            for part, images in zip(parts, loaded, strict=True):
                self._images[part].copy_(images)

    def load(self, names: Sequence[str]) -> Tensor:
        rows = torch.tensor([self._rows[name] for name in names], dtype=torch.long)
        return self._images[upload(rows, self._images.device, pinned=True)]

    def load_each(self, batches: Iterable[Sequence[str]], decoders: Decoders) -> Iterator[Tensor]:
        return map(self.load, batches)


class ForkedFrames(Frames):
    """Keeps nothing, and decodes in other processes."""

    def load_each(self, batches: Iterable[Sequence[str]], decoders: Decoders) -> Iterator[Tensor]:
        return in_processes(self.load, batches)


def open_frames(data: Data, size: tuple[int, int], device: torch.device | None = None) -> Frames:
    """The loader that the last trial in this process used, unless its files have changed since.

    With a `device`, still images are kept on it, if they take no more than 4 GiB. For a GPU,
    a video's frames are decoded in other processes.
    """
    drawn = data.format == "synthetic"
    if data.video and not drawn:
        return (ForkedFrames if device and device.type == "cuda" else Frames)(decode, size, 0)
    files = "" if drawn else f"{data.path}/{data.contents()['path']}"
    names = () if device is None else tuple(file for _, file in data.read().labelled_files())
    if len(names) * 3 * size[0] * size[1] > _KEPT_BYTES:
        names, device = (), None
    return _frames(_drawn if drawn else decode, size, files, names, device)


def resized(images: Tensor, size: tuple[int, int]) -> Tensor:
    """uint8 images, [..., 3, h, w], at `size`."""
    return transforms.resize(images, list(size), antialias=True)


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


def _stacked(images: Sequence[Tensor]) -> Tensor:
    # torch.stack would start a team of OpenMP threads under each decoder.
    batch = np.empty((len(images), *images[0].shape), np.uint8)
    return torch.from_numpy(np.stack([image.numpy() for image in images], out=batch))
