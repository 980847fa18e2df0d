"""All of Ray: starting or joining it, its nodes, and Tune and Train as the launchers."""

import re

GPU_WITH_BF16 = re.compile(r"G?[ABHL]\d|RTX-PRO")
"""Ampere and later, as Ray names them: A10G, L4, H100, GB200."""
LOOPBACK = ("127.0.0.1", "localhost", "::1")


class NoAnswer(Exception):
    """The head cannot be reached. Its text is the cause alone."""


class ClusterError(RuntimeError):
    """A sweep on a cluster ended early, or contact with it was lost. Its results are unharmed."""
