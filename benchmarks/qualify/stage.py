"""Running a stage's checks within its time, and recording each as it ends."""

import json
import platform
import signal
import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

STAGE_SECONDS = 540

Figures = dict[str, Any]
"""What a check measured. `holds`, if it is there, says whether that is good enough."""
Checks = Mapping[str, Callable[[], Figures]]


class Bench(NamedTuple):
    """Where the checks run."""

    rehearsal: str | None
    """`cpu` or `stand-in`, at toy sizes, or None on a real GPU."""
    scratch: Path
    carried: Path | None = None

    @property
    def device(self) -> str:
        return "cpu" if self.rehearsal == "cpu" else "cuda"

    def against(self, target: str, met: bool) -> Figures:
        """A verdict on speed or accuracy, which a rehearsal cannot give."""
        return {"target": target} | ({} if self.rehearsal else {"holds": met})


class _OutOfTime(BaseException):
    pass


def run_stage(name: str, checks: Callable[[Bench], Checks], bench: Bench, output: Path) -> bool:
    """Whether every check ran and none failed. Other stages' records in `output` are kept."""
    stages = json.loads(output.read_text()) if output.exists() else {}
    wanted, began = checks(bench), time.monotonic()
    results = {check: {"status": "not run"} for check in wanted}
    record = {"machine": _machine(bench), "checks": results}
    # Under its own name, so that a rehearsal never replaces or passes for a measurement.
    title = f"{name} (rehearsal: {bench.rehearsal})" if bench.rehearsal else name
    print(f"== {title}: {record['machine']['device']}", flush=True)
    output.parent.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGALRM, _out_of_time)
    signal.alarm(STAGE_SECONDS)
    try:
        for check, measure in wanted.items():
            output.write_text(json.dumps(stages | {title: record}, indent=1) + "\n")
            started = time.monotonic()
            results[check] = _outcome(measure) | {"took": round(time.monotonic() - started, 1)}
            print(f"{check}: {_shown(results[check])}", flush=True)
    except _OutOfTime:
        print(f"The stage's {STAGE_SECONDS} seconds are over. The rest was not run.")
    finally:
        signal.alarm(0)
        record["seconds"] = round(time.monotonic() - began, 1)
        output.write_text(json.dumps(stages | {title: record}, indent=1) + "\n")
    return all(result["status"] in ("holds", "measured", "skipped") for result in results.values())


def _outcome(measure: Callable[[], Figures]) -> Figures:
    try:
        figures = dict(measure())
    except Exception as error:  # the machine's time is dear, so the other checks still run
        traceback.print_exc()
        return {"status": "ERROR", "error": f"{type(error).__name__}: {error}"}
    status = {True: "holds", False: "FAILS", None: "measured"}[figures.pop("holds", None)]
    return {"status": status} | figures


def _out_of_time(*_: object) -> None:
    raise _OutOfTime


def _shown(figures: Figures) -> str:
    return ", ".join(
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in figures.items()
    ).removeprefix("status ")


def _machine(bench: Bench) -> Figures:
    import torch

    rehearsed = "no GPU, and toy sizes. These figures say nothing of a GPU"
    return {
        "device": rehearsed if bench.rehearsal else torch.cuda.get_device_name(),
        "threads": torch.get_num_threads(),
        "python": platform.python_version(),
        "torch": torch.__version__,
        "cuda": torch.version.cuda,
    }
