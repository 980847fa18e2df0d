"""A sweep that runs apart from any terminal, on this machine or on Slurm, as its folder tells."""

import json
import re
import shutil
import time
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from engine.cluster import slurm
from engine.cluster.events import events_in
from engine.store import Store
from engine.store.claims import Driver, is_running, live_drivers
from engine.store.sweeps import safe_name
from engine.tracking.database import local_folder

_STATE = "launch.json"


@dataclass
class Launch:
    folder: Path
    sweep: str
    owner: str
    spec: str
    part: str
    """Digests of its spec, and of which cells it trains."""
    driver: dict[str, Any] | None = None
    """Its process, unless it is on Slurm."""

    @classmethod
    def new(cls, store: Store, sweep: str, owner: str, spec: str, part: str) -> "Launch":
        folder = _folder(store, sweep) / f"{time.time_ns()}-{uuid.uuid4().hex[:6]}"
        return cls(folder, sweep, owner, spec, part)

    @property
    def job_name(self) -> str:
        """Of its heads. Its workers' names start with it."""
        plain = re.sub(r"[^A-Za-z0-9_.-]", "_", self.sweep)[:40]
        return f"engine-{plain}-{self.folder.name[-6:]}"

    @property
    def log(self) -> Path:
        """What its processes print."""
        return self.folder / "jobs.log"

    @property
    def frozen(self) -> Path:
        return self.folder / "frozen"

    @property
    def is_stopped(self) -> bool:
        return any(event["kind"] == "stop" for event in self.events("requests"))

    def save(self) -> None:
        """Its other files are there from the start, since NFS remembers that a name was absent."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for name in ("events", "requests", self.log.name):
            (self.folder / name).touch()
        state = {key: value for key, value in asdict(self).items() if key != "folder"}
        (draft := self.folder / "draft").write_text(json.dumps(state))
        draft.replace(self.folder / _STATE)

    def append(self, line: bytes, name: str = "events") -> None:
        with (self.folder / name).open("ab") as file:
            file.write(line)

    def events(self, name: str = "events") -> list[dict[str, Any]]:
        with suppress(FileNotFoundError):
            return events_in((self.folder / name).read_text())
        return []

    def ending(self) -> dict[str, Any] | None:
        return next((e for e in self.events()[::-1] if e["kind"] in ("outcome", "error")), None)

    def jobs(self) -> list[slurm.Job]:
        return [] if self.driver else slurm.queued(self.job_name)

    def is_alive(self, store: Store) -> bool:
        """Workers that a killed head has left are cancelled."""
        if self.driver:
            driver = Driver(**self.driver)
            others = () if driver.is_here else live_drivers(store)
            return is_running(driver) or any(one.sweep == self.sweep for one in others)
        jobs = self.jobs()
        if not (has_head := any(job.name == self.job_name for job in jobs)):
            slurm.cancel(jobs)
        return has_head


def launch_in(folder: Path) -> Launch:
    return Launch(folder, **json.loads((folder / _STATE).read_text()))


def launches_of(store: Store, sweep: str) -> list[Launch]:
    """The oldest first."""
    return [launch_in(file.parent) for file in sorted(_folder(store, sweep).glob(f"*/{_STATE}"))]


def running_launches(store: Store, sweep: str) -> list[Launch]:
    return [one for one in launches_of(store, sweep) if not one.ending() and one.is_alive(store)]


def has_launches(store: Store) -> bool:
    return _folder(store, "any").parent.exists()


def forget_ended(store: Store, sweep: str) -> None:
    for launch in launches_of(store, sweep):
        with suppress(slurm.SlurmError):
            if not launch.is_alive(store):
                shutil.rmtree(launch.folder, ignore_errors=True)


def _folder(store: Store, sweep: str) -> Path:
    path = f"logs/detached/{safe_name(sweep)}"
    return Path(store.locate(path)) if store.folder else local_folder(store) / path
