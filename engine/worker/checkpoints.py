"""One trial's stored states: the one that it begins from, and those that it leaves."""

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from engine.plan.decider import Decider
from engine.plan.lineages import line_of, stem_of
from engine.plan.recipes import Recipe
from engine.project.changes import listed
from engine.store import StoreError
from engine.store import trials as stored
from engine.store.kept import Keeper
from engine.store.starting_states import StartingState, write_starting_state
from engine.store.values import dump_value
from engine.worker.task import Context, SentTrial

log = logging.getLogger(__name__)

Checkpoint = dict[str, Any]
Files = Mapping[str, Mapping[str, Path]]
"""What a trial has written: its `own`, and what is `shared` with its pack."""


class Checkpoints:
    def __init__(self, context: Context, trial: SentTrial, recipe: Recipe, own: Path) -> None:
        """Files wait for a bucket under `own`, so that training need not."""
        self._waiting = own / "unsent"
        self._store, self._project, self._secrets = context.store, context.project, context.secrets
        self._trial, self._recipe = trial, recipe
        self.keeper = Keeper(self._store, trial.key, self._secrets)
        self.source = trial.key
        """The trial whose folder has the files of `found`."""
        self.found: Checkpoint = {}
        """The furthest state that still holds."""
        self.latest: set[str] = set()
        """The names of the files that its own checkpoint needs."""
        self._replaced: set[str] = set()
        self._superseded: str | None = None
        self._writing: dict[Future[None], set[str]] = {}
        """Each with the names of its checkpoint's files."""
        self._find()

    def save(self, checkpoint: Checkpoint, files: Files, writer: ThreadPoolExecutor) -> None:
        if (content := self._packed(checkpoint, files, self.keeper)) is not None:
            self._replaced |= self.latest
            self.latest = _names(checkpoint)
            self._replaced |= self.keeper.forget_all_but(self.latest)
            self._replaced -= self.latest
            for earlier in list(self._writing):
                # If the store is slow or away, only the newest one waits.
                if earlier.cancel() or earlier.done():
                    del self._writing[earlier]
                    if not earlier.cancelled():
                        earlier.result()
            write = partial(self._write, content, self.latest, set(self._replaced))
            self._writing[writer.submit(_trying, write)] = self.latest
        self.keeper.hold_only(self.latest.union(*self._writing.values()))

    def leave_starting_state(
        self, steps: int, checkpoint: Checkpoint, files: Files, writer: ThreadPoolExecutor
    ) -> None:
        trial, recipe = self._trial, self._recipe
        keeper = Keeper(
            self._store, trial.key, self._secrets, f"{stored.STARTING_STATE}{trial.rerun}-"
        )
        if (content := self._packed(checkpoint, files, keeper)) is None:
            keeper.hold_only(set())
            return
        state = StartingState(steps, stem_of(recipe, steps), trial.key, trial.rerun)
        line, names = line_of(recipe, trial.seed), _names(checkpoint)

        def write() -> None:
            keeper.send_held(names)
            write_starting_state(self._store, line, state, content)

        writer.submit(_trying, write)

    def end(self) -> None:
        """Once the trial has a result."""
        if self._superseded:
            stored.delete_checkpoint(self._store, self._superseded)

    def _find(self) -> None:
        """Its own, or that of the same trial before an edit of a file that it had not read."""
        trial = self._trial
        for key in (trial.key, *trial.other_keys):
            found = stored.read_checkpoint(self._store, key)
            if found and found["rerun"] == trial.rerun and self._holds(key, found):
                self.source, self.found = key, found
                self.latest = _names(found)
                self._superseded = key if key != trial.key else None
                break
        for starting_state in trial.starting_states:
            if starting_state.steps > len(self.found.get("curve", ())):
                found = stored.read_checkpoint(self._store, starting_state.key, starting_state.name)
                if found and self._holds(starting_state.key, found):
                    self.source, self.found = starting_state.key, found

    def _holds(self, key: str, found: Checkpoint) -> bool:
        decider = Decider(self._project, self._store)
        if changed := decider.about_checkpoint(found, self._recipe, self._trial.upstream):
            log.warning("A checkpoint is passed over, as %s changed.", listed(changed))
            return False
        sizes = (self._store.size(f"trials/{key}/{f['name']}") == f["size"] for f in _files(found))
        return all(sizes)

    def _write(self, content: bytes, names: set[str], replaced: set[str]) -> None:
        self.keeper.send_held(names)
        stored.write_checkpoint(self._store, self._trial.key, content)
        for name in replaced:
            self._store.delete(f"trials/{self._trial.key}/{name}")
            self._replaced.discard(name)

    def _packed(self, checkpoint: Checkpoint, files: Files, keeper: Keeper) -> bytes | None:
        """Copies the files as they are now, and lists them in `checkpoint`."""
        try:
            for part, some in files.items():
                kept = keeper.send(some) if self._store.folder else keeper.hold(some, self._waiting)
                checkpoint[part] = {name: file.model_dump() for name, file in kept.items()}
        except (StoreError, OSError) as error:
            log.warning("A checkpoint was not saved: %s", error)
            return None
        return dump_value(checkpoint)


def _trying(write: Callable[[], None]) -> None:
    try:
        write()
    except StoreError as error:
        log.warning("A checkpoint was not saved: %s", error)


def _files(checkpoint: Checkpoint) -> list[dict[str, Any]]:
    return [file for part in ("own", "shared") for file in checkpoint.get(part, {}).values()]


def _names(checkpoint: Checkpoint) -> set[str]:
    return {file["name"] for file in _files(checkpoint)}
