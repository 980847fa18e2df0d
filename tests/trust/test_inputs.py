"""What counts beside a trial's files, and what must not."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from engine.store import Store
from engine.store.sweeps import load_snapshot
from tests.driver import drive
from tests.trust.own import asked, outside, said, scores, write_command, write_method

A_NEW_LOGIN = {
    "SSH_CONNECTION": "1 2", "SSH_TTY": "/dev/pts/9", "TERM": "screen", "TMUX_PANE": "%3",
    "SLURM_JOB_ID": "77", "SLURMD_NODENAME": "n1", "XDG_SESSION_ID": "5", "SHLVL": "4",
    "OLDPWD": "/", "ENVIRONMENT": "BATCH", "DISPLAY": ":7", "PATH": f"{os.environ['PATH']}:/new",
}  # fmt: skip
READERS = {
    "shell": ("sh run.sh", "echo v: $LR"),
    "by name": ("python run.py", "import os; print('v:', os.getenv('LR'))"),
    "library": ("python run.py", "import os; print('v:', os.path.expandvars('$LR'))"),
    "copy": ("python run.py", "import os; print('v:', dict(os.environ)['LR'])"),
    "child": ("python run.py", "import os; os.system('echo v: $LR')"),
}


def install(folder, version):
    shutil.rmtree(folder / f"lib1-{version - 1}.0.dist-info", ignore_errors=True)
    (info := folder / f"lib1-{version}.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: lib1\nVersion: {version}.0\n")
    (info / "RECORD").write_text("lib1.py,,\n")
    (folder / "lib1.py").write_text(f"V = {version}{' ' * version}")


@pytest.fixture
def libraries(project, monkeypatch):
    install(folder := outside(project) / "site-packages", 1)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    return folder


@pytest.mark.parametrize("reader", READERS)
def test_a_variable_counts_however_it_is_read_and_a_new_login_does_not(project, reader):
    write_command(project, *READERS[reader])
    said(project, env={"LR": "0.123456"})
    assert "To train: 0" in said(project, env={"LR": "0.123456", **A_NEW_LOGIN})
    told = said(project, env={"LR": "0.5"})
    assert "as the environment variable LR changed" in told and "0.500" in told


def test_a_variable_that_python_did_not_read_does_not_count(project):
    script = (
        "import os, subprocess, tqdm; subprocess.run(['uname']); print('v:', len(os.environ['T']))"
    )
    write_command(project, "python run.py", script)
    said(project, env={"T": "a-secret"})
    assert "To train: 0" in said(project, env={"T": "a-secret", "UNREAD": "1"})
    assert "To train: 1" in said(project, "--dry-run", env={"T": "a-secret", "CUBLAS_X": "1"})
    assert not any(b"a-secret" in f.read_bytes() for f in Path("runs").rglob("*") if f.is_file())


def test_a_docstring_is_code(project):
    for text in ("Brief.", "At length."):
        write_command(project, "python run.py", f"def f(): {text!r}\nprint('v:', len(f.__doc__))")
        assert scores() == [len(text)]


@pytest.mark.slow
def test_a_commands_number_of_workers_counts(project):
    write_command(project, "sh run.sh", "echo v: ${WORLD_SIZE:-1}")
    assert [scores(cpus=2, sets=[f"resources.workers={n}"]) for n in (1, 2, 1)] == [[1], [2], [1]]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("gcc"), reason="needs a C compiler")
def test_a_rebuilt_extension_retrains_a_command(project):
    source = """
    #include <Python.h>
    static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "ext"};
    PyMODINIT_FUNC PyInit_ext(void) {
        PyObject *made = PyModule_Create(&module);
        PyModule_AddIntConstant(made, "V", VALUE);
        return made;
    }
    """
    project.write("ext.c", source)
    write_command(project, "python run.py", "import ext; print('v:', ext.V)")
    for value in (1, 2):
        words = ["-shared", "-fPIC", f"-DVALUE={value}", f"-I{sysconfig.get_path('include')}"]
        subprocess.run(["gcc", *words, "ext.c", "-o", "ext.so"], check=True)
        assert scores() == [value]


@pytest.mark.slow
@pytest.mark.parametrize("place", ["data/train", "../{}-outside/train"])
def test_replaced_parts_of_a_parquet_folder_retrain(project, place):
    import pyarrow as pa
    import pyarrow.parquet as pq

    place = place.format(project.folder.name)
    script = f"import pyarrow.parquet as pq; print('v:', pq.read_table({place!r})['x'][0])"
    write_command(project, "python run.py", script)
    for value in (1, 2):
        shutil.rmtree(place, ignore_errors=True)
        pq.write_to_dataset(pa.table({"x": [value]}), place)
        assert scores() == [value]


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ("sh run.sh", "echo v: 1"),
        ("make -s -f run.mk", "all:\n\t@echo v: 1"),
        ("python run.py", "import os; os.system('git status; git diff'); print('v: 1')"),
    ],
)
def test_a_readme_a_report_or_a_figure_retrains_no_command(project, command, script):
    project.write("README.md", "Old")
    write_command(project, command, script)
    subprocess.run("git init -q && git add .", shell=True, check=True)
    assert scores() == [1]
    for name in ("README.md", "table.csv", "figures/a.png", "plot.png"):
        project.write(name, "New")
    assert "To train: 0" in said(project)


def test_a_source_that_make_found_up_to_date_counts(project):
    project.write("source", "1")
    write_command(
        project,
        "make -s -f run.mk",
        "all: built\n\t@echo v: `cat built`\nbuilt: source\n\tcp source built",
    )
    shutil.copy("source", "built")
    assert scores() == [1]
    project.write("source", "2")
    assert scores() == [2]


def test_a_link_that_leads_elsewhere_now_counts(project):
    write_method(project, "run.report({'v': int((Path('set').resolve() / 'a').read_text())})")
    for value in (1, 2):
        project.write(outside(project) / f"v{value}/a", str(value))
        Path("set").unlink(missing_ok=True)
        Path("set").symlink_to(outside(project) / f"v{value}")
        assert scores() == [value]


def test_a_branch_that_a_trial_checks_out_counts(project):
    def git(words):
        subprocess.run(
            f"git -c user.name=a -c user.email=a@example.org {words}", shell=True, check=True
        )

    write_command(project, "sh run.sh", "git checkout -q idea; echo v: `cat bonus`")
    project.write(".gitignore", "runs")
    git("init -qb main && git add . && git -c user.name=a -c user.email=a@b.c commit -qm a")
    for value in (1, 2):
        git("checkout -qB idea")
        project.write("bonus", str(value))
        git("add bonus")
        git("commit -qm b")
        git("checkout -q main")
        assert scores() == [value]


@pytest.mark.slow
@pytest.mark.parametrize("way", ["PYTHONPATH", ".pth", "finder"])
def test_an_editable_install_leads_to_the_snapshot(project, monkeypatch, way):
    live = project.write("src/mine/__init__.py", "V = 1\n")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", outside(project)], check=True)
    (site,) = outside(project).glob("lib/*/site-packages")
    finder = f"""
    import importlib.util, sys
    class Finder:
        def find_spec(name, path=None, target=None):
            if name == "mine":
                return importlib.util.spec_from_file_location(name, "{live}")
    sys.meta_path.append(Finder)
    """
    project.write(site / "__editable_finder.py", finder)
    if way == "PYTHONPATH":
        monkeypatch.setenv("PYTHONPATH", f"{project.folder}/src")
    else:
        line = f"{project.folder}/src" if way == ".pth" else "import __editable_finder"
        project.write(site / "mine.pth", line)
    script = f"import mine; print('v:', mine.V); print('V = 5', file=open('{live}', 'a'))"
    write_command(project, f"{outside(project)}/bin/python run.py", script, "seeds: 2")
    assert scores() == [1, 1]
    assert scores() == [5, 5]
    (result, _) = load_snapshot(Store("runs"), "spec").results.values()
    assert result.libraries.keys() == {"engine", "python"}  # and none of engine's own


def test_a_new_version_of_a_library_retrains(project, libraries):
    write_command(project, "python run.py", "import lib1; print('v:', lib1.V)")
    subprocess.run([sys.executable, "-m", "compileall", libraries], check=True)
    assert scores() == [1]
    install(libraries, 2)
    assert f"retrained, as the version of lib1 in {libraries} changed" in said(project)
    (result,) = drive("spec.yaml").snapshot.results.values()
    assert (result.metrics["v"], result.libraries["lib1"]) == (2, "2.0")


def test_under_a_version_a_table_mixes_two_libraries_only_when_asked(project, libraries):
    body = f"sys.path.append('{libraries}'); import lib1; run.report({{'v': lib1.V}})"
    write_method(project, body, "version = 1")
    assert scores() == [1]
    install(libraries, 2)
    assert drive("spec.yaml").counts.trained == 0
    assert "its table would mix two" in asked(project, "--set", "seeds=2")
    assert "Kept by --same-results" in said(project, "--set", "seeds=2", "--same-results")
    assert scores(sets=["seeds=3"]) == [1, 2, 2]


@pytest.mark.parametrize("changed", ["library", "file"])
def test_a_change_during_a_sweep_withholds_what_came_before(
    project, libraries, monkeypatch, changed
):
    from engine.plan.plan import Plan

    def settle_and_change(plan, *arguments):
        settle(plan, *arguments)
        if len(plan.ledger.trained) == 1 and not changes:
            changes.append(install(libraries, 2) if changed == "library" else file.write_text("1"))

    file, settle, changes = project.write(outside(project) / "more", "0"), Plan.settle, []
    monkeypatch.setattr(Plan, "settle", settle_and_change)
    script = f"import lib1; print('v:', lib1.V + int(open('{file}').read()))"
    write_command(project, "python run.py", script, "seeds: 2")
    assert "changed during the sweep, after 1 of its trials" in asked(project)
    assert {r.metrics["v"] for r in load_snapshot(Store("runs"), "spec").results.values()} <= {2}
    assert scores() == [2, 2]


def test_a_stage_follows_what_the_one_before_left_in_a_shared_folder(project):
    common = "project: {shared: [ckpt]}\nseeds: 2\n"
    write_command(project, "sh pre.sh {level} {seed}", "echo $1 > ckpt/$2; echo v: 0", common)
    Path("spec.yaml").rename("pre.yaml")
    write_command(project, "sh fine.sh {seed}", "echo v: `cat ckpt/$1`", common)
    for level in (10, 50, 10):
        drive("pre.yaml", sets=[f"config.level={level}"])
        assert scores() == [level] * 2
    assert drive("pre.yaml", sets=["config.level=10"]).counts.trained == 0


def test_without_the_kernel_any_change_retrains_and_the_plan_says_why(project, monkeypatch):
    monkeypatch.setenv("ENGINE_GUARD", "off")
    file = project.write(outside(project) / "a", "1")
    write_command(project, f"sh run.sh {file}", "echo v: `cat $1`")
    assert (scores(), drive("spec.yaml").counts.trained) == ([1], 0)
    file.write_text("22")
    assert scores() == [22]
    project.write("README.md", "New")
    assert "the kernel could not watch the trials (ENGINE_GUARD is off)" in said(project)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["TEMP", "COLOR_JITTER", "PROMPT_LEN", "WINDOW", "TUNE_LAYERS"])
def test_a_setting_that_is_named_like_a_logins_variable_counts(project, monkeypatch, name):
    monkeypatch.delenv("STY", raising=False)
    write_command(project, "python run.py", f"import os; print('v:', os.environ['{name}'])")
    for value in (1, 2):
        monkeypatch.setenv(name, str(value))
        assert scores() == [value]


CHANGES = {
    "link": ("cat sets/current/a", "ln -sfn v2 sets/current"),
    "program": ("scorer", "mv $OUT/later/scorer $OUT/first/"),
    "newest": ("ls sets/v? > /dev/null; cat `ls -t sets/v?/a | head -1`", "touch sets/v2/a"),
    "hidden home": ("ls $HOME/.cache/corpus | wc -l", "touch $HOME/.cache/corpus/b"),
    "tracked": ("git ls-files sets | grep -c /a", "git add sets/v2"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_what_decides_which_file_is_read_counts(project, monkeypatch, change):
    out = outside(project)
    for name, value in {
        "OUT": out,
        "HOME": out,
        "PATH": f"{out}/first:{out}/bin:{os.environ['PATH']}",
    }.items():
        monkeypatch.setenv(name, str(value))
    for value, folder in ((2, "later"), (1, "bin")):
        project.write(f"sets/v{value}/a", str(value))
        os.utime(f"sets/v{value}/a", (9 - value, 9 - value))
        project.write(out / folder / "scorer", f"#!/bin/sh\necho {value}").chmod(0o755)
    project.write(out / ".cache/corpus/a", "")
    subprocess.run(
        "mkdir $OUT/first; ln -s v1 sets/current; git init -q; git add sets/v1",
        shell=True,
        check=True,
    )
    reads, changes = CHANGES[change]
    write_command(project, "bash run.sh", f"echo v: $({reads})")
    assert scores() == [1]
    subprocess.run(changes, shell=True, check=True)
    assert scores() == [2]
