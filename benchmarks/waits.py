"""How long a user waits: for the demos, for Ctrl-C, and against the plan's own estimate.

python -m benchmarks.waits [demos] [interrupt] [estimate]
"""

import argparse
import os
import signal
import subprocess
import sys
import time

from benchmarks.commands import ROOT, folder_with, timed

TEACHERS, TABLE3 = (str(ROOT / f"ablations/{name}.yaml") for name in ("single_teacher", "table3"))


def demos() -> None:
    with folder_with({}) as folder:
        for occasion in ("first", "again"):
            commands = [("sweep", spec, "--profile", "demo") for spec in (TEACHERS, TABLE3)]
            seconds = sum(timed(folder, "engine", *words).seconds for words in commands)
            print(f"Both demos, {occasion}: {seconds:.1f} s", flush=True)


def interrupt() -> None:
    """While Ray starts, while workers start, and while they train."""
    for delay in (3, 9, 20):
        with folder_with({}) as folder:
            command = [sys.executable, "-m", "engine", "sweep", TEACHERS]
            driver = subprocess.Popen(
                command, cwd=folder, stderr=subprocess.DEVNULL, start_new_session=True
            )
            time.sleep(delay)
            began = time.perf_counter()
            os.killpg(driver.pid, signal.SIGINT)
            code = driver.wait()
            print(
                f"Ctrl-C after {delay} s: exit {code} in {time.perf_counter() - began:.1f} s",
                flush=True,
            )


def estimate() -> None:
    for name, spec in (("single_teacher", TEACHERS), ("table3", TABLE3)):
        with folder_with({}) as folder:
            command = ("sweep", spec, "--profile", "demo", "--json", "--set")
            timed(folder, "engine", *command, "seeds=1")
            more = timed(folder, "engine", *command, "seeds=5")
            expected = more.json()["estimate"]["wall_seconds"]
            print(
                f"{name}, four more seeds: estimated {expected:.0f} s, took {more.seconds:.0f} s "
                f"({expected / more.seconds - 1:+.0%})",
                flush=True,
            )


def main() -> None:
    parts = {part.__name__: part for part in (demos, interrupt, estimate)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job's is ignored
    for name in parser.parse_args().parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
