"""Where a command runs, and which store it uses."""

import os
from dataclasses import dataclass
from pathlib import Path

from engine.cluster import NoAnswer
from engine.cluster.file import DEFAULT_FILE, ClusterFile, read_cluster
from engine.cluster.slurm import SlurmFile
from engine.method import InputError
from engine.store.files import STORE_MARKER, default_storage, redact


@dataclass(frozen=True)
class Place:
    """With neither a `file` nor an `address`, this machine."""

    file: ClusterFile | None = None
    """It gives the default store, and the cluster unless there is an `address`."""
    address: str | None = None
    slurm: SlurmFile | None = None
    """Its nodes share this machine's disks, so that only `sweep` treats it as another place."""

    @property
    def is_local(self) -> bool:
        return self.file is None and self.address is None

    @property
    def cluster(self) -> ClusterFile | None:
        """The file of the cluster that sweeps run on."""
        return None if self.address else self.file

    def __str__(self) -> str:
        if self.slurm:
            return f"Slurm ({self.slurm.path})"
        if self.cluster:
            return f"the cluster {self.cluster.name} ({self.cluster.path})"
        return redact(f"the cluster at {self.address}") if self.address else "this machine"

    def storage(self, given: str | Path | None) -> str:
        named = given or os.environ.get("ENGINE_STORAGE") or (self.file and self.file.storage)
        return str(named or default_storage())

    def mlflow(self, storage: str | Path | None) -> str | None:
        """The cluster file's MLflow, which mirrors that file's store and no other."""
        if self.file and self.file.storage in (None, self.storage(storage)):
            return self.file.mlflow
        return None

    def no_answer(self, cause: NoAnswer) -> InputError:
        file = self.cluster.path if self.cluster else "FILE"
        return InputError(
            redact(
                f"the head of {self} does not answer ({cause}). Start it with `ray up {file}`, or "
                "use this machine with --local."
            )
        )


def choose_place(
    local: bool = False, cluster: str | Path | None = None, address: str | None = None
) -> Place:
    """With none of them: `RAY_ADDRESS`, else a filled-in `./cluster.yaml`, else this machine."""
    if sum(map(bool, (local, cluster, address))) > 1:
        raise InputError("give only one of --local, --cluster and --address.")
    if cluster:
        file = read_cluster(Path(cluster))
        if isinstance(file, SlurmFile):
            return Place(slurm=file)
        if file.unfilled:
            raise InputError(f"fill in the placeholders at {', '.join(file.unfilled)}.")
        return Place(file)
    address = address or os.environ.get("RAY_ADDRESS") or None
    if local or address == "local":
        return Place()
    default = read_cluster(DEFAULT_FILE) if DEFAULT_FILE.is_file() else None
    if isinstance(default, SlurmFile):
        return Place(address=address) if address else Place(slurm=default)
    return Place(None if default is None or default.unfilled else default, address)


def lies_on_cluster(storage: str | Path | None, place: Place) -> bool:
    """Whether the store is a folder of the cluster file's machines that this one does not have."""
    uri = place.storage(storage)
    if place.file is None:
        return False
    if uri.startswith("~/"):
        return True
    return uri.startswith("/") and not os.path.exists(Path(uri, STORE_MARKER))  # noqa: PTH110
