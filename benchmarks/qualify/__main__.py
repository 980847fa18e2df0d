"""Checks a GPU machine in stages of under ten minutes, and writes what it measured to a file.

python -m benchmarks.qualify [STAGE...] [--carried FOLDER] [--output FILE]
"""

import argparse
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.qualify.carry import install_wheels
from benchmarks.qualify.stage import Bench, run_stage

STAGES = ("sharing", "methods", "images", "video", "packs", "market")
"""The others leave this process on the GPU, which `sharing` needs to itself."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.qualify", description=__doc__)
    parser.add_argument("stages", nargs="*", help=f"any of {', '.join(STAGES)}; all by default")
    parser.add_argument("--carried", type=Path, help="what benchmarks.qualify.carry wrote")
    parser.add_argument("--output", type=Path, default=Path("qualify.json"))
    parser.add_argument(
        "--rehearse", choices=("cpu", "stand-in"), help="run toy sizes, without a GPU"
    )
    options = parser.parse_args()
    if unknown := set(options.stages) - set(STAGES):
        parser.error(f"no such stage: {', '.join(sorted(unknown))}. Known: {', '.join(STAGES)}.")
    with tempfile.TemporaryDirectory() as scratch:
        if options.carried:
            install_wheels(options.carried, Path(scratch, "site"))
        import torch

        if options.rehearse == "stand-in":
            import_module("tests.gpu.standin").install()
        elif not options.rehearse and not torch.cuda.is_available():
            parser.error("torch finds no GPU. `--rehearse cpu` runs the same code at toy sizes.")
        bench = Bench(options.rehearse, Path(scratch), options.carried)
        passed = [
            run_stage(name, _checks(name), bench, options.output)
            for name in STAGES
            if name in (options.stages or STAGES)
        ]
    sys.exit(not all(passed))


def _checks(stage: str):
    # Imported late: they need the carried wheels.
    from benchmarks.qualify import market, methods, packs, reid, sharing

    return {
        "sharing": sharing.checks,
        "methods": methods.checks,
        "images": reid.image_checks,
        "video": reid.video_checks,
        "packs": packs.checks,
        "market": market.checks,
    }[stage]


if __name__ == "__main__":
    main()
