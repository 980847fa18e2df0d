"""All that a command printed and logged, as one archive, and the reading of that."""

import heapq
import json
import re
import shutil
import zipfile
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

from engine.method import Objective
from engine.method.command import RULES, STREAMS, Command
from engine.method.selection import Selection
from engine.project.changes import listed
from engine.project.survey import patterns
from engine.reading.doubts import WHOLE, Doubt, Option
from engine.reading.events import read_events
from engine.reading.files import EVENTS, calls_in, lines_in, rows_in
from engine.reading.lines import NUMBER, Lines, Mismatch, as_shown
from engine.reading.logged import Logged, Where
from engine.reading.reader import Reader, Reading

FILES = "files/"
"""Starts the names of the files that it wrote. An earlier content has a tab and a number too."""
TRACEBACK = "traceback"

_BEGINS_A_TRACEBACK = "Traceback (most recent call last)"


@dataclass
class Record:
    parts: Mapping[str, Callable[[], IO[bytes]]]
    """What opens each: `stdout`, `stderr`, `wandb`, `mlflow` and files, the oldest first."""
    resumes: int = 0
    abandoned: Sequence[tuple[str, int]] = field(default_factory=list)
    """The lines that closed a shorter trial, from whose end this one went on."""

    @classmethod
    def in_archive(cls, archive: zipfile.ZipFile) -> "Record":

        resumes, abandoned = json.loads(archive.comment)
        return cls(
            {name: partial(archive.open, name) for name in archive.namelist()}, resumes, abandoned
        )

    def write(self, file: Path) -> None:

        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.comment = json.dumps([self.resumes, self.abandoned[:500]]).encode()
            for name, opened in self.parts.items():
                with opened() as part, archive.open(name, "w", force_zip64=True) as copy:
                    shutil.copyfileobj(part, copy)

    def names_of(self, source: str) -> list[str]:
        """`source` is a command's, with its placeholders filled."""
        if source in (*STREAMS, "wandb", "mlflow"):
            return [source] * (source in self.parts)
        matches = matcher(source)
        names = (name for name in self.parts if name.startswith(FILES))
        return [name for name in names if matches(name.removeprefix(FILES).partition("\t")[0])]

    def rows(self, source: str, command: Command, objective: str | None) -> Iterator[Logged]:
        gone = set(map(tuple, self.abandoned))
        with ExitStack() as stack:
            files = {
                n.removeprefix(FILES): stack.enter_context(self.parts[n]())
                for n in self.names_of(source)
            }
            if source == "tensorboard":
                timed = (read_events(file, name) for name, file in files.items())
                rows = (logged for _, logged in heapq.merge(*timed, key=lambda event: event[0]))
            elif source in ("wandb", "mlflow"):
                rows = (
                    row for name, file in files.items() for row in calls_in(lines_in(file), name)
                )
            else:
                lines = Lines(command.patterns, objective)
                rows = (
                    r for name, file in files.items() for r in rows_in(file, name, lines, objective)
                )
            yield from (row for row in rows if not gone or row.where[:2] not in gone)

    def lines(self, name: str) -> Iterator[Where]:
        if (part := name if name in self.parts else FILES + name) in self.parts:
            with self.parts[part]() as file:
                yield from (Where(name, at, text) for at, text in enumerate(lines_in(file), 1))


def matcher(source: str) -> Callable[[str], bool]:
    """For paths from the working folder."""
    if source == "tensorboard":
        return patterns([EVENTS]).match_file
    matches = patterns([f"/{source.replace('../', '_parent/')}"]).match_file
    return lambda path: matches(path.replace("../", "_parent/"))


def read(
    record: Record, source: str, command: Command, objective: Objective | None, selection: Selection
) -> tuple[Reading, Reader]:
    reader = Reader(command, objective, selection, record.resumes)
    try:
        reader.add(record.rows(source, command, objective and objective.metric))
    except Mismatch as mismatch:
        return Reading(doubts={WHOLE: Doubt(str(mismatch).rstrip("."))}), reader
    reading = reader.reading(asks=not command.stage)
    if TRACEBACK not in command.accept and (where := _traceback(record)):
        option = Option({"accept": [TRACEBACK]}, None, None, "the error is harmless")
        text = "the command ended with exit code 0 after a traceback. If it crashed, add --rerun"
        reading = Reading(doubts={WHOLE: Doubt(text, [option], where)})
    elif not (reading.metrics or reading.doubts or command.stage):
        reading.doubts[WHOLE] = missing(
            record, source, command, objective and objective.metric, reader
        )
    return reading, reader


