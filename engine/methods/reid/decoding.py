"""Image files as pixels, and threads or processes that do such work before it is wanted."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any, Self, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils import data

from engine.method import InputError
from engine.methods.reid.samples import Dataset

Job = TypeVar("Job")
Result = TypeVar("Result")

_MOST_PROCESSES = 8


class Decoders:
    """As many threads as the trial has cores. They end with the `with` block, so none is forked."""

    def __init__(self) -> None:
        self._threads = torch.get_num_threads()
        self._pool = ThreadPoolExecutor(self._threads, "decoder")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def ahead(self, work: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """`map(work, jobs)`, a few jobs early. An error is raised only when its turn comes."""
        futures = (self._pool.submit(work, job) for job in jobs)
        started = deque(islice(futures, self._threads + 1))
        while started:
            started.extend(islice(futures, 1))
            yield started.popleft().result()


def in_processes(work: Callable[[Job], Tensor], jobs: Iterable[Job]) -> Iterator[Tensor]:
    """As `Decoders.ahead`, in forks. Threads share the interpreter, and so starve a fast GPU."""
    loader = data.DataLoader(
        _Jobs(work),
        batch_size=None,
        sampler=jobs,
        num_workers=min(torch.get_num_threads(), _MOST_PROCESSES),
        pin_memory=torch.accelerator.is_available(),
        multiprocessing_context="fork",
        generator=torch.Generator(),  # or it would draw from the global one
    )
    for result in loader:
        if isinstance(result, InputError):
            raise result
        yield result


class _Jobs(data.Dataset[Tensor | InputError]):
    def __init__(self, work: Callable[[Any], Tensor]) -> None:
        self._work = work

    def __getitem__(self, job: Any) -> Tensor | InputError:
        try:
            return self._work(job)
        except InputError as error:  # a loader would put a traceback in its message
            return error


def decode(file: str) -> Tensor:
    """A file's uint8 image, [3, h, w]. torchvision's own decoder is deprecated."""
    try:
        with Image.open(file) as image:
            # Pillow's conversion clips 16-bit grey, where it should scale it.
            scaled = image.point(lambda value: value / 256) if image.mode == "I;16" else image
            pixels = np.array(scaled if scaled.mode == "RGB" else scaled.convert("RGB"))
    except (OSError, SyntaxError, ValueError):
        raise InputError(f"cannot read the image {file}. Replace or remove it.", "path") from None
    return torch.from_numpy(pixels).permute(2, 0, 1)


def check_readable(dataset: Dataset) -> None:
    """Decodes every still image, and the first frame of every tracklet."""
    files = (sample.frames()[0] for split in dataset.splits.values() for sample in split)
    with Decoders() as decoders:
        deque(decoders.ahead(decode, files), maxlen=0)
