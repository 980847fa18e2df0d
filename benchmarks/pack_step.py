"""One pack's training step at width 256, against the core's own matrix-product rate.

    python -m benchmarks.pack_step [--width 256]

The step is everything in an epoch but its scoring: gathering rows, both passes, selection and Adam.
Only the operations of its matrix products are counted. The core's rate is that of 2048² products.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from statistics import median

import torch

from engine.method import Run, find_method
from engine.methods.noisy_labels.member import Member
from engine.methods.noisy_labels.optimizer import fresh_state
from engine.methods.noisy_labels.pack import StackedPack

SIDE = 2048


def gigaflops(work: Callable[[], object], operations: float) -> float:
    began = time.process_time()
    work()
    return operations / (time.process_time() - began) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--width", type=int, default=256)
    values = {"hidden": [parser.parse_args().width] * 2, "lr": 1e-3, "noise": {"rate": 0.4}}
    torch.set_num_threads(1)
    product = partial(torch.mm, *torch.rand(2, SIDE, SIDE), out=torch.empty(SIDE, SIDE))
    for name in ("standard", "coteaching", "jocor"):
        config = find_method(name).config.model_validate(values)
        members = [
            Member(config, Run(s), config.data.load()) for s in range(config.pack_limit("cpu"))
        ]
        pack = StackedPack(members, [fresh_state(member.initial_weights()) for member in members])
        first, *others = (a * b for a, b in pairwise(members[0].widths))
        rows = config.networks * sum(len(member.usable) for member in members)
        operations = 2 * rows * (2 * first + 3 * sum(others))  # the inputs need no gradient
        pack.train_epoch(0)
        pairs = [
            (
                gigaflops(partial(pack.train_epoch, epoch), operations),
                gigaflops(product, 2 * SIDE**3),
            )
            for epoch in range(1, 8)
        ]
        ours, core = map(median, zip(*pairs, strict=True))
        print(
            f"{name}, {len(members)} trials: {ours:.0f} of {core:.0f} GFLOP/s ({ours / core:.0%})"
        )


if __name__ == "__main__":
    main()
