"""The process-wide random generators of Python, NumPy and torch."""

import random
from typing import Any

import numpy as np

from engine.method.imports import after_import


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    after_import("torch", lambda torch: torch.manual_seed(seed))


def global_states() -> dict[str, Any]:
    import torch

    cuda = torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None
    return {
        "python": random.getstate(),
        "numpy": np.random.get_state(),
        "torch": torch.get_rng_state(),
        "cuda": cuda,
    }


def restore_globals(states: dict[str, Any]) -> None:
    import torch

    random.setstate(states["python"])
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["torch"])
    if states["cuda"] is not None and torch.cuda.is_available():
        # Until CUDA starts, torch queues both this state and the seed, and applies the seed last.
        torch.cuda.init()
        torch.cuda.set_rng_state(states["cuda"])
