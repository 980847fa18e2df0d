"""The `data` section: which table, and how it is split."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from engine.method import Config, DataPath, Description, InputError, MissingData, digest_files

if TYPE_CHECKING:
    from engine.methods.noisy_labels.split import Dataset

POSES = Path(__file__).parent / "poses" / "poses.parquet"
_TABLE_KEYS = ("path", "label", "group", "drop", "decimal")
_KEYS_OF = {"poses": (), "mnist": ("path",), "table": _TABLE_KEYS}


class Data(Config):
    """A table of numeric features and a label, split 8:1:1 into training, validation and test."""

    added = {"val_rows": None, "divide_by": None}  # noqa: RUF012

    format: Literal["poses", "table", "mnist"] = "poses"
    """`poses` ships with the engine, `table` is your own, and `mnist` is torchvision's folder."""
    path: DataPath | None = None
    """A CSV, TSV or Parquet file, under the data root. For `mnist` a folder, by default MNIST."""
    label: str = Field("label", min_length=1)
    """The column of classes: text, or any integers."""
    group: str | None = Field(None, min_length=1)
    """A column, such as a subject or a recording, whose values never straddle the split."""
    drop: tuple[str, ...] = ()
    """Columns that are not features."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for a file whose numbers leave it in doubt."""
    balance: int | None = Field(None, ge=1)
    """Draws at most this many rows of each class, before the split."""
    split_seed: int = Field(0, ge=0)
    """Decides the test rows, which are the same for every trial's seed."""
    val_rows: int | None = Field(None, ge=0)
    """How many rows validate, which may be 0. By default, a ninth of those outside the test set."""
    divide_by: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Divides the features by this, such as 255 for pixels, and does not standardise them."""

    @field_validator("path", mode="before")
    @classmethod
    def _usual_folder(cls, path: Any, info: ValidationInfo) -> Any:
        return "MNIST" if path is None and info.data.get("format") == "mnist" else path

    @field_validator(*_TABLE_KEYS)
    @classmethod
    def _suits_the_format(cls, value: Any, info: ValidationInfo) -> Any:
        key, format_ = str(info.field_name), info.data.get("format", "table")
        if key not in _KEYS_OF[format_] and value != cls.model_fields[key].default:
            raise ValueError(
                f"data.{key} has no meaning for data.format: {format_}. Remove it, or set "
                "data.format: table to read a file of your own."
            )
        if format_ == "table" and key == "path" and value is None:
            raise ValueError("data.format: table needs data.path, a CSV, TSV or Parquet file.")
        return tuple(sorted(set(value))) if key == "drop" else value

    def load(self) -> "Dataset":
        """The table and its test rows. The file is read again only if it has changed."""
        return _load(self, self._digest())

    def unused(self) -> Collection[str]:
        return [key for key in _TABLE_KEYS if key not in _KEYS_OF[self.format]]

    def contents(self) -> Mapping[str, str]:
        if self.format == "poses":
            return {"format": f"poses {self._digest()}"}
        return {"path": self._digest()}

    def check(self) -> None:
        self.load()

    def describe(self) -> Description:
        from engine.methods.noisy_labels.description import describe

        return describe(self.load(), self.balance, can_group=self.format == "table")

    def caveats(self) -> Collection[str]:
        if self.format != "poses":
            return ()
        return (
            "The poses data is not UP-Fall, and is split by frame: these figures cannot be "
            "compared with the JoCoT paper's.",
        )

    def _digest(self) -> str:
        file = self.path or POSES
        if self.format == "mnist":
            from engine.methods.noisy_labels.mnist import mnist_files

            return digest_files((one.name, one) for one in mnist_files(file))
        if file.is_dir():
            raise InputError(f"{file} is a folder. Name a CSV, TSV or Parquet file.", key="path")
        if not file.exists():
            raise MissingData(
                f"there is no table at {file}. Put it there, or name the folder that holds it "
                "with --data-root or ENGINE_DATA.",
                key="path",
            )
        return digest_files([("", file)])


@lru_cache(maxsize=2)
def _load(data: Data, digest: str) -> "Dataset":
    from engine.methods.noisy_labels.mnist import read_mnist
    from engine.methods.noisy_labels.split import Dataset
    from engine.methods.noisy_labels.table import read_table

    path = data.path or POSES
    if data.format == "mnist":
        table = read_mnist(path)
    else:
        table = read_table(path, data.label, data.group, data.drop, data.decimal)
    return Dataset(table, data.balance, data.split_seed, data.val_rows, data.divide_by)
