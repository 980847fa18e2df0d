"""With this folder on PYTHONPATH, GPUs that only Ray believes in can be trained on.

They pass the engine's CUDA operation, unless `BROKEN_GPUS` names them, and gloo stands for NCCL.
A method that computes on its device must install `tests.gpu.standin` as well.
"""

import os
import sys
from importlib.abc import MetaPathFinder
from importlib.util import find_spec
from types import SimpleNamespace


def patch(torch):
    real_ones, start = torch.ones, torch.distributed.init_process_group

    def ones(*size, device=None, **options):
        broken = os.environ.get("BROKEN_GPUS", "").split(",")
        if device == "cuda" and os.environ["CUDA_VISIBLE_DEVICES"] in broken:
            raise RuntimeError("The NVIDIA driver on your system is too old")
        return real_ones(*size, device=None if device == "cuda" else device, **options)

    torch.ones = ones
    capability = tuple(map(int, os.environ.get("GPU_CAPABILITY", "8.6").split(".")))
    torch.cuda.get_device_capability = lambda device=None: capability
    torch.cuda.get_arch_list = lambda: ["sm_75", "sm_80", "sm_120", "compute_120"]
    torch.cuda.is_bf16_supported = lambda including_emulation=True: capability >= (8, 0)
    torch.cuda.get_device_properties = lambda device=None: SimpleNamespace(
        uuid=os.environ["CUDA_VISIBLE_DEVICES"].removeprefix("GPU-")
    )
    torch.cuda.set_device = lambda device: None
    torch.cuda.get_device_name = lambda device=None: "logical"
    torch.distributed.init_process_group = lambda backend, *arguments, device_id=None, **options: (
        start("gloo", *arguments, **options)
    )


class AfterTorch(MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name != "torch":
            return None
        sys.meta_path.remove(self)
        spec = find_spec(name)
        sys.meta_path.insert(0, self)  # it may only have been looked for
        load = spec.loader.exec_module
        spec.loader.exec_module = lambda torch: (load(torch), patch(torch))
        return spec


sys.meta_path.insert(0, AfterTorch())
