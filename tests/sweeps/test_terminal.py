"""What a user sees: how a sweep ends, the version, Windows, and who may visit `engine ui`."""

import asyncio
import os
import re
import shlex
import socket
import subprocess
import sys
from importlib.metadata import version

import pytest

from engine.driver.watcher import Watcher
from engine.tracking import visitors
from tests.conftest import clean_environment

METHOD = """
import engine

class Config(engine.Config):
    x: float = 0
    data: str = "real"
    fails_at: int = -1

    def caveats(self):
        said = {"leaky": ["Warning: a column leaks."], "drawn": ["The data is synthetic."]}
        return said.get(self.data, [])

def train(config: Config, run):
    if run.seed == config.fails_at:
        raise ValueError("diverged")
    run.report({"val_score": config.x + (1 + config.x) * (run.seed % 7) / 100})
"""
ON_WINDOWS = """
import runpy, sys, typer
sys.platform = "win32"
sys.modules.update(dict.fromkeys(["fcntl", "pwd", "resource", "termios"]))
"""


def sweep(project, rest, *words, code=0):
    project.write("plain.py", METHOD)
    project.write("spec.yaml", f"{{method: plain.py:train, maximize: val_score, seeds: 2, {rest}}}")
    return project.invoke("sweep", "spec.yaml", "--inline", *words, code=code)


def follow(project, text):
    """Runs the command that `text` ends with."""
    return project.invoke(*shlex.split(text.splitlines()[-1].partition(": engine ")[2]))


def python(code):
    command = [sys.executable, "-P", "-c", code]
    return subprocess.run(command, env=clean_environment(), capture_output=True, text=True)


def test_a_sweep_ends_with_verdicts_and_leaves_the_method_notes_to_the_report(project):
    done = sweep(project, "variants: {A: , B: {x: 1}}", "--storage", "my store")
    assert "better" in done.stdout
    assert done.stdout.endswith(
        "\n\nMean ± sd over 2 seeds. Intervals cover the seeds only. *: the best variant.\n"
    )
    reports = [
        follow(project, done.stderr),
        *(
            project.invoke("report", "spec", "--storage", "my store", "--format", format)
            for format in ("md", "tex", "html")
        ),
    ]
    for note in ("moderated t test", "Each result is from the last step"):
        assert note not in done.stdout + done.stderr
        assert all(note in " ".join(report.stdout.split()) for report in reports)


def test_what_bears_on_trust_is_seen_and_seen_once(project):
    variants = "variants: {A: {data: drawn}, B: {data: leaky, x: 1}, C: {fails_at: 1, x: 2}}"
    done = sweep(project, variants, code=1)
    for part in ("a column leaks", "is synthetic", "Failed: C (seed 1)", "ValueError: diverged"):
        assert (done.stdout + done.stderr).count(part) == 1, part
    assert "Mind the plan's 1 warning" in done.stdout and "are not ranked" in done.stdout
    assert "Traceback" in follow(project, done.stderr).stdout
    said = sweep(project, variants, "--json", code=1).stderr
    assert said.count("a column leaks") == said.count("is synthetic") == 1


def test_a_warning_of_two_tables_comes_once(project):
    done = sweep(project, "variants: {A: , B: {x: 1}}, report: {examples: absent.npy}")
    for text in (done.stdout, project.invoke("report", "spec").stdout):
        assert text.count("Warning: absent.npy") == 1


def test_a_search_ends_with_its_warnings_and_leads_to_best(project):
    done = sweep(project, "search: {space: {x: [0, 1, 2]}, trials: 3}")
    assert "on the edge of its range" in done.stdout and "optimistic" in done.stdout
    assert "Ranges:" not in done.stdout
    assert "x: 2" in follow(project, done.stderr).stdout


def test_a_watcher_repeats_no_warning_but_may_repeat_a_state(capsys):
    watcher = Watcher()
    for text in ("Warning: one.\nWaiting.", "Warning: one.", "Waiting.\nWarning: one."):
        watcher.notice(text)
    assert capsys.readouterr().err == "Warning: one.\nWaiting.\nWaiting.\n"
    assert watcher.untold(["Warning: one. This applies to: A.", "Two.", "Two."]) == ["Two."]


def test_status_goes_on_where_the_sweep_ran(project):
    place = ["--storage", "my store", "--data-root", "mine"]
    sweep(project, "grid: {x: [1, 2]}", "--where", "x=1", *place)
    headline = project.invoke("status", *place[:2]).stdout
    assert headline.endswith(f"to go on: engine sweep spec.yaml --inline {shlex.join(place)}\n")
    assert "2 trained, 2 reused" in follow(project, headline).stderr
    page = project.invoke("report", "spec", *place[:2], "--format", "html").stdout
    assert "engine sweep spec.yaml" in page and "--inline" not in page


def test_the_version_needs_no_heavy_import():
    done = python(
        "import atexit, sys; from engine.cli import run\n"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); run(['--version'])"
    )
    assert (done.returncode, done.stdout) == (0, f"engine {version('engine')}\n")
    assert not {"numpy", "pydantic", "pyarrow", "engine.store"} & {*done.stderr.split()}


@pytest.mark.parametrize(
    ("code", "start"),
    [
        ("from engine.cli import main; main()", "error: "),
        ("runpy.run_module('engine', run_name='__main__')", "error: "),
        ("import engine; engine.sweep('spec.yaml')", "(?s).*\nOSError: "),
        ("from engine import Config", "(?s).*\nOSError: "),
    ],
)
def test_windows_is_told_to_use_wsl(code, start):
    done = python(ON_WINDOWS + code)
    assert done.returncode == 1 and re.match(f"{start}engine .* needs WSL", done.stderr)


@pytest.mark.skipif(not visitors._can_tell(), reason="only Linux tells whose a connection is")
def test_ui_answers_only_its_own_user(monkeypatch):
    async def page(scope, receive, send):
        await send({"status": 200})

    def status():
        async def send(message):
            sent.append(message)

        sent, scope = [], {"type": "http", "client": ends[0], "server": ends[1]}
        asyncio.run(visitors.for_own_user(page)(scope, None, send))
        return sent[0]["status"]

    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()) as client:
            ends = client.getsockname(), server.getsockname()
            assert (visitors.user_of(*ends), status()) == (os.geteuid(), 200)
        assert (visitors.user_of(*ends), status()) == (None, 403)
    monkeypatch.setattr(visitors, "user_of", lambda *_: os.geteuid() + 1)
    assert status() == 403
