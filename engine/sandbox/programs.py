"""The programs whose calls mean something else than others' do."""

import os
from enum import Enum, auto
from pathlib import Path


class Program(Enum):
    DESCRIBING = auto()
    """It only tells of the machine or the repository, as loggers have `git status` do."""
    GIT = auto()
    MAKE = auto()
    FIND = auto()
    OTHER = auto()


DELEGATING = ("docker", "podman", "nerdctl", "sbatch", "srun", "qsub", "bsub", "systemd-run")
"""They have a daemon do their work, which no filter of the trial's reaches."""

_DESCRIBING = ("file", "hostname", "ldconfig", "lscpu", "nproc", "nvidia-smi", "uname", "git-lfs")
_GIT_DESCRIBING = (
    *("branch", "cat-file", "check-ignore", "config", "describe", "diff", "diff-index", "log"),
    *("ls-files", "merge-base", "remote", "rev-list", "rev-parse", "show-ref", "status"),
    *("symbolic-ref", "version", ""),
)
_BY_NAME = {"make": Program.MAKE, "gmake": Program.MAKE, "find": Program.FIND}


def program_of(process: int) -> Program:
    try:
        first, *words = os.fsdecode(Path(f"/proc/{process}/cmdline").read_bytes()).split("\0")
    except OSError:
        return Program.OTHER
    if (name := first.rpartition("/")[2]) == "git":
        pairs = zip(["", *words], words, strict=False)
        verb = next((w for before, w in pairs if w[:1] != "-" and before not in ("-C", "-c")), "")
        return Program.DESCRIBING if verb in _GIT_DESCRIBING else Program.GIT
    if name == "find" and {"-L", "-follow", "-prune", "-maxdepth"}.intersection(words):
        return Program.OTHER
    return Program.DESCRIBING if name in _DESCRIBING else _BY_NAME.get(name, Program.OTHER)
