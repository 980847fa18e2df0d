"""What snapshots, trial folders and recorded reads cost, against a checkout without them.

git worktree add ../before 3b10df8
python -m benchmarks.snapshots ../before [project] [empty] [--repeats 3]
"""

import argparse
import json
import shutil
from functools import partial
from pathlib import Path

from benchmarks.commands import Figures, compare, folder_with, timed
from benchmarks.overhead import METHOD, spec_of

FILES, DATA_FILES, TRIALS = 2_000, 100_000, 20
SHORT = """
import engine

class Config(engine.Config):
    pass

def train(config: Config, run):
    run.report({"score": len(open("configs/base.yaml").read())})
"""
TRAINS = """
import os, time
import torch, engine

class Config(engine.Config):
    data: engine.DataPath = "set"

def train(config: Config, run):
    files = [f"{folder}/{name}" for folder, _, names in os.walk(config.data) for name in names]
    layers = torch.nn.Linear(256, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 1024)
    model = torch.nn.Sequential(*layers, torch.nn.ReLU(), torch.nn.Linear(1024, 1))
    optimizer, began = torch.optim.Adam(model.parameters()), time.process_time()
    for start in range(0, len(files), 100):
        rows = bytearray().join(open(file, "rb").read() for file in files[start : start + 100])
        batch = torch.frombuffer(rows, dtype=torch.uint8).view(-1, 256) / 255
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    run.report({"seconds": time.process_time() - began})
"""


def fill(folder: Path) -> None:
    for number in range(FILES):
        name = f"part_{number % 50}_{number // 50}.py"
        file = folder / "lab" / ("" if number < 50 else f"group_{number % 50}") / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"value_{line} = {number}\n" for line in range(200)))
    for number in range(DATA_FILES):
        file = folder / f"data/set/{number % 100}/{number}.bin"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(number.to_bytes(4) * 64)
    (folder / "configs").mkdir()
    (folder / "configs/base.yaml").write_text("lr: 0.1")


def swept(folder: Path, checkout: Path, spec: str) -> tuple[float, list[dict]]:
    shutil.rmtree(folder / "runs", ignore_errors=True)
    seconds = timed(folder, "engine", "sweep", spec, "--local", checkout=checkout).seconds
    return seconds, [json.loads(f.read_text()) for f in folder.glob("runs/trials/*/result.json")]


def in_project(folder: Path, checkout: Path) -> Figures:
    ends = sorted(result["finished_at"] for result in swept(folder, checkout, "short.yaml")[1])
    (trained,) = swept(folder, checkout, "trains.yaml")[1]
    plan = timed(folder, "engine", "sweep", "trains.yaml", "--dry-run", checkout=checkout)
    return {
        "from one short trial's end to the next": (ends[-1] - ends[0]) / (TRIALS - 1),
        "an epoch that opens every data file, in CPU time": trained["metrics"]["seconds"],
        "planning that finished sweep": plan.seconds,
    }


def project(before: Path, repeats: int) -> None:
    one_slot = {"resources": {"cpus": 2, "gpus": 0}}
    files = {
        "short.py": SHORT,
        "short.yaml": {"method": "short.py:train", "seeds": TRIALS} | one_slot,
        "trains.py": TRAINS,
        "trains.yaml": {"method": "trains.py:train"},
    }
    with folder_with(files) as folder:
        fill(folder)
        compare(partial(in_project, folder), before, repeats)


def empty(before: Path, repeats: int) -> None:
    with folder_with({"spec.yaml": spec_of(10_000), **METHOD}) as folder:
        compare(lambda c: {"10,000 trials": swept(folder, c, "spec.yaml")[0]}, before, repeats)


def main() -> None:
    parts = {"project": project, "empty": empty}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("before", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; both by default")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options.before.resolve(), options.repeats)


if __name__ == "__main__":
    main()
