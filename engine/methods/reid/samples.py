"""A re-ID data set as a list of who was seen where. It holds no pixels."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

JUNK = -1
"""The identity of a gallery item that counts neither for nor against any query."""


class Sample(NamedTuple):
    """An image, or a tracklet of several."""

    identity: int
    camera: int
    folder: str
    names: str
    """Its frames' names, joined by `/`: a million separate strings would take 80 MB."""

    def __repr__(self) -> str:
        return f"Sample({self.identity}, {self.camera}, {self.frames()[0]!r})"

    @property
    def length(self) -> int:
        return self.names.count("/") + 1

    def frames(self) -> list[str]:
        return [self.folder + os.sep + name for name in self.names.split("/")]


@dataclass(frozen=True)
class Dataset:
    """The three splits, with a count of what was passed over, by reason."""

    train: Sequence[Sample]
    query: Sequence[Sample]
    gallery: Sequence[Sample]
    skipped: Mapping[str, int] = field(default_factory=dict)

    @property
    def splits(self) -> dict[str, Sequence[Sample]]:
        return {"train": self.train, "query": self.query, "gallery": self.gallery}

    def first(self, count: int) -> "Dataset":
        """The first `count` training identities and the first `count` that have a query."""
        trained = set(sorted({sample.identity for sample in self.train})[:count])
        tested = set(sorted({sample.identity for sample in self.query})[:count])
        return replace(
            self,
            train=[sample for sample in self.train if sample.identity in trained],
            query=[sample for sample in self.query if sample.identity in tested],
            gallery=[sample for sample in self.gallery if sample.identity in tested],
        )

    def labelled_files(self) -> Iterator[tuple[str, str]]:
        """Every frame's file, labelled with all that training knows of it besides its bytes."""
        for split, samples in self.splits.items():
            for index, sample in enumerate(samples):
                label = f"{split}/{index}/{sample.identity}/{sample.camera}"
                for number, file in enumerate(sample.frames()):
                    yield f"{label}/{number}", file

    def matchless_queries(self) -> int:
        """How many queries show somebody whom no other camera shows in the gallery."""
        seen = cameras_by_identity(self.gallery)
        return sum(not seen[query.identity] - {query.camera} for query in self.query)


def identities(samples: Sequence[Sample]) -> np.ndarray:
    return np.array([sample.identity for sample in samples], dtype=np.int64)


def cameras(samples: Sequence[Sample]) -> np.ndarray:
    return np.array([sample.camera for sample in samples], dtype=np.int64)


def cameras_by_identity(samples: Iterable[Sample]) -> defaultdict[int, set[int]]:
    seen = defaultdict(set)
    for sample in samples:
        seen[sample.identity].add(sample.camera)
    return seen
