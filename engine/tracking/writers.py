"""Choosing how to write to an MLflow."""

import sqlite3
from contextlib import suppress
from typing import TYPE_CHECKING, TypeAlias

from engine.tracking.database import prepared_file, sqlite_file, transaction
from engine.tracking.sqlite import TESTED_SCHEMAS, SqliteWriter

if TYPE_CHECKING:
    from engine.tracking.client import ClientWriter

Writer: TypeAlias = "ClientWriter | SqliteWriter"


def writer_for(uri: str, create: bool = True) -> Writer:
    prepared_file(uri, create)
    if writer := direct_writer(uri):
        return writer
    from engine.tracking.client import ClientWriter

    return ClientWriter(uri)


def direct_writer(uri: str) -> SqliteWriter | None:
    """If `uri` is a SQLite file that exists, with tables as they were tested."""
    if file := sqlite_file(uri):
        with suppress(sqlite3.OperationalError), transaction(file) as database:
            schemas = {row[0] for row in database.execute("SELECT * FROM alembic_version")}
            if schemas & TESTED_SCHEMAS:
                return SqliteWriter(uri, file)
    return None
