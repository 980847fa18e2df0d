"""A trained network's features and scores, each worker computing its share."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from engine.method import Run
from engine.methods.parallel import gather_rows, shard
from engine.methods.reid.decoding import Decoders
from engine.methods.reid.encoder import Encoder
from engine.methods.reid.frames import Frames
from engine.methods.reid.ranking import Embedded, score_queries
from engine.methods.reid.samples import Sample, cameras, identities

MOST_FRAMES = 900
IMAGES_AT_ONCE = 64
_MATCHED_FRAMES = 8


def evenly_spaced(length: int, count: int) -> list[int]:
    """`count` frame numbers from the first to the last."""
    return np.linspace(0, length - 1, count).round().astype(int).tolist()


@torch.no_grad()
def embed(network: Encoder, frames: Frames, samples: Sequence[Sample], run: Run) -> Tensor:
    """Every sample's unit embedding, [N, D]."""
    return finite(network.embedding(pooled_features(network, frames, samples, run)), run)


@torch.no_grad()
def pooled_features(
    network: Encoder, frames: Frames, samples: Sequence[Sample], run: Run
) -> Tensor:
    """Every sample's pooled features, [N, D]. A tracklet's frames are averaged, up to 900."""
    network.eval()
    mine = samples[shard(len(samples), run)]
    batches = _in_batches(chain.from_iterable(map(_scored_frames, mine)))
    pooled = network.place(torch.empty(0)).new_empty((len(mine), network.pooled_width))
    with Decoders() as decoders:
        loaded = frames.load_each(batches, decoders)
        features = chain.from_iterable(map(network.frame_features, loaded))
        for row, sample in enumerate(mine):
            rows = list(islice(features, min(sample.length, MOST_FRAMES)))
            pooled[row] = rows[0] if len(rows) == 1 else torch.stack(rows).mean(0)
    return finite(gather_rows(pooled, len(samples), run), run)


@torch.no_grad()
def embed_frames(
    network: Encoder, frames: Frames, samples: Sequence[Sample], video: bool, run: Run
) -> Tensor:
    """Unit features [N, T, D] of eight frames of each tracklet, or of each image and its mirror."""
    network.eval()
    length = _MATCHED_FRAMES if video else 2
    mine = samples[shard(len(samples), run)]
    features = network.place(torch.empty(0)).new_empty((len(mine), length, network.pooled_width))
    step = IMAGES_AT_ONCE // length
    clips = (sample.frames() for sample in mine)
    names = (clip[i] for clip in clips for i in evenly_spaced(len(clip), length))
    with Decoders() as decoders:
        for number, images in enumerate(frames.load_each(_in_batches(names), decoders)):
            if not video:
                images[1::2] = images[1::2].flip(-1)
            unit = F.normalize(network.frame_features(images))
            features[number * step : (number + 1) * step] = unit.unflatten(0, (-1, length))
    return finite(gather_rows(features, len(samples), run), run)


def finite(features: Tensor, run: Run) -> Tensor:
    """Fails the trial on features that are not finite, which would still rank and get a score."""
    if not features.sum().isfinite():
        run.fail(f"diverged: the features are not finite in round {run.step}. Try a lower lr.")
    return features


def evaluate(
    network: Encoder, frames: Frames, query: Sequence[Sample], gallery: Sequence[Sample], run: Run
) -> np.ndarray:
    """What `score_queries` gives for `query` against `gallery`."""
    row_of = {sample: row for row, sample in enumerate(gallery)}
    others = [sample for sample in dict.fromkeys(query) if sample not in row_of]
    row_of |= {sample: row for row, sample in enumerate(others, len(gallery))}
    features = embed(network, frames, [*gallery, *others], run)
    mine = query[shard(len(query), run)]
    scores = score_queries(
        Embedded(features[[row_of[sample] for sample in mine]], identities(mine), cameras(mine)),
        Embedded(features[: len(gallery)], identities(gallery), cameras(gallery)),
    )
    whole = gather_rows(torch.from_numpy(scores).to(run.device), len(query), run)
    return whole.cpu().numpy()


def _scored_frames(sample: Sample) -> list[str]:
    names = sample.frames()
    if len(names) <= MOST_FRAMES:
        return names
    return [names[number] for number in evenly_spaced(len(names), MOST_FRAMES)]


def _in_batches(names: Iterable[str]) -> Iterator[list[str]]:
    remaining = iter(names)
    while batch := list(islice(remaining, IMAGES_AT_ONCE)):
        yield batch
