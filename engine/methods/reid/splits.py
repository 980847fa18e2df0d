"""Dividing the training identities: held out, labelled once, and unlabelled."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from engine.methods.reid.samples import Sample, cameras, cameras_by_identity, identities


class Holdout(NamedTuple):
    train: list[Sample]
    query: list[Sample]
    gallery: list[Sample]


def seen_twice(samples: Sequence[Sample]) -> list[int]:
    """The identities that two cameras or more have seen."""
    return sorted(person for person, seen in cameras_by_identity(samples).items() if len(seen) > 1)


def hold_out(samples: Sequence[Sample], count: int, seed: int) -> Holdout:
    """Takes `count` identities out of training. Each one's first sample in a camera is a query."""
    chosen = set(np.random.default_rng(seed).permutation(seen_twice(samples))[:count].tolist())
    gallery = [sample for sample in samples if sample.identity in chosen]
    queries: dict[tuple[int, int], Sample] = {}
    for sample in gallery:
        queries.setdefault((sample.identity, sample.camera), sample)
    train = [sample for sample in samples if sample.identity not in chosen]
    return Holdout(train, list(queries.values()), gallery)


def one_shot(
    samples: Sequence[Sample], seed: int, given: Collection[Sample] | None = None
) -> np.ndarray:
    """For each identity in order, the index of its labelled sample.

    That is the one in `given`, or else a random one from its lowest-numbered camera.
    """
    people = identities(samples)
    ranks = np.array([one not in given for one in samples]) if given else cameras(samples)
    order = np.lexsort((np.random.default_rng(seed).random(len(samples)), ranks, people))
    return order[np.unique(people[order], return_index=True)[1]]
