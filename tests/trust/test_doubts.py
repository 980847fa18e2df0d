"""Where a trial cannot do as it would by hand, the sweep stops, and each answer works."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from engine.store import Store
from engine.store.sweeps import load_snapshot
from tests.driver import drive
from tests.trust.own import answer, asked, outside, said, scores, write_command

RESUMES = """
import os
done = int(open("out/last").read()) if os.path.exists("out/last") else 0
os.makedirs("out", exist_ok=True)
{save}
print("v:", done)
"""
SAVES = [
    'open("out/last", "w").write("9")',
    'open("t", "w").write("9"); os.replace("t", "out/last")',
]
CACHES = "test -e data/cache || echo $1 > data/cache; echo v: `cat data/cache`"


@pytest.fixture(params=["guarded", "unguarded"])
def kernel(request, project, monkeypatch):
    monkeypatch.setenv("ENGINE_GUARD", "on" if request.param == "guarded" else "off")
    return request.param == "guarded"


@pytest.fixture
def large(project, monkeypatch):
    """An ignored folder that is too large to copy."""
    monkeypatch.setattr("engine.project.survey.MOST_UNSTORED", 10)
    project.write(".gitignore", "outputs/")
    for number in range(20):
        project.write(f"outputs/{number % 5}/{number}.jpg", "")
    return project.write("outputs/best.txt", "mine")


@pytest.mark.slow
@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize(("key", "values"), [("private", [0, 0]), ("include", [2, 2])])
def test_a_leftover_checkpoint_is_asked_about(project, kernel, save, key, values):
    leftover = project.write("out/last", "2")
    write_command(
        project, "python run.py", RESUMES.format(save=save), "seeds: 2\nproject: {root: .}"
    )
    doubt = asked(project)
    assert "wrote out/last, which was there before" in doubt and "{root: " in doubt
    assert not load_snapshot(Store("runs"), "spec").results
    answer(doubt, key)
    assert (scores(), leftover.read_text()) == (values, "2")
    assert drive("spec.yaml").counts.trained == 0


@pytest.mark.parametrize("taken_away", ["{private: [out/last]}", "{private: [out]}", None])
def test_results_from_a_checkpoint_do_not_outlast_it(project, taken_away):
    leftover, script = project.write("out/last", "2"), RESUMES.format(save=SAVES[0])
    write_command(project, "python run.py", script, "seeds: 2\nproject: {include: [out/last]}")
    assert scores() == [2, 2]
    if not taken_away:
        leftover.unlink()
    write_command(project, "python run.py", script, f"seeds: 2\nproject: {taken_away or {}}")
    assert scores() == [0, 0]


def test_a_leftover_that_is_only_replaced_needs_no_answer(project):
    leftover = project.write("best.pt", "7")
    write_command(
        project, "sh run.sh {seed}", "echo $1 > best.pt; echo v: `cat best.pt`", "seeds: 2"
    )
    assert (scores(), leftover.read_text()) == ([0, 1], "7")


def test_a_log_that_is_only_added_to_needs_no_answer(project, kernel):
    log = project.write("all.log", "old\n")
    write_command(project, "sh run.sh", "echo new >> all.log; touch b c; echo v: 1", "seeds: 2")
    assert (scores(), log.read_text()) == ([1, 1], "old\n")


def test_a_leftover_outside_the_project_is_spared(project):
    leftover = project.write(outside(project) / "out/last", "2")
    script = f"import os; os.chdir('{outside(project)}')" + RESUMES.format(save=SAVES[0])
    write_command(project, "python run.py", script)
    assert f"read and then wrote {leftover}" in asked(project)
    assert leftover.read_text() == "2"


@pytest.mark.parametrize(("key", "values"), [("private", [1, 2]), ("shared", [1, 1])])
def test_a_cache_from_an_earlier_sweep_is_asked_about(project, key, values):
    project.write("data/raw", "")
    write_command(project, "sh run.sh {x}", CACHES, "variants: {A: {x: 1}, B: {x: 2}}")
    drive("spec.yaml", where=["variant=A"])
    doubt = asked(project)
    assert "read data/cache, which another trial wrote" in doubt
    answer(doubt, key)
    assert (scores(), drive("spec.yaml").counts.trained) == (values, 0)
    if key == "shared":  # and the answer is taken back
        write_command(project, "sh run.sh {x}", CACHES, "variants: {A: {x: 1}, B: {x: 2}}")
        assert "another trial wrote" in asked(project)


@pytest.mark.slow
@pytest.mark.parametrize(
    "write",
    [
        "echo $1 > outputs/best.txt",
        "cd outputs; rm best.txt; echo $1 > best.txt; cd ..",
        "echo $1 > new; mv new outputs/best.txt",
        "truncate -s 0 outputs/best.txt; echo $1 >> outputs/best.txt",
    ],
)
def test_a_folder_too_large_to_copy_is_not_written(project, large, write):
    script = f"{write}; echo v: `cat outputs/best.txt`"
    write_command(project, "sh run.sh {x}", script, "grid: {x: [1, 2]}")
    doubt = asked(project)
    assert "outputs is too large to copy" in doubt
    answer(doubt, "private")
    assert (scores(), large.read_text()) == ([1, 2], "mine")


def test_without_the_kernel_such_a_folder_is_copied_or_asked_about(project, large, monkeypatch):
    monkeypatch.setenv("ENGINE_GUARD", "off")
    write_command(
        project, "sh run.sh", "echo 1 > outputs/best.txt; echo v: `find . -name '*.jpg' | wc -l`"
    )
    assert (scores(), large.read_text()) == ([20], "mine")
    monkeypatch.setattr("engine.sandbox.folder.MOST_COPIED", (10, 10**9))
    assert "the kernel cannot keep trials from writing to it" in asked(project, "--rerun")


@pytest.mark.slow
@pytest.mark.parametrize(
    "walk",
    [
        "pathlib.Path().rglob('*.jpg')",
        "glob.glob('**/*.jpg', recursive=True)",
        "(n for _, _, names in os.walk('.') for n in names if n.endswith('jpg'))",
        "os.popen('find -L . -name *.jpg')",
    ],
)
def test_a_walk_finds_what_it_finds_by_hand(project, large, walk):
    project.write("data/one.jpg", "")
    write_command(
        project, "python run.py", f"import glob, os, pathlib; print('v:', len([*{walk}]))"
    )
    assert scores() == [21]
    project.write("outputs/3/new.jpg", "")
    assert scores() == [22]


@pytest.mark.slow
@pytest.mark.parametrize(
    "count",
    [
        "find outputs -maxdepth 2 -name '*.jpg'",
        "tar c . | tar t | grep jpg",
        "cp -r outputs copy; rm copy/best.txt; ls copy/*/*",
    ],
)
def test_other_programs_walk_as_by_hand_or_are_stopped(project, large, count):
    write_command(project, "sh run.sh", f"echo v: `{count} | wc -l`", "seeds: 2")
    assert (scores(), large.read_text()) == ([20, 20], "mine")
    assert "would not go into it" in asked(project, "--set", "project.shared=[outputs]", "--rerun")


def test_a_repository_above_the_root_is_not_changed(project, monkeypatch):
    project.write("lab/run.sh", "git status > /dev/null; git tag tried; echo v: 1")
    project.write("lab/spec.yaml", "command: sh run.sh\nproject: {root: .}")
    subprocess.run(
        "git init -q; git -c user.name=a -c user.email=a@b.c commit -qm a --allow-empty",
        shell=True,
        check=True,
    )
    monkeypatch.chdir("lab")
    Path("spec.yaml").write_text(
        f"command: sh run.sh\n{re.search('project: {.*}', asked(project))[0]}"
    )
    assert (scores(), subprocess.check_output(["git", "tag"])) == ([1], b"")


def test_files_behind_a_link_of_the_project_are_spared(project):
    mine = project.write(outside(project) / "scratch/best.pt", "mine")
    Path("outputs").symlink_to(mine.parent)
    write_command(project, "sh run.sh", "rm -rf outputs/*; touch outputs/new; echo v: 1")
    answer(asked(project), "private")
    assert (scores(), [*mine.parent.iterdir()]) == ([1], [mine])


@pytest.mark.parametrize(
    "script",
    [
        "test -e $F/done && echo v: 0 || echo v: 1; test -e $F/done || touch $F/done",
        "test -e $F/tmp_cache || echo 1 > $F/tmp_cache; echo v: `cat $F/tmp_cache`",
    ],
)
def test_what_a_finished_trial_left_elsewhere_is_asked_about(project, script):
    write_command(project, "sh run.sh", f"F={outside(project)}; {script}", "seeds: 2")
    assert "which another trial wrote" in asked(project, env={"TMPDIR": str(outside(project))})


def test_a_private_file_is_not_read_by_its_full_path(project):
    project.write("ckpt/last", "9")
    write_command(
        project, "sh run.sh", "echo v: `cat $TEST_PROJECT/ckpt/last`", "project: {private: ckpt}"
    )
    assert "by its full path" in asked(project)


@pytest.mark.parametrize(
    "write", ["echo new > $TEST_PROJECT/best.pt", "echo new > data/../best.pt", "rm data/raw"]
)
def test_no_way_round_the_copy_loses_a_file(project, write):
    mine = [project.write(name, "mine") for name in ("best.pt", "data/raw")]
    write_command(project, "sh run.sh", f"{write}; echo v: 1")
    assert "It is unharmed" in asked(project)
    assert [file.read_text() for file in mine] == ["mine"] * 2


def test_a_large_files_mode_and_time_are_its_own(project):
    mine = project.write("last.pt", "o" * 3_000_000)
    before = mine.stat()
    write_command(project, "sh run.sh", "chmod 400 last.pt; touch -d 2001-01-01 last.pt; echo v: 1")
    assert scores() == [1]
    assert (mine.stat().st_mode, mine.stat().st_mtime_ns) == (before.st_mode, before.st_mtime_ns)


def test_a_database_in_the_data_root_can_be_queried(project):
    Path("data").mkdir()
    sqlite3.connect("data/a.db", isolation_level=None).execute("create table t as select 4").close()
    query = "sqlite3.connect('data/a.db').execute('select * from t').fetchone()[0]"
    write_command(project, "python run.py", f"import sqlite3; print('v:', {query})")
    assert scores() == [4]


@pytest.mark.slow
@pytest.mark.skipif(os.getuid() != 0, reason="only root can make a setuid program")
@pytest.mark.parametrize("is_root", [True, False])
def test_a_setuid_program_works(project, is_root):
    program = shutil.copy(shutil.which("id"), project.write(outside(project) / "id", ""))
    os.chown(program, 65534, -1)
    program.chmod(0o4755)
    write_command(project, "sh run.sh", f"echo v: `{program} -u`")
    if is_root:
        said(project)
    else:  # without this capability, a filter needs no_new_privs
        words = ["setpriv", "--bounding-set=-sys_admin", sys.executable, "-P", "-m", "engine"]
        subprocess.run([*words, "sweep", "spec.yaml", "--inline"], check=True)
    assert scores() == [65534]
    project.write("README.md", "New")
    assert ("they run id, which cannot work under it" in said(project, "--dry-run")) != is_root


@pytest.mark.slow
@pytest.mark.parametrize("order", [("model.pt", "state.json"), ("state.json", "model.pt")])
def test_a_checkpoint_of_two_files_is_stored_whole(project, monkeypatch, order):
    monkeypatch.setenv("ENGINE_CHECKPOINT_SECONDS", "0")
    script = f"""
    import os, sys, time
    from pathlib import Path
    first, second = map(Path, {order})
    resumed = "state.json" in sys.argv
    updates, done = (int(first.read_text()), int(second.read_text())) if resumed else (0, 0)
    for epoch in range(done, 5):
        first.write_text(str(updates := updates + 1))
        time.sleep(4 * (epoch == 2 and not resumed))
        second.write_text(str(epoch + 1))
        if epoch == 2 and not resumed:
            os.kill(os.getpid(), 9)
    print("v:", updates, "done:", done)
    """
    write_command(project, "python run.py", script, "resume: state.json")
    assert scores() == [5]
    assert scores("done")[0] > 0


def test_a_private_path_must_lie_in_the_project(project):
    write_command(project, "sh run.sh", "echo v: 1", "project: {private: [../out]}")
    assert "spec.yaml:2" in asked(project)
