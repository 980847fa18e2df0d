"""A cluster file for Slurm, and Slurm's commands."""

import getpass
import math
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from engine.method import InputError, nearest
from engine.schedule.capacity import NodeType
from engine.spec.source import Node

HEAD_MEMORY = "4G"
WARNING_SECONDS = 180
"""How long before its time limit a job saves its trials, if that is under a quarter of it."""

_KEYS = ("provider", "jobs", "sbatch", "head", "setup", "cluster_name")
_RESERVED = re.compile(
    r"job-name|output|error|open-mode|signal|wrap|wait|array|export.*|dependency|chdir|parsable|"
    r"test-only|(no-)?requeue|nodes|ntasks.*|clusters"
)
_OF_WORKERS = re.compile(
    r"gpu.*|gres.*|tres-per-task|cpus-per-.*|mincpus|mem(-per-.*)?|exclusive|constraint|tmp"
)


class SlurmError(InputError):
    """In Slurm's own words."""


class Job(NamedTuple):
    id: str
    state: str
    reason: str
    name: str


@dataclass(frozen=True)
class SlurmFile:
    path: Path
    jobs: int
    worker: dict[str, str | None]
    head: dict[str, str | None]
    """Options of `sbatch`. A flag has None."""
    setup: list[str]

    @property
    def most_workers(self) -> int:
        """The head is a job too."""
        return max(1, self.jobs - 1)

    @property
    def nodes(self) -> NodeType:
        """A worker job, as Ray gets it."""
        given = [self.worker.get(key) for key in ("gpus-per-task", "gpus", "gpus-per-node")]
        given += re.findall(r"\bgpu(?::[^,]+)?", self.worker.get("gres") or "")
        *names, count = next(filter(None, given), "0").removeprefix("gpu").strip(":").split(":")
        names, gpus = (names, int(count)) if count.isdigit() else ([count], 1)
        cpus = int(self.worker.get("cpus-per-task") or 0)
        cpus = cpus or max(1, gpus * int(self.worker.get("cpus-per-gpu") or 0))
        return NodeType("Slurm job", cpus, gpus, self.most_workers, "".join(names).upper())

    def environment(self) -> dict[str, str]:
        """This process's, after `setup`."""
        if not self.setup:
            return dict(os.environ)
        script = "\n".join(["set -e; exec 3>&1 1>&2", *self.setup, "exec env -0 >&3"])
        done = subprocess.run(["bash", "-c", script], capture_output=True, stdin=subprocess.DEVNULL)
        if done.returncode:
            said = " ".join(done.stderr.decode(errors="replace").split())
            raise InputError(f"{self.path}: setup failed here, with code {done.returncode}. {said}")
        pairs = (os.fsdecode(pair).partition("=") for pair in done.stdout.split(b"\0") if pair)
        return {name: value for name, _, value in pairs}

    def submit(
        self,
        options: Mapping[str, str | None],
        module: str,
        arguments: Sequence[str],
        environment: Mapping[str, str],
    ) -> str:
        """Returns the job's id. Only `setup` is read by a shell."""
        warning = int(min(WARNING_SECONDS, seconds_of(options.get("time")) / 4))
        own = {"parsable": None, "export": "ALL", "no-requeue": None, "open-mode": "append"}
        own |= {"nodes": "1", "ntasks": "1", "signal": f"B:USR1@{warning}"}
        command = shlex.join([sys.executable, "-P", "-m", module, *arguments])
        script = "\n".join(["#!/bin/bash", "set -e", *self.setup, f"exec {command}\n"])
        flags = [f"--{k}" if v is None else f"--{k}={v}" for k, v in {**options, **own}.items()]
        return _run(["sbatch", *flags], script, environment).strip().partition(";")[0]

    def check(self) -> None:
        for whose, options in (("sbatch", self.worker), ("the head's job", self.head)):
            try:
                self.submit({**options, "test-only": None}, "engine", [], os.environ)
            except SlurmError as error:
                advice = " `head:` sets its options." * (options is self.head)
                raise InputError(f"{self.path}: Slurm refuses {whose}: {error}{advice}") from None


