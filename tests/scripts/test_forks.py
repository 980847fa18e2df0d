"""A command that is forked with its libraries loaded does what it would do if it started cold."""

import os
import random
import re
import subprocess
import textwrap
import venv
from pathlib import Path

import psutil
import pytest

from engine.store import Store
from engine.store.code import Reads, read_record
from engine.worker.command.forking import SWITCH
from engine.worker.command.imports import script_of
from tests.driver import drive
from tests.trust.own import asked, flat, outside, scores, write_command

NOTED = "import time\nAT = time.time_ns() % 10**12\n"
"""In a library, so that `AT` tells which trials have shared one import."""


@pytest.fixture
def install(project):
    """Puts a module in an environment of the project's own, as a release of a library."""
    venv.create(own := outside(project) / "own", symlinks=True)
    (folder,) = own.glob("lib/*/site-packages")

    def install(code="", name="lib", version="1"):
        (folder / f"{name}.py").write_text(NOTED + textwrap.dedent(code))
        (record := folder / f"{name}-0.dist-info").mkdir(exist_ok=True)
        (record / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
        (record / "RECORD").write_text(f"{name}.py,,\n")
        os.utime(record)
        os.utime(folder)
        return folder / f"{name}.py"

    install()
    return install


def write(project, script, words="", spec="seeds: 3"):
    python = f"python: {outside(project) / 'own'}"
    write_command(project, f"python t.py {words}", script, f"{python}\n{textwrap.dedent(spec)}")


def imports_made(driven, metric="at"):
    return len(set(flat(driven, metric)))


def log(project):
    return (project.folder / "runs/logs/spec.log").read_text()


def both(monkeypatch):
    """The sweep with forks, and then without."""
    forked = drive("spec.yaml")
    with monkeypatch.context() as patch:
        patch.setenv(SWITCH, "off")
        return forked, drive("spec.yaml", "cold")


def reads(driven, storage):
    return [
        read_record(Store(storage), one.reads, Reads) for one in driven.snapshot.results.values()
    ]


@pytest.mark.parametrize(
    ("command", "script", "expected"),
    [
        ("python -u t.py", '"Doc."\nimport os, a.b\nfrom c import d\nx = 1\nimport e', 2),
        ("python t.py", "import a\nimport own\nimport b", 1),
        ("python t.py", "import os\nos.environ['A'] = '1'\nimport a", 0),
        ("python t.py", "import os, json", 0),
        ("python t.py", "import a\n(", 0),
        ("python -m t.py", "import a", 0),
        ("python -X dev t.py", "import a", 0),
        ("torchrun t.py", "import a", 0),
    ],
)
def test_only_the_imports_that_come_first_are_preloaded(project, command, script, expected):
    project.write("t.py", script)
    project.write("own.py", "")
    found = script_of(command.split())
    assert len(found.imports if found else ()) == expected


def test_forks_share_an_import_and_record_what_cold_commands_do(project, install, monkeypatch):
    (file := outside(project) / "factor").write_text("2")
    install(
        f"""
        import ctypes.util, os, random
        ctypes.util.find_library("c")
        N = int(open("{file}").read()) * int(open("n.txt").read()) + int(os.getenv("MORE", 0))
        """
    )
    project.write("n.txt", "3")
    write(project, "import lib, random\nprint(dict(at=lib.AT, v=lib.N + random.random()))")
    forked, cold = both(monkeypatch)
    assert (imports_made(forked), imports_made(cold)) == (1, 3)
    assert flat(forked) == flat(cold)
    assert reads(forked, "runs") == reads(cold, "cold")
    assert drive("spec.yaml").counts.trained == 0
    for change in (
        lambda: file.write_text("4"),
        lambda: monkeypatch.setenv("MORE", "1"),
        lambda: install("N = 7", version="2"),
        lambda: project.write("lib.py", "N = AT = 9"),
    ):
        change()
        assert drive("spec.yaml").counts.trained == 3
    assert [int(v) for v in scores()] == [9, 9, 9]


def test_a_library_that_changes_during_a_sweep_is_imported_again(project, install):
    file = install("N = 0")
    script = f"import lib\nprint('v:', lib.N)\nopen('{file}', 'a').write('\\nN += 1')"
    write(project, script)
    assert scores() == [0, 1, 2]


def test_the_script_sees_what_it_sees_by_hand(project, install, monkeypatch):
    install("import sys, warnings\nprint('said=4')\nwarnings.warn('old', stacklevel=2)")
    script = """
    "Its doc."
    import atexit, os, signal, sys
    import lib

    atexit.register(print, "last")
    print(sys.argv, sys.orig_argv, sys.path, os.getcwd())
    print([n for n in globals() if n != "__warningregistry__"], __file__, __doc__, __spec__)
    print(len(os.listdir("/proc/self/fd")), signal.getsignal(2), sys._getframe().f_back)
    print(type(sys.argv), os.urandom, sys.stdin.read(), sorted({*os.environ} - {"ENGINE_FORK"}))
    if sys.argv[1] == "1":
        raise ValueError("no")
    sys.exit(int(sys.argv[1]))
    """
    write(project, script, "{seed} 'a b'", "seeds: [0, 1, 3]")
    forked, cold = both(monkeypatch)

    def plain(text):
        return sorted(re.sub(r"\.engine-[^/'\s]*", "", text).splitlines())

    assert flat_of(forked, "said") == [4]
    assert plain(log(project)) == plain((project.folder / "cold/logs/spec.log").read_text())
    reasons = [sorted(f.reason for f in d.snapshot.failures.values()) for d in (forked, cold)]
    assert reasons[0] == reasons[1]
    assert [reason.split()[6] for reason in reasons[0]] == ["1.", "3."]


def flat_of(driven, metric):
    return [result.metrics[metric] for result in driven.snapshot.results.values()]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("import random\nN = random.random()", "seeds a generator or draws"),
        ("import random\nrandom.seed(0)\nN = 0", "seeds a generator or draws"),
        ("import sys\nN = len(sys.argv)", "reads the command's arguments"),
        ("from sys import argv\nN = 0", "keeps the command's arguments"),
        ("import os\nN = len(os.urandom(3))", "draws from the system's entropy"),
        ("f = open('t.py')\nN = 0", "keeps a file or a device open"),
        ("import mmap\nm = mmap.mmap(-1, 8)\nN = 0", "maps shared memory"),
        ("import _thread\nN = _thread.start_new_thread(time.sleep, (99,)) * 0", "starts a thread"),
        ("import signal\nN = signal.alarm(999)", "sets a timer"),
        ("import os\nN = os.system('true')", "runs a program"),
        ("f = open('made', 'x')\nf.close()\nN = 0", "writes a file"),
        ("from own import N", "runs code that is not installed"),
        ("import sys\nsys.path.insert(0, 'x')\nN = 0", "changes the start of sys.path"),
        ("import first\nfirst.AT = 0\nN = 0", "replaces what the script has imported before"),
    ],
)
def test_an_import_that_forks_cannot_share_is_made_in_each_trial(
    project, install, monkeypatch, code, reason
):
    install(code)
    install(name="first")
    project.write("own.py", "N = 5")
    script = "from first import AT\nimport lib\nimport random\n"
    script += "print(dict(first=AT, at=lib.AT, v=lib.N + random.random()))"
    write(project, script, "{seed}", "seeds: 2")
    forked, cold = both(monkeypatch)
    assert flat(forked) == flat(cold)
    assert (imports_made(forked, "first"), imports_made(forked)) == (1, 2)
    assert log(project).count(f"`import lib` {reason}") == 1


