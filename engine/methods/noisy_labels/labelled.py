"""A file's rows with their labels and groups, which may be in a file of their own."""

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from engine.method import InputError
from engine.methods.noisy_labels.data_keys import DataKeys
from engine.methods.noisy_labels.sheet import (
    Sheet,
    columns_named,
    feature_columns,
    find_column,
    is_index,
)
from engine.methods.tabular.sources import open_source, reading


class Column(NamedTuple):
    sheet: Sheet
    number: int

    @property
    def text(self) -> pa.Array:
        return self.sheet.texts[self.number]

    def place(self, row: int) -> str:
        return self.sheet.place(self.number, row)


class Labelled(NamedTuple):
    sheet: Sheet
    roles: dict[str, Column]
    """The `label`, and the `group` if one is named."""
    skipped: dict[str, str]


def read_labelled(data: DataKeys, file: Path, label_file: Path | None, prefix: str) -> Labelled:
    """`prefix` starts the keys that name the two files."""
    wanted = {"label": data.label, **({"group": data.group} if data.group else {})}
    roles: dict[str, Column] = {}
    if label_file:
        with reading(label_file, f"{prefix}label_path"):
            roles = _read_labels(data, label_file)
    with reading(file, f"{prefix}path"):
        source = open_source(file, None if label_file else data.label, data.header)
        own = {
            r: find_column(name, source.names, r) for r, name in wanted.items() if r not in roles
        }
        if len(set(own.values())) < len(own):
            raise InputError("data.group must be another column than data.label.", key="group")
        taken, shared = set(own.values()), {}
        if roles and data.header is not False:
            taken |= {c for role in roles for c in columns_named(wanted[role], source.names)}
            labels, label = roles["label"]
            # The labels in the features' file may be older ones, so they need not agree.
            shared = {
                column: Column(labels, other)
                for other, name in enumerate(labels.source.names)
                for column in columns_named(name, source.names)
                if other != label
            }
        used, skipped = feature_columns(source, taken, data)
        sheet = Sheet(file, source, used, {*own.values(), *shared}, data.decimal)
    if roles:
        _refuse_misalignment(sheet, roles["label"].sheet, shared, f"{prefix}label_path")
    return Labelled(sheet, roles | {role: Column(sheet, c) for role, c in own.items()}, skipped)


def _read_labels(data: DataKeys, file: Path) -> dict[str, Column]:
    has_header = data.header is not False
    source = open_source(file, data.label if has_header else None, data.header)
    columns = range(len(source.names))
    named = [column for column in columns if not is_index(source, column)]
    is_lone = len(named) == 1 and not has_header
    found = {"label": named[0] if is_lone else find_column(data.label, source.names, "label")}
    if data.group and has_header and columns_named(data.group, source.names):
        found["group"] = find_column(data.group, source.names, "group")
    sheet = Sheet(file, source, (), columns, None)
    return {role: Column(sheet, column) for role, column in found.items()}


def _refuse_misalignment(sheet: Sheet, labels: Sheet, shared: dict[int, Column], key: str) -> None:
    if len(labels) != len(sheet):
        raise InputError(
            f"{labels.file} has {len(labels):,} labels for the {len(sheet):,} rows of "
            f"{sheet.file}. It needs one for each row, and a header only if that file has one.",
            key,
        )
    for column, theirs in shared.items():
        if (row := pc.index(pc.equal(sheet.texts[column], theirs.text), False).as_py()) >= 0:
            raise InputError(
                f"{theirs.place(row)} differs from {sheet.place(column, row)}. Labels are matched "
                "to rows by their order, so sort both files alike.",
                key,
            )
