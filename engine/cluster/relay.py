"""A sweep whose user is elsewhere: all that it says, and how it ends, go out as events."""

import traceback
from collections.abc import Callable
from typing import Any

from engine.cluster.events import event_line
from engine.cluster.messages import outcome_values
from engine.driver.sweep import Outcome
from engine.driver.watcher import Watcher
from engine.method import InputError
from engine.method.shipped import as_users
from engine.store import StoreError
from engine.store.files import redact


class Relay(Watcher):
    def __init__(self, write: Callable[[bytes], None]) -> None:
        super().__init__()
        self._write, self._has_begun = write, False

    def notice(self, text: str) -> None:
        self.say("notice", text=as_users(text))

    def begun(self) -> None:
        if not self._has_begun:
            self._has_begun = True
            self.say("begun")

    def say(self, kind: str, **values: Any) -> None:
        self._write(event_line(kind, **values).encode())

    def carry_out(self, sweep: Callable[[], Outcome]) -> int:
        """Returns the exit code. After an interruption it says nothing."""
        try:
            outcome = sweep()
            self.say("outcome", **outcome_values(outcome))
            return 0 if outcome.complete else 1
        except KeyboardInterrupt:
            return 130
        except (InputError, StoreError) as error:
            cause, text = "input" if isinstance(error, InputError) else "store", str(error)
        except Exception:
            cause, text = "crash", f"the sweep's driver failed:\n{traceback.format_exc().strip()}"
        self.say("error", cause=cause, text=redact(as_users(text)))
        return 2 if cause == "input" else 1
