"""SPUE-Net on Market-1501 at ER 10%, projected from timed epochs, against a plain PyTorch loop.

PYTHONPATH=. python benchmarks/reid_gpu.py [--small]

It needs torch, torchvision, timm and pydantic, and no Ray, data set or download: the images are
drawn, and saved as JPEGs of Market-1501's size. --small is a toy that a CPU runs in seconds.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from engine.method import Run
from engine.methods.reid.batches import Lesson
from engine.methods.reid.config import SpueNetConfig
from engine.methods.reid.device import cudnn_flags
from engine.methods.reid.features import embed
from engine.methods.reid.fitting import Fitting
from engine.methods.reid.frames import open_frames
from engine.methods.reid.network import Network, build_network
from engine.methods.reid.samples import Sample
from engine.methods.reid.schedule import is_late, last_round, selected_count
from engine.methods.reid.synthetic import draw

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
LABELLED, UNLABELLED, TESTED = 751, 12_185, 3_368 + 15_913
TIMED_EPOCHS = 5  # four with the exclusive loss and one without, close to the paper's 55 and 15


class Pace(NamedTuple):
    """Seconds for a training step, and for one image's feature."""

    step: float
    image: float

    def hours(self) -> float:
        """The paper's eleven rounds. The last is counted as if it too had the exclusive loss."""
        paper = SpueNetConfig()
        rate, rounds = paper.expansion_rate, range(last_round(paper.expansion_rate) + 1)
        sizes = [LABELLED + selected_count(UNLABELLED, rate, round_) for round_ in rounds]
        steps = paper.epochs * sum(size // paper.batch_size for size in sizes)
        images = len(rounds) * TESTED + (len(rounds) - 1) * (LABELLED + UNLABELLED)
        return (steps * self.step + images * self.image) / 3600


def engine_pace(config: SpueNetConfig, lesson: Lesson) -> Pace:
    run, network = Run(0, device=str(DEVICE)), _network(config)
    frames = open_frames(config.data, config.image_size, DEVICE if config.fast_gpu else None)
    with cudnn_flags(config):
        return _pace(
            lambda: Fitting(config, lesson, network, network, frames, run).finish(save=print),
            lambda: embed(network, frames, lesson.labelled, run),
            config,
            lesson,
        )


def plain_pace(config: SpueNetConfig, lesson: Lesson) -> Pace:
    """The same layers and losses, fed by DataLoaders, with cuDNN's autotuning and TF32."""
    network, size = _network(config), config.image_size
    crop = v2.RandomResizedCrop(size, scale=(0.64, 1), ratio=(1 / 3, 1 / 2))
    augment = v2.Compose([crop, v2.RandomHorizontalFlip()])
    training = {"batch_size": config.batch_size, "shuffle": True, "drop_last": True}
    labelled = _endless(_loader(lesson.labelled, augment, **training))
    unselected = _endless(_loader(lesson.unselected, augment, **training))
    tested = _loader(lesson.labelled, v2.Resize(size), batch_size=64)
    labels = lesson.labels.to(DEVICE)
    memory = torch.zeros(len(lesson.unselected), 2 * config.head_width, device=DEVICE)
    optimizer = torch.optim.SGD(
        network.parameters(), config.backbone_lr, momentum=0.5, weight_decay=5e-4, nesterov=True
    )

    def step(images: Tensor, rows: Tensor, exclusive: bool) -> None:
        rows = rows.to(DEVICE, non_blocking=True)
        uncertain, pooled = rows < lesson.uncertain, F.dropout(network.frame_features(images))
        mean, log_variance = network.mean(pooled), network.log_variance(pooled)
        hidden = mean + uncertain[:, None] * torch.randn_like(mean) * (log_variance / 2).exp()
        kl = (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2
        loss = F.cross_entropy(network.classifier(F.dropout(hidden.relu())), labels[rows])
        loss = loss + config.lambda_ * (uncertain * kl).mean()
        if exclusive:
            images, rows = next(unselected)
            rows = rows.to(DEVICE, non_blocking=True)
            apart = F.dropout(F.normalize(network.exclusive(network.frame_features(images))))
            own = F.cross_entropy(10 * apart @ memory.T, rows)
            loss = config.gamma * loss + (1 - config.gamma) * own
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if exclusive:
            memory[rows] = F.normalize(memory[rows] + apart.detach())

    def train() -> None:
        network.train()
        for epoch in range(config.epochs):
            for images, rows in islice(labelled, len(lesson.labelled) // config.batch_size):
                step(images, rows, exclusive=not is_late(epoch, config.epochs))

    @torch.no_grad()
    def features() -> Tensor:
        network.eval()
        return F.normalize(torch.cat([network.frame_features(images) for images, _ in tested]))

    with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=True):
        return _pace(train, features, config, lesson)


class Files(Dataset):
    def __init__(self, samples: Sequence[Sample], transform: Callable) -> None:
        self.files, self.transform = [sample.frames()[0] for sample in samples], transform

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        with Image.open(self.files[row]) as image:
            return v2.functional.pil_to_tensor(self.transform(image.convert("RGB"))), row


def _loader(samples: Sequence[Sample], transform: Callable, **options: int) -> DataLoader:
    if DEVICE.type == "cuda":
        workers = min(6, os.cpu_count() or 1)
        options |= {"num_workers": workers, "pin_memory": True, "persistent_workers": True}
    return DataLoader(Files(samples, transform), **options)


def _endless(loader: DataLoader) -> Iterator[tuple[Tensor, Tensor]]:
    while True:
        yield from loader


def _network(config: SpueNetConfig) -> Network:
    return build_network(config, LABELLED, seed=0, pretrained=False).move(DEVICE)


def _pace(train: Callable, features: Callable, config: SpueNetConfig, lesson: Lesson) -> Pace:
    images = len(lesson.labelled)
    steps = config.epochs * (images // config.batch_size)
    return Pace(_second_time(train) / steps, _second_time(features) / images)


def _second_time(work: Callable) -> float:
    """The first call decodes, tunes and allocates."""
    for _ in range(2):
        started = time.perf_counter()
        work()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
    return time.perf_counter() - started


def _draw_market(root: Path, images: int) -> None:
    for folder, count in (("bounding_box_train", images), ("query", 2), ("bounding_box_test", 2)):
        (root / folder).mkdir()
        for shot in range(count):
            person, camera = 1 + shot % LABELLED, 1 + shot % 6
            image = Image.fromarray(draw(f"{person}/{camera}/{shot}/0")).resize((64, 128))
            image.save(root / folder / f"{person:04}_c{camera}s1_{shot:06}_00.jpg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a toy network and a few images")
    small = parser.parse_args().small
    if DEVICE.type == "cpu" and not small:
        parser.error("there is no GPU. --small exercises the same code on the CPU.")
    toy = {"backbone": "test_resnet", "image_size": (32, 16), "head_width": 32} if small else {}
    trained, unselected = (32, 32) if small else (1024, UNLABELLED // 2)
    print(torch.cuda.get_device_name() if DEVICE.type == "cuda" else "CPU", "toy" if small else "")
    hours = {}
    with tempfile.TemporaryDirectory() as folder:
        _draw_market(Path(folder), trained + unselected)
        base = SpueNetConfig(data={"path": folder}, pretrained=False, epochs=TIMED_EPOCHS, **toy)
        samples, labels = base.data.read().train, torch.arange(trained) % LABELLED
        lesson = Lesson(samples[:trained], labels, trained // 3, samples[trained:])
        fast = base.model_copy(update={"precision": "bf16", "fast_gpu": True})
        for name, measure, config in (
            ("plain, fp32", plain_pace, base),
            ("plain, bf16 and channels-last", plain_pace, fast),
            ("engine, defaults", engine_pace, base),
            ("engine, bf16 and fast_gpu", engine_pace, fast),
        ):
            pace = measure(config, lesson)
            hours[name] = pace.hours()
            print(
                f"{name}: {1e3 * pace.step:.1f} ms a step, {1e3 * pace.image:.2f} ms an image; "
                f"projected {hours[name]:.2f} h"
            )
    *others, ours = hours
    for name in others[:2]:
        print(f"{ours} is {hours[name] / hours[ours]:.2f}× as fast as {name} (a projection)")


if __name__ == "__main__":
    main()
