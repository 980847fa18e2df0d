"""A data set in a bucket: which objects it is made of, and this machine's one copy of it."""

import hashlib
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from filelock import FileLock
from pyarrow import fs

from engine.method import InputError, is_stray
from engine.method.made import cache_folder
from engine.store.archives import SUFFIXES, folder_of, unpack
from engine.store.files import Store, StoreError

DIGESTS = ".engine-digests"
"""The folder of a data root that holds what has been worked out about its data sets."""


class Object(NamedTuple):
    path: str
    size: int
    written: int
    folder: str | None = None
    """Where it is unpacked, if it is an archive."""


@dataclass(frozen=True)
class DataSet:
    bucket: Store
    name: str
    """Its path from the data root."""
    objects: tuple[Object, ...]
    """None if it is absent."""

    @cached_property
    def root(self) -> Path:
        """This machine's data root for it.

        Replacing an object gives another, so no trial's files change while it reads them.
        """
        identity = repr((str(self.bucket), self.name, self.objects))
        return cache_folder() / "data" / hashlib.sha256(identity.encode()).hexdigest()[:16]

    @property
    def is_here(self) -> bool:
        return self.root.exists()

    def fetch(self) -> None:
        """The copy appears whole or not at all. Other processes that want it wait for this one."""
        draft = self.root.with_suffix(".part")
        try:
            self.root.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self.root.with_suffix(".lock")):
                if not self.is_here:
                    try:
                        self._copy(draft)
                        (draft / "root").rename(self.root)
                    finally:
                        shutil.rmtree(draft, ignore_errors=True)
        except OSError as error:
            raise InputError(
                f"cannot copy {self.name} to {self.root}: {error.strerror or error}. Make room, or "
                "set XDG_CACHE_HOME to a folder on another disk."
            ) from None

    def _copy(self, draft: Path) -> None:
        shutil.rmtree(draft, ignore_errors=True)  # of a process that was killed
        copies = {
            one: draft / (f"{number}/archive" if one.folder else f"root/{one.path}")
            for number, one in enumerate(self.objects)
        }
        try:
            self.bucket.download({one.path: (one.size, file) for one, file in copies.items()})
        finally:
            if find_data_set(self.bucket, self.name).root != self.root:
                raise StoreError(
                    f"{self.name} in {self.bucket} changed while it was in use. Run this again."
                )
        for one, file in copies.items():
            if one.folder:
                unpack(file, draft / "root" / one.folder, one.path)
                file.unlink()


def find_data_set(bucket: Store, path: str) -> DataSet:
    """The archive that holds `path`, or else the file or the folder at `path`."""
    parts = PurePosixPath(path).parts
    if ".." in parts:
        return DataSet(bucket, path, ())
    for folder in ("/".join(parts[:depth]) for depth in range(1, len(parts) + 1)):
        names = [folder + suffix for suffix in SUFFIXES]
        found = zip(names, bucket.each(bucket.info, names), strict=True)
        if archives := _objects({name: info for name, info in found if info.is_file}):
            return DataSet(bucket, folder, archives)
    if parts and (info := bucket.info(path)).is_file:
        return DataSet(bucket, path, (Object(path, info.size, info.mtime_ns),))
    listing = bucket.infos_under("/".join(parts))
    wanted = {
        "/".join((*parts, name)): info
        for name, info in listing.items()
        if not any(is_stray(part) or part == DIGESTS for part in name.split("/"))
    }
    return DataSet(bucket, path, _objects(wanted))


def _objects(files: dict[str, fs.FileInfo]) -> tuple[Object, ...]:
    """The newest archive of a folder replaces its older ones, and its loose files."""
    found = [Object(path, i.size, i.mtime_ns, folder_of(path)) for path, i in files.items()]
    archives = {one.folder: one for one in sorted(found, key=lambda o: o.written) if one.folder}
    kept = (
        one
        for one in found
        if archives.get(one.folder or "", one) == one
        and not any(one.path.startswith(f"{folder}/") for folder in archives)
    )
    return tuple(sorted(kept))
