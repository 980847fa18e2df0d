"""How long each verb takes on a small store and a large one, as a Markdown table.

python -m benchmarks.verbs [--trials 10 10000] [--repeats 3] [--checkout ../before]
"""

import argparse
import compileall
import os
import sys
from pathlib import Path
from statistics import median

from benchmarks.commands import ROOT, folder_with, timed

METHOD = """
import engine

class Config(engine.Config):
    version = 1
    reuse_process = True
    x: int = 0
    gain: float = 0

def train(config: Config, run):
    run.report({"val_score": config.x + run.seed, "test_score": (run.seed + config.gain) ** 2})
"""
SEEDS = 5
VARIANTS = {"plain": {}, "changed": {"gain": 1}}
COMMANDS = (
    "--help",
    "status spec",
    "report spec",
    "best spec --over x",
    "explain spec",
    "sweep spec.yaml",
)
CALLS = ('report("spec")', 'best("spec", over="x")', 'sweep("spec.yaml")')


def seconds_on(trials: int, repeats: int, checkout: Path) -> dict[str, float]:
    """Each is a new process, and so includes Python's start and the imports."""
    grid = {"x": list(range(trials // SEEDS // len(VARIANTS)))}
    spec = {"method": "nothing.py:train", "maximize": "val_score", "seeds": SEEDS}
    files = {"spec.yaml": spec | {"variants": VARIANTS, "grid": grid}, "nothing.py": METHOD}
    verbs = {f"engine {words}": ("engine", *words.split()) for words in COMMANDS}
    for number, call in enumerate(CALLS):
        files[f"call{number}.py"] = f"import engine\nengine.{call}\n"
        verbs[f"engine.{call}"] = (f"call{number}",)
    with folder_with(files) as folder:
        first = timed(folder, "engine", "sweep", "spec.yaml", "--inline", checkout=checkout)
        print(
            f"{trials:,} trials were swept in {first.seconds:.1f} s with "
            f"{first.peak_megabytes:.0f} MB",
            file=sys.stderr,
        )
        turns = [
            {
                verb: timed(folder, *words, checkout=checkout).seconds
                for verb, words in verbs.items()
            }
            for _ in range(repeats)
        ]
    return {verb: median(turn[verb] for turn in turns) for verb in verbs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, nargs="+", default=[10, 10_000])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--checkout", type=Path, default=ROOT, help="another version to time")
    options = parser.parse_args()
    checkout = options.checkout.resolve()
    compileall.compile_dir(checkout / "engine", quiet=1)
    with folder_with({}) as cache:  # a sweep reads the list of all that trials wrote on the machine
        os.environ["XDG_CACHE_HOME"] = str(cache)
        columns = [seconds_on(trials, options.repeats, checkout) for trials in options.trials]
    print("| Verb |", " | ".join(f"{trials:,} trials" for trials in options.trials), "|")
    print("|---|" + "--:|" * len(columns))
    for verb in columns[0]:
        print(f"| `{verb}` |", " | ".join(f"{column[verb]:.2f} s" for column in columns), "|")
    print(f"load {os.getloadavg()[0]:.1f}", file=sys.stderr)


if __name__ == "__main__":
    main()
