"""A cluster as the user's machine reaches it, over SSH and HTTP, and the job that it is sent."""

from engine.runtime import LOOPBACK, ClusterError, NoAnswer

__all__ = ["ANSWER_SECONDS", "LOOPBACK", "ClusterError", "Detached", "NoAnswer"]

ANSWER_SECONDS = 20
"""How long a head may take to answer."""


class Detached(KeyboardInterrupt):
    """Ctrl-C, while the sweep goes on. Its text says how to attach again, and how to stop it."""
