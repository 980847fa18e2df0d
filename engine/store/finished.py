"""A finished trial, as a user's own code reads it."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from engine.store.executions import executions_of, log_of
from engine.store.files import Store
from engine.store.records import CellRecord, Result
from engine.store.trial_files import TrialFile, copy_out, files_of
from engine.store.trials import output_names, read_curve, read_output, read_weights


class Trial:
    """One seed of one cell. Whatever is large is read from the store when it is first used.

    `engine.trials` returns these, and `engine eval` gives each to your function.

    Attributes:
        cell: The cell's label, as in `engine status`.
        variant: Its variant's label.
        grid: Its value on each axis.
        seed: Its seed.
        config: Every setting by dotted key, with defaults and what a search chose.
        metrics: What the table shows of it.
        key: Its name in the store.

    >>> for trial in engine.trials("paper", where={"variant": "Full"}):
    ...     model.load_state_dict(trial.weights)
    ...     print(trial.seed, trial.curve[-1], trial.files["confusion.png"])
    """

    def __init__(self, store: Store, cell: CellRecord, result: Result) -> None:
        self.cell, self.variant, self.grid = cell.label, cell.variant, dict(cell.grid)
        self.seed, self.key = result.seed, result.key
        self.config, self.metrics = dict(result.config), dict(result.metrics)
        self._store, self._result = store, result

    def __repr__(self) -> str:
        return f"<Trial {self.cell}, seed {self.seed}>"

    @cached_property
    def curve(self) -> list[dict[str, float]]:
        """What it reported at each step."""
        return read_curve(self._store, self._result)

    @cached_property
    def weights(self) -> Any:
        """What `run.report` kept of the step that is its result, or None if nothing or freed."""
        return read_weights(self._store, self._result)

    @property
    def state(self) -> Any:
        """The same as `weights`, which are the state unless the method gave both."""
        return self.weights

    @cached_property
    def outputs(self) -> dict[str, Any]:
        """What it gave to `run.output`."""
        store, result = self._store, self._result
        return {name: read_output(store, result, name) for name in output_names(result)}

    @cached_property
    def log(self) -> str:
        """What it and its child processes printed."""
        return log_of(self._store, executions_of(self._store, self.key)).decode(errors="replace")

    @cached_property
    def files(self) -> Mapping[str, Path]:
        """A copy of each file that it wrote, by path from `run.dir`. Python's exit removes them."""
        return _Copies(self._store, files_of(self._store, self._result), self._folder)

    @property
    def dir(self) -> Path:
        """A folder with all of `files`."""
        list(self.files.values())
        return self._folder

    @cached_property
    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=copies_folder()))

    def release(self) -> None:
        """Frees the memory and the copies of whatever was read. It is read again if it is used."""
        if folder := vars(self).get("_folder"):
            shutil.rmtree(folder, ignore_errors=True)
        for name in ("curve", "weights", "outputs", "log", "files", "_folder"):
            vars(self).pop(name, None)


class _Copies(Mapping[str, Path]):
    def __init__(self, store: Store, files: Mapping[str, TrialFile], folder: Path) -> None:
        self._store, self._files, self._folder = store, files, folder
        self._copied: set[str] = set()

    def __getitem__(self, name: str) -> Path:
        if name not in self._copied:
            copy_out(self._store, {name: self._files[name]}, self._folder)
            self._copied.add(name)
        return self._folder / name

    def __contains__(self, name: object) -> bool:
        return name in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def __repr__(self) -> str:
        return f"<files {list(self._files)}>"


def copies_folder() -> str:
    return _copies().name


@cache
def _copies() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="engine-files-")
