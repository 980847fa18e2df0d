"""The files that a trial wrote, beside its result or its checkpoint."""

import uuid
from collections.abc import Callable, Mapping
from pathlib import Path

from engine.store.files import Store
from engine.store.records import KeptFile
from engine.store.secrets import copy_without, upload_without
from engine.store.trials import Damaged


class Keeper:
    """One trial's. A file that has not changed since it was last stored is not sent again."""

    def __init__(
        self, store: Store, key: str, secrets: Mapping[str, str], prefix: str = ""
    ) -> None:
        self._secrets = secrets
        self._store, self._key, self._prefix = store, key, prefix
        self._sent: dict[tuple[Path, int, int], KeptFile] = {}
        self._held: dict[str, Path] = {}

    def send(self, files: Mapping[str, Path]) -> dict[str, KeptFile]:
        def upload(file: Path, name: str) -> KeptFile:
            path = _path(self._key, name)
            starred = upload_without(self._secrets, self._store, file, path)
            return KeptFile(name=name, size=self._store.size(path) or 0, starred=starred)

        kept = self._keep(files, upload)
        self.send_held({file.name for file in kept.values()})
        return kept

    def hold(self, files: Mapping[str, Path], folder: Path) -> dict[str, KeptFile]:
        """As `send`, but it only copies them into `folder`, from where `send_held` sends them."""

        def copy(file: Path, name: str) -> KeptFile:
            folder.mkdir(exist_ok=True)
            self._held[name] = folder / name
            starred = copy_without(self._secrets, file, folder / name)
            return KeptFile(name=name, size=(folder / name).stat().st_size, starred=starred)

        return self._keep(files, copy)

    def send_held(self, names: set[str]) -> None:
        def send(name: str) -> None:
            self._store.upload(self._held[name], _path(self._key, name))
            self._held.pop(name).unlink()

        self._store.each(send, [name for name in names if name in self._held])

    def hold_only(self, names: set[str]) -> None:
        """The other copies go unsent. No call of `send_held` may still want them."""
        others = set(self._held.copy()) - names
        self._sent = {state: kept for state, kept in self._sent.items() if kept.name not in others}
        for name in others:
            self._held.pop(name).unlink(missing_ok=True)

    def _keep(
        self, files: Mapping[str, Path], put: Callable[[Path, str], KeptFile]
    ) -> dict[str, KeptFile]:
        def keep(file: Path) -> KeptFile | None:
            try:
                stat = file.stat()
            except OSError:  # a library's own thread has removed it
                return None
            if (state := (file, stat.st_size, stat.st_mtime_ns)) not in self._sent:
                self._sent[state] = put(file, f"{self._prefix}file-{uuid.uuid4().hex[:12]}")
            return self._sent[state]

        kept = zip(files, self._store.each(keep, files.values()), strict=True)
        return {name: file for name, file in kept if file}

    def forget_all_but(self, names: set[str]) -> set[str]:
        """Returns the names of the others, which are then never given again."""
        others = {kept.name for kept in self._sent.values()} - names
        self._sent = {state: kept for state, kept in self._sent.items() if kept.name in names}
        return others


def fetch_kept(store: Store, key: str, files: Mapping[Path, KeptFile]) -> None:
    """Raises `Damaged` before it writes anything."""
    paths = {file: _path(key, kept.name) for file, kept in files.items()}
    for file, size in zip(files, store.each(store.size, paths.values()), strict=True):
        if size != files[file].size:
            raise Damaged(f"{paths[file]} in {store}, a file that a trial wrote, is damaged.")
    for file in files:
        file.unlink(missing_ok=True)  # it may be a link to the user's own
    store.download({paths[file]: (kept.size, file) for file, kept in files.items()})


def _path(key: str, name: str) -> str:
    return f"trials/{key}/{name}"
