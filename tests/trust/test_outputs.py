"""What trials leave behind is their own output, and another method's input."""

import subprocess
from pathlib import Path

import pytest

from engine.method import InputError
from engine.store import Store
from tests.driver import drive, plan_of
from tests.trust.own import flat, outside, said, scores, write_method


def prepare_with(project, body):
    write_method(project, f"{body}\nrun.report({{'v': 1}})", file="prepare.py")
    Path("spec.yaml").rename("prepare.yaml")


def test_data_that_another_method_has_made_is_keyed(project):
    project.write("data/features/about", "")
    prepare_with(project, "Path('data/features/f').write_text(str(config.x))")
    body = "run.report({'v': float((config.data / 'f').read_text())})"
    write_method(project, body, "data: engine.DataPath = 'features'")
    for x in (1, 2):
        drive("prepare.yaml", sets=[f"config.x={x}"])
        assert scores() == [x]


@pytest.mark.parametrize(
    "made",
    [
        "os.path.exists('out') or os.makedirs('out'); folder = 'out'",
        "os.makedirs(folder := f'out/day/{time.time_ns()}')",
        "os.makedirs('out', exist_ok=True); os.mkdir(folder := f'out/v{len(os.listdir(\"out\"))}')",
    ],
)
def test_a_folder_of_outputs_retrains_nothing(project, made):
    body = f"{made}\nPath(folder, str(run.seed)).touch()\nrun.report({{'v': run.seed}})"
    write_method(project, body, spec="seeds: 2")
    assert "Warning" not in said(project)
    assert drive("spec.yaml", sets=["seeds=3"]).counts.trained == 1
    assert not Path("out").exists()


@pytest.mark.parametrize("place", ["data", "OUTSIDE"])
def test_a_listing_counts_though_the_trial_writes_in_that_folder(project, place):
    folder = place.replace("OUTSIDE", str(outside(project)))
    body = f"""
    run.report({{"v": len([*Path({folder!r}).glob("*.csv")])}})
    Path({folder!r}, f"{{run.seed}}.json").touch()
    """
    write_method(project, body, spec="seeds: 2")
    project.write(f"{folder}/a.csv", "")
    assert scores() == [1, 1]
    assert drive("spec.yaml").counts.trained == 0
    project.write(f"{folder}/b.csv", "")
    assert scores() == [2, 2]


def test_a_users_file_in_the_stores_folder_counts(project):
    write_method(project, "run.report({'v': int(Path('runs/old/best').resolve().read_text())})")
    Store("runs").create()
    for value in (1, 22):
        project.write("runs/old/best", str(value))
        assert scores() == [value]


def test_a_package_named_data_is_in_the_snapshot(project):
    project.write("data/loader.py", "V = 1\n")
    body = """
    from data.loader import V
    os.system("echo V = 22 >> $TEST_PROJECT/data/loader.py")
    run.report({"v": V})
    """
    write_method(project, body, spec="seeds: 2")
    with pytest.raises(InputError, match="would change data/loader"):
        drive("spec.yaml")
    assert "data/loader.py" in plan_of("spec.yaml").ledger.reuse.taken.snapshot.files


def test_no_link_append_or_ignored_launch_folder_stores_a_secret(project, monkeypatch):
    subprocess.run(["git", "init", "-q"], check=True)
    project.write(".gitignore", "scratch/\nkeys.yaml")
    for name in ("keys.yaml", ".env", ".private/key"):
        project.write(f"scratch/{name}", "a secret")
    Path("scratch/key.json").symlink_to(".private/key")
    write_method(project, "open('.env', 'a').write('!'); run.report({'v': 1})", file="scratch/m.py")
    monkeypatch.chdir("scratch")
    assert flat(drive("../spec.yaml")) == [1]
    stored = [file.read_bytes() for file in Path("runs").rglob("*") if file.is_file()]
    assert any(b"def train" in content for content in stored)
    assert not any(b"a secret" in content for content in stored)
