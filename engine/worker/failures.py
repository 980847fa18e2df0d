"""What went wrong in a trial, in words for its user."""

import re
import time
from collections.abc import Mapping
from typing import Any

from engine.method import InputError
from engine.method.shipped import as_users
from engine.store import Failure, StoreError
from engine.store.files import redact
from engine.store.trials import Damaged

MEMORY_ADVICE = (
    "Lower its batch size or model size, or give it more room with resources.gpus, resources.cpus "
    "or resources.workers."
)

_SHORTEST_SECRET = 4
_OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|Cannot allocate memory", re.I)
_NO_GPU_MEMORY = re.compile(
    r"out of memory|OutOfMemory|RESOURCE_?EXHAUSTED|_STATUS_(ALLOC_FAILED|NOT_INITIALIZED)"
    r"|CUDNN_STATUS_INTERNAL_ERROR|unable to find (an engine|a valid cuDNN algorithm)",
    re.I,
)
_PEER_GONE = re.compile(r"Connection (closed|reset) by peer|Broken pipe|NCCL|Timed out waiting")


class Spoilt(InputError):
    """Nothing that the trial has computed can be trusted, its checkpoint included."""


class Failed(Exception):
    """A trial's failure, already in words."""

    def __init__(self, cause: Failure) -> None:
        super().__init__(f"{cause.reason}\n{cause.traceback}".strip())
        self.cause = cause


def failure(reason: str, traceback: str = "", kind: Any = "error") -> Failure:
    reason, traceback = as_users(reason), as_users(traceback)
    return Failure(
        reason=redact(reason), traceback=redact(traceback), failed_at=time.time(), kind=kind
    )


def explain(error: BaseException, traceback: str) -> Failure:
    if isinstance(error, Failed):
        return error.cause
    cause = _explain(error, traceback)
    return cause.model_copy(update={"resumable": not isinstance(error, Spoilt)})


def _explain(error: BaseException, traceback: str) -> Failure:
    if isinstance(error, Damaged | InputError):
        return failure(str(error), traceback)
    if isinstance(error, StoreError):
        return failure(str(error), traceback, kind="store")
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(cause):
        return failure(f"out of memory, even alone. {MEMORY_ADVICE}", traceback)
    return failure(cause, traceback)


def timed_out(seconds: float | None) -> Failure:
    cause = failure(f"it was ended at resources.timeout, after {seconds:g} s.")
    return cause.model_copy(update={"resumable": True})


def without(secrets: Mapping[str, str], cause: Failure) -> Failure:
    """A failure is stored, and may quote a variable that must not be."""
    texts = {"reason": cause.reason, "traceback": cause.traceback}
    return cause.model_copy(update={part: masked(secrets, text) for part, text in texts.items()})


def masked(secrets: Mapping[str, str], text: str) -> str:
    for name, value in secrets.items():
        if len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, f"${name}")
    return text


def lacked_gpu_memory(cause: Failure) -> bool:
    """Whether it may have. cuBLAS and cuDNN have other words for it."""
    return _NO_GPU_MEMORY.search(f"{cause.reason}\n{cause.traceback}") is not None


def lost_a_peer(cause: Failure) -> bool:
    """Whether a worker of a DDP trial failed only because another one died."""
    return _PEER_GONE.search(cause.reason) is not None
