"""A SQLite database on a network disk, where its locks cannot be trusted.

That file is only ever copied, and replaced whole. SQLite works on a copy on this machine's own
disk. One `engine ui` at a time saves its copy back, and nothing else writes the file.
"""

import atexit
import os
import shutil
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from engine.store import Store, StoreError
from engine.store.claims import SAVING_MLFLOW, driving
from engine.store.network import is_on_network
from engine.tracking.database import ORIGINAL, prepared_file, sqlite_file, sqlite_uri

SAVE_SECONDS = 3
_ENDINGS = ("", "-journal", "-wal")

Notice = Callable[[str], None]


def network_file(uri: str) -> Path | None:
    """If `uri` is a SQLite database on a network disk, its file."""
    return file if (file := sqlite_file(uri)) and is_on_network(file) else None


def readable(uri: str) -> str:
    """`uri`, or that of a copy which lasts as long as this process."""
    if (file := network_file(uri)) is None:
        return uri
    atexit.register((copy := _Copy(file)).remove)
    if not copy.file.exists():
        raise FileNotFoundError(f"there is no file {file}")
    return sqlite_uri(copy.file)


@contextmanager
def working_copy(file: Path, turns: Store | None, notice: Notice) -> Iterator[str]:
    """Gives its URI. Without `turns`, through which to claim `file`, it is not saved."""
    with ExitStack() as stack:
        claims = stack.enter_context(driving(turns, sweep="")) if turns else None
        saves = claims and claims.claim([SAVING_MLFLOW])
        if claims and not saves:
            stack.close()
            notice(
                f"Another `engine ui` has {file}. This one shows a copy, so notes and tags that "
                "you add here are not kept."
            )
        stack.callback((copy := _Copy(file)).remove)
        prepared_file(uri := sqlite_uri(copy.file), create=True)
        if saves:
            stack.enter_context(_saving(copy, notice))
        yield uri


class _Copy:
    def __init__(self, original: Path) -> None:
        self._folder, self._name = Store(str(original.parent)), original.name
        self.file = Path(tempfile.mkdtemp(prefix="engine-mlflow-", dir=_own_disk()), "mlflow.db")
        self.file.with_name(ORIGINAL).symlink_to(original)
        while True:
            self._stamp = self._stamp_now()
            for ending in _ENDINGS:  # with its journal, SQLite undoes a write that was cut short
                Path(f"{self.file}{ending}").unlink(missing_ok=True)
                with suppress(FileNotFoundError):
                    shutil.copyfile(f"{original}{ending}", f"{self.file}{ending}")
            if self._stamp == self._stamp_now():
                return

    def save(self, database: sqlite3.Connection, notice: Notice) -> None:
        whole = self.file.with_name("whole.db")
        with closing(sqlite3.connect(whole)) as target:
            database.backup(target)
        if self._stamp != self._stamp_now():
            theirs, when = Path(self._name), time.strftime("%Y%m%d-%H%M%S")
            self._name = f"{theirs.stem}-{when}{theirs.suffix}"
            notice(
                f"Something else has written to {theirs} in {self._folder}, so it is left as it "
                f"is. What this `engine ui` shows is saved beside it, as {self._name}."
            )
        self._folder.upload(whole, self._name)
        for ending in (*_ENDINGS[1:], "-shm"):
            self._folder.delete(self._name + ending)
        self._stamp = self._stamp_now()
        whole.unlink()

    def remove(self) -> None:
        shutil.rmtree(self.file.parent, ignore_errors=True)

    def _stamp_now(self) -> list[tuple[int | None, int | None]]:
        infos = (self._folder.info(self._name + ending) for ending in _ENDINGS)
        return [(info.size, info.mtime_ns) for info in infos]


@contextmanager
def _saving(copy: _Copy, notice: Notice) -> Iterator[None]:
    """Whenever it has changed, and at the end."""
    with closing(sqlite3.connect(copy.file, timeout=60, check_same_thread=False)) as database:
        stop, saved = threading.Event(), _version(database)

        def keep_saving() -> None:
            nonlocal saved
            pause, is_last, has_failed = 0.0, False, False
            while not is_last:
                is_last, began = stop.wait(max(SAVE_SECONDS, pause)), time.monotonic()
                try:
                    if (version := _version(database)) != saved:
                        copy.save(database, notice)
                        saved, has_failed = version, False
                except (StoreError, sqlite3.Error) as error:
                    if is_last or not has_failed:
                        notice(f"MLflow's database was not saved: {error}")
                    has_failed = True
                pause = 20 * (time.monotonic() - began)  # a large one is saved less often

        (thread := threading.Thread(target=keep_saving)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA data_version").fetchall()[0][0])


def _own_disk() -> str:
    """A site may put TMPDIR on shared scratch."""
    for folder in (tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm"):
        if os.access(folder, os.W_OK) and not is_on_network(Path(folder)):
            return folder
    raise StoreError("MLflow's database needs a disk of this machine's own. Set TMPDIR to one.")
