"""Locks in a store's folder, which rest on one rename that the disk's server decides.

A lock is a folder with one file in it, named for its holder. A rename onto a folder fails unless
that is empty. Removing a holder's file by its name can never remove a later holder's.
"""

import errno
import hashlib
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from engine.store.files import Store

_FOLDER = "drivers/claims"
_TAKEN = (errno.ENOTEMPTY, errno.EEXIST)


def lock(store: Store, name: str, holder: str, content: bytes) -> bool:
    def rename() -> bool:
        draft = Path(store.locate(f"{_FOLDER}/{uuid.uuid4().hex}.part"))
        try:
            draft.mkdir(parents=True)
            (draft / holder).write_bytes(content)
            draft.rename(store.locate(_path(name)))
        except OSError as error:
            shutil.rmtree(draft, ignore_errors=True)
            # NFS reports a failure if it sent the rename twice, and CIFS has its own for a rival.
            if not (found := holders(store, name)) and error.errno not in _TAKEN:
                raise
            return holder in found
        return True

    return store.call("write", rename)


def holders(store: Store, name: str) -> dict[str, float]:
    """With the time at which each took it. There is at most one."""
    return {entry.base_name: entry.mtime_ns / 1e9 for entry in store.entries(_path(name))}


def content_of(store: Store, name: str, holder: str) -> bytes | None:
    return store.read(f"{_path(name)}/{holder}")


def unlock(store: Store, name: str, holder: str) -> None:
    store.delete(f"{_path(name)}/{holder}")
    with suppress(OSError):  # it is another's, or gone
        Path(store.locate(_path(name))).rmdir()


def _path(name: str) -> str:
    return f"{_FOLDER}/{hashlib.sha256(name.encode()).hexdigest()[:32]}"
