"""Starting a Python command as a fork of its preloader, where that changes nothing but the time."""

import ctypes
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import psutil

from engine.sandbox.preloads import Loaded, Preloads
from engine.sandbox.startup import engine_command, engine_compiler, engine_forks
from engine.sandbox.supervisor import Supervisor, Watched
from engine.worker.command.imports import Import, Script, script_of

SWITCH = "ENGINE_FORK"

_COMPILER = Import(f"import {engine_compiler.MODULE}", ("torch",))
_SHORT_SECONDS = 30
"""A longer trial gains little from an early compiler, and would lose much by starting again."""
_STARTUP = str(Path(engine_forks.__file__).parent)
_CHANGING_THE_START = ("PYTHONSAFEPATH", "PYTHONINSPECT")
_PIDFD_OPEN = 434
"""Every kernel that has the guard has this call, under one number."""


class Fork:
    """What `Process` needs of a `Popen`. Its parent is the preloader."""

    def __init__(self, own: socket.socket, number: int, pipes: Sequence[int]) -> None:
        self._own, self._ending, self.process = own, _open_process(number), psutil.Process(number)
        self.stdout, self.stderr = (os.fdopen(pipe, "rb") for pipe in pipes)
        self._code: int | None = None

    def poll(self) -> int | None:
        return self.wait(0)

    def wait(self, seconds: float | None = None) -> int | None:
        if self._code is None and select.select([self._ending], [], [], seconds)[0]:
            self._code = -signal.SIGKILL  # if the preloader is gone, nobody knows better
            with suppress(EOFError, OSError):
                engine_forks.send(self._own, (engine_forks.REAP,))
                self._code = os.waitstatus_to_exitcode(engine_forks.receive(self._own)[0])
        return self._code

    def __exit__(self, *_: object) -> None:
        os.close(self._ending)
        for end in (self._own, self.stdout, self.stderr):
            end.close()


class Forking:
    """One trial's dealings with the preloader."""

    def __init__(self, watch: Watched, words: Sequence[str], environment: Mapping[str, str]):
        self._watch, self._words, self._environment = watch, words, dict(environment)
        self._seed = self._environment.pop(engine_command.SEED, None)
        self._folder, self._began = self._environment[engine_command.FOLDER], 0.0

    def start(self) -> Fork | None:
        """None if the command must start cold."""
        script = script_of(self._words) if self._is_possible() else None
        if script is None or (limit := self._watch.ask(Preloads.limit, script)) == 0:
            return None
        compiler = [_COMPILER] * self._watch.ask(Preloads.wants_compiler, script)
        self._script, wanted = script, [*script.imports, *compiler][:limit]
        command = script, str(Path.cwd()), tuple(sorted(self._environment.items()))
        self._pipes, streams = zip(os.pipe(), os.pipe(), strict=True)
        loaded = self._watch.ask(Supervisor.find_preloader, command)
        loaded = loaded or self._start_preloader(script, command, streams)
        self._own, theirs = socket.socketpair()
        with theirs:
            self._watch.ask(Supervisor.connect_preloader, handing=[theirs.fileno(), *streams])
        for stream in streams:
            os.close(stream)
        if loaded.imports < len(wanted):
            loaded = self._load(loaded, wanted)
        arguments = list(self._words[len(script.words) :])
        self._is_early, self._began = loaded.imports > len(script.imports), time.monotonic()
        request = arguments, int(self._seed or 0), self._folder, loaded.printed, self._is_early
        try:
            engine_forks.send(self._own, (engine_forks.FORK, *request))
            return Fork(self._own, engine_forks.receive(self._own)[0], self._pipes)
        except (EOFError, OSError, psutil.Error):
            self._restart(0, "its preloader could not fork")

    def end(self) -> None:
        """Once the command has ended, and before anything is made of that."""
        if not self._began:
            return
        is_short = time.monotonic() - self._began < _SHORT_SECONDS
        if Path(self._folder, engine_compiler.UNSETTLED).exists():
            if self._is_early:
                reason = "the script compiles, or changes a variable, its folder or sys.path"
                self._restart(len(self._script.imports), reason)
        elif is_short and Path(self._folder, engine_compiler.USED).exists():
            self._watch.ask(Preloads.want_compiler, self._script)

    def _is_possible(self) -> bool:
        """Only the guard shows all that an import does, and forks share the seed of hashes."""
        environment = self._environment
        return (
            self._watch.is_guarded
            and self._seed is not None
            and environment.get(SWITCH) != "off"
            and environment.get("PYTHONPATH", "").split(os.pathsep)[0] == _STARTUP
            and environment.get("PYTHONHASHSEED", "").isdigit()
            and not any(map(environment.get, _CHANGING_THE_START))
            and _is_binary(self._words[0])
        )

    def _start_preloader(self, script: Script, command: Any, streams: Sequence[int]) -> Loaded:
        kept, theirs = socket.socketpair()
        with kept, theirs:
            self._watch.ask(Supervisor.keep_preloader, command, handing=[kept.fileno()])
            self._preloader = subprocess.Popen(
                script.words,
                env=self._environment | {engine_forks.CHANNEL: str(theirs.fileno())},
                pass_fds=[theirs.fileno()],
                stdout=streams[0],
                stderr=streams[1],
                start_new_session=True,  # the trial's own group is killed when it ends
            )
        return Loaded(self._preloader.pid)

    def _load(self, loaded: Loaded, wanted: Sequence[Import]) -> Loaded:
        self._watch.ask(Preloads.begin_loading)
        done, printed = loaded.imports, [*loaded.printed]
        for text, packages in wanted[done:]:
            try:
                engine_forks.send(self._own, (engine_forks.IMPORT, text, packages))
                fault = self._answer(printed)
            except (EOFError, OSError):
                fault = "ends its process"
            if fault is None:
                self._watch.ask(Preloads.set_limit, self._script, done)
                break
            if done == len(self._script.imports) and tuple(printed) != loaded.printed:
                fault = fault or "prints"
            if fault := fault or self._watch.ask(Preloads.fault):
                self._restart(done, f"`{text.strip()}` {fault}")
            done += 1
            loaded = Loaded(loaded.process, done, (printed[0], printed[1]))
        loaded = loaded._replace(printed=(printed[0], printed[1]))
        self._watch.ask(Preloads.end_loading, loaded)
        return loaded

    def _answer(self, printed: list[bytes]) -> Any:
        """What the preloader prints meanwhile is added to `printed`."""
        while True:
            ready = select.select([*self._pipes, self._own.fileno()], [], [])[0]
            news = [os.read(pipe, 2**16) if pipe in ready else b"" for pipe in self._pipes]
            printed[:] = map(bytes.__add__, printed, news)
            if not any(news):
                return engine_forks.receive(self._own)[0]

    def _restart(self, imports: int, reason: str) -> NoReturn:
        print(
            f"engine starts it again, with less preloaded: {reason}.", file=sys.stderr, flush=True
        )
        self._watch.ask(Preloads.restart, self._script, imports)
        raise AssertionError("the supervisor ends this process")


def _open_process(number: int) -> int:
    """`os.pidfd_open`, which conda's Pythons are built without."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).syscall(_PIDFD_OPEN, number, 0)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "pidfd_open failed")
    return descriptor


def _is_binary(program: str) -> bool:
    """A wrapper script may do anything before it starts Python."""
    with suppress(OSError), Path(program).open("rb") as file:
        return file.read(4) == b"\x7fELF"
    return False
