"""A command runs in the project's own environment, in which engine is not installed."""

import os
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

import engine
from tests.driver import drive
from tests.trust.own import asked, flat, outside, said, scores, write_command

SCRIPT = "import sys; print('v:', int(sys.prefix.endswith('own')))"


@pytest.fixture
def own(project):
    venv.create(folder := outside(project) / "own", symlinks=True)
    return folder


@pytest.mark.parametrize("command", ["python t.py", "sh t.sh"])
def test_the_activated_environment_runs_the_command(project, own, monkeypatch, command):
    project.write("t.sh", "python t.py")
    project.write("t.py", SCRIPT)
    project.write("spec.yaml", f"command: {command}")
    assert scores() == [0]
    with monkeypatch.context() as patch:
        patch.setenv("VIRTUAL_ENV", str(own))
        patch.setenv("PATH", f"{own}/bin", os.pathsep)
        assert f"Python: {own}" in said(project, "--dry-run")
        assert scores() == [1]
    driven = drive("spec.yaml", sets=[f"python={own}/bin/python"])
    assert (flat(driven), driven.counts.trained) == ([1], 0)


def test_variants_may_differ_in_their_python(project, own):
    write_command(project, "python t.py", SCRIPT, f"variants: {{A: {{}}, B: {{python: {own}}}}}")
    assert "B differs from A in: python" in said(project)
    assert scores() == [0, 1]
    assert "spec.yaml:2: python: there is no Python at" in (
        own.rename(f"{own}2") and asked(project)
    )


def test_a_shim_stands_for_the_python_that_it_starts(project, own):
    project.write("shim", f'#!/bin/sh\nexec {own}/bin/python "$@"').chmod(0o755)
    write_command(
        project, "python t.py", "import random; print('v:', random.random())", "python: ./shim"
    )
    assert scores() == [0.8444218515250481]


def test_none_of_engines_programs_stands_in_for_the_environments(project, own, monkeypatch):
    monkeypatch.setenv("PATH", f"{sysconfig.get_path('scripts')}:/usr/bin:/bin")
    project.write("spec.yaml", f"command: torchrun --help\npython: {own}")
    (cause,) = drive("spec.yaml").snapshot.failures.values()
    assert "there is no program torchrun" in cause.reason


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.7", "3.13"])
def test_any_python_is_seeded_watched_and_recorded(project, version):
    if not (python := Path(f"/opt/python{version}")).exists():
        pytest.skip(f"needs {python}, which .ci/install-services installs")
    project.write("n.txt", "0")
    script = "import random; print('v: %.6f' % (random.random() + int(open('n.txt').read())))"
    write_command(project, "python t.py", script, f"python: {python}\nseeds: 2")
    assert scores() == [0.844422, 0.134364]
    assert "Error" not in engine.trials("spec")[0].log
    project.invoke("report", "spec", "-o", "table.tex", "--figures", "figures")
    assert drive("spec.yaml").counts.trained == 0
    project.invoke("export", "spec", "-o", str(file := outside(project) / "all.zip"))
    with zipfile.ZipFile(file) as export:
        (name,) = (name for name in export.namelist() if name.endswith("versions.txt"))
        assert f"python=={version}." in export.read(name).decode()
    Path("n.txt").write_text("1")
    assert scores() == [1.844422, 1.134364]