def read_slurm(path: Path, root: Node) -> SlurmFile:
    parts = root.mapping()
    for key, node in ((key, node) for key, node in parts.items() if key not in _KEYS):
        raise node.error(f"unknown key {key!r}. {nearest(key, _KEYS)}")
    jobs = parts.get("jobs", Node(16))
    if type(jobs.value) is not int or jobs.value < 1:
        raise jobs.error("jobs is a whole number, from 1 up.")
    worker, given = _options(parts, "sbatch"), _options(parts, "head")
    head = {key: value for key, value in worker.items() if not _OF_WORKERS.fullmatch(key)}
    if any(key.startswith("mem") for key in worker) and not any(k.startswith("mem") for k in given):
        head["mem"] = HEAD_MEMORY
    setup = parts.get("setup", Node(None)).items()
    for node in (node for node in setup if isinstance(node.value, dict | list)):
        raise node.error("setup is a list of commands. Put quotes around one that has a colon.")
    return SlurmFile(path, jobs.value, worker, head | given, [node.text for node in setup])


def seconds_of(limit: str | None) -> float:
    """Slurm's times: minutes, M:S, H:M:S, or days and a dash before H, H:M or H:M:S."""
    if not re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}", limit or ""):
        return math.inf
    days, dash, rest = str(limit).rpartition("-")
    parts = [int(part) for part in rest.split(":")]
    units = (3600, 60, 1) if dash or parts[2:] else (60, 1)
    return (
        86400 * int(days or 0) + sum(n * u for n, u in zip(parts, units, strict=False)) or math.inf
    )


def queued(prefix: str, states: str | None = None) -> list[Job]:
    """The user's jobs whose names start so."""
    words = ["squeue", "--noheader", "--all", f"--user={getpass.getuser()}", "--format=%i|%T|%r|%j"]
    lines = _run([*words, *([f"--states={states}"] if states else [])]).splitlines()
    jobs = (Job(*line.split("|", 3)) for line in lines if line.count("|") >= 3)
    return [job for job in jobs if job.name.startswith(prefix)]


def cancel(jobs: Sequence[Job], *options: str) -> None:
    if jobs:
        _run(["scancel", "--quiet", *options, *(job.id for job in jobs)])


def _options(parts: Mapping[str, Node], key: str) -> dict[str, str | None]:
    given = parts.get(key, Node(None))
    if not isinstance(given.value, dict | None):
        raise given.error(f"{key} is a mapping of sbatch's long options, as {{partition: long}}.")
    options = {}
    for typed, node in given.mapping().items():
        name = typed.removeprefix("--").replace("_", "-")
        if _RESERVED.fullmatch(name):
            raise node.error(f"{key}: engine sets {name} itself. Each job is one task on one node.")
        if not re.fullmatch(r"[a-z][a-z-]+", name) or isinstance(node.value, dict):
            raise node.error(
                f"{key}: {typed} must be one of sbatch's long options, with its value."
            )
        if name.startswith("cpus-per-") and not node.text.isdigit():
            raise node.error(f"{key}: {typed} is a whole number.")
        if node.value is not None and node.value is not False:
            options[name] = None if node.value is True else ",".join(n.text for n in node.items())
    return options


def _run(words: list[str], text: str = "", environment: Mapping[str, str] | None = None) -> str:
    """Inside a job, what Slurm has set for that one must not shape another."""
    given = os.environ if environment is None else environment
    own = {
        n: v
        for n, v in given.items()
        if n == "SLURM_CONF" or not re.match("SLURM_|SQUEUE_|SCANCEL_", n)
    }
    try:
        done = subprocess.run(words, input=text, env=own, capture_output=True, text=True)
    except FileNotFoundError:
        raise SlurmError(f"there is no {words[0]} here. Type this on a login node.") from None
    if done.returncode:
        raise SlurmError(" ".join(done.stderr.split()))
    return done.stdout
