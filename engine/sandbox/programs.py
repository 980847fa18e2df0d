"""The programs whose calls mean something else than others' do."""

import os
from enum import Enum, auto
from pathlib import Path


class Program(Enum):
    DESCRIBING = auto()
    """It only tells of the machine or the repository, as loggers have `git status` do."""
    GIT = auto()
    GIT_LISTING = auto()
    MAKE = auto()
    FOLLOWING = auto()
    """It takes a link for the folder that it leads to."""
    WALKING = auto()
    """It goes through folders, and passes over a link or copies it as one."""
    OTHER = auto()


DELEGATING = ("docker", "podman", "nerdctl", "sbatch", "srun", "qsub", "bsub", "systemd-run")
"""They have a daemon do their work, which no filter of the trial's reaches."""

_DESCRIBING = ("file", "hostname", "ldconfig", "lscpu", "nproc", "nvidia-smi", "uname", "git-lfs")
_GIT_DESCRIBING = (
    *("branch", "cat-file", "check-ignore", "config", "describe", "diff", "diff-index", "log"),
    *("merge-base", "remote", "rev-list", "rev-parse", "show-ref", "status"),
    *("symbolic-ref", "version", ""),
)
_WALKING = ("cp", "du", "fd", "find", "grep", "mv", "rg", "rsync", "tar", "tree")


def program_of(process: int) -> Program:
    try:
        first, *words = os.fsdecode(Path(f"/proc/{process}/cmdline").read_bytes()).split("\0")
    except OSError:
        return Program.OTHER
    if (name := first.rpartition("/")[2]) == "git":
        pairs = zip(["", *words], words, strict=False)
        verb = next((w for before, w in pairs if w[:1] != "-" and before not in ("-C", "-c")), "")
        describes = verb in _GIT_DESCRIBING or (verb == "show" and {"-s", "--no-patch"} & {*words})
        other = Program.GIT_LISTING if verb == "ls-files" else Program.GIT
        return Program.DESCRIBING if describes else other
    is_told = name.startswith("python") and not {"-I", "-E", "-S"}.intersection(words[:2])
    if is_told or name in ("sh", "bash", "dash", "zsh", "ls") or "-L" in words:
        return Program.FOLLOWING
    if name in _WALKING:
        return Program.WALKING
    if name in ("make", "gmake"):
        return Program.MAKE
    return Program.DESCRIBING if name in _DESCRIBING else Program.OTHER
