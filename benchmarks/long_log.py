"""The time and memory of reading a stored log again, as it grows to 1 GB.

python -m benchmarks.long_log [--megabytes 10 100 1000]

Each log has 100 epochs, so a longer one has more lines on batches.
"""

import argparse
import random
import resource
import tempfile
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from engine.method import Objective
from engine.method.command import Command
from engine.method.selection import BEST, Selection
from engine.reading.record import Record, read

EPOCHS = 100
LINE = (
    "2026-01-02 10:00:00,123 INFO Epoch: [{}][{}/{}] Time 0.{:03} (0.412) "
    "Loss {:.4f} ({:.4f}) lr: 0.001\n"
)


def write(archive: Path, megabytes: int) -> None:
    draw, log = random.Random(0), archive.with_suffix(".log")
    batches = megabytes * 10**6 // EPOCHS // len(LINE.format(10, 10**4, 10**5, 0, 1, 1))
    with log.open("w") as file:
        for epoch in range(EPOCHS):
            for batch in range(batches):
                values = draw.randrange(1000), draw.random(), draw.random()
                file.write(LINE.format(epoch, batch, batches, *values))
            file.write(f"val_acc: {100 - abs(epoch - 70)} test_acc: {epoch}\n")
    Record({"stdout": partial(open, log, "rb")}).write(archive)
    log.unlink()


def measure(archive: Path) -> tuple[float, float]:
    began = time.process_time()
    with zipfile.ZipFile(archive) as opened:
        objective = Objective("maximize", "val_acc")
        record = Record.in_archive(opened)
        reading, _ = read(record, "stdout", Command([]), objective, Selection.of(BEST))
    assert (reading.metrics["val_acc"], reading.metrics["test_acc"]) == (100, 70)
    return time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, nargs="+", default=[10, 100, 1000])
    for megabytes in parser.parse_args().megabytes:
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as apart:
            write(archive := Path(folder, "printed.zip"), megabytes)
            seconds, peak = apart.submit(measure, archive).result()
        print(f"{megabytes} MB: {seconds:.1f} s of CPU time, {peak:.0f} MB of memory")


if __name__ == "__main__":
    main()
