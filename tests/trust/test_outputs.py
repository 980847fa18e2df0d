"""What trials leave behind is their own output, and another method's input."""

import shutil
import subprocess
from pathlib import Path

import pytest

from engine.store import Store
from tests.driver import drive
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


def test_files_that_another_method_has_left_count_in_a_listing(project):
    prepare_with(project, "os.makedirs('preds', exist_ok=True); open(f'preds/{run.seed}', 'w')")
    write_method(project, "run.report({'v': len(os.listdir('preds'))})")
    for seeds in (1, 3):
        drive("prepare.yaml", sets=[f"seeds={seeds}"])
        assert scores() == [seeds]


def test_a_leftover_is_the_same_for_all_trials_and_a_landed_one_is_warned_of(project):
    project.write(".gitignore", "*.pt")
    project.write("best.pt", "0")
    body = """
    best = max(config.x, float(Path("best.pt").read_text()))
    Path("best.pt").write_text(str(best))
    run.report({"v": best})
    """
    write_method(project, body, spec="grid: {x: [90, 50]}")
    assert scores() == [90, 50]
    write_method(project, body, spec="grid: {x: [90, 50, 10]}")
    told = said(project)
    assert "Already finished: 2" in told
    assert "best.pt, which an earlier trial left in the launch folder" in told


@pytest.mark.parametrize(
    "made",
    [
        "os.path.exists('out') or os.makedirs('out'); folder = 'out'",
        "os.makedirs(folder := f'out/day/{time.time_ns()}')",
        "os.makedirs('out', exist_ok=True); os.mkdir(folder := f'out/v{len(os.listdir(\"out\"))}')",
    ],
)
def test_a_folder_of_outputs_retrains_nothing_whether_it_stays_or_goes(project, made):
    body = f"{made}\nPath(folder, str(run.seed)).touch()\nrun.report({{'v': run.seed}})"
    write_method(project, body, spec="seeds: 2")
    assert "Warning" not in said(project)
    assert drive("spec.yaml", sets=["seeds=3"]).counts.trained == 1
    shutil.rmtree("out")
    assert drive("spec.yaml", sets=["seeds=3"]).counts.trained == 0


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


def test_rows_under_a_header_that_each_trial_wrote_all_land(project):
    body = """
    os.path.exists("rows.txt") or Path("rows.txt").write_text("head\\n")
    print(run.seed, file=open("rows.txt", "a"), flush=True)
    run.report({"v": run.seed})
    """
    write_method(project, body, spec="seeds: 3")
    drive("spec.yaml")
    assert Path("rows.txt").read_text().split() == ["head", "0", "1", "2"]


def test_a_large_ignored_folder_is_walked_whole_and_a_walk_from_above_is_warned_of(
    project, monkeypatch
):
    monkeypatch.setattr("engine.plan.survey.MOST_UNSTORED", 10)
    project.write(".gitignore", "images/")
    for number in range(20):
        project.write(f"images/{number % 5}/{number}.jpg", "")
    write_method(project, "run.report({'v': len([*Path('images').rglob('*.jpg')])})")
    assert (scores(), drive("spec.yaml").snapshot.sweep.doubts) == ([20], [])
    for walk in ("os.walk('.')", "Path().rglob('*.jpg')"):
        write_method(project, f"run.report({{'v': len([*{walk}])}})")
        assert f"passed over {project.folder}/images" in said(project)


def test_a_native_read_in_the_data_root_gets_the_note(project):
    project.write("data/a.bin", "1")
    write_method(
        project, "import pyarrow; run.report({'v': int(pyarrow.OSFile('data/a.bin').read())})"
    )
    drive("spec.yaml")
    project.write("data/a.bin", "22")
    assert "data/a.bin changed after 1 trial with no recorded read" in said(project)


def test_a_users_file_in_the_stores_folder_counts(project):
    write_method(project, "run.report({'v': int(Path('runs/old/best').resolve().read_text())})")
    Store("runs").create()
    for value in (1, 22):
        project.write("runs/old/best", str(value))
        assert scores() == [value]


def test_a_package_named_data_is_in_the_snapshot(project):
    project.write("data/loader.py", "V = 1")
    body = """
    from data.loader import V
    os.system("echo V = 22 > $TEST_PROJECT/data/loader.py")
    run.report({"v": V})
    """
    write_method(project, body, spec="seeds: 2")
    assert flat(drive("spec.yaml")) == [1, 1]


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
