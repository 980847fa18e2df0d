"""What a store holds, and removing what no sweep uses."""

import json
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from engine.method import InputError
from engine.store import code
from engine.store.claims import SAVING_MLFLOW, live_drivers
from engine.store.executions import live_executions, put_away_abandoned
from engine.store.files import Store
from engine.store.records import Result
from engine.store.sweeps import folder_of, read_sweep, sweep_names
from engine.store.tags import files_of_tag, read_tag, tag_names
from engine.store.trial_files import SMALL_BYTES
from engine.store.trials import CHECKPOINT, STARTING_STATE, Damaged, read_result

# A store's folder may hold its user's files too. The engine's are named by hashes.
_OF_A_TRIAL = re.compile(r"([0-9a-f]{24}[0-9a-f-][0-9a-f]{7})/")
_OF_CODE = re.compile(r"[0-9a-f]{32}(\.[0-9a-f]{8}\.part)?")


class Holding(NamedTuple):
    owner: str
    revision: str
    current: frozenset[str]
    ever: frozenset[str]
    """The keys of all its revisions."""


class Removal(NamedTuple):
    trials: list[str]
    size: int
    folders: list[str]
    files: list[str]
    """These two are the records that go with the trials."""


class Heavy(NamedTuple):
    light: Result
    """Its result, without its weights and large files."""
    files: dict[str, int]
    """Their names in its folder, and their sizes."""


