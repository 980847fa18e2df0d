"""A warm process, and the forks of it in which trials train.

The warm process is a new interpreter and not its owner, whose threads make it unsafe to fork. It
imports libraries but never a user's code, and it serves its fork's watch. When a fork or the owner
ends, all that the fork started is ended too. Only a command's preloader stays, until `rest`.
"""

import ctypes
import gc
import math
import os
import re
import signal
import site
import subprocess
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from importlib import import_module
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import Any, TypeVar

import psutil

from engine.method import Config
from engine.project.libraries import last_installed
from engine.sandbox.doubts import Doubt, Unguarded
from engine.sandbox.preloads import Preloads, Restart
from engine.sandbox.supervisor import Supervisor, Watched
from engine.worker import eviction

T = TypeVar("T")

WORTH_PRELOADING = ("pandas", "sklearn", "torch", "torch._dynamo", "torchvision", "timm", "optuna")
"""torch imports `_dynamo`, which takes seconds, when the first optimizer is made."""

_REST = "rest"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36

_OF_A_TASK = re.compile(r"SLURM_(?!CONF|TMPDIR)|PMIX?_|OMPI_COMM_WORLD_")
"""By these, Lightning and others would take a trial for one task of the scheduler's job."""


class Died(Exception):
    """A fork ended without an answer. Its text says how."""


class WarmProcess:
    """It has at most one fork at a time."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        """`environment` is what libraries must find when they are imported."""
        self.environment = dict(environment)
        self._installed = _installed()
        self._control, theirs = Pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-B", "-m", __name__, str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            env=os.environ | self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the driver
        )
        theirs.close()
        self._fork: Connection | None = None
        self._preload: set[str] = set()
        self._stopped_by: Exception | None = None
        self._preloader, self._has_worked = 0, False

    @property
    def is_usable(self) -> bool:
        """Whether it lives, with the libraries that are installed now."""
        return self._process.poll() is None and self._installed == _installed()

    @property
    def has_fork(self) -> bool:
        return self._fork is not None

    def cpu_seconds(self) -> float:
        """What the fork, and all that it started, have used."""
        seconds = 0.0
        with suppress(psutil.Error):
            for process in psutil.Process(self._process.pid).children(recursive=True):
                with suppress(psutil.Error):
                    seconds += sum(process.cpu_times()[:4]) * (process.pid != self._preloader)
        return seconds

    def signal_fork(self, number: int) -> None:
        with suppress(psutil.Error):
            children = psutil.Process(self._process.pid).children()
            children = [child for child in children if child.pid != self._preloader]
            for process in sorted(children, key=lambda one: one.create_time())[:1]:
                process.send_signal(number)

    def fork(
        self, preload: Collection[str], secrets: Mapping[str, str], streams: Mapping[int, int]
    ) -> None:
        """It has this process's folder and environment. `streams` replace its standard ones."""
        self.end_fork()
        self._has_worked = True
        self._preload.update(preload)
        self._fork, theirs = Pipe()
        inherited = {n: value for n, value in os.environ.items() if not _OF_A_TASK.match(n)}
        environment = {**inherited, **self.environment, **secrets}
        with theirs, suppress(OSError):  # if it has been killed, `call` says so
            self._control.send((sorted(self._preload), environment, Path.cwd(), [*streams]))
            for descriptor in (theirs.fileno(), *streams.values()):
                send_handle(self._control, descriptor, self._process.pid)

    def call(
        self,
        function: Callable[..., T],
        *arguments: Any,
        seconds: float | None = None,
        meanwhile: tuple[float, Callable[[], None]] = (3600, lambda: None),
    ) -> T:
        """`function(watched, *arguments)` in the fork.

        Raises `Died`, `Doubt`, `Unguarded`, `Restart`, or after `seconds` `TimeoutError`.

        `meanwhile` is how often to do something while waiting, and what.
        """
        if self._fork is None:
            raise Died(signal.SIGKILL.name)
        deadline, (every, chore) = time.monotonic() + (seconds or math.inf), meanwhile
        with suppress(EOFError, OSError):
            self._fork.send((function, arguments))
            ends = [self._fork, self._control]
            while not (ready := wait(ends, max(0, min(every, deadline - time.monotonic())))):
                if time.monotonic() >= deadline:
                    break
                chore()
            if not ready:
                self.end_fork()
            elif self._fork in ready:
                answer, loaded = self._fork.recv()
                self._preload.update(loaded)
                return answer
        if self._fork is None:
            raise TimeoutError
        status = self.end_fork(patience=1)
        if self._stopped_by:
            raise self._stopped_by
        raise Died(signal.Signals(-status).name if status < 0 else f"exit code {status}")

    def end_fork(self, patience: float = 0) -> int:
        """Its exit code, once it has ended by itself within `patience` seconds or been killed."""
        fork, self._fork, self._stopped_by = self._fork, None, None
        if fork is None:
            return 0
        with fork, suppress(EOFError, OSError):
            self._control.poll(patience)
            self._control.send(None)
            status, self._stopped_by, self._preloader = self._control.recv()
            return int(status)
        return -signal.SIGKILL

    def interrupt(self) -> None:
        """Ends the fork from another thread, whose `call` then raises `Died`."""
        with suppress(OSError):
            self._control.send(None)

    def rest(self) -> None:
        """Ends the fork and the preloader."""
        self.end_fork()
        has_worked, self._has_worked = self._has_worked, False
        with suppress(EOFError, OSError):
            if has_worked:  # or else it may still be starting
                self._control.send(_REST)
                self._preloader = self._control.recv()

    def close(self) -> None:
        self.rest()
        self._process.kill()
        self._process.wait()
        self._control.close()


