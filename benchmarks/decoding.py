"""How long a MARS-sized step waits for its 256 frames, while a GPU is imitated by sleeping.

python -m benchmarks.decoding [--threads N] [--step-ms 113]
"""

import argparse
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean

import torch

from benchmarks.drawn import draw_tracklets
from engine.method import Run
from engine.methods.reid.batches import Batches, Lesson, Order
from engine.methods.reid.config import SpueNetConfig
from engine.methods.reid.frames import open_frames

TRACKLETS, STEPS, WARMING = 32, 40, 5


def waiting(config: SpueNetConfig, step_seconds: float, ahead: bool) -> float:
    """The mean milliseconds that the training thread spends on a step's two batches of pixels."""
    samples, run = config.data.read().train, Run(0)
    lesson = Lesson(samples, torch.arange(len(samples)), 0, samples)
    batches = Batches(config, lesson, None, open_frames(config.data, config.image_size), run)
    order = Order(len(samples), config.batch_size, run, "order")
    rows, waits = [order.rows(step) for step in range(WARMING + STEPS)], []
    with batches.foreseeing(rows, rows) if ahead else nullcontext():
        for batch in rows:
            began = time.perf_counter()
            for stream in ("augmentation", "index augmentation"):
                batches._pixels(stream, batch)
            waits.append(time.perf_counter() - began)
            time.sleep(step_seconds)
    return 1e3 * fmean(waits[WARMING:])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.decoding", description=__doc__)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--step-ms", type=float, default=113, help="an A10G's in bf16, by count")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    with tempfile.TemporaryDirectory() as folder:
        config = SpueNetConfig(data=draw_tracklets(Path(folder), TRACKLETS, 16))
        for title, ahead in (("on the training thread", False), ("ahead", True)):
            began = time.process_time()
            wait = waiting(config, options.step_ms / 1e3, ahead)
            spent = 1e3 * (time.process_time() - began) / (WARMING + STEPS)
            print(f"{title}: a step waits {wait:.1f} ms, and takes {spent:.0f} ms of CPU time")


if __name__ == "__main__":
    main()
