"""Keeping all that a running command prints and logs, and reading it as it comes."""

import io
import json
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO, Any

from engine.method.command import STREAMS, Command
from engine.plan.recipes import Recipe
from engine.project.survey import patterns
from engine.reading.events import read_events
from engine.reading.files import calls_in, rows_in
from engine.reading.lines import Lines, Mismatch
from engine.reading.logged import Logged
from engine.reading.reader import Reader, Reading
from engine.reading.record import FILES, Record, matcher
from engine.sandbox.folder import Differences, Folder
from engine.store.secrets import starred
from engine.worker.mlflow_calls import MlflowCalls, folder_in

_OF_METRICS = (".csv", ".tsv", ".json", ".jsonl", ".log", ".txt", ".out")
_MOST_BYTES = 20_000_000
"""Of the files that the spec does not read today."""


class Recording:
    """Only what this trial wrote counts. A namesake that came with the project is removed."""

    def __init__(
        self,
        recipe: Recipe,
        source: str,
        folder: Folder,
        differences: Callable[[], Differences],
        secrets: Mapping[str, str],
        state: Mapping[str, Any] | None,
    ) -> None:
        assert recipe.method.command
        self._command: Command = recipe.method.command
        self._recipe, self._source, self._folder = recipe, source, folder
        self._differences, self._secrets = differences, secrets
        self._objective = recipe.objective and recipe.objective.metric
        self._is_of_files = source not in (*STREAMS, "wandb", "mlflow")
        self._matches = matcher(source)
        state = state or {"texts": {}, "files": {}, "resumes": -1, "abandoned": []}
        self._packed: dict[str, list[bytes]] = defaultdict(list, state["texts"])
        self._contents: dict[str, bytes] = dict(state["files"])
        self._resumes, self._abandoned = state["resumes"] + 1, state["abandoned"]
        self.texts = {name: folder.own / "command" / name for name in (*STREAMS, "wandb", "mlflow")}
        for name, parts in self._packed.items():
            with self.texts[name].open("wb") as file:
                file.writelines(map(zlib.decompress, parts))
        for name in (*STREAMS, source) if not self._is_of_files else STREAMS:
            self.texts[name].touch()
        self._sizes = {name: self.texts[name].stat().st_size for name in self._packed}
        self._calls = MlflowCalls(folder_in(folder.own))
        self._states: dict[str, tuple[int, int]] = {}
        self._offsets: dict[str, int] = defaultdict(int)
        self._line, self._lines = 1, Lines(self._command.patterns, self._objective)
        self._reader = self._new_reader()
        if self._is_of_files:
            written = set(differences().written)
            for path in (
                p for p in folder.entries.keys() - written if self._matches(self._name(p))
            ):
                (folder.top / path).unlink(missing_ok=True)

    def hear(self, lines: list[tuple[str, str]]) -> None:
        for stream in STREAMS:
            if text := "".join(f"{line}\n" for name, line in lines if name == stream):
                with self.texts[stream].open("ab") as file:
                    file.write(starred(self._secrets, text.encode(errors="replace")))

    def reading(self) -> Reading | None:
        """The likeliest so far, if there is any news."""
        with suppress(Mismatch):  # the last reading then says so
            if self._read_files() if self._is_of_files else self._read_text():
                return self._reader.reading(asks=False)
        return None

    def state(self, closing: Reading | None = None) -> dict[str, Any]:
        """A trial that goes on from it does without the lines that are `closing` this one."""
        for name, file in ((name, file) for name, file in self.texts.items() if file.exists()):
            with file.open("rb") as text:
                text.seek(self._sizes.get(name, 0))
                self._packed[name] = [*self._packed[name], zlib.compress(text.read(), 1)]
                self._sizes[name] = text.tell()
        late = closing.curve[closing.steps :] if closing else []
        gone = [closing.sources[name][1][:2] for step in late for name in step] if closing else []
        return {
            "texts": dict(self._packed),
            "files": dict(self._contents),
            "resumes": self._resumes,
            "abandoned": [*self._abandoned, *map(list, gone)],
        }

    def record(self, whole: bool = True) -> Record:
        """The `whole` one also has the files that another `metrics.from` might name."""
        if whole:
            self._spool_mlflow()
            self._keep_contents(self._written(), ended=True)
        parts: dict[str, Callable[[], IO[bytes]]] = {
            name: partial(self._opened, file, False)
            for name, file in self.texts.items()
            if file.exists()
        }
        parts |= {FILES + name: partial(io.BytesIO, text) for name, text in self._contents.items()}
        keep, room = self._folder.project.options.get("keep"), _MOST_BYTES
        wanted = patterns(["*"] if keep is None else keep)
        for name, file in self._written(every=True).items() if whole else ():
            is_read = self._is_of_files and self._matches(name)
            is_like = name.endswith(_OF_METRICS) or "tfevents" in name
            if not is_read and is_like and wanted.match_file(name) and file.stat().st_size <= room:
                room, is_read = room - file.stat().st_size, True
            if is_read:
                parts.setdefault(FILES + name, partial(self._opened, file))
        return Record(parts, self._resumes, self._abandoned)

    def _new_reader(self) -> Reader:
        return Reader(self._command, self._recipe.objective, self._recipe.selection, self._resumes)

    def _opened(self, file: Path, may_hold_secrets: bool = True) -> IO[bytes]:
        if self._secrets and may_hold_secrets:
            return io.BytesIO(starred(self._secrets, file.read_bytes()))
        return file.open("rb")

    def _name(self, path: str) -> str:
        return os.path.relpath(self._folder.top / path, self._folder.run_dir)

    def _written(self, every: bool = False) -> dict[str, Path]:
        """By name, the oldest first. A file of the project that it has added to is not its own."""
        files, folder = {}, self._folder
        for path in self._differences().written if every or self._is_of_files else ():
            is_read = self._is_of_files and self._matches(name := self._name(path))
            if (is_read or (every and path not in folder.entries)) and (
                folder.top / path
            ).is_file():
                files[name if is_read else self._name(path)] = folder.top / path
        with suppress(FileNotFoundError):
            return dict(sorted(files.items(), key=lambda item: item[1].stat().st_mtime_ns))
        return files

    def _read_text(self) -> bool:
        source, gone = self._source, set(map(tuple, self._abandoned))
        self._spool_mlflow() if source == "mlflow" else None
        with self.texts[source].open("rb") as file:
            file.seek(self._offsets[source])
            news = b"".join(file.read().rpartition(b"\n")[:2])
        texts, first = news.decode(errors="replace").split("\n")[:-1], self._line
        self._offsets[source] += len(news)
        self._line += len(texts)
        rows = (r for at, t in enumerate(texts, first) for r in self._lines.read(t, source, at))
        rows = rows if source in STREAMS else calls_in(iter(texts), source, first)  # type: ignore[assignment]
        era = self._reader.collected.era
        self._reader.add(row for row in rows if row.where[:2] not in gone)
        return era != self._reader.collected.era or bool(texts and not self._objective)

    def _read_files(self) -> bool:
        files = self._written()
        if self._source != "tensorboard":
            if has_news := self._keep_contents(files):
                self._reader = self._new_reader()
                self._reader.add(
                    self.record(False).rows(self._source, self._command, self._objective)
                )
            return has_news
        events: list[tuple[float, Logged]] = []
        for name, file in files.items():
            with suppress(FileNotFoundError), file.open("rb") as stream:
                stream.seek(self._offsets[name])
                events += read_events(stream, name)
                self._offsets[name] = stream.tell()
        self._reader.add(logged for _, logged in sorted(events, key=lambda event: event[0]))
        return bool(events)

    def _keep_contents(self, files: Mapping[str, Path], ended: bool = False) -> bool:
        """A file may be written anew at any time. Rows that it then lacks are kept apart."""
        has_news = False
        for name, file in ((n, file) for n, file in files.items() if "tfevents" not in n):
            with suppress(FileNotFoundError):
                old, new = self._contents.get(name, b""), starred(self._secrets, file.read_bytes())
                if not (ended or name.endswith(".json")):
                    new = b"".join(new.rpartition(b"\n")[:2])
                if old.startswith(new):
                    continue
                if not new.startswith(old):
                    then, now = self._rows(name, old), self._rows(name, new)
                    if now == then[: len(now)] and not ended:  # it is half written
                        continue
                    if then != now[: len(then)]:
                        self._contents[f"{name}\t{len(self._contents)}"] = old
                self._contents.pop(name, None) if not new.startswith(old) else None
                self._contents[name], has_news = new, True
        return has_news

    def _rows(self, name: str, content: bytes) -> list[str]:
        lines = Lines(self._command.patterns, None)
        with suppress(Mismatch):
            rows = rows_in(io.BytesIO(content), name, lines, None)
            return [repr(sorted(row.values)) for row in rows if row.values]
        return []

    def _spool_mlflow(self) -> None:
        """MLflow keeps each metric apart, so one call's are found by their time and step."""
        together: dict[tuple[int, int, int], dict[str, float]] = defaultdict(dict)
        for event in (event for event in self._calls.events() if event.kind == "log"):
            moments = ((event.time, event.step, number) for number in count())
            free = next(at for at in moments if together[at].keys().isdisjoint(event.values))
            together[free] |= event.values
        if together:
            with self.texts["mlflow"].open("a") as file:
                file.writelines(f"{json.dumps([v, at[1]])}\n" for at, v in sorted(together.items()))
