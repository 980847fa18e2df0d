"""Faults, on real Ray where it plays a part. The cure for each is the same sweep, run again."""

import os
import re
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from engine.store import Store
from engine.store.sweeps import load_snapshot
from tests.driver import drive, journal, with_toy
from tests.mirrored import assert_mirrors, sync
from tests.processes import ray_processes, wait_until

pytestmark = pytest.mark.slow

OFTEN = {"ENGINE_CHECKPOINT_SECONDS": "0.2"}
LONG = """
method: toy.py:train
config: {epochs: 12, pause: 0.25, stateful: true}
seeds: 6
"""


def values(project, name="spec"):
    return [row["values"] for row in project.report(name) if row["metric"] == "test_score"]


def undisturbed(spec):
    quick = drive(spec, "undisturbed", sets=["config.pause=0", "name=spec"])
    return list(quick.values().values())


def stored(pattern):
    return list(Path("runs/trials").glob(f"*/{pattern}"))


def test_after_kill_9_the_same_command_finishes_and_repeats_nothing(project, database):
    spec = with_toy(project, LONG)
    driver = project.start("sweep", spec, env=OFTEN)
    wait_until(lambda: len(stored("result.json")) >= 2 and stored("checkpoint.pt"), driver)
    assert ray_processes(project)
    driver.kill()
    driver.communicate()
    wait_until(lambda: not ray_processes(project))
    before, finished = len(journal(project)), load_snapshot(Store("runs"), "spec").results
    saved = len([file for file in stored("checkpoint.pt") if file.parent.name not in finished])

    counts = project.sweep(spec, env=OFTEN)

    assert (counts["reused"], counts["trained"]) == (len(finished), 6 - len(finished))
    starts = journal(project)[before:]
    assert not {int(seed) for _, _, seed, _, _ in starts} & {r.seed for r in finished.values()}
    assert sum(int(step) > 0 for _, _, _, step, _ in starts) == saved
    assert (stored("checkpoint.pt"), ray_processes(project)) == ([], [])
    assert values(project) == undisturbed(spec)
    assert_mirrors(load_snapshot(Store("runs"), "spec"))


def test_ctrl_c_is_exit_130_and_says_how_to_resume(project, database):
    driver = project.start("sweep", with_toy(project, LONG.replace("0.25", "1000")))
    wait_until(lambda: len(journal(project)), driver)
    # The driver says only once a second which trials have a worker.
    wait_until(lambda: re.match(r"spec: \d running", project.invoke("status").stdout), driver, 60)
    os.killpg(driver.pid, signal.SIGINT)
    stdout, stderr = driver.communicate(timeout=120)
    assert (driver.returncode, stdout) == (130, "")
    assert "run the same command to resume" in stderr
    assert "Traceback" not in stderr
    assert ray_processes(project) == []
    assert "6 waiting" in project.invoke("status", "spec").stdout


def test_a_dead_workers_trial_resumes_from_its_checkpoint(project, database):
    spec = with_toy(project, LONG.replace("seeds: 6", "seeds: 1").replace("0.25", "1"))
    driver = project.start("sweep", spec, env=OFTEN)
    wait_until(lambda: stored("checkpoint.pt"), driver)
    os.kill(int(journal(project)[0][-1]), signal.SIGKILL)
    assert "1 trained" in driver.communicate()[1]
    assert [int(step) > 0 for *_, step, _ in journal(project)] == [False, True]
    assert values(project) == undisturbed(spec)


def test_trials_fail_alone_and_running_again_retries_them(project, database):
    project.write("isolated.py", "from toy import *\nclass Config(Config): reuse_process = False\n"
                  "def own(config: Config, run): train(config, run)")  # fmt: skip
    spec = with_toy(
        project,
        """
        method: toy.py:train
        variants:
          Fine: {}
          Blocked: {method: toy.py:student, fault: raise}
          Diverges: {fault: nan}
          Too large: {fault: memory}
          Crashes: {method: isolated.py:own, fault: exit, x: 0.9}
        """,
    )
    Path("broken").touch()
    counts = project.sweep(spec, code=1)
    assert [counts[name] for name in ("trials", "trained", "failed", "blocked")] == [6, 1, 4, 1]
    assert {row["variant"] for row in project.report("spec") if row["n"]} == {"Fine"}
    assert Counter(x for _, x, *_ in journal(project))["0.9"] == 4
    status = project.invoke("status", "spec").stdout
    for words in (
        'raise RuntimeError("the toy broke")',
        "Not run, since they need it: Blocked (seed 0)",
        "diverged: val_score is nan",
        "out of memory, even alone",
        "exit code 7, 4 times",
    ):
        assert words in status
    Path("broken").unlink()
    counts = drive(spec).counts
    assert (counts.reused, counts.trained, sync()) == (1, 5, [])
    assert_mirrors(load_snapshot(Store("runs"), "spec"))


def test_a_pack_that_runs_out_of_memory_is_halved_and_a_damaged_trial_retrained(project, database):
    spec = with_toy(project, "{method: toy.py:train, config: {stack: true}, seeds: 16}")
    Path("small memory").touch()
    assert (drive(spec).counts.trained, sync()) == (16, [])
    assert Counter(size for (size,) in journal(project, "pack")) == {
        "16": 1,
        "8": 2,
        "4": 4,
        "2": 8,
    }
    os.truncate(stored("*-curve.parquet")[0], 50)
    assert (drive(spec).counts.trained, sync()) == (1, [])
    assert values(project) == undisturbed(spec)
    assert_mirrors(load_snapshot(Store("runs"), "spec"))


def test_two_drivers_on_one_store_train_no_trial_twice(project, database):
    spec = with_toy(project, LONG.replace("seeds: 6", "seeds: 12").replace("stateful: true", ""))
    drivers = [project.start("sweep", spec) for _ in range(2)]
    tables = [driver.communicate()[0] for driver in drivers]
    assert [driver.returncode for driver in drivers] == [0, 0]
    assert sorted(int(seed) for _, _, seed, _, _ in journal(project)) == list(range(12))
    assert tables[0] == tables[1]
    assert_mirrors(load_snapshot(Store("runs"), "spec"))


@pytest.fixture
def small_disk(project):
    Path("runs").mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "small", "runs"])
    if mounted.returncode:
        pytest.skip("mounting a small disk needs root")
    yield
    subprocess.run(["umount", "--lazy", project.folder / "runs"], check=True)


def test_a_full_disk_is_named_and_spoils_no_result(project, small_disk):
    spec = with_toy(project, LONG.replace("stateful: true", ""))
    driver = project.start("sweep", spec)
    wait_until(lambda: stored("result.json"), driver)
    while driver.poll() is None:  # whatever the sweep frees is taken too
        with suppress(OSError), Path("runs/filler").open("ab", buffering=0) as filler:
            while filler.write(bytes(4096)):
                pass
        time.sleep(0.01)
    stderr = driver.communicate()[1]
    assert driver.returncode == 1
    assert "is full. Finished results are whole" in stderr
    assert "Traceback" not in stderr
    finished = len(load_snapshot(Store("runs"), "spec").results)
    assert 0 < finished == len(stored("result.json"))
    Path("runs/filler").unlink()
    assert drive(spec, cpus=2).counts.reused == finished
    assert values(project) == undisturbed(spec)
