"""Makes the README's picture: its example's trials in MLflow. It needs Chromium.

python -m benchmarks.readme
"""

import tempfile
import time
from pathlib import Path

from engine.api.starter import init
from tests.browser import browser_in, engine_ui
from tests.conftest import ROOT, Project


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as profile:
        init(Path(folder))
        project = Project(Path(folder))
        project.run("sweep", "examples/digits.yaml", "--inline")
        with engine_ui(project) as (_, links), browser_in(profile) as browser:
            browser.resize(1500, 900)
            browser.open(links["Trials"])
            browser.until(browser.charts)
            time.sleep(3)  # the lines are drawn one after another
            browser.screenshot(ROOT / "docs/mlflow.png")


if __name__ == "__main__":
    main()