def missing(
    record: Record, source: str, command: Command, name: str | None, reader: Reader
) -> Doubt:
    """With the lines that hold `name`, and a pattern that reads it there."""
    known = list(reader.collected.names())
    is_objective = name == reader.collected.objective
    what = "the objective " * is_objective + name if name else "a metric"
    text = f"{what} never appeared in {source}"
    parts = [part.removeprefix(FILES) for part in record.names_of(source) if "tfevents" not in part]
    words = r"[\W_]*".join(map(re.escape, re.findall(r"[^\W_]+", name or "")))
    group = re.sub(r"\W", "_", name or "")
    holding, last = list[Where](), deque[Where](maxlen=6)
    for where in (where for part in parts for where in record.lines(part)):
        where = where._replace(text=as_shown(where.text)[:300])
        last += [where] * bool(where.text)
        holding += [where] * bool(
            name and len(holding) < 3 and re.search(rf"{words}\b", where.text, re.IGNORECASE)
        )
    near = [other for other in known if name and re.search(words, other, re.IGNORECASE)]
    options = [Option({"objective": other}, None, None, "") for other in near[:3] if is_objective]
    line = next((where for where in holding if _patterns_for(words, group, where.text)), None)
    if line and command.takes_patterns and str(name).lower() not in map(str.lower, known):
        holding.remove(line)
        for pattern, number in _patterns_for(words, group, line.text).items():
            answer: dict[str, Any] = {"pattern": [*(command.patterns or [RULES]), pattern]}
            answer |= {"objective": group} if group != name and is_objective else {}
            options.append(Option(answer, number, line, f"as {group}"))
    for other in (stream for stream in STREAMS if name and source in STREAMS and stream != source):
        lines = (where for where in record.lines(other) if re.search(words, where.text, re.I))
        options += (
            Option({"from": other}, None, where, "it is printed there")
            for where in islice(lines, 1)
        )
    text += f". What did: {listed(known, 30) or 'nothing'}"
    if not parts and source not in STREAMS:
        files = sorted(
            {part.removeprefix(FILES) for part in record.parts if part.startswith(FILES)}
        )
        text += f". Files that it wrote: {listed(files, 10) or 'none'}"
    elif not options and command.takes_patterns:
        text += ". Lines of another form need metrics.pattern, with named groups"
    return Doubt(text, options, list(holding if options or holding else last))


def _patterns_for(words: str, group: str, line: str) -> dict[str, float]:
    """For the first number after the name and for the line's last, each with what it reads."""
    if not (group.isidentifier() and (named := re.search(rf"(?i){words}\b", line))):
        return {}
    value, rest = rf"(?<![\w.,])(?P<{group}>{NUMBER})(?![.,]?\w)", line[named.end() :]
    starts = [found.start() for found in re.finditer(value, rest)]
    exact = (
        [re.escape(rest[: starts[-1]].rstrip()).replace("\\ ", " ") + r"\s*"] if starts[1:] else []
    )
    patterns = (rf"(?i){words}\b{between}{value}" for between in (r"[^\d\n]*?", *exact))
    return {one: float(found[group]) for one in patterns if (found := re.search(one, line))}


def _traceback(record: Record) -> list[Where]:
    """Its first line and its last. Python reports some errors that it has passed over."""
    for name in STREAMS:
        before, first = "", None
        for where in record.lines(name):
            text = re.sub(r"^\[rank\d+\]: ", "", where.text) if first else ""
            if first and text[:1].strip():
                return [first, where]
            is_passed = "Exception ignored" in before or "Logging error" in before
            if not first and _BEGINS_A_TRACEBACK in where.text and not is_passed:
                first = where
            before = where.text
        if first:
            return [first]
    return []
