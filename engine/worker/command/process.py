"""A command's processes and their output."""

import codecs
import os
import selectors
import shutil
import subprocess
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from engine.method import InputError
from engine.method.pythons import NAMES
from engine.reading.lines import as_shown
from engine.worker.command.forking import Fork

LAST_LINES = 30

_LONGEST_LINE = 1_000_000


def is_python(program: str, words: Sequence[str]) -> bool:
    """Whether it is surely a Python, started so that it can be seeded."""
    rest = list(words[1:])
    if not Path(program).name.startswith("python"):
        with Path(program).open("rb") as file:
            first, *rest = os.fsdecode(file.readline(300)).removeprefix("#!").split() or [""]
        first = rest.pop(0) if first.endswith("/env") and rest else first
        if not Path(first).name.startswith("python"):
            return False
    for word in rest:
        if word in ("-m", "-c") or word.endswith(".py"):
            break
        if word.startswith("-") and word[1:].isalpha() and set(word) & set("EIS"):
            return False
    return True


def program_for(word: str, python: str, path: str) -> str:
    named = Path(word).expanduser() if word[:1] == "~" else word
    if not (program := python if word in NAMES else shutil.which(named, path=path)):
        raise InputError(f"there is no program {word}, or it is not executable.")
    return str(program)


def environment_with(variables: Mapping[str, str]) -> dict[str, str]:
    return {**os.environ, "PYTHONUNBUFFERED": "1", **variables}


class Process:
    """What it prints is passed on as it comes."""

    def __init__(
        self, words: Sequence[str], environment: Mapping[str, str], fork: Fork | None
    ) -> None:
        """It starts the command, unless a `fork` already runs it."""
        self._earlier = set(psutil.Process().children())
        self._forks = {fork.process} if fork else set()
        self._popen = fork or subprocess.Popen(
            words, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        self._streams = selectors.DefaultSelector()
        for descriptor, name in enumerate(("stdout", "stderr"), 1):
            decoder = codecs.getincrementaldecoder("utf-8")("replace")
            told = name, descriptor, decoder
            self._streams.register(getattr(self._popen, name), selectors.EVENT_READ, told)
        self._unended = {"stdout": "", "stderr": ""}
        self.last = {name: deque[str](maxlen=LAST_LINES) for name in self._unended}

    @property
    def code(self) -> int | None:
        return self._popen.poll()

    def lines(self, seconds: float) -> list[tuple[str, str]]:
        """Each new line with its stream. It waits up to `seconds` for output, or for the end."""
        if not self._streams.get_map():
            with suppress(subprocess.TimeoutExpired):
                self._popen.wait(seconds)
        return self._read(seconds if self._streams.get_map() else 0) or []

    def unread_lines(self, ended: bool) -> list[tuple[str, str]]:
        """Once nothing can print any more."""
        lines = []
        for _ in range(64):  # more than a pipe holds, in case an orphan goes on printing
            if (more := self._read(0)) is None:
                break
            lines += more
        return lines + [line for name in self._unended if ended for line in self._take(name, "\n")]

    def end(self) -> None:
        for process in self._tree():
            with suppress(psutil.Error):
                process.kill()
        self._popen.wait()

    def close(self) -> None:
        self.end()
        self._streams.close()
        self._popen.__exit__(None, None, None)

    @contextmanager
    def paused(self) -> Iterator[list[str]]:
        """Gives the files that it has open for writing."""
        tree, writing = self._tree(), []
        try:
            for process in tree:
                with suppress(psutil.Error):
                    process.suspend()
            for process in tree:
                with suppress(psutil.Error):
                    files = process.open_files()
                    writing += [file.path for file in files if getattr(file, "mode", "w") != "r"]
            yield writing
        finally:
            for process in tree:
                with suppress(psutil.Error):
                    process.resume()

    def _tree(self) -> list[psutil.Process]:
        tree = []
        for child in set(psutil.Process().children()) - self._earlier | self._forks:
            with suppress(psutil.Error):
                tree += [child, *child.children(recursive=True)]
        return tree

    def _read(self, seconds: float) -> list[tuple[str, str]] | None:
        lines, ready = [], self._streams.select(seconds)
        for key, _ in ready:
            name, descriptor, decoder = key.data
            if not (chunk := os.read(key.fd, 1 << 16)):
                self._streams.unregister(key.fileobj)
            with suppress(OSError):  # a full log is no reason to lose a result
                os.write(descriptor, chunk)
            lines += self._take(name, decoder.decode(chunk))
        return lines if ready else None

    def _take(self, name: str, text: str) -> list[tuple[str, str]]:
        *lines, unended = (self._unended[name] + text).split("\n")
        self._unended[name] = unended[-_LONGEST_LINE:]
        shown = (as_shown(line).rstrip()[:500] for line in lines[-2 * LAST_LINES :])
        self.last[name].extend(filter(None, shown))
        return [(name, line) for line in lines]
