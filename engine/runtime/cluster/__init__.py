"""Clusters. A user's machine reaches one over SSH and HTTP, without importing Ray.

Only `inbox`, `nodes`, `checks` and `waiting`, which run on the head, need Ray.
"""

ANSWER_SECONDS = 20
"""How long a head may take to answer."""


class NoAnswer(Exception):
    """The head cannot be reached. Its text is the cause alone."""


class ClusterError(RuntimeError):
    """A sweep on a cluster ended early, or contact with it was lost. Its results are unharmed."""
