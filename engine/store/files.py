"""A store's files: whole or absent, on any filesystem that pyarrow opens."""

import errno
import json
import os
import re
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, TypeVar

from pyarrow import ArrowException, fs

from engine.method import InputError
from engine.store.network import is_on_network, refresh, refresh_folder

STORE_MARKER = "engine-store.json"
STORE_PARTS = (
    *("code", "draws", "drivers", "live", "logs", "reruns", "sweeps", "tags", "trials", "vouched"),
    *("waypoints", "pace.json", "mlflow-artifacts", ".gitignore", STORE_MARKER),
    *(f"mlflow.db{end}" for end in ("", ".lock", "-journal", "-shm", "-wal")),
)
"""What a store's folder holds of its own."""
FORMAT = 1
OUTAGE_SECONDS = 600
"""How long a running sweep waits for a bucket that has stopped answering."""

_PART_BYTES = 10 * 2**20
_PARTS_AT_ONCE = 6
"""Of one upload or download, which holds no more than these in memory."""
_STALE_TRIES = 10
_STILL_OPEN = (".nfs", ".fuse_hidden")
"""What a network disk calls a deleted file until it is closed."""

T = TypeVar("T")
U = TypeVar("U")


class StoreError(Exception):
    """The store cannot be read or written. What it already holds is unharmed."""


def redact(text: str) -> str:
    """`text` without the credentials of any URI in it."""
    text = re.sub(r"(?<=://)[^\s/@:]*:\S*@|(?<=://)[^\s/@]+@", "***@", text)
    return re.sub(
        r"(?i)([?&][\w-]*(?:secret|password|token|key|sig)[\w-]*=)[^&\s]+", r"\1***", text
    )


