"""What is training on a store at this moment."""

from collections.abc import Iterable

from engine.store.claims import live_drivers
from engine.store.executions import Execution, live_executions
from engine.store.files import Store


class Activity:
    def __init__(self, store: Store, known: Iterable[Execution] = ()) -> None:
        """`known` are the live executions of an earlier look, which spares reading them again."""
        self.live = live_executions(store, known)
        self.drivers = {driver.id: driver for driver in live_drivers(store)}
        self.claimed: set[str] = set().union(*(d.claims for d in self.drivers.values()))
        self.abandoned = [
            execution for execution in self.live if execution.driver not in self.drivers
        ]
        self.running = {
            key: execution
            for execution in self.live
            if execution.rank == 0 and (driver := self.drivers.get(execution.driver))
            for key in execution.reruns
            if key in driver.claims and key not in driver.unplaced
        }
        """The execution in which each trial is training, once it has lasted a few seconds."""
