"""This machine's GPUs."""

import os
import shutil
from functools import cache


@cache
def usable_gpus() -> list[str]:
    """As `CUDA_VISIBLE_DEVICES` names them."""
    if not shutil.which("nvidia-smi"):
        return []
    import torch

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = torch.cuda.device_count()
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]
