"""This machine's GPUs on which a CUDA operation really works.

Ray also counts Apple's GPU, and one behind a driver that is too old for torch. The operation runs
in a process of its own, since one that has used CUDA holds memory on the GPU and cannot fork.
"""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from engine.worker import nvml

PATIENCE_SECONDS = 180

_CPU_INFO = Path("/proc/cpuinfo")
_ANSWER, _UUID, _NO_BF16 = "engine GPU:", "engine UUID:", "engine GPU without bf16"


class Gpus(NamedTuple):
    usable: list[str]
    """As `CUDA_VISIBLE_DEVICES` names them."""
    problem: str = ""
    """Why the first of the others does not work."""
    bf16: bool = False
    """Whether all the usable ones compute in it."""
    uuids: tuple[str, ...] = ()
    """NVML's name for each usable one, which is empty if NVML tells nothing of it."""


def examine_gpus(counted: int = 0) -> Gpus:
    """`counted` is how many Ray sees. Where nothing suggests a GPU, nothing is started."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = [name for name in visible.split(",") if name not in ("", "-1", "NoDevFiles")]
    else:
        names = [str(index) for index in range(max(counted, _installed()))]
    return _examine(tuple(names)) if names else Gpus([])


def usable_gpus() -> list[str]:
    return examine_gpus().usable


def has_bf16(on_gpu: bool) -> bool:
    """Whether this machine's GPUs, or else its CPU, compute in bf16 without emulating it."""
    if on_gpu:
        return examine_gpus(counted=1).bf16
    words = _CPU_INFO.read_text().split() if _CPU_INFO.exists() else []
    return not {"avx512_bf16", "amx_bf16", "bf16"}.isdisjoint(words)


def held_by_this_process(uuid: str) -> bool:
    """Whether its own torch has memory on that GPU, as a notebook's may."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return False
    held = filter(torch.cuda.max_memory_reserved, range(torch.cuda.device_count()))
    return any(uuid.endswith(str(torch.cuda.get_device_properties(index).uuid)) for index in held)


def gpu_refusal() -> str | None:
    """On a cluster's node: why a GPU that this process sees must not be trained on."""
    if problem := examine_gpus(counted=1).problem:
        return (
            f"Ray counts a GPU on which CUDA does not work ({problem}). Give the node a torch and "
            "a driver that suit it, or set resources.gpus to 0."
        )
    return None


@cache
def _installed() -> int:
    if not shutil.which("nvidia-smi"):
        return len(list(Path("/dev").glob("nvidia[0-9]*")))
    try:
        listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=PATIENCE_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return 1  # the operation then says what is wrong
    return max(1, sum(line.startswith(b"GPU") for line in listed.stdout.splitlines()))


@cache
def _examine(names: tuple[str, ...]) -> Gpus:
    command = [sys.executable, "-P", __file__, *names]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        return Gpus([], f"CUDA did not answer in {PATIENCE_SECONDS} s")
    problems = dict(re.findall(rf"(?m)^{_ANSWER} (\S+) (.*)", done.stdout))
    crash = done.stderr.strip().rpartition("\n")[2] or "a CUDA operation ended its process"
    causes = [problems.get(name, crash) for name in names]
    usable = [name for name, cause in zip(names, causes, strict=True) if not cause]
    uuids = dict(re.findall(rf"(?m)^{_UUID} (\S+) (.*)", done.stdout))
    bf16 = bool(usable) and _NO_BF16 not in done.stdout
    problem = next(filter(None, causes), "")
    return Gpus(usable, problem, bf16, tuple(uuids.get(name, "") for name in usable))


def _problem(name: str) -> str:
    import torch

    cause, uuid = "", ""
    try:
        if nvml.has_driver():
            uuid = nvml.uuid_of(name, str(torch.cuda.get_device_properties(0).uuid))
            os.write(1, f"\n{_UUID} {name} {uuid}\n".encode())
        if (usage := nvml.usage_of(uuid)) and usage.processes:
            cause = _too_old()  # even this operation would take memory from whoever computes there
        else:
            (torch.ones(2, device="cuda") * 2).sum().item()
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0].rstrip(".")
    if cause and not re.search("out of memory|busy or unavailable", cause):  # others may have it
        return _too_old() or cause
    if not torch.cuda.is_bf16_supported(including_emulation=False):
        os.write(1, _NO_BF16.encode())
    return ""


def _too_old() -> str:
    import torch

    with suppress(Exception):  # without a working driver, nothing is known of the GPU
        major, minor = torch.cuda.get_device_capability()
        oldest = min(map(int, re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))))
        if 10 * major + minor < oldest:
            return (
                f"its compute capability is {major}.{minor}, and this torch needs {oldest / 10}: "
                "install the builds of torch and torchvision for CUDA 12.6, which need 5.0"
            )
    return ""


def _answer_for(names: list[str]) -> None:
    import torch  # noqa: F401 - once, for all the forks

    for name in names:
        if os.fork() == 0:
            os.environ["CUDA_VISIBLE_DEVICES"] = name
            os.write(1, f"\n{_ANSWER} {name} {_problem(name)}\n".encode())
            os._exit(0)
    for _ in names:
        os.wait()


if __name__ == "__main__":
    _answer_for(sys.argv[1:])
