import difflib
import runpy
from collections import Counter
from statistics import fmean

import pytest
import torch

from tests.conftest import ROOT
from tests.driver import TOY, drive

EXAMPLES = ROOT / "examples"


@pytest.mark.slow
def test_ten_changed_lines_make_the_script_a_method_with_the_same_results(project, capsys):
    before, after = ((EXAMPLES / f"{n}.py").read_text().splitlines() for n in ("before", "after"))
    assert sum(line[0] == "+" and len(line) > 2 for line in difflib.ndiff(before, after)) <= 10
    torch.manual_seed(0)
    runpy.run_path(str(EXAMPLES / "before.py"), run_name="__main__")
    printed = capsys.readouterr().out.splitlines()[-1]
    spec = project.write("spec.yaml", f"method: {EXAMPLES}/after.py:train")
    (result,) = drive(spec).snapshot.results.values()
    assert str(result.metrics) == printed


@pytest.mark.slow
def test_its_spec_searches_and_ablates(project):
    driven = drive(
        EXAMPLES / "spirals.yaml", sets=["seeds=2", "search.trials=3", "config.epochs=10"]
    )
    assert [len(tried) for tried in driven.suggestions().values()] == [3, 3]
    assert [fmean(values) > 50 for values in driven.values("test_accuracy").values()] == [True] * 2


@pytest.mark.slow
def test_students_share_the_teacher_that_is_a_row(project):
    driven = drive(EXAMPLES / "distil.yaml", sets=["seeds=1"])
    methods = Counter(result.method for result in driven.snapshot.results.values())
    assert methods == {"distil:train": 2, "distil:student": 2}
    assert all(values[0] > 50 for values in driven.values("test_accuracy").values())


@pytest.mark.slow
def test_another_packages_method_is_found_through_its_entry_point(project):
    project.write("site/lab_methods.py", TOY.read_text())
    project.write("site/lab-1.dist-info/METADATA", "Name: lab\nVersion: 1\n")
    project.write(
        "site/lab-1.dist-info/entry_points.txt", "[engine.methods]\narms=lab_methods:train"
    )
    project.write("spec.yaml", "{method: arms, config: {epochs: 1}}")
    env = {"PYTHONPATH": f"{project.folder}/site:{ROOT}"}
    assert "width: 1" in project.run("methods", "arms", env=env).stdout
    assert project.sweep("spec.yaml", "--dry-run", env=env)["trials"] == 1
