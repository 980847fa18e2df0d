"""What a command's Python processes do for their trial: seeding, and passing on what they log.

This runs under any Python from 3.7.
"""

from __future__ import annotations

import atexit
import os
import sys

try:
    import engine_settings
except ImportError:  # in engine's own process
    from engine.sandbox.startup import engine_settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

FOLDER, SEED, WANDB = "ENGINE_COMMAND", "ENGINE_COMMAND_SEED", "ENGINE_COMMAND_WANDB"
SIGNALS, UNDRAWN = "signals", "undrawn"

_awaited: dict[str, Callable[[Any], Any]] = {}


def join() -> None:
    folder, given, spool = os.getenv(FOLDER), os.environ.pop(SEED, None), os.getenv(WANDB)
    if not folder:
        return
    if given:
        lead(int(given), folder)
    actions: dict[str, Callable[[Any], Any]] = {}
    actions["wandb"] = lambda wandb: _hear_wandb(wandb, spool, folder)
    actions["argparse"] = lambda argparse: engine_settings.check_argparse(argparse, folder)
    actions["click"] = lambda click: engine_settings.check_click(click, folder)
    actions["fire"] = lambda _: engine_settings.check_literals(folder, "Fire")
    act_on(actions)
    sys.meta_path.insert(0, _Awaited(_awaited))


def lead(seed: int, folder: str) -> None:
    """Only the first process is seeded, or a pool's workers would all draw the same numbers."""
    _tell_signals(folder)
    act_on(_seeders(seed, folder))


def act_on(actions: dict[str, Callable[[Any], Any]]) -> None:
    """Each on the module of its name, now or as soon as that is imported."""
    _awaited.update(actions)
    for name in actions.keys() & sys.modules.keys():
        _awaited.pop(name)(sys.modules[name])


def numpy_state(module: Any) -> list[Any]:
    return [module.get_state()[1].tobytes(), *module.get_state()[2:]]


def _seeders(seed: int, folder: str) -> dict[str, Callable[[Any], Any]]:
    """A process that surely drew nothing from these generators says so as it ends."""
    changes: list[Callable[[], bool]] = []

    def seed_one(module: Any, state: Callable[[], Any]) -> None:
        module.seed(seed)
        seeded = state()
        changes.append(lambda: state() != seeded)

    def seed_numpy(module: Any) -> None:
        seed_one(module, lambda: numpy_state(module))
        os.register_at_fork(before=lambda: changes.append(lambda: True))  # a child may draw

    def seed_torch(torch: Any) -> None:
        torch.manual_seed(seed)
        changes.append(lambda: True)  # each device has a generator

    def tell(process: int = os.getpid()) -> None:
        if process == os.getpid() and not any(change() for change in changes):
            os.close(os.open(os.path.join(folder, UNDRAWN), os.O_CREAT | os.O_WRONLY, 0o600))

    atexit.register(tell)
    return {
        "random": lambda module: seed_one(module, module.getstate),
        "numpy.random": seed_numpy,
        "torch": seed_torch,
    }


class _Awaited:
    def __init__(self, actions: dict[str, Callable[[Any], Any]]) -> None:
        self._actions = actions
        self._asking: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._actions or name in self._asking:
            return None
        from importlib.util import find_spec

        self._asking.add(name)
        try:
            spec: Any = find_spec(name)  # from the other finders, which may wrap it too
        finally:
            self._asking.remove(name)
        if spec is None or not spec.loader:
            return None
        load = spec.loader.exec_module

        def load_and_act(module: Any) -> None:
            load(module)
            if module.__name__ in self._actions:  # a loader may be shared
                self._actions.pop(module.__name__)(module)

        spec.loader.exec_module = load_and_act
        return spec


def _tell_signals(folder: str) -> None:
    """Lightning, for one, ends early with exit code 0 when it is told to end."""
    import signal

    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK
    signal.set_wakeup_fd(os.open(os.path.join(folder, SIGNALS), flags, 0o600))
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))


def _hear_wandb(wandb: Any, spool: str | None, folder: str) -> None:
    """Its config has the cell's values. With a `spool`, its runs need no account, and log there."""
    import json

    init = wandb.init
    logged: dict[str, float] = {}

    def write(values: dict[str, float], step: Any) -> None:
        logged.update(values)
        with open(str(spool), "a") as file:
            file.write(json.dumps([values, None if step is None else int(step)]) + "\n")

    def write_summary(summary: Any) -> None:
        write({k: v for k, v in _numbers(summary).items() if repr(logged.get(k)) != repr(v)}, None)

    def init_in_cell(*arguments: Any, **options: Any) -> Any:
        run = init(*arguments, **({**options, "mode": "disabled"} if spool else options))
        settings = engine_settings.cell_in(folder)["settings"]
        run.config.update_locked(settings, user="sweep", _allow_val_change=True)
        _keep_nested(run.config, settings)
        if not spool:
            return run
        files = os.path.abspath(os.path.join("wandb", f"run-{run.id}", "files"))
        os.makedirs(files, exist_ok=True)  # a disabled run's lies in no folder that exists
        type(run).dir = property(lambda _: files)
        log = run.log

        def heard(data: Any, step: Any = None, *arguments: Any, **options: Any) -> None:
            write(_numbers(data), step)
            log(data, step, *arguments, **options)

        run.log = wandb.log = heard
        atexit.register(write_summary, run.summary)
        return run

    wandb.init = init_in_cell


def _keep_nested(config: Any, settings: dict[str, Any]) -> None:
    """A dotted key also sets its place in a mapping, whenever the script gives one."""

    def put(own: Any, *arguments: Any, **options: Any) -> Any:
        done = update(own, *arguments, **options)
        for key, value in settings.items():
            *sections, name = key.split(".")
            into: Any = own._items if sections else None
            for section in sections:
                into = into.get(section) if isinstance(into, dict) else None
            if isinstance(into, dict):
                into[name] = value
        return done

    update, type(config).update = type(config).update, put
    put(config, {})


def _numbers(values: Any, prefix: str = "") -> dict[str, float]:
    found = {}
    for name, value in values.items():
        is_number = hasattr(type(value), "__float__") and not isinstance(value, (bool, str))
        if isinstance(value, dict):
            found.update(_numbers(value, f"{prefix}{name}/"))
        elif is_number and set(getattr(value, "shape", ())) <= {1}:
            found[f"{prefix}{name}"] = float(value.item() if hasattr(value, "item") else value)
    return found
