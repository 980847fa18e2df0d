"""A CSV, TSV or Parquet file as column names and blocks of cells."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from engine.method import InputError
from engine.methods.tabular.files import PARQUET, TEXT
from engine.methods.tabular.headers import find_header


class Block(NamedTuple):
    columns: list[pa.Array]
    places: np.ndarray
    """Each row's line in a text file, from 1, or its row in a Parquet file, from 0."""


class Source(NamedTuple):
    names: list[str]
    blocks: Iterator[Block]
    delimiter: str | None
    """None for Parquet."""
    index_columns: list[str]
    """The columns that pandas saved as its index."""

    def row_name(self, place: int) -> str:
        """What a message calls the row at one of a block's `places`."""
        return f"line {place}" if self.delimiter else f"row {place} (from 0)"


@contextmanager
def reading(path: Path, key: str = "path") -> Iterator[None]:
    """Turns what goes wrong while a table is read into an `InputError` that names the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}", key=error.key or key) from None
    except (UnicodeError, OSError, csv.Error, pa.ArrowInvalid) as error:
        raise InputError(
            f"cannot read {path}: {error}. It must be Parquet, or CSV or TSV saved as UTF-8.",
            key=key,
        ) from None


def open_source(path: Path, label: str | None, header: bool | None = None) -> Source:
    """Opens a table. `find_header` says what `label` and `header` mean for a text file."""
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        # Without a buffer size, Arrow reads each row group whole, and one can be the entire file.
        file = pq.ParquetFile(path, pre_buffer=False, buffer_size=2**16)
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        names = [name.strip() for name in file.schema_arrow.names]
        return Source(names, _parquet_blocks(file), None, [n for n in index if isinstance(n, str)])
    if suffix not in (*TEXT, ".txt"):
        raise InputError("a table's name must end in .csv, .tsv or .parquet. Save it as one.")
    names, delimiter, line = find_header(path, label, header)
    blocks = _text_blocks(path, delimiter, line, len(names), header is not False)
    return Source(names, blocks, delimiter, [])


def _parquet_blocks(file: pq.ParquetFile) -> Iterator[Block]:
    start = 0
    for batch in file.iter_batches(2**14, use_threads=False):
        yield Block(batch.columns, start + np.arange(len(batch)))
        start += len(batch)


def _text_blocks(
    path: Path, delimiter: str, header_line: int, width: int, has_header: bool
) -> Iterator[Block]:
    misshapen: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        misshapen.append(row)
        return "error" if row.text.strip(f' \t"{delimiter}') else "skip"

    names = [str(column) for column in range(width)]
    read = 0
    try:
        # Without threads, and with empty lines kept, Arrow's row numbers are the file's lines.
        for batch in pyarrow.csv.open_csv(
            path,
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=2**22, skip_rows=header_line, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ):
            lines = header_line + 1 + read + np.arange(len(batch))
            read += len(batch)
            skipped = np.array([row.number for row in misshapen], dtype=int)
            lines += np.searchsorted(skipped - np.arange(len(skipped)), lines, side="right")
            columns = [pc.utf8_trim_whitespace(column) for column in batch.columns]
            filled = np.any([pc.binary_length(column).to_numpy() for column in columns], axis=0)
            if not filled.all():
                columns, lines = [column.filter(filled) for column in columns], lines[filled]
            yield Block(columns, lines)
    except pa.ArrowInvalid as error:
        if "columns, got" not in str(error):
            raise
        row = misshapen[-1]
        first = f"the header on line {header_line}" if has_header else "the first row"
        raise InputError(
            f"line {row.number} has {row.actual_columns} cells, and {first} has {width}. "
            f"Mend or remove that line, and quote any cell that holds {delimiter!r}."
        ) from None