def _serve(owner: Connection) -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # so that a fork's orphans are found
    # Only help pages show a setting's docstring, and finding each walks every loaded module.
    Config.model_config["use_attribute_docstrings"] = False
    ended, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    preloads = Preloads()
    while True:
        if (request := owner.recv()) is None:
            continue  # the fork had ended before it was told to
        if request == _REST:
            preloads.close()
            preloads = Preloads()
            _end_orphans(None)
            owner.send(0)
            continue
        preload, environment, folder, numbers = request
        connection = Connection(recv_handle(owner))
        streams = {number: recv_handle(owner) for number in numbers}
        parent, child = Pipe()
        for library in preload:
            with suppress(Exception):  # the trial's own import then says what is wrong
                import_module(library)
        gc.freeze()  # or a fork's first full collection would copy most of the libraries' pages
        # Python 3.12 warns of the thread of pyarrow's allocator, which is made for forks.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            fork = os.fork()
        if fork == 0:
            gc.enable()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            owner.close()
            child.close()
            preloads.leave()
            _work(connection, Watched(parent), streams, environment, folder)
        for end in (connection, parent):
            end.close()
        for descriptor in streams.values():
            os.close(descriptor)
        owner.send(_supervise(fork, Supervisor(child, preloads), preloads, owner, ended))


def _supervise(
    fork: int, supervisor: Supervisor, preloads: Preloads, owner: Connection, ended: int
) -> tuple[int, Exception | None, int]:
    """Its exit code, what its watch stopped it for, and the number of the preloader that stays."""
    found, cause = (0, 0), None
    try:
        while not (found := os.waitpid(fork, os.WNOHANG))[0]:
            if supervisor.serve([owner.fileno(), ended]) != ended:
                break
            os.read(ended, 4096)
    except (Doubt, Unguarded, Restart) as error:
        cause = error
    except Exception as error:
        traceback.print_exc()
        cause = Unguarded(f"it failed with {error!r}")
    if cause or preloads.is_loading:
        preloads.drop()
    status = _end(fork, found[1] if found[0] else None)
    _end_orphans(preloads.process)
    supervisor.close()
    return status, cause, preloads.process.pid if preloads.process else 0


def _end(fork: int, status: int | None) -> int:
    with suppress(OSError):
        os.killpg(fork, signal.SIGKILL)
    if status is None:
        os.kill(fork, signal.SIGKILL)
        status = os.waitpid(fork, 0)[1]
    return os.waitstatus_to_exitcode(status)


def _end_orphans(spared: psutil.Process | None) -> None:
    """Those that had left the fork's process group."""
    with suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                others = set(psutil.Process().children(recursive=True)) - {spared}
                if spared and all(_awaits(spared, process) for process in others):
                    return
                for process in others:
                    with suppress(psutil.Error):
                        process.kill()


def _awaits(parent: psutil.Process, process: psutil.Process) -> bool:
    """Whether it has ended, and only `parent` can collect it."""
    with suppress(psutil.Error):
        return process.status() == psutil.STATUS_ZOMBIE and process.parent() == parent
    return False


def _work(
    owner: Connection,
    watch: Watched,
    streams: Mapping[int, int],
    environment: Mapping[str, str],
    folder: Path,
) -> None:
    try:
        os.setsid()
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        for stream, descriptor in streams.items():
            os.dup2(descriptor, stream)
        os.set_inheritable(owner.fileno(), False)
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(folder)
        eviction.listen()
        while True:
            function, arguments = owner.recv()
            answer = function(watch, *arguments)
            sys.stdout.flush()
            sys.stderr.flush()
            owner.send((answer, loaded_libraries()))
    except EOFError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def loaded_libraries() -> list[str]:
    """Those of this process that a warm one should import, once for all its forks."""
    return [name for name in WORTH_PRELOADING if name in sys.modules]


def _installed() -> list[int]:
    return [last_installed(folder) for folder in site.getsitepackages()]


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


if __name__ == "__main__":
    gc.disable()  # imports make many objects, and little garbage
    from engine.worker.execute import warm_up

    warm_up()
    os.chdir("/")
    with suppress(EOFError, OSError):
        _serve(Connection(int(sys.argv[1])))
    os._exit(0)