def test_an_import_that_fails_has_its_own_traceback(project, install):
    install("1 / 0")
    write(project, "import lib", spec="")
    (cause,) = drive("spec.yaml").snapshot.failures.values()
    assert "ZeroDivisionError" in cause.reason
    assert [
        Path(line.split('"')[1]).name for line in cause.traceback.splitlines() if '"' in line
    ] == [
        "t.py",
        "lib.py",
    ]


def test_a_librarys_own_generator_is_drawn_anew_unless_it_has_a_seed(project, install):
    install("import random\nfree, fixed = random.Random(), random.Random(1)")
    write(project, "import lib\nprint(dict(at=lib.AT, a=lib.free.random(), b=lib.fixed.random()))")
    driven = drive("spec.yaml")
    assert [imports_made(driven, metric) for metric in ("at", "a", "b")] == [1, 3, 1]


def test_a_variable_that_differs_between_trials_is_read_at_each_import(project, install):
    install("import os\nN = os.environ['N']")
    write(project, "import lib\nprint('v:', lib.N)", spec="env: {N: '{n}'}\ngrid: {n: [1, 2]}")
    assert scores() == [1, 2]


def test_a_file_that_a_library_keeps_alive_is_written_at_the_end(project, install):
    install("hooks = [lambda: hooks]\nhooks.append(hooks)")
    script = """
    import lib
    file = open("out.jsonl", "w")
    lib.hooks.append(lambda: file)
    file.write('{"v": 1, "at": %d}' % lib.AT)
    """
    write(project, script, spec="seeds: 2\nmetrics: {from: out.jsonl}")
    driven = drive("spec.yaml")
    assert (flat(driven), imports_made(driven)) == ([1, 1], 1)


@pytest.mark.slow
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_fork_may_have_a_pool_and_the_pools_reads_count(project, install, start):
    script = f"""
    import multiprocessing, lib

    def read(name):
        return int(open(name).read())

    if __name__ == "__main__":
        with multiprocessing.get_context("{start}").Pool(1) as pool:
            print(dict(at=lib.AT, v=pool.apply(read, ["n.txt"])))
    """
    write(project, script, spec="seeds: 2")
    for n in (1, 2):
        project.write("n.txt", str(n))
        driven = drive("spec.yaml")
        assert (flat(driven), imports_made(driven)) == ([n, n], 1)


def test_a_later_fork_is_guarded(project, install):
    project.write("data.txt", "1")
    script = f"""
    import sys, lib
    print("v: 1")
    if sys.argv[1] == "1":
        open("{project.folder}/data.txt", "w")
    """
    write(project, script, "{seed}")
    assert "data.txt" in asked(project)
    assert (project.folder / "data.txt").read_text() == "1"


