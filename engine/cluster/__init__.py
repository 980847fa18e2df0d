"""A cluster as the user's machine reaches it, and the job that drives a sweep apart from that."""

import signal

from engine.runtime import LOOPBACK, ClusterError, NoAnswer

__all__ = [
    "ANSWER_SECONDS",
    "ENDINGS",
    "LOOPBACK",
    "RESUME",
    "ClusterError",
    "Detached",
    "Left",
    "NoAnswer",
]

ANSWER_SECONDS = 20
"""How long a head may take to answer."""
ENDINGS = (signal.SIGUSR1, signal.SIGTERM)
"""How Slurm says that a job must end soon, and now."""
RESUME = "Finished trials are stored: run the same command to resume."


class Left(Exception):
    """Under `--detach`, the sweep has begun. Its text is the sweep's name."""


class Detached(KeyboardInterrupt):
    """Ctrl-C, while the sweep goes on. Its text says how to attach again, and how to stop it."""
