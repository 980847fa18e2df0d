"""What a sweep's job tells the user's machine: marked lines of its log."""

import json
from typing import Any

_MARK = "engine-event "


def event_line(kind: str, **values: Any) -> str:
    """It starts a line of its own, whatever else is writing to the log."""
    return f"\n{_MARK}{json.dumps({'kind': kind, **values})}\n"


def events_in(log: str) -> list[dict[str, Any]]:
    whole_lines = log.split("\n")[:-1]
    return [json.loads(line[len(_MARK) :]) for line in whole_lines if line.startswith(_MARK)]
