"""Kills sweeps at random moments, and checks that the same command ends with the same table.

    python -m benchmarks.soak [--sweeps 20]

Each sweep has stacked JoCoT and SPUE-Net in fp64. A third are killed at some moment of their start,
and the others shortly after a random one of their results.
"""

import argparse
import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

SPEC = """
config: {precision: fp64}
variants:
  JoCoT: {method: jocot, hidden: [16], lr: 3e-3, epochs: 12, noise.rate: 0.4}
  SPUE-Net:
    method: spue_net
    data: {format: synthetic, people: 8}
    backbone: test_resnet
    pretrained: false
    image_size: [32, 16]
    head_width: 16
    backbone_lr: 0.1
    epochs: 2
    expansion_rate: 0.34
seeds: 3
"""
TRIALS = 15


def start(folder: Path) -> subprocess.Popen:
    folder.mkdir(exist_ok=True)
    (folder / "soak.yaml").write_text(SPEC)
    return subprocess.Popen(
        [sys.executable, "-m", "engine", "sweep", "soak.yaml", "--local", "--json"],
        cwd=folder,
        env=os.environ | {"ENGINE_CHECKPOINT_SECONDS": "0.1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def finish(folder: Path) -> dict:
    driver = start(folder)
    stdout, stderr = driver.communicate()
    if driver.returncode:
        raise SystemExit(stderr.decode())
    return json.loads(stdout)


def stored(folder: Path, name: str) -> list[Path]:
    return list(folder.glob(f"runs/trials/*/{name}"))


def lingering(folder: Path) -> list[psutil.Process]:
    return [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(folder)]


def mlflow_runs(folder: Path) -> list[tuple]:
    query = """
        select name, status, (select count(*) from metrics where metrics.run_uuid = runs.run_uuid
        and key not like 'mean/%' and key not like 'sd/%' and key != 'seeds') from runs order by 1
    """
    with closing(sqlite3.connect(folder / "runs/mlflow.db")) as database:
        return database.execute(query).fetchall()


def difference(table: list[dict], expected: list[dict]) -> float:
    values = ([value for row in rows for value in row["values"]] for rows in (table, expected))
    return max(abs(one - other) for one, other in zip(*values, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sweeps", type=int, default=20)
    sweeps = parser.parse_args().sweeps
    draws = random.Random(0)
    good = 0
    with tempfile.TemporaryDirectory() as scratch:
        calm = Path(scratch, "undisturbed")
        began = time.time()
        expected = finish(calm)["table"]
        start_up = min(file.stat().st_mtime for file in stored(calm, "result.json")) - began
        for number in range(sweeps):
            folder = Path(scratch, str(number))
            results = 0 if number % 3 == 0 else draws.randint(1, TRIALS)
            driver = start(folder)
            while len(stored(folder, "result.json")) < results and driver.poll() is None:
                time.sleep(0.01)
            time.sleep(draws.uniform(0, 0.5 if results else start_up))
            driver.kill()
            driver.communicate()
            _, left = psutil.wait_procs(lingering(folder), 30)
            finished = {file: file.read_bytes() for file in stored(folder, "result.json")}
            checkpoints = len(stored(folder, "checkpoint.pt"))
            apart = difference(finish(folder)["table"], expected)
            faults = {
                "another table": apart > 1e-9,
                "a trial repeated": any(f.read_bytes() != was for f, was in finished.items()),
                "other MLflow runs": mlflow_runs(folder) != mlflow_runs(calm),
                "processes left": any(p.status() != psutil.STATUS_ZOMBIE for p in left),
            }
            found = [name for name, is_so in faults.items() if is_so]
            good += not found
            print(
                f"{number + 1}: killed at {len(finished)} results and {checkpoints} checkpoints; "
                f"largest difference {apart:.1g}; {', '.join(found) or 'ok'}",
                flush=True,
            )
    print(f"{good} of {sweeps} sweeps ended as the undisturbed one did.")
    sys.exit(good < sweeps)


if __name__ == "__main__":
    main()
