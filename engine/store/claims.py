"""Which driver is training which key, so that no trial is trained twice.

Each driver owns one file, which lists its claims. It writes a claim first and reads the others'
files afterwards, so of two rivals at least one sees the other and gives way. That needs no lock
from the filesystem, only that a write can be read at once, as on S3. A folder may be on a network
disk, which does not promise that, so there a claim must also win a lock.
"""

import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
from pydantic import Field, ValidationError

from engine.store import locks
from engine.store.files import Store, StoreError
from engine.store.records import Record
from engine.store.sweeps import folder_of

HEARTBEAT_SECONDS = 10
LAPSE_SECONDS = 100
SAVING_MLFLOW = "mlflow.db"
"""The claim of the `engine ui` that saves MLflow's database to a network disk."""


class Driver(Record):
    id: str
    sweep: str
    machine: str
    pid: int
    started: float
    claims: set[str] = Field(default_factory=set)
    unplaced: set[str] = Field(default_factory=set)
    """Those of `claims` that have no worker yet."""
    waiting_for: str = ""

    @property
    def is_here(self) -> bool:
        return self.machine == _machine()


class Claims:
    def __init__(self, store: Store, sweep: str) -> None:
        self._store = store
        self._lock = threading.RLock()
        self._locked: set[str] = set()
        self.driver = driver_of(os.getpid(), sweep)

    def claim(self, keys: Collection[str]) -> set[str]:
        """Claims those of `keys` that no other live driver has, and returns them."""
        with self._lock:
            self.driver.claims |= set(keys)
            self.beat()
            taken = set().union(*(d.claims for d in live_drivers(self._store, self.driver.id)))
            if self._store.folder:
                taken |= {key for key in set(keys) - taken - self._locked if not self._win(key)}
            if lost := taken.intersection(keys):
                self.release(lost)
            return set(keys) - taken

    def release(self, keys: Collection[str]) -> None:
        self.drop(keys)
        self.beat()

    def drop(self, keys: Collection[str]) -> None:
        """Releases them with the next write, a heartbeat at the latest."""
        with self._lock:
            self.driver.claims -= set(keys)

    def wait_with(self, unplaced: set[str], waiting_for: str) -> None:
        with self._lock:
            if (unplaced, waiting_for) != (self.driver.unplaced, self.driver.waiting_for):
                self.driver.unplaced, self.driver.waiting_for = unplaced, waiting_for
                self.beat()

    def give_up(self, cause: str) -> None:
        """The cause outlasts this driver, until the sweep has another."""
        self._store.write(_cause_path(self.driver.sweep), cause.encode())

    def beat(self) -> None:
        with self._lock:
            self._store.write(_path(self.driver.id), self.driver.model_dump_json().encode())
            self._unlock(self._locked - self.driver.claims)

    def end(self) -> None:
        Store(self._store.uri).delete(_path(self.driver.id))
        if self._locked:
            with self._lock:
                self._unlock(set(self._locked))

    def _win(self, key: str) -> bool:
        store, own = self._store, self.driver
        content = own.model_dump_json(exclude={"claims", "unplaced"}).encode()
        for holder, since in locks.holders(store, key).items():
            if self._has_lapsed(key, holder, since):
                locks.unlock(store, key, holder)
        if won := locks.lock(store, key, own.id, content):
            self._locked.add(key)
        return won

    def _has_lapsed(self, key: str, holder: str, since: float) -> bool:
        """A lock's own age counts too, so a holder whose file is not seen yet keeps it."""
        store = self._store
        beat = store.info(_path(holder))
        with suppress(ValidationError):
            driver = Driver.model_validate_json(locks.content_of(store, key, holder) or b"")
            if driver.is_here:
                return not beat.is_file or _start_time(driver.pid) != driver.started
        now = (store.info(_path(self.driver.id)).mtime_ns or 0) / 1e9
        return bool(now - max(since, (beat.mtime_ns or 0) / 1e9) >= LAPSE_SECONDS)

    def _unlock(self, keys: set[str]) -> None:
        for key in keys:
            locks.unlock(self._store, key, self.driver.id)
            self._locked.discard(key)


@contextmanager
def driving(store: Store, sweep: str) -> Iterator[Claims]:
    """Keeps this driver's claims alive, and drops them at the end."""
    claims = Claims(store, sweep)
    stop = threading.Event()

    def beat() -> None:
        while not stop.wait(HEARTBEAT_SECONDS):
            with suppress(StoreError):
                claims.beat()

    claims.beat()
    if sweep:  # a bucket refuses a path with an empty part
        store.delete(_cause_path(sweep))
    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield claims
    finally:
        stop.set()
        thread.join(1)
        with suppress(StoreError):
            claims.end()


@contextmanager
def turn(store: Store, name: str) -> Iterator[None]:
    """Only one process at a time is in here for `name`."""
    with driving(store, sweep="") as claims:
        while not claims.claim([name]):
            time.sleep(random.SystemRandom().uniform(0.1, 1))
        yield


def live_drivers(store: Store, asker: str | None = None) -> list[Driver]:
    """Other drivers that still run. An `asker` has just written its file, and tidies the dead."""
    files = {
        entry.base_name.removesuffix(".json"): entry.mtime_ns / 1e9
        for entry in store.entries("drivers")
        if entry.base_name.endswith(".json") and entry.is_file
    }
    now = files.pop(asker or "", time.time())  # by the store's clock, where possible
    drivers = []
    for name, written in files.items():
        try:
            driver = Driver.model_validate_json(store.read(_path(name)) or b"")
        except ValidationError:
            continue
        if driver.is_here:
            alive = _start_time(driver.pid) == driver.started
        else:
            alive = now - written < LAPSE_SECONDS
        if alive:
            drivers.append(driver)
        elif asker:
            for key in driver.claims if store.folder else ():
                locks.unlock(store, key, name)
            store.delete(_path(name))
    return drivers


def driver_of(pid: int, sweep: str) -> Driver:
    started = _start_time(pid) or 0
    return Driver(id=uuid.uuid4().hex, sweep=sweep, machine=_machine(), pid=pid, started=started)


def is_running(driver: Driver) -> bool:
    """On this machine."""
    return driver.is_here and _start_time(driver.pid) == driver.started


def why_given_up(store: Store, sweep: str) -> str:
    return (store.read(_cause_path(sweep)) or b"").decode()


def _cause_path(sweep: str) -> str:
    return f"{folder_of(sweep)}/given-up.txt"


def _path(driver: str) -> str:
    return f"drivers/{driver}.json"


@cache
def _machine() -> str:
    """Equal for processes that can see each other's process ids."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_text().strip())
        parts.append(str(Path("/proc/self/ns/pid").readlink()))
    return " ".join(parts)


def _start_time(pid: int) -> float | None:
    """Seconds from boot to the process's start, which tells it from a later one with its id."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return round(process.create_time() - psutil.boot_time(), 2)
    except psutil.Error:
        return None
