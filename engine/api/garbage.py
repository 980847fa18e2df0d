"""Python's search for garbage, which is mostly wasted on a verb."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """Imports, plans and stored results make many objects, and little garbage."""
    before = gc.get_threshold()
    gc.set_threshold(before[0] and max(before[0], 100_000))  # 0 means that it is off
    try:
        yield
    finally:
        gc.set_threshold(*before)
