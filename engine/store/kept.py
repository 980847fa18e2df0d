"""The files that a trial wrote, beside its result or its checkpoint."""

import uuid
from collections.abc import Mapping
from pathlib import Path

from engine.store.files import Store
from engine.store.records import KeptFile
from engine.store.secrets import upload_without
from engine.store.trials import Damaged


class Keeper:
    """One trial's. A file that has not changed since it was last stored is not sent again."""

    def __init__(
        self, store: Store, key: str, secrets: Mapping[str, str], prefix: str = ""
    ) -> None:
        self._secrets = secrets
        self._store, self._key, self._prefix = store, key, prefix
        self._sent: dict[tuple[Path, int, int], KeptFile] = {}

    def send(self, files: Mapping[str, Path]) -> dict[str, KeptFile]:
        def send(file: Path) -> KeptFile | None:
            try:
                stat = file.stat()
            except OSError:  # a library's own thread has removed it
                return None
            if (state := (file, stat.st_size, stat.st_mtime_ns)) not in self._sent:
                path = _path(self._key, name := f"{self._prefix}file-{uuid.uuid4().hex[:12]}")
                starred = upload_without(self._secrets, self._store, file, path)
                size = self._store.size(path) or 0
                self._sent[state] = KeptFile(name=name, size=size, starred=starred)
            return self._sent[state]

        sent = zip(files, self._store.each(send, files.values()), strict=True)
        return {name: kept for name, kept in sent if kept}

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
