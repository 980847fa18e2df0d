"""The guides that begin with a script, followed as a reader would."""

import re
import shlex
from pathlib import Path

import pytest

from engine.api.starter import init
from tests.conftest import ROOT
from tests.driver import plan_of

README, RECIPES, TUTORIAL = (
    (ROOT / page).read_text() for page in ("README.md", "docs/recipes.md", "docs/tutorial.md")
)
EACH_RECIPE = {part.partition("\n")[0]: part for part in RECIPES.split("\n## ")[1:-1]}
"""The last section is of public projects."""


def follow(project, text, *sets):
    """Saves each block that starts with a file's name, and runs the `sh` blocks."""
    init(Path())
    done = []
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text):
        if named := re.match(r"# (\S+\.(yaml|py))\n", block):
            project.write(named[1], block)
        for line in block.splitlines() if language == "sh" else ():
            program, *words = shlex.split(line, comments=True)
            assert program == "engine"
            if words[0] == "sweep":
                has_search = "search:" in Path(words[1]).read_text()
                own = [*sets, *["search.trials=1"] * has_search]
                words += ["--inline", *(f"--set={assignment}" for assignment in own)]
            done.append(project.invoke(*words))
    return done


def test_the_readme_shows_the_example_as_it_is_shipped():
    for name in ("digits.py", "digits.yaml"):
        text = (ROOT / "examples" / name).read_text()
        assert re.sub("^# yaml-language-server.*\n", "", text) in README


@pytest.mark.parametrize("name", EACH_RECIPE)
def test_a_recipe_plans(project, name):
    init(Path())
    spec = project.write("spec.yaml", re.findall(r"(?s)```yaml\n(.*?)```", EACH_RECIPE[name])[0])
    plan = plan_of(spec)
    plan.check()
    assert len(plan.ledger.missing()) == 6


@pytest.mark.slow
@pytest.mark.parametrize("name", EACH_RECIPE)
def test_a_recipe_runs(project, name):
    (done,) = follow(project, EACH_RECIPE[name], "seeds=1")
    assert "2 trained" in done.stderr
    assert "Warning" not in done.stdout
    assert re.search(r"test.acc", done.stdout)


@pytest.mark.slow
def test_the_tutorial(project):
    done = follow(project, TUTORIAL, "seeds=2")
    assert any("2 trained, 4 reused" in step.stderr for step in done)
    assert "Test accuracy" in Path("table.tex").read_text()
    assert "faint_acc" in done[-2].stdout and Path("paper.zip").exists()
