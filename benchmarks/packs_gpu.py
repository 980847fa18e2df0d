"""JoCoT's tables on one GPU, against plain PyTorch, whose time is projected from a sample.

    [ENGINE_CUDA_GRAPHS=1] python -m benchmarks.packs_gpu [--small]

It needs torch, pyarrow and pydantic, and no Ray. --small is a toy that a CPU runs in seconds.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from functools import partial
from itertools import product

import torch

from benchmarks import plain_jocot
from benchmarks.packs import train_in_packs

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
NOISES = [(kind, rate / 10) for kind in ("pairflip", "symmetric") for rate in range(1, 9)]
WEIGHTS = [tenths / 10 for tenths in range(1, 9)]


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()  # it ends by reading scores, which waits for the device
    return time.perf_counter() - began


def plain_sample(epochs: int) -> float:
    """Seconds for one noise setting and seed, from one trial of each method."""
    torch.set_num_threads(1)
    train = partial(plain_jocot.train, noise="symmetric", rate=0.4, width=128, lr=1e-3, seed=0)
    train = partial(train, weight=0.5, device=DEVICE)
    train("jocot", epochs=1)
    counts = {"jocot": len(WEIGHTS), "jocor": len(WEIGHTS), "coteaching": 1}
    return sum(n * seconds(partial(train, name, epochs=epochs)) for name, n in counts.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--small", action="store_true")
    small = parser.parse_args().small
    epochs, processes = (1, 2) if small else (60, 8)
    settings = list(product(NOISES[:1], range(1)) if small else product(NOISES, range(5)))

    def trials(**values: object) -> list[tuple[dict, int]]:
        return [(values | {"noise": {"type": k, "rate": r}}, seed) for (k, r), seed in settings]

    size = {"hidden": [128, 128], "lr": 1e-3, "epochs": epochs}
    table = [trial for weight in WEIGHTS for trial in trials(**size, **{"lambda": weight})]
    ours = seconds(partial(train_in_packs, "jocot", table, DEVICE))
    alone = len(settings) * plain_sample(epochs)
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        shared = len(settings) * max(pool.map(plain_sample, [epochs] * processes, 1)) / processes
    print(f"The λ table on {DEVICE}: {ours:.1f} s. Plain PyTorch, projected:")
    print(f"  one trial at a time: {alone:.0f} s ({alone / ours:.1f}×)")
    print(f"  {processes} processes at once: {shared:.0f} s ({shared / ours:.1f}×)")

    paper = trials(**({"hidden": [32], "epochs": 2} if small else {}))
    methods = ("jocot", "coteaching_plus")  # JoCoT's teachers are the other two
    total = sum(seconds(partial(train_in_packs, name, paper, DEVICE)) for name in methods)
    print(f"The paper's four methods: {total / 60:.1f} minutes")


if __name__ == "__main__":
    main()
