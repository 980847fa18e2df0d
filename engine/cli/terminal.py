"""A table as the terminal shows it."""

import shutil
import sys
from collections.abc import Collection

from engine.store import Snapshot
from engine.tables.report import Report
from engine.tables.text import as_text


def for_terminal(
    snapshot: Snapshot, cells: Collection[str] | None = None, effects: bool = False
) -> str:
    """The text format: on a terminal, as wide as it is and with the best values in bold."""

    report = Report(snapshot, cells, effects)
    if not sys.stdout.isatty():
        return as_text(report)
    return as_text(report, max(40, shutil.get_terminal_size().columns), ansi=True)
