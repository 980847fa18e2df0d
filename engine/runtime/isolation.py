"""Running each pack in a fresh fork of a warm process, so that no trial sees another's globals.

The warm process is a new interpreter and not the Ray worker, whose threads make it unsafe to fork.
It imports libraries but never a user's code.
"""

import ctypes
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from engine.runtime.execute import Placement, execute, warm_up
from engine.runtime.failures import failure
from engine.runtime.task import Job, Outcomes, Setting

_PR_SET_PDEATHSIG = 1


class WarmProcess:
    def __init__(self, preload: Sequence[str]) -> None:
        self._connection, theirs = Pipe()
        command = [sys.executable, "-P", "-B", "-m", __name__, str(theirs.fileno()), *preload]
        self._process = subprocess.Popen(command, pass_fds=[theirs.fileno()])
        theirs.close()

    def execute(self, jobs: Sequence[Job], setting: Setting, device: str) -> Outcomes:
        self._connection.send((jobs, setting, device))
        outcomes, status = self._connection.recv()
        if outcomes is None:
            ending = signal.Signals(-status).name if status < 0 else f"exit code {status}"
            return {
                job.key: failure(f"its process ended with {ending}", kind="death") for job in jobs
            }
        return dict(outcomes)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()


def _serve(driver: Connection) -> None:
    while True:
        try:
            request = driver.recv_bytes()
        except EOFError:
            return
        ours, theirs = Pipe(duplex=False)
        child = os.fork()
        if child == 0:
            driver.close()
            _work(request, theirs)
        theirs.close()
        # The pipe alone would not do: the trial's own children may hold it open after it dies.
        outcomes, ended = None, 0
        while not ended and not ours.poll(0.5):
            ended, status = os.waitpid(child, os.WNOHANG)
        try:
            outcomes = ours.recv() if ours.poll() else None
        except EOFError:
            outcomes = None
        if not ended:
            _, status = os.waitpid(child, 0)
        ours.close()
        driver.send((outcomes, os.waitstatus_to_exitcode(status)))


def _work(request: bytes, parent: Connection) -> None:
    try:
        _die_with_parent()
        jobs, setting, device = pickle.loads(request)
        parent.send(execute(jobs, setting, Placement("ray_tune", device=device)))
        for process in multiprocessing.active_children():  # a DataLoader's, say
            process.terminate()
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)


def _die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


if __name__ == "__main__":
    _die_with_parent()
    for library in ("pyarrow.parquet", *sys.argv[2:]):
        import_module(library)
    warm_up()
    _serve(Connection(int(sys.argv[1])))
