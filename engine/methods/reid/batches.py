"""A round's batches. All that is random is drawn for the global batch, and then sliced."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import tee
from typing import NamedTuple

import torch
from torch import Tensor

from engine.method import Run
from engine.methods.parallel import shard
from engine.methods.reid.augment import apply_views, erase, random_views, sample_frames
from engine.methods.reid.config import ReidConfig
from engine.methods.reid.decoding import Decoders
from engine.methods.reid.encoder import Encoder
from engine.methods.reid.frames import Frames, ResidentFrames
from engine.methods.reid.network import IdentityBatch, IndexBatch
from engine.methods.reid.samples import Sample

_STREAMS = ("augmentation", "dropout", "Gaussian sample", "index augmentation", "index dropout")


class Lesson(NamedTuple):
    """What one round trains on."""

    labelled: Sequence[Sample]
    """The labelled samples, then subset A, then subset B."""
    labels: Tensor
    uncertain: int
    """How many of them are embedded as Gaussians: the labelled samples and subset A."""
    unselected: Sequence[Sample]


class Order:
    """Endless shuffled passes over `count` rows. A pass's last partial batch is dropped."""

    def __init__(self, count: int, batch_size: int, run: Run, purpose: str) -> None:
        self._count, self.size = count, min(count, batch_size)
        self._run, self._purpose = run, purpose
        self._shuffled: dict[int, Tensor] = {}

    @property
    def batches_per_pass(self) -> int:
        return self._count // self.size

    def rows(self, iteration: int) -> Tensor:
        number, batch = divmod(iteration, self.batches_per_pass)
        if number not in self._shuffled:
            generator = torch.Generator().manual_seed(self._run.rng(f"{self._purpose}/{number}"))
            self._shuffled = {number: torch.randperm(self._count, generator=generator)}
        return self._shuffled[number][batch * self.size : (batch + 1) * self.size]


class Batches:
    """Turns rows of a lesson into this worker's share of the network's inputs."""

    def __init__(
        self, config: ReidConfig, lesson: Lesson, network: Encoder, frames: Frames, run: Run
    ) -> None:
        self._config, self._lesson, self._network = config, lesson, network
        self._frames, self._run = frames, run
        self._streams = {
            name: torch.Generator().manual_seed(run.rng(f"{name}/{run.step}")) for name in _STREAMS
        }
        self._samples = {"augmentation": lesson.labelled, "index augmentation": lesson.unselected}
        self._coming: dict[str, Iterator[tuple[list[str], Tensor]]] = {}

    def state_dict(self) -> dict[str, Tensor]:
        return {name: stream.get_state() for name, stream in self._streams.items()}

    def load_state_dict(self, states: dict[str, Tensor]) -> None:
        for name, stream in self._streams.items():
            stream.set_state(states[name])

    @contextmanager
    def foreseeing(
        self, labelled: Iterable[Tensor], unselected: Iterable[Tensor]
    ) -> Iterator[None]:
        """Decodes ahead for these batches of rows, which must then be asked for in order."""
        with Decoders() as decoders:
            if not isinstance(self._frames, ResidentFrames):
                self._coming = {
                    stream: self._foresee(stream, rows, decoders)
                    for stream, rows in zip(self._samples, (labelled, unselected), strict=True)
                }
            try:
                yield
            finally:
                self._coming = {}

    def labelled_clips(self, rows: Tensor) -> Tensor:
        return self._clips("augmentation", rows)

    def erased_clips(self, rows: Tensor) -> Tensor:
        # It is for a network without dropout, whose checkpoints already hold that stream.
        draws = torch.rand(len(rows), 5, generator=self._streams["dropout"])
        return erase(self.labelled_clips(rows), self._mine(draws))

    def labelled(self, rows: Tensor) -> IdentityBatch:
        count, width = len(rows), self._config.head_width
        noise = torch.randn(count, width, generator=self._streams["Gaussian sample"])
        return IdentityBatch(
            self.labelled_clips(rows),
            self._dropout(count, self._network.pooled_width, "dropout"),
            self._dropout(count, width, "dropout"),
            self._mine(noise * (rows < self._lesson.uncertain)[:, None]),
        )

    def unselected(self, rows: Tensor) -> IndexBatch:
        return IndexBatch(
            self._clips("index augmentation", rows),
            self._dropout(len(rows), 2 * self._config.head_width, "index dropout"),
        )

    def _clips(self, stream: str, rows: Tensor) -> Tensor:
        images, views = self._pixels(stream, rows)
        views = self._mine(views)
        images = apply_views(self._network.place(images), views.flatten(0, 1))
        return images.view(*views.shape[:2], *images.shape[1:])

    def _pixels(self, stream: str, rows: Tensor) -> tuple[Tensor, Tensor]:
        names, views = self._draw(stream, rows, self._streams[stream])
        if not self._coming:
            return self._frames.load(names), views
        foreseen, images = next(self._coming[stream])
        assert foreseen == names, "batches were not asked for as foreseen"
        return images, views

    def _draw(
        self, stream: str, rows: Tensor, generator: torch.Generator
    ) -> tuple[list[str], Tensor]:
        """This worker's frames, and the whole batch's views [B, T, 2, 3]."""
        clips, length = [self._samples[stream][row].frames() for row in rows.tolist()], 1
        if self._config.data.video:
            length = self._config.frames
            clips = [[c[i] for i in sample_frames(len(c), length, generator)] for c in clips]
        views = random_views(len(clips) * length, generator).view(len(clips), length, 2, 3)
        return [name for clip in clips[shard(len(clips), self._run)] for name in clip], views

    def _foresee(
        self, stream: str, batches: Iterable[Tensor], decoders: Decoders
    ) -> Iterator[tuple[list[str], Tensor]]:
        # A copy draws ahead, so that a checkpoint holds the stream as far as training has come.
        generator = self._streams[stream].clone_state()
        names, wanted = tee(self._draw(stream, rows, generator)[0] for rows in batches)
        return zip(names, self._frames.load_each(wanted, decoders), strict=True)

    def _dropout(self, count: int, width: int, stream: str) -> Tensor:
        return 2 * self._mine(torch.rand(count, width, generator=self._streams[stream]) < 0.5)

    def _mine(self, values: Tensor) -> Tensor:
        return self._network.place(values[shard(len(values), self._run)])
