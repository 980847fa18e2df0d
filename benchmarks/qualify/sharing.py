"""Trials an hour on one GPU, in whole `--inline` sweeps: `gpus: share` against `gpus: auto`."""

import os
import shutil
import sys
import time
from contextlib import chdir, nullcontext
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.qualify.stage import Bench, Checks, Figures
from engine.driver.request import Request
from engine.driver.sweep import run_sweep
from engine.driver.watcher import Watcher
from engine.tracking.process import NoMirror
from engine.worker.devices import usable_gpus

TARGET = 3
TRIALS, STEPS = 16, 5000


def checks(bench: Bench) -> Checks:
    rate = cache(partial(_sweep, bench))

    def speed_up() -> Figures:
        ratio = rate("share")["trials_an_hour"] / rate("auto")["trials_an_hour"]
        return {"times_as_many": ratio} | bench.against(f"{TARGET}×", ratio >= TARGET)

    return {
        "gpus: share": partial(rate, "share"),  # first, so that it pays for every start-up
        "gpus: auto": partial(rate, "auto"),
        "share against auto": speed_up,
    }


def _sweep(bench: Bench, gpus: str) -> Figures:
    trials, steps = (2, 2) if bench.rehearsal else (TRIALS, STEPS)
    (folder := bench.scratch / f"sharing-{gpus}").mkdir(exist_ok=True)
    shutil.copy(Path(__file__).with_name("small_model.py"), folder)
    (folder / "spec.yaml").write_text(
        f"method: small_model.py:train\nconfig: {{steps: {steps}}}\nseeds: {trials}\n"
        f"resources: {{gpus: {gpus}, cpus: 1}}\n"
    )
    path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    with (
        patch.dict(os.environ, PYTHONPATH=path),  # trials need the carried wheels too
        patch("engine.driver.sweep.mirroring", return_value=nullcontext(NoMirror())),
        chdir(folder),
    ):
        os.environ["CUDA_VISIBLE_DEVICES"] = "" if bench.rehearsal else usable_gpus()[0]
        usable_gpus()  # it is examined once, and not on either sweep's time
        began = time.monotonic()
        outcome = run_sweep(Request(Path("spec.yaml"), storage="runs", inline=True), Watcher())
        seconds = time.monotonic() - began
    if outcome.counts.trained != trials or not outcome.snapshot:
        raise RuntimeError(f"only {outcome.counts.trained} of {trials} trials trained")
    places = [result.placement for result in outcome.snapshot.results.values()]
    return {
        "trials_an_hour": trials * 3600 / seconds,
        "least_share_of_the_gpu": min(place["gpus"] for place in places),
    }
