"""Timing whole commands, each in a folder of its own."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import psutil

ROOT = Path(__file__).parent.parent

Figures = dict[str, float]
"""Seconds, unless the name gives another unit."""

_MIRRORS = {"engine.tracking.process", "engine.api.mirroring"}  # now, and in the last release


class Timed(NamedTuple):
    seconds: float
    output: str
    peak_megabytes: float
    """The resident memory of the command's own process and its MLflow writer."""

    def json(self) -> Any:
        return json.loads(self.output.splitlines()[-1])


@contextmanager
def folder_with(files: Mapping[str, Any]) -> Iterator[Path]:
    """Anything but text is written as JSON, which is also YAML."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, content in files.items():
            Path(folder, name).write_text(
                content if isinstance(content, str) else json.dumps(content)
            )
        yield Path(folder)


def timed(folder: Path, module: str, *words: str, checkout: Path = ROOT) -> Timed:
    environment = {
        k: v for k, v in os.environ.items() if not k.startswith(("ENGINE_", "MLFLOW_TR"))
    }
    environment |= {"PYTHONPATH": str(checkout), "RAY_USAGE_STATS_ENABLED": "0"}
    environment |= {"MLFLOW_DISABLE_TELEMETRY": "true"}
    output, errors = folder / "stdout", folder / "stderr"
    began, peak = time.perf_counter(), 0
    with output.open("w") as stdout, errors.open("w") as stderr:
        command = [sys.executable, "-m", module, *words]
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=stdout, stderr=stderr
        )
        # With a timeout, `wait` would poll, and see the end up to 50 ms late.
        (waiter := threading.Thread(target=process.wait)).start()
        while waiter.is_alive():
            waiter.join(0.25)
            peak = max(peak, _resident(process.pid))
    seconds = time.perf_counter() - began
    if process.returncode:
        raise SystemExit(errors.read_text())
    return Timed(seconds, output.read_text(), peak / 1e6)


def sweep(spec: Mapping[str, Any], files: Mapping[str, str] | None = None) -> Timed:
    with folder_with({"spec.yaml": spec, **(files or {})}) as folder:
        return timed(folder, "engine", "sweep", "spec.yaml", "--local", "--json")


def baseline(trials: Sequence[Mapping[str, Any]]) -> Timed:
    with folder_with({"trials.json": trials}) as folder:
        return timed(folder, "benchmarks.baseline", "trials.json")


def race(
    title: str, ours: Callable[[], Timed], theirs: Callable[[], Timed], repeats: int
) -> tuple[Timed, Timed]:
    """The sides take turns. Prints the median ratio and its range, and returns the last pair."""
    pairs = []
    for _ in range(repeats):
        pairs.append((ours(), theirs()))
        print(
            f"  engine {pairs[-1][0].seconds:.1f} s, baseline {pairs[-1][1].seconds:.1f} s",
            flush=True,
        )
    ratios = [slow.seconds / fast.seconds for fast, slow in pairs]
    print(f"{title}: {median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})", flush=True)
    return pairs[-1]


def compare(measure: Callable[[Path], Figures], before: Path, repeats: int) -> None:
    """The checkout `before` and this one take turns. Prints medians and ranges."""

    def spread(values: Sequence[float]) -> str:
        return f"{median(values):.4g} ({min(values):.4g} to {max(values):.4g})"

    pairs = [(measure(before), measure(ROOT)) for _ in range(repeats)]
    for name in pairs[0][0]:
        then, now = ([pair[side][name] for pair in pairs] for side in (0, 1))
        share = median(now) / median(then)
        print(f"{name}: {spread(then)} before, {spread(now)} now, {share:.0%}", flush=True)


def _resident(pid: int) -> int:
    try:
        driver = psutil.Process(pid)
        writers = [c for c in driver.children() if _MIRRORS.intersection(c.cmdline())]
        return sum(process.memory_info().rss for process in (driver, *writers))
    except psutil.Error:
        return 0
