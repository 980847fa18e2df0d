"""What is training on a store at this moment."""

from collections.abc import Iterable

from engine.store.claims import live_drivers
from engine.store.files import Store
from engine.store.stints import Stint, live_stints


class Activity:
    def __init__(self, store: Store, known: Iterable[Stint] = ()) -> None:
        """`known` are the live stints of an earlier look, which spares reading them again."""
        self.live = live_stints(store, known)
        self.drivers = {driver.id: driver for driver in live_drivers(store)}
        self.claimed: set[str] = set().union(*(d.claims for d in self.drivers.values()))
        self.abandoned = [stint for stint in self.live if stint.driver not in self.drivers]
        self.running = {
            key: stint
            for stint in self.live
            if stint.rank == 0 and (driver := self.drivers.get(stint.driver))
            for key in stint.reruns
            if key in driver.claims and key not in driver.unplaced
        }
        """The stint in which each trial is training, once it has lasted a few seconds."""
