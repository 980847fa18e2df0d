"""From a node's launch to its first step, with 100 files in the bucket and with 100,000.

python -m benchmarks.node_start [--turns N]

It uses the mock AWS account of tests/aws, and so needs root. An instance there boots at once and
installs nothing, so the data's share of the time is larger than it would be on AWS. On a busy
machine, go by the CPU time, which is that of all the node's processes.
"""

import argparse
import json
import os
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.aws.account import Account

COUNTS = (100, 100_000)
FILE_BYTES = 1000
METHOD = """
import json, os, pathlib, time, psutil, engine

class Config(engine.Config):
    folder: engine.DataPath

def train(config: Config, run):
    import torch

    first = torch.tensor(list((config.folder / "0/0").read_bytes()), device=run.device)
    run.report({"sum": first.sum().item()})
    at, processes = time.time(), psutil.process_iter(["cpu_times"])
    cpu = sum(sum(process.info["cpu_times"][:4]) for process in processes)
    files = sum(len(names) for *_, names in os.walk(config.folder))
    (pathlib.Path.home() / "first-step").write_text(json.dumps([at, cpu, files]))
"""


def upload(account: Account, count: int) -> None:
    for number in range(count):
        file = account.checkout / f"data/files-{count}/{number // 1000}/{number}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(os.urandom(FILE_BYTES))
    account.run("engine", "data", "upload", f"data/files-{count}")


def seconds_to_first_step(account: Account, count: int, seed: int) -> tuple[float, float]:
    """By the clock, and of CPU time."""
    account.preempt_all()
    account.set_quota(1)
    spec = {"method": "first.py:train", "config": {"folder": f"files-{count}"}, "seeds": [seed]}
    account.write("first.yaml", json.dumps(spec))
    account.run("engine", "sweep", "first.yaml")
    (worker,) = account.workers()
    at, cpu, files = json.loads((worker.home / "first-step").read_text())
    assert files == count
    return at - worker.launched_at, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=2)
    turns = parser.parse_args().turns
    seconds = {count: [] for count in COUNTS}
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        account = Account(Path(folder), stack)
        account.write("first.py", METHOD)
        account.bring_up()
        for turn in range(turns):
            for count in COUNTS:
                if turn == 0:
                    upload(account, count)
                wall, cpu = seconds_to_first_step(account, count, turn)
                seconds[count].append((wall, cpu))
                load = os.getloadavg()[0]
                print(f"{count:>7,} files: {wall:.0f} s, {cpu:.0f} s of CPU (load {load:.1f})")
    for column, name in enumerate(("by the clock", "in CPU time")):
        few, many = (statistics.median(row[column] for row in seconds[n]) for n in COUNTS)
        print(f"Ratio of the medians, {name}: {many / few:.2f}")


if __name__ == "__main__":
    main()
