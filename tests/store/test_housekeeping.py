from pathlib import Path

import pytest

import engine
from engine.api.housekeeping import clean, remove_sweep
from engine.store import Store
from engine.store.claims import driving
from engine.store.trials import Damaged
from tests.driver import drive, with_toy


def yes(sentence):
    return True


def trials():
    return {folder.name for folder in Path("runs/trials").iterdir()}


@pytest.fixture
def two(project):
    """The students' sweep needs, upstream, two of the teachers' three trials."""
    teachers = drive(with_toy(project, "{method: toy.py:train, seeds: 3}", "teachers.yaml"))
    students = drive(with_toy(project, "{method: toy.py:student, seeds: 2}", "students.yaml"))
    return set(teachers.snapshot.results), set(students.snapshot.results)


def test_remove_shows_what_would_go_and_spares_what_another_sweep_uses(project, two):
    teachers, students = two
    shown = project.invoke("store", "show").stdout
    assert "5 trials" in shown and "students" in shown
    asked = project.invoke("store", "remove", "teachers")
    assert "the sweep teachers, with 1 trial" in asked.stderr and "2 more trials" in asked.stderr
    assert trials() == teachers | students
    project.invoke("store", "remove", "teachers.yaml", "--yes")
    assert trials() == students
    assert drive("students.yaml").counts.trained == 0
    with pytest.raises(engine.InputError, match="no sweep 'teachers'"):
        engine.report("teachers")


def test_earlier_revisions_go_only_on_request_and_only_ones_own(project, monkeypatch, two):
    store, before = Store("runs"), trials()
    now = drive(with_toy(project, "{method: toy.py:train, config: {x: 1}}", "teachers.yaml"))
    store.write(f"trials/{'0' * 32}/checkpoint.pt", b"left over")
    clean(store, False, yes)
    assert trials() == before | set(now.snapshot.results)
    with monkeypatch.context() as patch:
        patch.setenv("ENGINE_OWNER", "another")
        assert clean(store, True, yes) == "There is nothing to remove."
        with pytest.raises(engine.InputError, match="belongs to"):
            remove_sweep(store, "teachers", yes)
    clean(store, True, yes)
    assert trials() == two[1] | set(now.snapshot.results)
    assert len(list(Path("runs/sweeps/teachers/revisions").iterdir())) == 1


def test_nothing_goes_while_it_might_be_in_use(project, two):
    store, before = Store("runs"), trials()
    with driving(store, "new"), pytest.raises(engine.InputError, match="new is running"):
        remove_sweep(store, "teachers", yes)

    def meanwhile(sentence):
        return drive("teachers.yaml", sets=["name=copy"])

    with pytest.raises(engine.InputError, match="changed meanwhile"):
        remove_sweep(store, "teachers", meanwhile)
    Path("runs/sweeps/students/sweep.json").write_text("{")
    with pytest.raises(Damaged):
        clean(store, False, yes)
    assert trials() == before


@pytest.mark.parametrize("name", ["..", "../../out", "/tmp/out", "a\\\\b", ".", "%2E"])
def test_no_name_leads_out_of_the_store(project, name):
    spec = with_toy(project, f'{{method: toy.py:train, name: "{name}", variants: {{"../v": }}}}')
    sweep = drive(spec, "deep/in/runs").snapshot.sweep
    assert [path.name for path in Path("deep").glob("*/*")] == ["runs"]
    assert len(list(Path("deep/in/runs/sweeps").glob("*/sweep.json"))) == 1
    remove_sweep(Store("deep/in/runs"), sweep.name, yes)
    left = {path.name for path in Path("deep").rglob("*") if path.is_file()}
    assert left == {".gitignore", "engine-store.json", "pace.json"}
