"""Starting this machine's own Ray, or joining the cluster that the driver runs on."""

import logging
import os
import shlex
import subprocess
import sys
import tempfile
import traceback
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import (
    AbstractContextManager,
    ExitStack,
    chdir,
    contextmanager,
    redirect_stderr,
    redirect_stdout,
)
from pathlib import Path
from typing import Any, TextIO

from engine.method import InputError
from engine.method.namesake import has_namesake
from engine.runtime import reaper
from engine.runtime.nodes import cluster_node_types
from engine.schedule.capacity import NodeType
from engine.schedule.cores import usable_cores

WORKER_ENVIRONMENT = {
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # a process per trial; checkpoints go by the clock
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "180",  # a busy node would start again for ever
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",  # Ray Train would poll only every 2 s
    "TORCH_PROCESS_GROUP_SHUTDOWN_TIMEOUT_S": "5",  # a rank in a collective never shuts down
    "PYTHONDONTWRITEBYTECODE": "1",  # cached bytecode misses an edit within the same second
}
_LONGEST_FOLDER = 30
_DRIVER_ENVIRONMENT = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # under `uv run`, Ray would build a new environment
    "RAY_worker_niceness": "0",
    "RAY_COLOR_PREFIX": "0",
    "RAY_DEDUP_LOGS": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Tune would swallow Ctrl-C and return as if done
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the dispatcher sets the limit
}


@contextmanager
def connected(
    address: str | None, ray_train: bool, log_file: Path, gpus: Sequence[str] = ()
) -> Iterator[list[NodeType]]:
    """Connects to Ray at `address`, or starts one. Its chatter and trials' prints are logged.

    A Ray that is started here sees only `gpus`, if any are named.
    """
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    with ExitStack() as stack:
        stack.enter_context(ray_environment())
        stack.enter_context(_logging_to(log_file))
        import ray

        if not ray.is_initialized():  # a notebook's own Ray is used, and left running
            if address is None:
                is_long = len(os.getenv("RAY_TMPDIR") or tempfile.gettempdir()) > _LONGEST_FOLDER
                folder = stack.enter_context(ray_folder()) if is_long else None
                stack.enter_context(reaped())
                if gpus:
                    stack.enter_context(_environment({"CUDA_VISIBLE_DEVICES": ",".join(gpus)}))
            stack.callback(ray.shutdown)
            if address is None:
                start(ray_train, log_file, num_cpus=usable_cores(), _temp_dir=folder)
            else:
                ray.init(address, configure_logging=False)
        yield cluster_node_types() if address else node_types()


def ray_environment(**values: str) -> AbstractContextManager[None]:
    """Import Ray in here: it reads some of these variables only then."""
    defaults = _DRIVER_ENVIRONMENT | WORKER_ENVIRONMENT
    return _environment({k: v for k, v in defaults.items() if k not in os.environ} | values)


def ray_folder() -> AbstractContextManager[str]:
    """Private, on this machine's own disk, and short enough for the paths of Ray's sockets."""
    parents = ("/tmp", "/var/tmp", "/dev/shm")
    parent = next((path for path in parents if os.access(path, os.W_OK | os.X_OK)), None)
    return tempfile.TemporaryDirectory(prefix="engine-", dir=parent, ignore_cleanup_errors=True)


def start(ray_train: bool, log_file: Path | str, **options: Any) -> None:
    import ray

    try:
        # Without the dashboard, Ray Train leaks the CPUs of a trial whose actor dies.
        options |= {"include_dashboard": ray_train, "runtime_env": _quoted_python()}
        # Ray puts the working folder first on its workers' path, where it would hide us.
        with chdir("/" if has_namesake(Path.cwd()) else "."):
            ray.init("local", configure_logging=False, **options)
    except Exception as error:  # its fixed time limits raise no narrower kind
        traceback.print_exc()
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Ray did not start ({cause}). On a busy machine it runs out of time: try again, or "
            f"add --inline to train without it. {log_file} has more."
        ) from None


def node_types() -> list[NodeType]:
    import ray

    alive = (node for node in ray.nodes() if node["Alive"])
    return [
        NodeType(
            n["NodeManagerHostname"], n["Resources"].get("CPU", 0), n["Resources"].get("GPU", 0)
        )
        for n in alive
    ]


def _quoted_python() -> dict[str, str] | None:
    """Ray hands the interpreter's path to bash as it is, so at a space no worker would start."""
    quoted = shlex.quote(sys.executable)
    return None if quoted == sys.executable else {"py_executable": quoted}


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def reaped() -> Iterator[None]:
    """Every process started in here ends when this does, even if this process is killed."""
    mark = uuid.uuid4().hex
    command = [sys.executable, "-P", reaper.__file__, mark]
    watcher = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    try:
        # Ray's processes rename themselves, which without SPT_NOENV erases their environment.
        with _environment({reaper.MARK: mark, "SPT_NOENV": "1"}):
            yield
    finally:
        watcher.communicate()


@contextmanager
def _logging_to(file: Path) -> Iterator[None]:
    file.parent.mkdir(parents=True, exist_ok=True)
    with (
        file.open("a", buffering=1, encoding="utf-8", errors="replace") as log,
        _native_errors_to(log),
        redirect_stdout(log),
        redirect_stderr(log),
    ):
        import ray  # noqa: F401 - importing it installs its log handlers

        logger = logging.getLogger("ray")
        handlers, logger.handlers = logger.handlers, [logging.StreamHandler(log)]
        try:
            yield
        finally:
            logger.handlers = handlers


@contextmanager
def _native_errors_to(log: TextIO) -> Iterator[None]:
    """Ray's C++ writes to descriptor 2, which can be taken only if Python's stderr is elsewhere."""
    if sys.stderr is sys.__stderr__:
        yield
        return
    original = os.dup(2)
    os.dup2(log.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
