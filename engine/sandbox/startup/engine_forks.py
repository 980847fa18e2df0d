"""A preloader: `python script.py`, held in its `sitecustomize` to import libraries and to fork.

Each fork returns from there, so the interpreter itself reads the script, runs it and ends. This
runs under any Python from 3.7, and imports no module that a project's own file could stand for.
"""

from __future__ import annotations

import _socket
import atexit
import gc
import marshal
import os
import signal
import sys

try:
    import engine_command
    import engine_compiler
    import engine_forkable
    import engine_watch
except ImportError:  # in engine's own process
    from engine.sandbox.startup import (
        engine_command,
        engine_compiler,
        engine_forkable,
        engine_watch,
    )

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

CHANNEL = "ENGINE_PRELOADER"
IMPORT, FORK, REAP = "import", "fork", "reap"


def send(end: Any, message: Any, descriptors: Sequence[int] = ()) -> None:
    content = marshal.dumps(message, 2)
    packed = b"".join(number.to_bytes(4, sys.byteorder) for number in descriptors)
    rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)] if packed else []
    end.sendmsg([len(content).to_bytes(4, "big")], rights)
    end.sendall(content)


def receive(end: Any) -> tuple[Any, list[int]]:
    """A message, and the descriptors that came with it. Raises `EOFError` or `OSError`."""
    size, rights, _, _ = end.recvmsg(4, _socket.CMSG_SPACE(12), _socket.MSG_CMSG_CLOEXEC)
    content = end.recv(int.from_bytes(size, "big"), _socket.MSG_WAITALL) if size else b""
    return marshal.loads(content), [n for *_, data in rights for n in memoryview(data).cast("i")]


class Preloader:
    def __init__(self, channel: int) -> None:
        os.set_inheritable(channel, False)
        self._channel = _socket.socket(fileno=channel)
        self._script, self._words = sys.argv[0], getattr(sys, "orig_argv", [])
        self._folder = os.path.dirname(os.path.realpath(os.path.join(os.getcwd(), self._script)))
        self._file = os.path.join(os.getcwd() * (sys.version_info >= (3, 9)), self._script)
        self._imports: list[Any] = []
        self._bound: dict[str, Any] = {"__name__": "__main__", "__file__": self._file}
        os.urandom(1)  # some builds open the device at the first call, and keep it
        self._open = engine_forkable.descriptors()
        self._forkable = engine_forkable.Forkable()
        self._needs_thawing = False
        atexit.register(self._thaw)

    def serve(self) -> None:
        """Returns only in a fork. Each trial comes with a socket of its own, and its two pipes."""
        sys.path.insert(0, self._folder)
        vars(sys.modules["__main__"])["__file__"] = self._file
        try:
            while True:
                _, (own, *streams) = receive(self._channel)
                for number, stream in enumerate(streams, 1):
                    os.dup2(stream, number)
                    os.close(stream)
                engine_watch.rejoin()
                request = self._converse(_socket.socket(fileno=own))
                if request:
                    break
        except BaseException:  # the warm process has gone, or the trial then starts cold
            os.killpg(0, signal.SIGKILL)
        self._become(*request)

    def _converse(self, trial: Any) -> Any:
        """Until the trial has gone. In the fork, it returns what the fork was asked to be."""
        fork = 0
        try:
            while True:
                (verb, *request), _ = receive(trial)
                if verb == IMPORT:
                    send(trial, self._import(trial, *request))
                elif verb == FORK:
                    self._needs_thawing |= _has_finalisers()
                    gc.freeze()  # or each fork would copy the libraries' pages as it collects
                    fork = os.fork()
                    if not fork:
                        return request
                    os.dup2(0, 1)
                    os.dup2(0, 2)
                    send(trial, fork)
                else:
                    status, fork = os.waitpid(fork, 0)[1], 0
                    send(trial, status)
        except (EOFError, OSError):
            if fork:
                os.kill(fork, signal.SIGKILL)
                os.waitpid(fork, 0)
        finally:
            trial.close()
        return None

    def _import(self, trial: Any, text: str, names: list[str]) -> str | None:
        """Returns why no fork may be made any more, if so, and None if it has left this alone."""
        from importlib.util import find_spec

        try:
            specs = [find_spec(name) for name in names]
            if not all(spec and engine_forkable.is_installed(spec) for spec in specs):
                return None
            if getattr(sys.modules["site"], "ENABLE_USER_SITE", 0) and find_spec("usercustomize"):
                return "would come before usercustomize"
            self._imports.append(compile(text, self._file, "exec", dont_inherit=True))
            exec(self._imports[-1], self._bound)
            again = {"__name__": "__main__"}
            for code in self._imports:  # as the script will
                exec(code, again)
            if any(self._bound[name] is not again[name] for name in again.keys() - {"__name__"}):
                return "replaces what the script has imported before"
            if sys.path[0] != self._folder:
                return "changes the start of sys.path"
            return self._forkable.fault(self._open | {str(trial.fileno())})
        except BaseException as error:
            return f"raises {type(error).__name__}"

    def _become(
        self, arguments: list[str], seed: int, folder: str, printed: list[bytes], is_early: bool
    ) -> None:
        self._channel.close()
        self._forkable.release()
        engine_compiler.look_on(folder, is_early)
        del sys.path[0], vars(sys.modules["__main__"])["__file__"]  # the interpreter sets both
        sys.argv[1:] = arguments
        self._words += arguments
        for number, text in enumerate(printed, 1):
            while text:
                text = text[os.write(number, text) :]
        engine_command.lead(seed, folder)
        self._open = engine_forkable.descriptors()

    def _thaw(self) -> None:
        """Python ends sooner with the libraries frozen, but what they hold is never finalised."""
        if self._needs_thawing or _has_finalisers() or engine_forkable.descriptors() != self._open:
            gc.unfreeze()


def _has_finalisers() -> bool:
    """Among the objects that are not frozen. An open file shows by its descriptor instead."""
    kinds = {base for kind in set(map(type, gc.get_objects())) for base in kind.__mro__}
    return any("__del__" in vars(k) and k.__module__ not in ("_io", "io") for k in kinds)
