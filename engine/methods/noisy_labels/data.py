"""The `data` section: which table, and how it is split."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from engine.method import Config, digest_files

if TYPE_CHECKING:
    from engine.methods.noisy_labels.split import Dataset

POSES = Path(__file__).parent / "poses" / "poses.parquet"
TABLE_KEYS = ()


class Data(Config):
    """A table of numeric features and a label, split 8:1:1 into training, validation and test."""

    format: Literal["poses"] = "poses"
    """`poses` is the skeletons that ship with the engine."""
    balance: int | None = Field(None, ge=1)
    """Draws at most this many rows of each class, before the split."""
    split_seed: int = Field(0, ge=0)
    """Decides the test rows, which are the same for every trial's seed."""

    def load(self) -> "Dataset":
        """The table and its test rows. The file is read again only if it has changed."""
        return _load(self, digest_files([("", POSES)]))

    def contents(self) -> Mapping[str, str]:
        return {"format": f"poses {digest_files([('', POSES)])}"}

    def check(self) -> None:
        self.load()

    def caveats(self) -> Collection[str]:
        if self.format != "poses":
            return ()
        return (
            "The poses data is not UP-Fall, and is split by frame: these figures cannot be "
            "compared with the JoCoT paper's.",
        )


@lru_cache(maxsize=2)
def _load(data: Data, digest: str) -> "Dataset":
    from engine.methods.noisy_labels.split import Dataset
    from engine.methods.noisy_labels.table import read_table

    return Dataset(read_table(POSES), data.balance, data.split_seed)
