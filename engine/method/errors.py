"""Errors that the user can mend. The command line prints them without a traceback and exits 2."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input, which the command prints without a traceback.

    Args:
        message: What is wrong, and what to do about it.
        key: The dotted config key to blame, so that the spec's line can be named.

    >>> raise engine.InputError("it must be below the number of rows.", "batch_size")
    """

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key


class MissingData(InputError):
    """The data is not where the config says. A dry run plans without it."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name closest to `name`, or else all of them."""
    names = sorted(set(known))
    close = [
        other
        for other in names
        if other.lower().rpartition(".")[2] == name.lower().rpartition(".")[2]
    ]
    if close := close or get_close_matches(name, names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Known: {', '.join(names)}." if names else "There are none."
