"""A table as the terminal shows it."""

import shutil
import sys

from engine.tables.pivot import WIDTH


def screen() -> tuple[int, bool]:
    """How wide a table on standard output may be, and whether its best values can be bold."""
    if not sys.stdout.isatty():
        return WIDTH, False
    return max(40, shutil.get_terminal_size().columns), True
