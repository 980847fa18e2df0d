"""How long the built-in methods' trials take on a named GPU, from their counted operations.

Torch counts a backbone's operations. The rest is the methods' schedules, on the data sets' sizes.
Decoding, ranking, the heads and a node's start are left out.
"""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from engine.methods.noisy_labels.config import StandardConfig
from engine.methods.reid.config import EugConfig
from engine.methods.reid.encoder import Encoder
from engine.methods.reid.schedule import is_late, selected_count

GPU = "A10G"
RATES = {"fp32": 10e12, "bf16": 25e12}
"""Operations a second, assumed."""


class Sizes(NamedTuple):
    identities: int
    samples: int
    train_frames: int
    test_frames: int


REID = {
    "market1501": Sizes(751, 12_936, 12_936, 3_368 + 15_913),
    "mars": Sizes(625, 8_298, 509_914, 657_709),  # from its index files, without the junk
}
POSES_ROWS, POSES_FEATURES, POSES_CLASSES = 10_681, 50, 20


@cache
def image_operations(backbone: str, size: tuple[int, int], frozen: bool) -> tuple[int, int]:
    """To embed one image, and to train on it."""
    config = EugConfig(backbone=backbone, image_size=size, freeze_early=frozen)
    encoder = Encoder(config, pretrained=False).train()
    with FlopCounterMode(display=False) as counter:
        features = encoder.frame_features(torch.zeros(2, 3, *size))
        forward = counter.get_total_flops()
        features.sum().backward()
    return forward // 2, counter.get_total_flops() // 2


def round_operations(config: EugConfig, round_: int) -> tuple[int, int]:
    """To train the round, and then to estimate labels and score."""
    sizes = REID[config.data.format]
    embed, train = image_operations(config.backbone, config.image_size, config.freeze_early)
    unlabelled = sizes.samples - sizes.identities
    selected = selected_count(unlabelled, config.expansion_rate, round_)
    epochs = config.epochs
    if config.formulation().gamma < 1 and unlabelled - selected > 1:  # a second batch in each step
        epochs += sum(not is_late(epoch, config.epochs) for epoch in range(config.epochs))
    batches = epochs * ((sizes.identities + selected) // config.batch_size)
    images = batches * config.batch_size * (config.frames if config.data.video else 1)
    is_last = round_ and round_ + 1 == config.steps()
    return images * train, embed * (sizes.test_frames + (0 if is_last else sizes.train_frames))


def trial_seconds(config: EugConfig | StandardConfig) -> float:
    if isinstance(config, EugConfig):
        rounds = range(1, config.steps()) or [0]  # the initial model is a trial of its own
        operations = sum(sum(round_operations(config, round_)) for round_ in rounds)
    else:
        weights = sum(a * b for a, b in pairwise((POSES_FEATURES, *config.hidden, POSES_CLASSES)))
        passes = 3 * 0.8 + 0.2  # training takes three passes' operations, and scoring one
        operations = 2 * weights * config.networks * config.epochs * POSES_ROWS * passes
    return operations / RATES[config.precision]
