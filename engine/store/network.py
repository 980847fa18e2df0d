"""Folders on a network disk, whose clients remember for up to a minute what they last saw."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import psutil

_KINDS = (
    *("nfs", "lustre", "gpfs", "beegfs", "ceph", "cifs", "smb", "fuse", "macfuse", "autofs"),
    *("afs", "gfs2", "ocfs2", "panfs", "pvfs2", "wekafs"),
)
_LOCAL_KINDS = ("fuseblk", "fuse.fuse-overlayfs")


@lru_cache(64)
def is_on_network(path: Path) -> bool:
    """`path` is absolute, and need not exist."""
    real = Path(os.path.realpath(path))
    kinds = {Path(disk.mountpoint): disk.fstype for disk in psutil.disk_partitions(all=True)}
    kind = next((kinds[folder] for folder in (real, *real.parents) if folder in kinds), "")
    return kind.startswith(_KINDS) and kind not in _LOCAL_KINDS


def refresh(path: str) -> None:
    """Makes this machine ask the server about `path`. It writes nothing."""
    folder = os.path.dirname(path)  # noqa: PTH120 - a Path for each is slow
    if folder == path:
        return
    if not _reopen(folder):
        refresh(folder)
        if not _reopen(folder):
            return
    _look_up(folder, path)


def refresh_folder(folder: str, recursive: bool) -> None:
    """Also each of its entries, since a listing leaves out a name that is remembered as missing."""
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            _look_up(folder, entry.path)
            if recursive and entry.is_dir(follow_symlinks=False):
                refresh_folder(entry.path, recursive)


def _reopen(folder: str) -> bool:
    """NFS checks a folder when it is opened, and forgets its names if it has changed."""
    try:
        os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return True


def _look_up(folder: str, path: str) -> None:
    """FUSE asks again about a name that is to be made. A link to a folder is then refused."""
    with suppress(OSError):
        os.link(folder, path)
