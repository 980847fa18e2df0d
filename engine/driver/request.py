"""What a user asks of `sweep`."""

import getpass
import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path

from engine.method.data import full_data_root
from engine.schedule.capacity import NodeType
from engine.spec import Spec, Sweep, read_spec
from engine.spec.sides import WORKING_TREE, expand_any, read_sides
from engine.store.files import redact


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
    sides: Sequence[str] = ()
    """For `engine compare`, the baseline and the candidates."""
    is_total: bool = False
    """Whether to measure their difference on fresh seeds, and judge nothing."""
    same_data: bool = False
    """The user's word that no file in which they differ is data."""
    nodes: NodeType | None = None
    job_seconds: float | None = None
    """Where workers are a scheduler's jobs: what each has, and for how long."""
    place_flags: Sequence[str] = ()
    """As the user typed them, since the fields above come to hold what a head makes of them."""

    def sweep(self) -> Sweep:
        cells = partial(expand_any, data_root=full_data_root(self.data_root))
        return cells(self.read(cells))

    def read(self, check: Callable[[Spec], object] | None = None) -> Spec:
        if self.sides:
            return read_sides(self.spec, self.profile, self.sets, self.sides)
        return read_spec(self.spec, self.profile, self.sets, check)

    def command(self) -> str:
        """What reproduces the sweep, on any machine and with any store."""
        words = ["engine", "compare" if self.sides else "sweep", str(self.spec)]
        words += ["--history"] if self.is_total else [s for s in self.sides if s != WORKING_TREE]
        words += ["--same-data"] * self.same_data
        words += ["--profile", self.profile] if self.profile else []
        return shlex.join([*words, *(word for text in self.sets for word in ("--set", text))])

    def flags(self) -> list[str]:
        """What `command` lacks, to go on where this request left off."""
        return [*["--inline"] * self.inline, *map(redact, self.place_flags)]


def owner() -> str:
    return os.environ.get("ENGINE_OWNER") or getpass.getuser()
