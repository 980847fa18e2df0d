"""The user's files and secrets, whatever a trial or a cleaning does."""

import subprocess
import zipfile
from pathlib import Path

import pytest

from engine.store import secrets
from engine.worker.warm import WarmProcess
from tests.driver import drive
from tests.trust.own import flat, said, scores, write_method

TOKEN = "made-up-0123456789"


def files_of(folder):
    return [file for file in Path(folder).rglob("*") if file.is_file()]


def test_a_folder_of_the_users_is_not_made_a_store(project, database):
    best = project.write("runs/pretrain/best.txt", "0.9")
    write_method(project, 'run.report({"v": float(Path("runs/pretrain/best.txt").read_text())})')
    assert "1 trained" in said(project)
    assert "0.9" in project.invoke("report", "spec").stdout
    assert Path("runs/engine/engine-store.json").exists() and not Path("runs/trials").exists()
    assert "0 trained" in said(project)
    for words in (["sweep", "spec.yaml"], ["store", "clean", "--yes"]):
        assert "holds other files" in project.invoke(*words, "--storage", "runs", code=2).stderr
    assert best.read_text() == "0.9"


def test_cleaning_spares_the_users_files_in_a_stores_folder(project):
    write_method(project, 'run.report({"v": 1})')
    drive("spec.yaml")
    names = ("trials/lr_search_03/model.pt", "trials/notes.txt", "code/backup.py")
    mine = [project.write(f"runs/{name}", "mine") for name in names]
    project.invoke("store", "remove", "spec", "--yes")
    project.invoke("store", "clean", "--yes")
    assert sorted(files_of("runs/trials") + files_of("runs/code")) == sorted(
        file.relative_to(project.folder) for file in mine
    )


@pytest.mark.parametrize(
    "alias",
    [
        'os.replace("last.pt", "best.pt")',
        'os.link("last.pt", "best.pt")',
        'os.symlink("last.pt", "best.pt")',
        'os.system("mkdir a; mv last.pt a/; ln -s a/last.pt best.pt")',
    ],
)
def test_writing_a_large_file_under_another_name_spares_the_users(project, alias):
    original = project.write("last.pt", "o" * 3_000_000)
    body = f"""
    {alias}
    os.system("printf new > best.pt")
    run.report({{"v": len(Path("best.pt").read_text())}})
    """
    write_method(project, body, spec="seeds: 2\nproject: {}")
    assert (scores(), original.stat().st_size) == ([3, 3], 3_000_000)


def test_a_secret_reaches_no_stored_file_and_is_back_on_resuming(project, database, monkeypatch):
    for name, value in {
        "TOKEN": TOKEN,
        "ENGINE_TEST_BROKEN": "1",
        "ENGINE_CHECKPOINT_SECONDS": "0",
    }.items():
        monkeypatch.setenv(name, value)
    body = """
    import pickle
    if run.step == 0:
        Path("args.pkl").write_bytes(pickle.dumps({"token": os.environ["TOKEN"]}))
        run.report({"v": 0}, state={})
        run.report({"v": 0}, state={})
    assert not os.environ.get("ENGINE_TEST_BROKEN")
    run.report({"v": pickle.loads(Path("args.pkl").read_bytes()) == {"token": os.environ["TOKEN"]}})
    """
    write_method(project, body, spec="pass_env: [TOKEN]\nproject: {}")
    assert drive("spec.yaml").counts.failed == 1
    assert not [file for file in files_of("runs") if TOKEN.encode() in file.read_bytes()]
    monkeypatch.delenv("ENGINE_TEST_BROKEN")
    said(project)
    driven = drive("spec.yaml")
    (result,) = driven.snapshot.results.values()
    assert flat(driven) == [1] and result.resumed_at and [*result.kept] == ["args.pkl"]
    assert not [file for file in files_of("runs") if TOKEN.encode() in file.read_bytes()]
    project.invoke("export", "spec", "--weights", "-o", "all.zip")
    with zipfile.ZipFile("all.zip") as export:
        assert not [name for name in export.namelist() if TOKEN.encode() in export.read(name)]


def test_a_secret_is_found_wherever_a_file_is_cut_into_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(secrets, "_PART_BYTES", 7)
    for start in range(9):
        (tmp_path / "file").write_text(f"{'x' * start}{TOKEN} true")
        found = secrets._places({"A": TOKEN, "B": "true"}, tmp_path / "file")
        assert found == {"A": [(start, len(TOKEN))]}


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["fork", "call"])
def test_a_killed_warm_process_costs_one_restart(project, monkeypatch, moment):
    real, killed = getattr(WarmProcess, moment), []

    def after_a_kill(warm, *arguments, **options):
        if not killed:
            killed.append(warm._process.kill())
            warm._process.wait()
        return real(warm, *arguments, **options)

    monkeypatch.setattr(WarmProcess, moment, after_a_kill)
    write_method(project, 'run.report({"v": 1})')
    assert (scores(), len(killed)) == ([1], 1)


@pytest.mark.parametrize("place", [".", "worktree"])
def test_git_in_a_trial_sees_the_history_and_moves_nothing(project, monkeypatch, place):
    def git(words):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *words.split()]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    body = """
    before = int(Path("bonus").read_text())
    assert os.system("git checkout -q idea && git tag tried") == 0
    run.report({"v": before + int(Path("bonus").read_text())})
    """
    write_method(project, body, spec="seeds: 3\nproject: {}")
    project.write(".gitignore", "runs\nworktree")
    project.write("bonus", "10")
    for words in ("init -b main", "add .", "commit -m base", "checkout -b idea"):
        git(words)
    project.write("bonus", "5")
    for words in ("commit -am idea", "checkout main", "worktree add worktree"):
        git(words)
    monkeypatch.chdir(place)
    before = git("status -sb") + git("show-ref --head")
    assert scores() == [15] * 3
    assert git("status -sb") + git("show-ref --head") == before
