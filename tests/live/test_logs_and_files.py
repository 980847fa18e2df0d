import os
from pathlib import Path
from types import SimpleNamespace

import pytest

import engine
from engine.api.trials import finished_trials
from engine.cluster.copy import copy_store
from engine.store.sweeps import load_snapshot
from engine.worker.output import Output
from tests.driver import drive
from tests.programs import needs


def said(x, seed, epochs=4):
    return f"x {x} seed {seed} from 0\nof a child\n" + "".join(
        f"epoch {n}\n" for n in range(epochs)
    )


def test_a_commands_traceback_is_shown_once(project):
    project.write("run.py", "raise ValueError('it broke')")
    drive(project.write("spec.yaml", "command: python run.py"))
    log = project.invoke("logs", "spec").stdout
    assert log.count("Traceback") == 1 and "it broke\nFailed: the command ended" in log


def test_each_trial_has_its_own_log_with_its_childrens_output(project, talker):
    Path("break-2").touch()
    drive(talker("grid: {x: [0, 1]}, seeds: 2"), cpus=2)
    assert project.invoke("logs", "spec", "--where", "x=0", "--seed", 1).stdout == said(0, 1)
    both = project.invoke("logs", "spec", "--where", "x=0", "-f").stdout
    assert both == "".join(
        f"==> talker.py:train, x=0 (seed {seed}) <==\n{said(0, seed)}" for seed in (0, 1)
    )
    failed = project.invoke("logs", "spec", "--failed", "--seed", 0).stdout
    assert failed.startswith(said(1, 0, epochs=2) + "Traceback")
    assert failed.endswith("Failed: RuntimeError: it broke\n")
    assert "are 0, 1" in project.invoke("logs", "spec", "--seed", 7, code=2).stderr

    Path("break-2").unlink()
    drive("spec.yaml")
    assert "None of those" in project.invoke("logs", "spec", "--failed").stderr
    (retried,) = engine.trials("spec", where={"x": 1}, seed=0)
    assert retried.log.count("--- from") == 2 and retried.log.endswith(said(1, 0))
    drive("spec.yaml", rerun=True)
    assert engine.trials("spec", where={"x": 1}, seed=0)[0].log == said(1, 0)


def test_a_passed_secret_reaches_no_file(project, talker, monkeypatch):
    monkeypatch.setenv("TALKER_TOKEN", "hunter2-hunter2")
    drive(talker("seeds: 1, pass_env: [TALKER_TOKEN]"))
    assert "the token is $TALKER_TOKEN\n" in engine.trials("spec")[0].log
    assert not [f for f in Path("runs").rglob("*") if f.is_file() and b"hunter2" in f.read_bytes()]


def test_a_secret_or_a_letter_that_comes_in_two_parts_is_still_whole(tmp_path):
    output, taken = Output({"KEY": "sécret"}, tmp_path / "copy"), b""
    for byte in "λ sécret \udcff sé".encode(errors="surrogateescape"):
        os.write(output.descriptor, bytes([byte]))
        taken += output.take(to_the_end=False)
    taken += output.take(to_the_end=True)
    output.close()
    assert (
        taken == "λ $KEY ".encode() + b"\xff " + "sé".encode() == (tmp_path / "copy").read_bytes()
    )


@pytest.mark.slow
def test_files_and_weights_come_out_under_readable_names(project, talker):
    import torch

    drive(talker('config: {stateful: true}, variants: {"w/o A": {}, "W?o a": {x: 1}}, seeds: 2'))
    listed = project.invoke("files", "spec", "--seed", 1).stdout.splitlines()
    assert [line[12:] for line in listed] == [
        f"{cell}/seed-1/{name}"
        for cell in ("w-o_A", "W-o_a_2")
        for name in ("large.bin", "plots/a b.txt", "weights.pt")
    ]
    assert "Copied 6 files" in project.invoke("files", "spec", "--seed", 1, "-o", "out").stdout
    assert Path("out/W-o_a_2/seed-1/plots/a b.txt").read_text() == "1 1"
    assert torch.load("out/w-o_A/seed-1/weights.pt") == {"epoch": 3}
    assert "cannot write" in project.invoke("files", "spec", "-o", "spec.yaml", code=2).stderr

    trials = engine.trials("spec")
    assert [(t.variant, t.seed, t.config["x"]) for t in trials] == [
        (variant, seed, x) for x, variant in enumerate(("w/o A", "W?o a")) for seed in (0, 1)
    ]
    last = trials[-1]
    assert last.curve[1] == {"val": 2, "score": 11, "loss": -1} and last.metrics == last.curve[-1]
    assert last.weights == last.state == {"epoch": 3}
    assert last.files["plots/a b.txt"].read_text() == "1 1"
    assert (last.dir / "large.bin").read_bytes() == b"\1" * 2_000_000


@pytest.mark.slow
def test_freeing_weights_keeps_the_table_and_retrains_only_for_a_new_need(project, talker):
    spec = talker("config: {stateful: true}, seeds: 2", "student")
    drive(spec)
    table = engine.report("spec")
    assert "Nothing was removed" in project.invoke("store", "clean", "--weights").stdout
    theirs = project.invoke("store", "clean", "--weights", "-y", env={"ENGINE_OWNER": "another"})
    assert "no weights" in theirs.stdout
    assert "of 2 trials (4.0 MB)" in project.invoke("store", "clean", "--weights", "-y").stdout
    assert sum(file.stat().st_size for file in Path("runs/trials").rglob("*.*")) < 100_000
    assert not [f for f in Path("runs/trials").rglob("*") if f.stat().st_size > 100_000]
    assert engine.report("spec") == table
    assert drive(spec).counts.trained == 0
    again = drive(talker("config: {stateful: true, boost: 1}, seeds: 1", "student"))
    assert (again.counts.trained, *again.values("score").values()) == (2, [2_000_001])


def test_run_log_takes_numbers_and_ends_no_step():
    told = []
    run = engine.Run(0, tell=lambda *event: told.append(event))
    run.log({"a": 1}, 7)
    run.log({"a": 2})
    assert (run.step, told) == (0, [("log", 7, {"a": 1.0}), ("log", 8, {"a": 2.0})])
    for wrong in (({"a": "high"}, 1), ({"a": 1}, 0.5)):
        with pytest.raises(TypeError, match=r"run\.log takes"):
            run.log(*wrong)


@needs("rsync")
def test_a_store_on_a_clusters_head_gives_its_files_when_they_are_read(
    project, talker, monkeypatch
):
    drive(talker("seeds: 1"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(project.folder / "cache"))
    shell = project.write("ssh.sh", '[ "$1" = -- ] && shift; shift; exec sh -c "$*"')
    login = SimpleNamespace(host="head", user="me", ssh=lambda: ["sh", str(shell)])
    copy = copy_store(login, str(project.folder / "runs"))
    (trial,) = finished_trials(load_snapshot(copy, "spec"), copy)
    assert trial.log == said(0, 0)
    assert b"0 0" not in {file.read_bytes() for file in copy.folder.rglob("file-*")}
    assert trial.files["plots/a b.txt"].read_text() == "0 0"
