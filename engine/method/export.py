"""What a method's `export(config, weights)` returns."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Exported(NamedTuple):
    """A trained model for use outside the engine, which `log_models` logs to MLflow.

    A function `export(config, weights)` beside the training function returns it.

    Args:
        predict: Maps inputs like `example` to an array or a DataFrame. It holds its own
            preprocessing, and is pickled.
        example: A NumPy array or a pandas DataFrame, with one sample a row.
        free_axes: An array's axes, besides the first, that may have any length, such as an image's
            height.

    >>> def export(config, weights):
    ...     return engine.Exported(lambda rows: rows @ weights, np.zeros((1, 64)))
    """

    predict: Callable[[Any], Any]
    example: Any
    free_axes: tuple[int, ...] = ()
