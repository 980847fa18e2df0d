"""The states that other trials may go on from.

A waypoint lies in the folder of the trial that passed it. An empty file under `waypoints/<line>/`
points to it, where the trials of a line differ only in keys that leave their first steps alone.
"""

from typing import NamedTuple

from engine.store.files import Store
from engine.store.trials import WAYPOINT, write_checkpoint


class Waypoint(NamedTuple):
    steps: int
    stem: str
    """A digest of all that decides those steps."""
    key: str
    rerun: int
    """These two are of the trial that passed it."""

    @property
    def name(self) -> str:
        return f"{WAYPOINT}{self.rerun}-{self.steps}.pt"


def write_waypoint(store: Store, line: str, waypoint: Waypoint, content: bytes) -> None:
    write_checkpoint(store, waypoint.key, content, waypoint.name)
    store.write(f"waypoints/{line}/{'_'.join(map(str, waypoint))}.at", b"")


def read_waypoints(store: Store, line: str) -> list[Waypoint]:
    """Without those that have been freed or removed."""
    entries = (entry for entry in store.entries(f"waypoints/{line}") if entry.extension == "at")
    parts = (entry.base_name.removesuffix(".at").split("_") for entry in entries)
    found = [Waypoint(int(steps), stem, key, int(rerun)) for steps, stem, key, rerun in parts]
    sizes = store.each(store.size, [f"trials/{one.key}/{one.name}" for one in found])
    return [one for one, size in zip(found, sizes, strict=True) if size]
