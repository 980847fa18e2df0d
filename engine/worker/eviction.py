"""A node that is about to be taken away: its trials save themselves, and stop."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from engine.method.run import Pack

FOLDER = "ENGINE_EVICTION"
"""Names a private folder, on nodes that are told beforehand."""
SAVE = signal.SIGUSR2


def announce() -> None:
    Path(os.environ[FOLDER], "coming").touch()


def is_coming() -> bool:
    return FOLDER in os.environ and Path(os.environ[FOLDER], "coming").exists()


def is_busy() -> bool:
    marks = Path(os.environ[FOLDER]).glob("busy-*")
    return any(Path("/proc", mark.name.split("-")[1]).exists() for mark in marks)


def last_task() -> float:
    """When one last began or ended here."""
    return max((f.stat().st_mtime for f in Path(os.environ[FOLDER]).glob("ended")), default=0)


@contextmanager
def training() -> Iterator[None]:
    """Once the node is about to go, this waits for its end instead."""
    if FOLDER not in os.environ:
        yield
        return
    while is_coming():
        time.sleep(1)
    (mark := Path(os.environ[FOLDER], f"busy-{os.getpid()}-{threading.get_ident()}")).touch()
    try:
        yield
    finally:
        mark.with_name("ended").touch()
        mark.unlink()


def listen() -> None:
    """In a trial's process. Slurm's SIGTERM reaches every process of a job, and Ray's block it."""
    if FOLDER in os.environ:
        for number in (SAVE, signal.SIGTERM):
            signal.signal(number, lambda *_: setattr(Pack, "is_urgent", True))
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM, signal.SIGUSR1})
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