class Inventory:
    def __init__(self, store: Store) -> None:
        """A record that cannot be read raises, since its trials would look unused."""
        self._store = store
        self.sizes: Counter[str] = Counter()
        """Bytes, by trial."""
        for path, size in store.files_under("trials"):
            if own := _OF_A_TRIAL.match(path):
                self.sizes[own[1]] += size
        self.sweeps = {name: self._holding(name) for name in sweep_names(store)}
        """Tags are among them, as `SWEEP@TAG`."""
        self._tags = {name: tag for name in tag_names(store) if (tag := read_tag(store, name))}
        for name, tag in self._tags.items():
            keys = frozenset(tag.snapshot.sweep.trials)
            self.sweeps[name] = Holding(tag.owner, "", keys, keys)

    def size_of(self, keys: Collection[str]) -> int:
        return sum(self.sizes[key] for key in keys)

    def only_of(self, name: str) -> Removal:
        """A sweep, and those of its trials that no revision of any other uses."""
        others = (holding.ever for other, holding in self.sweeps.items() if other != name)
        keys = self.sweeps[name].ever.difference(*others)
        if name in self._tags:
            return self._removal(keys, [], files_of_tag(name, self.sweeps[name].ever))
        return self._removal(keys, [folder_of(name)], [])

    def unreferenced(self, outdated_of: str | None = None) -> Removal:
        """The trials of no sweep. The owner `outdated_of` also gives up earlier revisions."""
        keys, files = set(self.sizes), []
        for name, holding in self.sweeps.items():
            keys -= holding.current if holding.owner == outdated_of else holding.ever
            if holding.owner == outdated_of:
                files += [f for f in self._revisions(name) if holding.revision not in f]
        return self._removal(keys, [], files)

    def remove(self, removal: Removal) -> None:
        """Records go first, so that what an interruption leaves is only unreferenced."""
        store = self._store
        self._require_still()
        put_away_abandoned(store, live_executions(store))
        store.each(store.delete, removal.files)
        store.each(store.delete_folder, removal.folders)
        store.each(store.delete_folder, [f"trials/{key}" for key in removal.trials])
        store.each(store.delete, Inventory(store)._unused_code())

    def heavy(self, owner: str) -> list[Heavy]:
        """The trials with weights, states or large files, but for others' and tagged ones."""
        others = (holding.ever for holding in self.sweeps.values() if holding.owner != owner)
        keys = sorted(
            set(self.sizes).difference(*others, *(self.sweeps[n].ever for n in self._tags))
        )
        return [found for found in self._store.each(self._heavy, keys) if found and found.files]

    def free(self, trials: Collection[Heavy]) -> None:
        """A result stops naming its files before they go, so it is whole at every moment."""

        def free(trial: Heavy) -> None:
            folder = f"trials/{trial.light.key}"
            record = "pruned.json" if trial.light.pruned else "result.json"
            self._store.write(f"{folder}/{record}", trial.light.model_dump_json().encode())
            for name in trial.files:
                self._store.delete(f"{folder}/{name}")

        self._require_still()
        self._store.each(free, trials)

    def _heavy(self, key: str) -> Heavy | None:
        try:
            result = read_result(self._store, key) or read_result(self._store, key, pruned=True)
            if result is None:
                return None
        except Damaged:
            return None
        large = [path for path, file in result.kept.items() if file.size > SMALL_BYTES]
        light = result.model_copy(
            update={
                "files": {role: file for role, file in result.files.items() if role != "weights"},
                "kept": {path: file for path, file in result.kept.items() if path not in large},
                "freed_weights": result.freed_weights or "weights" in result.files,
                "freed_files": [*result.freed_files, *large],
            }
        )
        named = {f.name for f in light.files.values()} | {f.name for f in light.kept.values()}
        files = {
            name: size
            for name, size in self._store.files_under(f"trials/{key}")
            if name not in named
            and (
                name.endswith("-weights.pt")
                or name.startswith(STARTING_STATE)
                or (name == CHECKPOINT and result.pruned)
                or ("file-" in name and size > SMALL_BYTES)
            )
        }
        return Heavy(light, files)

    def _require_still(self) -> None:
        store = self._store
        if drivers := [d for d in live_drivers(store) if d.claims != {SAVING_MLFLOW}]:
            busy = ", ".join(sorted({d.sweep for d in drivers if d.sweep})) or "MLflow's mirror"
            raise InputError(f"{busy} is running on {store}. Nothing is removed until it ends.")
        now = Inventory(store)
        if (now.sweeps, now.sizes) != (self.sweeps, self.sizes):
            raise InputError("the store has changed meanwhile, so nothing is removed. Try again.")

    def _unused_code(self) -> list[str]:
        """What no sweep or result names. A checkpoint holds its own list of reads."""
        store = self._store
        if not (names := {n for n, _ in store.files_under(code.FOLDER) if _OF_CODE.fullmatch(n)}):
            return []
        paths = [f"trials/{key}/{name}.json" for key in self.sizes for name in ("result", "pruned")]
        paths += [f"{folder_of(name)}/sweep.json" for name in self.sweeps]
        snapshots = set()
        for content in filter(None, store.each(store.read, paths)):
            with suppress(ValueError):
                record = json.loads(content)
                names.discard(record.get("reads"))
                snapshots.add(record.get("snapshot"))
        for tag in self._tags.values():
            results = tag.snapshot.results.values()
            names -= {result.reads for result in results}
            snapshots |= {tag.snapshot.sweep.snapshot, *(result.snapshot for result in results)}
        for name in filter(None, snapshots):
            snapshot = code.read_record(store, name, code.CodeSnapshot)
            names -= {name, *(snapshot.files.values() if snapshot else ())}
        return [f"{code.FOLDER}/{name}" for name in names]

    def _removal(self, keys: Collection[str], folders: list[str], files: list[str]) -> Removal:
        stored = sorted(key for key in keys if key in self.sizes)
        return Removal(stored, self.size_of(stored), folders, files)

    def _revisions(self, name: str) -> list[str]:
        folder = f"{folder_of(name)}/revisions"
        return [f"{folder}/{f}" for f, _ in self._store.files_under(folder) if f.endswith(".json")]

    def _holding(self, name: str) -> Holding:
        record = read_sweep(self._store, name)
        assert record is not None
        ever = set(record.trials)
        for path in self._revisions(name):
            try:
                ever.update(json.loads(self._store.read(path) or b"")["keys"])
            except (ValueError, KeyError):
                raise InputError(f"{path} in {self._store} is damaged. Delete that file.") from None
        return Holding(record.owner, record.revision, frozenset(record.trials), frozenset(ever))
