"""What a method's `export(config, weights)` returns."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Exported(NamedTuple):
    """A trained model for use outside the engine.

    `predict` holds its own preprocessing and is pickled. It maps inputs like `example` (a NumPy
    array or a pandas DataFrame, one sample a row) to an array or a DataFrame.
    """

    predict: Callable[[Any], Any]
    example: Any
    free_axes: tuple[int, ...] = ()
    """An array's axes, besides the first, that may have any length: an image's height, say."""
