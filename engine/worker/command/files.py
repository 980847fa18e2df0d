"""Metrics in the files that a command writes: CSV, JSON, JSON lines, text, or TensorBoard's."""

import csv
import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any

from engine.method import InputError
from engine.project.survey import patterns
from engine.sandbox.folder import Differences, Folder
from engine.worker.command.events import read_events
from engine.worker.command.lines import Lines, number, numbers_in
from engine.worker.command.steps import Logged, Values

EVENTS = "**/*tfevents*"


class Files:
    """Only what this trial wrote counts. A namesake that came with the project is removed."""

    def __init__(
        self, folder: Folder, differences: Callable[[], Differences], pattern: str, lines: Lines
    ) -> None:
        self._differences = differences
        self._folder, self._lines, self._are_events = folder, lines, pattern == EVENTS
        start = folder.top if self._are_events else folder.run_dir
        self._pattern = patterns(["/" + os.path.relpath(start / pattern, folder.top)])
        self._states: dict[str, tuple[int, int]] = {}
        self._offsets: dict[str, int] = {}
        self._given: dict[str, list[str]] = {}
        written = set(differences().written)
        for path in self._pattern.match_files(folder.entries.keys() - written):
            (folder.top / path).unlink(missing_ok=True)
        self.news()  # a resumed trial has had these

    def news(self, ended: bool = False) -> list[Logged]:
        found: list[tuple[float, Logged]] = []
        for path in sorted(self._pattern.match_files(self._differences().written)):
            file = self._folder.top / path
            with suppress(FileNotFoundError, IsADirectoryError):
                stat = file.stat()
                state = stat.st_size, stat.st_mtime_ns
                if self._states.get(path) == state and not ended:
                    continue
                self._states[path] = state
                if self._are_events:
                    events, self._offsets[path] = read_events(file, self._offsets.get(path, 0))
                    found += events
                else:
                    found += ((stat.st_mtime, Logged(row)) for row in self._new_rows(path, ended))
        if self._are_events and len(self._offsets) == 1:  # a clock may be set back
            return [record for _, record in found]
        return [record for _, record in sorted(found, key=lambda timed: timed[0])]

    def _new_rows(self, path: str, ended: bool) -> list[Values]:
        """A file may be written anew at any time, as Lightning's is when it gains a column."""
        content = (self._folder.top / path).read_bytes()
        is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
        text = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
        rows = [row for row in self._rows(Path(path).suffix.lower(), text, ended) if row]
        texts, given = [repr(sorted(row.items())) for row in rows], self._given.get(path, [])
        pairs = enumerate(zip(texts, given, strict=False))
        same = next((at for at, (new, old) in pairs if new != old), min(len(texts), len(given)))
        if same < len(texts):
            self._given[path] = texts
        return rows[same:]

    def _rows(self, suffix: str, text: str, ended: bool) -> Iterator[Values]:
        if suffix == ".json":
            with suppress(ValueError):
                return _of_json(json.loads(text))
        lines = text.split("\n")[: None if ended else -1]
        if suffix in (".csv", ".tsv"):
            return _of_table("\n".join(lines).splitlines(), self._lines.objective)
        if suffix == ".json":  # it holds JSON lines, or is half written
            lines = [line for line in lines if _is_object(line)]
        return map(self._lines.values, lines)


def _is_object(line: str) -> bool:
    try:
        return line.startswith("{") and isinstance(json.loads(line), dict)
    except ValueError:
        return False


def _of_table(lines: list[str], objective: str | None) -> Iterator[Values]:
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    delimiter = max(",;\t", key=lines[0].count) if lines else ","
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    names = [name.strip() for name in next(rows, [])]
    for row in rows:
        cells = row if delimiter == "," else [cell.replace(",", ".") for cell in row]
        texts = dict(zip(names, cells, strict=False))
        values = {k: v for k, text in texts.items() if k and (v := number(text)) is not None}
        text = texts.get(objective or "", "") if objective not in values else ""
        if objective and text.strip() != objective and any(map(str.isdigit, text)):
            raise InputError(f"in the metrics' file, {objective} is {text!r}, which is no number.")
        yield values


def _of_json(content: Any) -> Iterator[Values]:
    """A list of steps, or an object of numbers, of lists of numbers, or with a list of steps."""
    if isinstance(content, list):
        yield from (dict(numbers_in(row)) for row in content if isinstance(row, dict))
    elif isinstance(content, dict):
        lists = {name: part for name, part in content.items() if isinstance(part, list)}
        for row in zip_longest(*lists.values()):
            cells = dict(zip(lists, row, strict=True))
            steps = {name: cells.pop(name) for name in lists if isinstance(cells[name], dict)}
            yield dict(
                numbers_in(cells | (next(iter(steps.values())) if len(steps) == 1 else steps))
            )
        yield dict(numbers_in(content))
