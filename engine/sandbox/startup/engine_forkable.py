"""Whether a fork of this process would be like a new one that had made the same imports.

This runs under any Python from 3.7.
"""

from __future__ import annotations

import os
import sys

try:
    import engine_command
except ImportError:  # in engine's own process
    from engine.sandbox.startup import engine_command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_PROBE = 3_141_592_653
"""A seed that no library sets, so that setting any shows."""
_STATES: dict[str, Callable[[Any], Any]] = {
    "random": lambda random: random.getstate(),
    "numpy.random": engine_command.numpy_state,
    "torch": lambda torch: [
        torch.get_rng_state().tolist(),
        *getattr(getattr(torch.cuda, "_lazy_seed_tracker", None), "call_order", ()),
    ],
}
_PASSING_ON = (__name__, "random", "secrets", "uuid")
_NAMING = ("tempfile.", "multiprocessing.", "torch.", "sympy.core.symbol.")
"""What these draw from the system as they are imported becomes a name or a password."""
_ALLOCATOR = "jemalloc_bg_thd\n"
"""Arrow's thread only gives memory back, and jemalloc provides for forks."""
_STANDARD = os.path.dirname(os.__file__) + "/"


def is_installed(spec: Any) -> bool:
    """As opposed to the user's own code, which must run in each trial."""
    paths = [spec.origin] if spec.has_location else spec.submodule_search_locations or ()
    return all(
        path.startswith(_STANDARD) or "/site-packages/" in path or "/dist-packages/" in path
        for path in paths
    )


def descriptors() -> set[str]:
    listed = os.listdir("/proc/self/fd")
    return {number for number in listed if _is_open(int(number))}  # less the listing's own


def _is_open(descriptor: int) -> bool:
    try:
        return bool(os.fstat(descriptor))
    except OSError:
        return False


class Forkable:
    """It looks on from before the first import, until `release`."""

    def __init__(self) -> None:
        self._fault = ""
        self._seeded: dict[str, Any] = {}
        self._unseeded: dict[int, tuple[Any, Any]] = {}
        """Libraries' own generators that began from the system's entropy, with their states."""
        self._restore: list[tuple[Any, str, Any]] = []
        self._modules = set(sys.modules)
        self._arguments = self._watched_arguments()
        self._replace(sys, "argv", self._arguments)
        self._holders = sys.getrefcount(self._arguments)
        self._urandom = os.urandom
        self._replace(os, "urandom", self._watched_urandom)
        engine_command.act_on(dict.fromkeys(_STATES, self._probe))

    def fault(self, open_before: set[str]) -> str:
        """What the imports have done that forks would share, lose or need anew, if anything."""
        import signal

        new = [sys.modules[name] for name in sys.modules.keys() - self._modules]
        specs = [_namespace(module).get("__spec__") for module in new]
        self._modules = set(sys.modules)
        with open("/proc/self/maps", "rb") as maps:
            shares_memory = any(line.split()[1][1::2] == b"ws" for line in maps)
        faults = {
            "runs code that is not installed": not all(map(is_installed, filter(None, specs))),
            "keeps the command's arguments": sys.argv is not self._arguments
            or sys.getrefcount(self._arguments) != self._holders,
            "seeds a generator or draws from it": any(
                _STATES[name](sys.modules[name]) != then for name, then in self._seeded.items()
            )
            or any(one.getstate() != then for one, then in self._unseeded.values()),
            "keeps a file or a device open": descriptors() != open_before,
            "maps shared memory": shares_memory,
            "sets a timer": any(signal.getitimer(which)[0] for which in range(3)),
            "starts a process": _has_child(),
            "starts a thread": _has_threads(),
        }
        return self._fault or next((text for text, found in faults.items() if found), "")

    def release(self) -> None:
        """In a fork."""
        for holder, name, original in self._restore:
            setattr(holder, name, original)
        for generator, _ in self._unseeded.values():
            generator.seed()

    def _replace(self, holder: Any, name: str, value: Any) -> None:
        self._restore.append((holder, name, getattr(holder, name)))
        setattr(holder, name, value)

    def _probe(self, module: Any) -> None:
        name = module.__name__
        (module.manual_seed if name == "torch" else module.seed)(_PROBE)
        self._seeded[name] = _STATES[name](module)
        if name == "random":
            self._watch_generators(module.Random)
            module._urandom = self._urandom  # for `release` to put back
            self._replace(module, "_urandom", self._watched_urandom)

    def _watched_arguments(self) -> list[str]:
        """Only the first, which is the script, is the same in every trial."""

        def noting(name: str) -> Any:
            def call(words: Any, *rest: Any, **options: Any) -> Any:
                if (name, rest) != ("__getitem__", (0,)):
                    self._fault = "reads the command's arguments"
                return getattr(list, name)(words, *rest, **options)

            return call

        plain = ("__new__", "__init__", "__getattribute__", "__class_getitem__")
        names = [name for name, one in vars(list).items() if callable(one) and name not in plain]
        return type("Arguments", (list,), {name: noting(name) for name in names})(sys.argv)

    def _watched_urandom(self, size: int) -> bytes:
        if not _is_harmless(sys._getframe()):
            self._fault = "draws from the system's entropy"
        return self._urandom(size)

    def _watch_generators(self, kind: Any) -> None:
        original = kind.seed

        def seed(generator: Any, a: Any = None, version: int = 2) -> None:
            then = self._unseeded.pop(id(generator), (None, None))[1]
            if then and then != generator.getstate():
                self._fault = "draws from the system's entropy"
            original(generator, a, version)
            if a is None and not _is_harmless(sys._getframe()):
                self._unseeded[id(generator)] = generator, generator.getstate()

        self._replace(kind, "seed", seed)


def _namespace(module: Any) -> dict[str, Any]:
    """Asking a lazy module for it would load the module."""
    try:
        return object.__getattribute__(module, "__dict__")
    except AttributeError:
        return {}


def _is_harmless(frame: Any) -> bool:
    """NumPy's global generator also begins from entropy, and is then given the trial's seed."""
    names: list[str] = []
    while frame and not (names and names[-1] == "numpy.random"):
        name = frame.f_globals.get("__name__", "")
        if name not in _PASSING_ON and not name.startswith(("importlib", "_frozen", "engine_")):
            names.append(name)
        frame = frame.f_back
    return bool(names) and (
        f"{names[0]}.".startswith(_NAMING) or all(name.startswith("numpy.random") for name in names)
    )


def _has_child() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def _has_threads() -> bool:
    """OpenBLAS ends its threads before a fork, and starts them again when they are needed."""
    if len(os.listdir("/proc/self/task")) > 1:
        child = os.fork()
        if not child:
            os._exit(0)
        os.waitpid(child, 0)
    for thread in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
        with open(f"/proc/self/task/{thread}/comm") as name:
            if name.read() != _ALLOCATOR:
                return True
    return False
