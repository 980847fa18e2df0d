"""Makes the README's table and figure from the real skeletons.

python -m benchmarks.readme
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
TABLE = ("ablations/jocot_plus.yaml", "--profile=demo", "--set=seeds=[100, 101, 102, 103, 104]")
FIGURE = ("ablations/single_teacher.yaml", "--profile=poses", "--set=grid.noise.type=[symmetric]")


def engine(*words: str) -> str:
    command = [sys.executable, "-m", "engine", *words, "--local"]
    return subprocess.check_output(command, cwd=ROOT, encoding="utf-8")


def main() -> None:
    engine("sweep", *TABLE)
    engine("sweep", *FIGURE)
    with tempfile.TemporaryDirectory() as figures:
        engine("report", *FIGURE, f"--figures={figures}")
        shutil.copy(Path(figures, "trend-test_accuracy.png"), ROOT / "docs/accuracy.png")
    table = engine("report", *TABLE, "--format=md").partition("\n\n**")[0]
    readme = ROOT / "README.md"
    before, _, after = re.split(r"<!-- (?:table|end) -->", readme.read_text("utf-8"))
    readme.write_text(f"{before}<!-- table -->\n{table}\n<!-- end -->{after}", "utf-8")


if __name__ == "__main__":
    main()
