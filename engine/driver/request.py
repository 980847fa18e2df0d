"""What a user asks of `sweep`."""

import getpass
import os
import shlex
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path

from engine.method.data import full_data_root
from engine.schedule.capacity import NodeType
from engine.spec import Sweep, expand, read_spec


@dataclass(frozen=True)
class Request:
    spec: Path
    profile: str | None = None
    sets: Sequence[str] = ()
    where: Sequence[str] = ()
    storage: str | None = None
    data_root: Path | str | None = None
    """A folder, or a bucket's URI."""
    _: KW_ONLY
    address: str | None = None
    """A Ray cluster that this machine belongs to. Without one, a Ray is started here."""
    dry_run: bool = False
    rerun: bool = False
    debug: bool = False
    inline: bool = False
    same_results: bool = False
    place: str = "this machine"
    """What the user knows the cluster at `address` as."""
    probe: bool = False
    """Whether to time, by training a little, the trials that nothing stored is like."""
    nodes: NodeType | None = None
    job_seconds: float | None = None
    """Where workers are a scheduler's jobs: what each has, and for how long."""

    def sweep(self) -> Sweep:
        cells = partial(expand, data_root=full_data_root(self.data_root))
        return cells(read_spec(self.spec, self.profile, self.sets, check=cells))

    def command(self) -> str:
        """What reproduces the sweep, on any machine and with any store."""
        words = ["engine", "sweep", str(self.spec)]
        words += ["--profile", self.profile] if self.profile else []
        return shlex.join([*words, *(word for text in self.sets for word in ("--set", text))])


def owner() -> str:
    return os.environ.get("ENGINE_OWNER") or getpass.getuser()
