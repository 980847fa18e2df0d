"""A result is reused while all that its trial read is as it was."""

import shutil
from pathlib import Path

import pytest

from engine.store import Store
from engine.store.trials import stored_keys
from tests.driver import drive
from tests.trust.own import flat, outside, said, scores, write_method

CHILD = "import subprocess; v = subprocess.check_output([sys.executable, '-c', {!r}])"
WAYS = {
    "import": ("lib.py", "from lib import v"),
    "by name": ("lib.py", "import importlib; v = importlib.import_module('l' + 'ib').v"),
    "sys.path": ("far/lib.py", "sys.path.append('far'); from lib import v"),
    "namespace": ("pkg/lib.py", "from pkg.lib import v"),
    "runpy": ("far/lib.py", "import runpy; v = runpy.run_path('far/lib.py')['v']"),
    "relative": ("configs/a.yaml", "v = Path('configs/a.yaml').read_text()[4:]"),
    "beside": ("a.txt", "v = Path(__file__).with_name('a.txt').read_text()[4:]"),
    "hidden": (".env", "v = Path('.env').read_text()[4:]"),
    "numpy": ("a.txt", "import numpy; v = numpy.loadtxt('a.txt', usecols=2)"),
    "child": ("lib.py", CHILD.format("import lib; print(lib.v)")),
    "shell": ("a.txt", "v = os.popen('cut -c5- a.txt').read()"),
    "fork": (
        "a.txt",
        "import multiprocessing as m; v = m.Pool(1).apply(Path('a.txt').read_text)[4:]",
    ),
    "native": ("a.txt", "import pyarrow; v = pyarrow.OSFile('a.txt').read()[4:]"),
    "data root": ("data/a", "import pyarrow; v = pyarrow.OSFile('data/a').read()[4:]"),
    "native outside": (
        "OUTSIDE/a",
        "import pyarrow; v = pyarrow.OSFile(f'{OUTSIDE}/a').read()[4:]",
    ),
    "isolated": ("a.txt", "v = os.popen(f'env -i {sys.executable} -I show.py').read()[4:]"),
    "renamed": ("a.txt", "os.rename('a.txt', 'b'); v = Path('b').read_text()[4:]"),
    "own link": ("OUTSIDE/a", "os.symlink(OUTSIDE, 'in'); v = Path('in/a').read_text()[4:]"),
    "after many": (
        "OUTSIDE/a",
        "v = [open(f).read() for f in ['m.py'] * 1100 + [OUTSIDE / 'a']][-1][4:]",
    ),
    "outside": ("OUTSIDE/lib.py", "sys.path.append(str(OUTSIDE)); from lib import v"),
    "absolute": ("a.txt", "v = Path(os.environ['TEST_PROJECT'], 'a.txt').read_text()[4:]"),
}


@pytest.mark.parametrize("way", WAYS)
def test_an_edit_retrains_however_the_file_is_reached(project, way):
    name, line = WAYS[way]
    write_method(project, f"{line}\nrun.report({{'v': float(v)}})")
    project.write("show.py", "print(open('a.txt').read())")
    name = name.replace("OUTSIDE", str(outside(project)))
    project.write(name, "v = 1")
    assert scores() == [1]
    assert drive("spec.yaml").counts.trained == 0
    project.write(name, "v = 2")
    assert f"1 finished trial is retrained, as {name} changed." in said(project)
    again = drive("spec.yaml")
    assert (flat(again), again.counts.trained) == ([2], 0)


def test_a_module_above_the_methods_folder_counts(project):
    project.write("losses.py", "V = 1")
    top = "sys.path.append(str(Path(__file__).parent.parent))\nimport losses"
    write_method(project, 'run.report({"v": losses.V})', top=top, file="experiments/m.py")
    assert scores() == [1]
    project.write("losses.py", "V = 2")
    assert scores() == [2]


@pytest.mark.parametrize(
    "look", ["len([*Path('parts').glob('*')])", "Path('parts/b').exists() + 1"]
)
def test_a_new_file_counts_where_it_was_listed_or_looked_for(project, look):
    project.write("parts/a", "")
    write_method(project, f"run.report({{'v': {look}}})")
    assert scores() == [1]
    project.write("parts/b", "")
    assert scores() == [2]


def test_a_module_that_was_looked_for_in_vain_counts(project):
    body = """
    try:
        from local_settings import V
    except ImportError:
        V = 1
    run.report({"v": V})
    """
    write_method(project, body)
    assert scores() == [1]
    project.write("local_settings.py", "V = 2")
    assert scores() == [2]


def test_what_a_reused_process_had_loaded_counts_for_its_later_trials(project):
    project.write("a.txt", "1")
    top = "import functools\nload = functools.cache(lambda: int(Path('a.txt').read_text()))"
    write_method(project, 'run.report({"v": load()})', "reuse_process = True", top, "seeds: 3")
    assert scores() == [1] * 3
    project.write("a.txt", "2")
    assert scores() == [2] * 3


def test_comments_and_unread_files_retrain_nothing_and_going_back_finds_old_results(project):
    project.write("lib.py", "V = 1")
    project.write("net.yaml", "depth: 1")
    write_method(project, "import lib; open('net.yaml').read(); run.report({'v': lib.V})")
    drive("spec.yaml")
    project.write("lib.py", "\nV  =  1  # as before")
    project.write("net.yaml", "depth: 1  # a comment")
    for name in ("plot.py", "tests/test_lib.py", "train.log"):
        project.write(name, "x = 1")
    assert "To train: 0" in said(project)
    project.write("lib.py", "V = 2")
    assert scores() == [2]
    project.write("lib.py", "V = 1")
    again = drive("spec.yaml")
    assert (flat(again), again.counts.trained) == ([1], 0)


def test_a_moved_project_keeps_its_results(project, monkeypatch):
    project.write("a.txt", "1")
    write_method(project, "run.report({'v': int(Path('a.txt').read_text())})")
    drive("spec.yaml")
    monkeypatch.chdir(shutil.copytree(".", outside(project) / "moved"))
    assert drive("spec.yaml").counts.trained == 0
    Path("a.txt").write_text("2")
    assert scores() == [2]


def test_under_a_version_an_edit_is_reused_and_told(project):
    write_method(project, "run.report({'v': 1})", "version = 1")
    drive("spec.yaml")
    write_method(project, "run.report({'v': 5})", "version = 1")
    note = "m.py changed after 1 trial of m:train, reused under its version 1."
    assert said(project).count(note) == 1
    assert note in project.invoke("report", "spec").stdout
    assert note in project.invoke("report", "spec", "--format", "json").stderr
    assert scores() == [1]


def test_same_results_keeps_trials_across_one_edit_and_says_so(project):
    write_method(project, "run.report({'v': 1})")
    drive("spec.yaml")
    write_method(project, "print('faster'); run.report({'v': 1})")
    note = "Kept by --same-results across an edit of m.py: 1 trial."
    assert note in said(project, "--same-results")
    again = drive("spec.yaml")
    assert (again.counts.trained, again.snapshot.sweep.doubts) == (0, [note])
    write_method(project, "run.report({'v': 2})")
    assert scores() == [2]


def test_the_order_of_a_mapping_counts(project):
    body, config = "run.report({'v': next(iter(config.stages.values()))})", "stages: dict = {}"
    write_method(project, body, config, spec="config: {stages: {a: 1, b: 2}}")
    assert scores() == [1]
    write_method(project, body, config, spec="config: {stages: {b: 2, a: 1}}")
    assert scores() == [2]
    assert len(stored_keys(Store("runs"))) == 2
