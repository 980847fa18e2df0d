"""Re-ID speed on one core: ranking at Market-1501's size, and a round's input handling.

OMP_NUM_THREADS=1 python benchmarks/reid_speed.py. It needs Market-1501 under ENGINE_DATA.
"""

import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
import torch.nn.functional as F

from engine.method.train import train_here
from engine.methods.reid.data import Data
from engine.methods.reid.ranking import Embedded, score_queries
from engine.methods.reid.samples import cameras, identities


def per_query_loop(query: Embedded, gallery: Embedded) -> np.ndarray:
    """Each query's trapezoidal AP, for features of unit length."""
    features, scores = gallery.features.numpy(), []
    for feature, identity, camera in zip(query.features.numpy(), *query[1:], strict=True):
        order = np.argsort(-(features @ feature))
        same = gallery.identities[order] == identity
        ranks = 1 + np.flatnonzero(same[~(same & (gallery.cameras[order] == camera))])
        hits = np.arange(1, len(ranks) + 1)
        before = np.where(ranks == 1, 1, (hits - 1) / np.maximum(ranks - 1, 1))
        scores.append(np.mean(hits / ranks + before) / 2)
    return np.array(scores)


def ranking() -> None:
    """Market-1501's identities and cameras, with random 2048-wide features around each person."""
    dataset, generator = Data().read(), torch.Generator().manual_seed(0)
    centres = 0.25 * torch.randn(1502, 2048, generator=generator)
    sides = []
    for samples in (dataset.query, dataset.gallery):
        features = torch.randn(len(samples), 2048, generator=generator)
        for feature, sample in zip(features, samples, strict=True):
            feature += centres[sample.identity]
        F.normalize(features, out=features)
        sides.append(Embedded(features, identities(samples), cameras(samples)))
    query, gallery = sides
    started = time.process_time()
    ours = score_queries(query, gallery)[:, 1]
    middle = time.process_time()
    looped = per_query_loop(query, gallery)
    loop_seconds = time.process_time() - middle
    print(
        f"ranking: {middle - started:.1f} s; the loop: {loop_seconds:.1f} s; "
        f"mAP: {100 * ours.mean():.4f} and {100 * looped.mean():.4f}; the process's peak memory: "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB"
    )


def input_handling() -> None:
    """The share of rounds 0 and 1, first decoding included, that goes on the network's inputs."""
    # Imported late: timm and torchvision would count towards the ranking's peak memory.
    from engine.methods.reid.batches import Batches
    from engine.methods.reid.frames import Frames
    from engine.methods.reid.trial import Trial

    config = {
        "data": {"identities": 30},
        "backbone": "resnet18",
        "pretrained": False,
        "image_size": [96, 48],
        "epochs": 2,
        "expansion_rate": 0.5,
        "rounds": 1,
    }
    whole = _time(*((Trial, name) for name in ("fit", "scores", "estimate")))
    inputs = _time((Batches, "labelled"), (Batches, "unselected"), (Frames, "load"))
    train_here("spue_net", [(config, 0)])
    print(f"input handling: {sum(inputs):.2f} s of {sum(whole):.1f} s")


def _time(*methods: tuple[type, str]) -> list[float]:
    """A list that gets the seconds of each outermost call to these methods."""
    seconds: list[float] = []
    starts: list[float] = []

    @contextmanager
    def timed() -> Iterator[None]:
        starts.append(time.process_time())
        yield
        started = starts.pop()
        if not starts:
            seconds.append(time.process_time() - started)

    for owner, name in methods:
        setattr(owner, name, timed()(getattr(owner, name)))
    return seconds


if __name__ == "__main__":
    ranking()
    input_handling()