def test_nothing_outlives_its_trial_and_the_preloader_ends_with_the_sweep(project, install):
    script = """
    import os, subprocess, sys, time, lib
    child = subprocess.Popen(["sleep", "999"], start_new_session=True)
    print("numbers", os.getpid(), os.getppid(), child.pid, "at", lib.AT)
    print("v: 1")
    time.sleep(999 * (sys.argv[1] == "1"))
    """
    write(project, script, "{seed}", "seeds: 3\nresources: {timeout: 5s}")
    driven = drive("spec.yaml")
    assert len(driven.snapshot.results) == 2
    lines = [line.split() for line in log(project).splitlines() if line.startswith("numbers")]
    assert len({line[-1] for line in lines}) == 1
    assert not [number for line in lines for number in line[1:4] if psutil.pid_exists(int(number))]


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["os.getpid()", "os.getppid()", "0"])
def test_a_fork_that_is_killed_is_started_again(project, install, victim):
    script = f"""
    import os, time, lib
    if not os.path.exists("{outside(project)}/.once"):
        os.mkdir("{outside(project)}/.once")
        os.kill({victim}, 9)
    print("v: 1")
    """
    write(project, script, spec="seeds: 2")
    assert scores() == [1, 1]
    assert log(project).count("$ python") == 3


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.7", "3.13"])
def test_any_python_is_forked(project, version):
    if not (python := Path(f"/opt/python{version}/bin/python")).exists():
        pytest.skip(f"needs {python}, which .ci/install-services installs")
    subprocess.run([python, "-m", "venv", "--without-pip", outside(project) / "own"], check=True)
    next(outside(project).glob("own/lib/*/site-packages")).joinpath("lib.py").write_text(NOTED)
    project.write("own.py", "")
    script = "import random, sys, lib\nimport own\n"
    write(
        project, script + "print(dict(at=lib.AT, v=random.random() + int(sys.argv[1])))", "{seed}"
    )
    driven = drive("spec.yaml")
    assert flat(driven) == [random.Random(seed).random() + seed for seed in range(3)]
    assert imports_made(driven) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "shared", "expected"),
    [
        ("pass", 2, [0, 0, 0, 0]),
        ("os.environ['MODE'] = '1'", 4, [0, 0, 1, 0]),
        ("sys.path.insert(0, 'more')", 4, [0, 0, 2, 0]),
        ("torch.PATCH = 3; import torch._dynamo; torch._dynamo.optimize()", 4, [0, 0, 3, 0]),
    ],
)
def test_torchs_compiler_is_preloaded_until_the_script_changes_what_it_would_see(
    project, install, change, shared, expected
):
    (torch := install("N = 0", "plugin").with_name("torch")).mkdir()
    (torch / "__init__.py").write_text(
        "import array\nmanual_seed = cuda = int\nget_rng_state = lambda: array.array('b')"
    )
    (torch / "_dynamo.py").write_text(
        f"{NOTED}import os, plugin, torch\noptimize = int\n"
        "N = int(os.getenv('MODE', 0)) + plugin.N + getattr(torch, 'PATCH', 0)"
    )
    project.write("more/plugin.py", "N = 2")
    script = f"""
    import os, sys, torch
    if sys.argv[1] == "2":
        {change}
    import torch._dynamo
    print(dict(at=torch._dynamo.AT, v=torch._dynamo.N))
    """
    write(project, script, "{seed}", "seeds: 4")
    driven = drive("spec.yaml")
    assert (flat(driven), imports_made(driven)) == (expected, shared)


@pytest.mark.slow
def test_torch_and_numpy_give_the_numbers_of_cold_commands(project, monkeypatch):
    script = """
    import os, random
    import numpy as np
    import torch

    x = torch.from_numpy(np.random.rand(300, 300) @ np.random.rand(300, 300)).float()
    model = torch.nn.Linear(300, 1)
    optimizer = torch.optim.Adam(model.parameters())
    forking = dict(num_workers=1, multiprocessing_context="fork")
    for batch in torch.utils.data.DataLoader(x, 100, shuffle=True, **forking):
        (loss := model(batch + random.random()).square().mean()).backward()
        optimizer.step()
    print(dict(v=loss.item(), parent=os.getppid(), threads=torch.get_num_threads()))
    """
    write_command(project, "python t.py", script, "seeds: 3\nenv: {OPENBLAS_NUM_THREADS: '2'}")
    forked, cold = both(monkeypatch)
    assert (flat(forked), flat(forked, "threads")) == (flat(cold), flat(cold, "threads"))
    assert (imports_made(forked, "parent"), len(set(flat(forked)))) == (1, 3)
    assert "starts it again" not in log(project)
    for ours, theirs in zip(reads(forked, "runs"), reads(cold, "cold"), strict=True):
        assert ours.libraries == theirs.libraries
        assert (ours.variables, ours.all_variables) == (theirs.variables, theirs.all_variables)
        assert ours.files.items() >= theirs.files.items()
