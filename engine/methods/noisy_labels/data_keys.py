"""The keys of the `data` section: which table, and how it is split."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationInfo,
    field_validator,
    model_validator,
)

from engine.method import Config, DataPath, InputError
from engine.methods.tabular.files import table_files

POSES = Path(__file__).parent / "poses" / "poses.parquet"

Files = DataPath | Annotated[tuple[DataPath, ...], Field(min_length=1)]

_PREFIXES = ("", "val_", "test_")
_FILE_KEYS = tuple(prefix + key for prefix in _PREFIXES for key in ("path", "label_path"))
_TABLE_KEYS = (
    *_FILE_KEYS,
    *("label", "group", "by_file", "drop", "trust", "header", "decimal", "missing"),
)
_KEYS_OF = {"poses": (), "mnist": ("path",), "table": _TABLE_KEYS}


class Pair(NamedTuple):
    file: Path
    label_file: Path | None
    prefix: str
    """Starts the keys that name the two."""


class DataKeys(Config):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    added = {  # noqa: RUF012
        **dict.fromkeys([*_FILE_KEYS[1:], "header", "val_rows", "divide_by"]),
        "by_file": True,
        "missing": "refuse",
    }

    format: Literal["poses", "table", "mnist"] = "poses"
    """`poses` ships with the engine, `table` is your own, and `mnist` is torchvision's folder."""
    path: Files | None = None
    """A CSV, TSV or Parquet file, or a folder, glob or list of them. For `mnist`, its folder."""
    label_path: Files | None = None
    """The labels of `path`, row for row, if they are in files of their own."""
    val_path: Files | None = None
    """The validation rows, if they are given and not drawn."""
    val_label_path: Files | None = None
    """The labels of `val_path`, if they are in files of their own."""
    test_path: Files | None = None
    """The test rows, if they are given and not drawn."""
    test_label_path: Files | None = None
    """The labels of `test_path`, if they are in files of their own."""
    label: str = Field("label", min_length=1)
    """The column of classes: text, or any integers."""
    group: str | None = Field(None, min_length=1)
    """A column, such as a subject or a recording, whose values never straddle the split."""
    by_file: bool = True
    """Whether each of several files is a group, where `group` names no column."""
    drop: tuple[str, ...] = ()
    """Columns that are not features."""
    trust: tuple[str, ...] = ()
    """Real features that look as if they gave the label away, and need no warning."""
    header: bool | None = None
    """False names the columns by number, from 1. True accepts a header that looks like data."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, for a file whose numbers leave it in doubt."""
    missing: Literal["refuse", "skip", "mean"] | FiniteFloat = "refuse"
    """A blank cell is refused, skipped with its row, or filled with the mean or with a number."""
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
        if info.data.get("format") == "table" and key == "path" and value is None:
            raise ValueError("data.format: table needs data.path, a CSV, TSV or Parquet file.")
        if format_ == "mnist" and key == "path" and isinstance(value, tuple):
            raise ValueError("data.format: mnist takes one folder.")
        return tuple(sorted(set(value))) if key in ("drop", "trust") else value

    @model_validator(mode="after")
    def _files_agree(self) -> Self:
        for prefix in _PREFIXES:
            if getattr(self, key := f"{prefix}label_path") and not getattr(self, f"{prefix}path"):
                raise InputError(f"these labels need their rows, in data.{prefix}path.", key)
        if self.val_path and self.val_rows is not None:
            raise InputError("data.val_path gives the validation rows. Remove one.", "val_rows")
        return self

    def pairs(self) -> list[Pair]:
        """Each file of rows, with its file of labels if it has one."""
        files, pairs = self._files(), []
        for prefix in _PREFIXES:
            rows, labels = files.get(f"{prefix}path", []), files.get(f"{prefix}label_path", [])
            if labels and len(labels) != len(rows):
                raise InputError(
                    f"it names {len(labels)} files, and data.{prefix}path {len(rows)}. Each file "
                    "of rows needs one of labels, in the same order.",
                    f"{prefix}label_path",
                )
            pairs += [
                Pair(one, labels[n] if labels else None, prefix) for n, one in enumerate(rows)
            ]
        return pairs

    def unused(self) -> Collection[str]:
        return ["trust", *(key for key in _TABLE_KEYS if key not in _KEYS_OF[self.format])]

    @property
    def may_have_groups(self) -> bool:
        """False where the keys rule groups out, without any file being read."""
        is_one_file = isinstance(self.path, Path) and self.path.is_file()
        return self.format == "table" and bool(self.group or (self.by_file and not is_one_file))

    @property
    def folder(self) -> Path:
        """MNIST's."""
        assert isinstance(self.path, Path)
        return self.path

    def _files(self) -> dict[str, list[Path]]:
        given = {key: getattr(self, key) for key in _FILE_KEYS} | {"path": self.path or POSES}
        files = {key: table_files(paths, key) for key, paths in given.items() if paths}
        owners: dict[Path, str] = {}
        for key, file in ((key, file) for key, own in files.items() for file in own):
            if file in owners:
                raise InputError(f"data.{owners[file]} already has {file}. Name it once.", key)
            owners[file] = key
        return files