class Store:
    """Paths are relative to the store's root, with forward slashes."""

    is_copy = False
    """Whether it only stands for a store elsewhere, and so must not be written."""

    def __init__(self, uri: str, patience: float = 0) -> None:
        """`patience` is the seconds for which a failed call to a remote store is tried again."""
        try:
            if "://" in uri:
                self._fs, self._root = fs.FileSystem.from_uri(uri)
            else:
                uri = str(Path(uri).expanduser().absolute())
                self._fs, self._root = fs.LocalFileSystem(), uri
        except (ArrowException, OSError) as error:
            raise InputError(redact(f"cannot open the store {uri}: {error}")) from None
        self.uri = uri
        self.patience = patience
        self.folder = Path(self._root) if self._fs.type_name == "local" else None
        """The store's folder, if it is on this machine's filesystem."""
        self._is_cached = self.folder is not None and is_on_network(self.folder)

    def __str__(self) -> str:
        return redact(self.uri)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Store) and self.__reduce__() == other.__reduce__()

    def __hash__(self) -> int:
        return hash(self.uri)

    def __reduce__(self) -> tuple[type, tuple[str, float]]:
        return type(self), (self.uri, self.patience)

    def exists(self) -> bool:
        return self.size(STORE_MARKER) is not None

    def create(self) -> None:
        if not self.size(STORE_MARKER):
            self.write(STORE_MARKER, json.dumps({"format": FORMAT}).encode())
            if self.size(".gitignore") is None:  # or `git clean` and `git stash -u` take results
                self.write(".gitignore", b"*\n")

    def read(self, path: str) -> bytes | None:
        def read_file() -> bytes:
            while True:
                with self._fs.open_input_file(self.locate(path)) as stream:
                    content = bytes(stream.read())
                # A network disk may give the size of the file that this one has just replaced.
                if not self._is_cached or self.size(path) == len(content):
                    return content

        def read_object() -> bytes:
            # pyarrow asks for an object's size and then for that many bytes, of whatever is there
            # by then. So the bytes count only if the object is the same afterwards.
            before, got = None, b""
            failed: OSError | None = None
            while True:
                with self._fs.open_input_file(self.locate(path)) as stream:
                    if (version := (stream.size(), stream.metadata())) == before:
                        if failed:
                            raise failed
                        return got
                    try:
                        before, failed, got = version, None, bytes(stream.read())
                    except OSError as error:
                        before, failed = version, error

        def read() -> bytes | None:
            with suppress(FileNotFoundError):
                return read_file() if self.folder else read_object()
            return None

        return self.call("read", read)

    def download(self, files: Mapping[str, tuple[int, Path]]) -> None:
        """Copies each path, of the given size, to a file of this machine. Many parts go at once."""

        def copy(part: tuple[str, int]) -> None:
            path, start = part

            def get() -> bytes:
                with self._fs.open_input_file(self.locate(path)) as stream:
                    return bytes(stream.read_at(_PART_BYTES, start))

            with files[path][1].open("r+b") as file:
                file.seek(start)
                file.write(self.call("read", get))

        for _, file in files.values():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(b"")
        large = {path: n for path, (n, _) in files.items() if n > _PART_BYTES // 10}
        self.each(copy, ((path, 0) for path, (n, _) in files.items() if n and path not in large))
        parts = ((path, at) for path, n in large.items() for at in range(0, n, _PART_BYTES))
        self.each(copy, parts, _PARTS_AT_ONCE)  # the allocator keeps a part's room for each thread

    def upload(self, file: Path, path: str) -> None:
        def put(target: str) -> None:
            with file.open("rb") as source:
                self._send(source, target)

        self._put(path, put)

    def copy(self, source: str, path: str) -> None:
        """No stored file is ever changed, so on a disk the two can be one."""

        def put(target: str) -> None:
            try:
                os.link(self.locate(source) if self.folder else "", target)
            except OSError:
                self._fs.copy_file(self.locate(source), target)

        self._put(path, put)

    def write(self, path: str, content: bytes) -> None:
        self._put(path, lambda target: self._send(BytesIO(content), target))

    def _send(self, source: BinaryIO, target: str) -> None:
        def send() -> None:
            with self._fs.open_output_stream(target, compression=None) as stream:
                for count, part in enumerate(iter(partial(source.read, _PART_BYTES), b""), 1):
                    stream.write(part)
                    if count % _PARTS_AT_ONCE == 0:
                        stream.flush()  # or else pyarrow queues parts for S3 without limit

        if self.folder:
            send()
            return
        # pyarrow cannot abandon an object, so Ctrl-C in this thread would store a part of it.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(send).result()

    def _put(self, path: str, put: Callable[[str], None]) -> None:
        """Making a name always reaches a disk's server, so this needs no `locate`."""
        target = f"{self._root.rstrip('/')}/{path}"

        def put_and_rename() -> None:
            draft = f"{target}.{uuid.uuid4().hex[:8]}.part"
            self._fs.create_dir(target.rpartition("/")[0])
            try:
                put(draft)
                self._fs.move(draft, target)
            except OSError:
                with suppress(OSError):
                    self._fs.delete_file(draft)
                raise

        is_bucket = self._fs.type_name in ("s3", "gcs")  # where an object appears only when whole
        self.call("write", (lambda: put(target)) if is_bucket else put_and_rename)

    def info(self, path: str) -> fs.FileInfo:
        return self.call("read", lambda: self._fs.get_file_info(self.locate(path)))

    def size(self, path: str) -> int | None:
        info = self.info(path)
        return info.size if info.is_file else None

    def entries(self, folder: str) -> list[fs.FileInfo]:
        return self._list(self.locate(folder), recursive=False)

    def _list(self, root: str, recursive: bool) -> list[fs.FileInfo]:
        selector = fs.FileSelector(root, allow_not_found=True, recursive=recursive)

        def entries() -> list[fs.FileInfo]:
            if self._is_cached:
                refresh_folder(root, recursive)
            found = self._fs.get_file_info(selector)
            return [info for info in found if not info.base_name.startswith(_STILL_OPEN)]

        return self.call("read", entries)

    def files_under(self, folder: str) -> list[tuple[str, int]]:
        """At any depth: each one's path from `folder`, and its size."""
        return [(path, info.size) for path, info in self.infos_under(folder).items()]

    def infos_under(self, folder: str) -> dict[str, fs.FileInfo]:
        root = self.locate(folder).rstrip("/")
        found = self._list(root, recursive=True)
        return {info.path[len(root) + 1 :]: info for info in found if info.is_file}

    def delete_folder(self, folder: str) -> None:
        if self._is_cached:
            refresh_folder(self.locate(folder), recursive=True)
        self.call("write", lambda: self._fs.delete_dir(self.locate(folder)))

    def delete(self, path: str) -> None:
        def delete() -> None:
            with suppress(FileNotFoundError):
                self._fs.delete_file(self.locate(path))

        self.call("write", delete)

    def each(self, function: Callable[[T], U], items: Iterable[T], at_once: int = 32) -> list[U]:
        """`map`, with many requests at once where each is a round trip."""
        if self.folder:
            return [function(item) for item in items]
        with ThreadPoolExecutor(at_once) as pool:
            return list(pool.map(function, items))

    def locate(self, path: str) -> str:
        """Its whole path, about which a network disk's cache is then up to date."""
        whole = f"{self._root.rstrip('/')}/{path}"
        if self._is_cached:
            refresh(whole.rstrip("/"))
        return whole

    def call(self, verb: str, call: Callable[[], T]) -> T:
        deadline = time.monotonic() + (0 if self.folder else self.patience)
        stale = 0
        while True:
            try:
                return call()
            except OSError as error:
                # On NFS, another machine has replaced a file that was open here.
                if error.errno == errno.ESTALE and (stale := stale + 1) < _STALE_TRIES:
                    continue
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    raise StoreError(
                        f"the disk of the store {self} is full. Finished results are whole: make "
                        "room, then run the same command again."
                    ) from None
                if time.monotonic() >= deadline:
                    raise StoreError(redact(f"cannot {verb} the store {self}: {error}")) from None
                time.sleep(2)


def default_storage(launch: Path = Path()) -> Path:
    """`runs`, unless that folder is someone else's."""
    runs, inside = launch / "runs", launch / "runs" / "engine"
    if (runs / STORE_MARKER).exists() or not runs.is_dir():
        return runs
    return inside if _others_files([entry.name for entry in runs.iterdir()]) else runs


def _others_files(names: list[str]) -> list[str]:
    """Of a folder's. One that serves a bucket's store holds MLflow's files, and logs."""
    own = (".", STORE_MARKER, "lost+found", "mlflow", *["logs"] * ("mlflow.db" in names))
    return [] if STORE_MARKER in names else sorted(n for n in names if not n.startswith(own))


def open_store(uri: str | Path | None = None) -> Store:
    """The store at `uri`, at `ENGINE_STORAGE` or in the default folder. Nothing is written."""
    store = Store(str(uri or os.environ.get("ENGINE_STORAGE") or default_storage()))
    try:
        marker = store.read(STORE_MARKER)
        entries = store.entries("") if marker is None else []
    except StoreError as error:
        raise InputError(str(error)) from None
    if others := _others_files([entry.base_name for entry in entries]):
        raise InputError(
            f"{store} is no store, and holds other files, such as {others[0]}. Give --storage a "
            "new or empty folder."
        )
    try:
        version = json.loads(marker or b"{}").get("format", FORMAT)
    except ValueError:
        raise InputError(
            f"{STORE_MARKER} in {store} is damaged. If this release wrote the store, empty "
            "that file."
        ) from None
    if version > FORMAT:
        raise InputError(
            f"the store {store} has format {version}, and this release reads up to {FORMAT}. "
            "Upgrade engine, or use another --storage."
        )
    return store
