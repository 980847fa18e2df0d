"""The states that other trials may go on from.

A starting state lies in the folder of the trial that passed it. An empty file under
`starting_states/<line>/` points to it, where the trials of a line differ only in keys that leave
their first steps alone.
"""

from typing import NamedTuple

from engine.store.files import Store
from engine.store.trials import STARTING_STATE, write_checkpoint


class StartingState(NamedTuple):
    steps: int
    stem: str
    """A digest of all that decides those steps."""
    key: str
    rerun: int
    """These two are of the trial that passed it."""

    @property
    def name(self) -> str:
        return f"{STARTING_STATE}{self.rerun}-{self.steps}.pt"


def write_starting_state(
    store: Store, line: str, starting_state: StartingState, content: bytes
) -> None:
    write_checkpoint(store, starting_state.key, content, starting_state.name)
    store.write(f"waypoints/{line}/{'_'.join(map(str, starting_state))}.at", b"")


def read_starting_states(store: Store, line: str) -> list[StartingState]:
    """Without those that have been freed or removed."""
    entries = (entry for entry in store.entries(f"waypoints/{line}") if entry.extension == "at")
    parts = (entry.base_name.removesuffix(".at").split("_") for entry in entries)
    found = [StartingState(int(steps), stem, key, int(rerun)) for steps, stem, key, rerun in parts]
    sizes = store.each(store.size, [f"trials/{one.key}/{one.name}" for one in found])
    return [one for one, size in zip(found, sizes, strict=True) if size]
