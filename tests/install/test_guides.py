"""The README, the tutorial and the guides: each spec is planned, each command run or parsed."""

import json
import re
import shlex
import subprocess
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from engine.api.starter import init
from engine.cluster.place import choose_place
from tests.commands import COMMANDS
from tests.conftest import ROOT
from tests.driver import plan_of
from tests.install.manual import FOLLOWED, blocks, commands, file_name, follow, name_of

README, TUTORIAL = FOLLOWED[:2]
RECIPES = sorted(file.relative_to(ROOT) for file in ROOT.glob("examples/recipes/*.yaml"))


def each_page_with(language, *, but=()):
    pages = [page for page in FOLLOWED if blocks(page, language) and page not in but]
    return pytest.mark.parametrize("page", pages, ids=name_of)


@each_page_with("yaml")
def test_every_spec_plans(project, page):
    list(commands(project, page))
    for _, block in blocks(page, "yaml"):
        file = project.write(file_name(block), block)
        if "provider:" in block:
            assert choose_place(False, file).slurm
        else:
            assert plan_of(file).cells


@each_page_with("console")
def test_commands_for_a_cluster_parse_and_their_sweeps_plan(project, page):
    for program, *words in commands(project, page, "console"):
        if program == "ssh":
            program, *words = shlex.split(words[-1].partition(".venv/bin/")[2])
        if program == "engine":
            verb = next(verb for n in (3, 2, 1) if (verb := tuple(words[:n])) in COMMANDS)
            given = COMMANDS[verb].make_context("engine", words[len(verb) :]).params
            if verb == ("sweep",):
                wheres = [f"--where={where}" for where in given["where"] or ()]
                assert " cells × " in project.invoke(*words[:2], *wheres, "--dry-run").stdout
        elif program == "ray":
            schema = json.loads(files("ray.autoscaler").joinpath("ray-schema.json").read_text())
            jsonschema.validate(YAML(typ="safe").load(Path(words[1])), schema)
        elif program == "make":
            subprocess.run(["make", "--dry-run", *words], cwd=ROOT, check=True)
        else:
            assert [program, *words] == [".", ".venv/bin/activate"]


@pytest.mark.slow
@each_page_with("sh", but=(README, TUTORIAL))
def test_a_guide_runs_and_prints_what_it_shows(project, page):
    printed = "".join(step.stdout + step.stderr for step in follow(project, page))
    shown = [text for _, text in blocks(page, "text") if not text.startswith("error:")]
    for line in "".join(shown).splitlines():
        assert without_numbers(line) in without_numbers(printed)
    assert printed and "Warning" not in printed.replace("Warning: the search", "")


def without_numbers(text):
    """Fewer seeds, or another processor, give others."""
    return re.sub(r"[-+]?\d[\d.]*(e-\d+)?", "0", text)


@pytest.mark.slow
def test_the_readme_shows_the_shipped_example_and_its_table(project):
    (_, spec), (_, table) = blocks(README, "yaml", "text")
    shipped = (ROOT / file_name(spec)).read_text()
    assert spec.partition("\n")[2] == shipped.partition("\n")[2]
    ((_, *words),) = commands(project, README, "sh")
    printed = project.invoke(*words, "--inline").stdout
    for line in table.replace("…", "").splitlines():
        assert line in printed


@pytest.mark.slow
def test_the_tutorial(project):
    done = follow(project, TUTORIAL)
    assert any("2 trained, 4 reused" in step.stderr for step in done)
    assert "Test accuracy" in Path("table.tex").read_text()
    assert "faint_acc" in done[-2].stdout and Path("paper.zip").exists()


@pytest.mark.slow
@pytest.mark.parametrize("recipe", RECIPES, ids=lambda file: file.stem)
def test_a_recipe_runs(project, recipe):
    init(Path())
    done = project.invoke("sweep", recipe, "--inline", "--set=seeds=1")
    assert "2 trained" in done.stderr
    assert "Warning" not in done.stdout
    assert re.search(r"test.acc", done.stdout)
