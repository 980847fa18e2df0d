"""Commands' results from before their output was kept, and their workers were in their key."""

from collections.abc import Iterator, Mapping
from typing import Any

from engine.store import Result, Store
from engine.store.executions import executions_of


def earlier_identities(identity: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    if "reader" in identity:
        yield {part: value for part, value in identity.items() if part not in ("reader", "workers")}


def printed_in_logs(store: Store, result: Result) -> tuple[dict[str, bytes], int]:
    """Each stream, as the log has the two together, and how often the command was resumed."""
    logs = [one.read(store, "log") for one in executions_of(store, result.key) if one.rank == 0]
    printed = [log.partition(b"\n")[2] for log in logs if log.startswith(b"$ ")]
    if result.resumed_at and not printed[1:]:  # it went on from another trial's state
        return {}, 0
    printed = printed if result.resumed_at else printed[-1:]
    return dict.fromkeys(("stdout", "stderr") if printed else (), b"".join(printed)), len(
        printed
    ) - 1
