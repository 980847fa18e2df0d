"""Whatever a script reads and writes, its table is what it gives by hand, or there is none."""

import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from engine.store import Store
from engine.store.sweeps import load_snapshot
from tests.trust.own import answer, outside

READERS = {
    "python": "open(path).read()",
    "native": "__import__('pyarrow').OSFile(path).read()",
    "shell": "subprocess.check_output(f'cat {path}', shell=True)",
    "child": "subprocess.check_output([sys.executable, '-I', '-c', SHOW, path])",
}
PLACES = ["small.txt", "large.bin", "ignored/a", "many/a", "data/a", ".hidden", "{outside}/a"]
HABITS = {
    "none": "",
    "new": "write('new.pt', x); v += read('new.pt')",
    "replace": "write(kept, x); v += read(kept)",
    "native": "__import__('pyarrow').OSFile(kept, 'wb').write(b'%d' % x); v += read(kept)",
    "rotate": "os.replace(kept, 'old'); os.system(f'echo {x} > old'); v += read('old')",
    "resume": "v += read(kept); write(kept, x)",
    "remove": "os.remove(kept)",
    "cache": "os.path.exists(c := kept + '.c') or write(c, x); v += read(c)",
    "git": "os.system('git checkout -qb tried; git tag t; git stash -q')",
}
SCRIPT = """
import os, subprocess, sys
SHOW = 'import sys; print(open(sys.argv[1]).read())'
def read(path): return int({reader})
def write(path, value): open(path, 'w').write(str(value))
source, kept, x = sys.argv[1], {kept!r}, int(sys.argv[2])
v = 100 * read(source)
{habit}
print("v:", v)
"""
LAUNCHERS = {"inline": ["--inline"], "debug": ["--debug"], "tune": ["--local"]}
LAUNCHERS["train"] = ["--local", "--set", "resources.workers=2"]


def git(words):
    line = f"git -c user.name=a -c user.email=a@example.org {words}"
    return subprocess.run(line, shell=True, check=True, capture_output=True).stdout


def state():
    files = (f for f in Path().rglob("*") if f.is_file() and f.parts[0] not in ("runs", ".git"))
    return {file: file.read_bytes() for file in files}, git("show-ref --head")


def by_hand(project, source, x):
    copy = shutil.copytree(".", outside(project) / "copy", ignore=shutil.ignore_patterns("runs"))
    for cache in copy.rglob("*.c"):  # a trial's, and no part of the user's project
        cache.unlink()
    printed = subprocess.check_output([sys.executable, "run.py", source, str(x)], cwd=copy)
    shutil.rmtree(copy)
    return float(printed.split()[-1])


def put(project, place, value):
    project.write(place, f"{value}{' ' * 2_100_000 * ('large' in place)}")


def check(project, monkeypatch, seed, kernel, launchers):
    draw = random.Random(f"{seed} {kernel}")
    monkeypatch.setenv("ENGINE_GUARD", kernel)
    places = [place.format(outside=outside(project)) for place in PLACES]
    source, kept = draw.choice(places), draw.choice(places[:-1]) + "2"
    for place in (*places, kept):
        put(project, place, 1)
    for number in range(2001):
        Path(f"many/{number}").touch()
    habit, launcher = draw.choice([*HABITS]), draw.choice(launchers)
    script = SCRIPT.format(reader=READERS[draw.choice([*READERS])], kept=kept, habit=HABITS[habit])
    if launcher == "train":
        script = f"import os; os.environ.get('RANK', '0') == '0' or exit(){script}"
    project.write("run.py", script)
    project.write("spec.yaml", f"command: python run.py {source} {{x}}\ngrid: {{x: [3, 4]}}")
    project.write(".gitignore", "runs\nignored\nmany")
    git("init -q && git add . && git -c user.name=a -c user.email=a@b.c commit -qm a")

    tables = 0
    for edit in (None, *draw.sample([source, source, kept, "README.md"], 2)):
        if edit:
            put(project, edit, draw.randint(2, 9))
        (files, refs), doubt = state(), None
        for _ in range(1 + (launcher == "debug")):
            doubt = doubt or sweep(project, launcher)
        after = state()
        assert ({file: after[0].get(file) for file in files}, after[1]) == (files, refs)
        assert {file.suffix for file in after[0].keys() - files.keys()} <= {".c"}
        if not doubt:
            results = load_snapshot(Store("runs"), "spec").results.values()
            table = {result.config["x"]: result.metrics["v"] for result in results}
            assert table == {x: by_hand(project, source, x) for x in (3, 4)}, (script, source, edit)
            tables += 1
        elif "include: " in doubt:
            answer(doubt, "include")
            git("commit -qam answered")
        else:
            assert "project: {" in doubt and kept.startswith(("many", "data")), doubt
    assert tables or kept.startswith(("many", "data"))


def sweep(project, launcher):
    """The doubt, if there is one."""
    run = project.invoke if launcher in ("inline", "debug") else project.run
    try:
        run("sweep", "spec.yaml", *LAUNCHERS[launcher])
    except AssertionError as failed:
        return str(failed)
    return None


@pytest.mark.parametrize("kernel", ["on", "off"])
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_without_ray(project, monkeypatch, seed, kernel):
    check(project, monkeypatch, seed, kernel, ["inline"] * 5 + ["debug"])


@pytest.mark.parametrize(("launcher", "kernel"), [("tune", "off"), ("train", "on")])
@pytest.mark.slow
def test_on_ray(project, database, monkeypatch, launcher, kernel):
    check(project, monkeypatch, launcher, kernel, [launcher])
