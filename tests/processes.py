"""Watching the processes of a sweep that a test has started."""

import os
import time
from contextlib import suppress
from pathlib import Path

import psutil


def wait_until(condition, process=None, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(min(1, max(0.02, (seconds - deadline + time.monotonic()) / 20)))


def ray_processes(project):
    """Whatever runs in the project's folder, as all that a sweep starts does, but the test."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if Path(process.cwd()).is_relative_to(project.folder) and process.pid != os.getpid():
                found.append(process.cmdline())
    return found
