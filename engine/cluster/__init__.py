"""A cluster as the user's machine reaches it, over SSH and HTTP, and the job that it is sent."""

ANSWER_SECONDS = 20
"""How long a head may take to answer."""


class NoAnswer(Exception):
    """The head cannot be reached. Its text is the cause alone."""


class ClusterError(RuntimeError):
    """A sweep on a cluster ended early, or contact with it was lost. Its results are unharmed."""


class Detached(KeyboardInterrupt):
    """Ctrl-C, while the sweep goes on. Its text says how to attach again, and how to stop it."""
