"""Users' code in the store, and the lists of what trials read. All lie in `code/`, by content."""

import hashlib
import json
import zlib
from collections.abc import Mapping
from typing import TypeVar, cast

from engine.store.files import Store
from engine.store.records import Record

FOLDER = "code"

R = TypeVar("R", bound=Record)


class CodeSnapshot(Record):
    """A project's code and small files, by path from its root."""

    files: dict[str, str] = {}  # noqa: RUF012
    """The name of each one's content."""
    executable: list[str] = []  # noqa: RUF012
    unstored: dict[str, str] = {}  # noqa: RUF012
    """The size and time of each large, ignored or cluster file."""


class Reads(Record):
    """What a trial read. A path starts at its working folder (`./`), its code's (`@/`) or `/`."""

    files: dict[str, str]
    """Path to fingerprint. A folder that was listed ends with a slash."""
    written: list[str]
    """Those of them that it also wrote."""
    launch: str
    """The working folder, from the code's."""
    code: str | None = None
    """The code's folder, from the working one. Lists without it need `engine.migrations`."""
    variables: dict[str, str] = {}  # noqa: RUF012
    """A few bits of a hash of each one's value, or nothing if it was not set."""
    all_variables: bool = False
    """Whether any other would have counted too."""
    libraries: dict[str, dict[str, str]] = {}  # noqa: RUF012
    """Versions by name, for each folder of libraries."""
    programs: dict[str, str] = {}  # noqa: RUF012
    """Where PATH led, by name."""
    unwatched: str = ""
    """Why the kernel could not tell what was read."""


def name_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def write_contents(store: Store, contents: Mapping[str, bytes]) -> None:
    """`contents` are by name. Those that the store has whole are not sent again."""
    sizes = dict(store.files_under(FOLDER))
    absent = [name for name, content in contents.items() if sizes.get(name) != len(content)]
    store.each(lambda name: store.write(f"{FOLDER}/{name}", contents[name]), absent)


def read_content(store: Store, name: str) -> bytes | None:
    content = store.read(f"{FOLDER}/{name}")
    return content if content is not None and name_of(content) == name else None


def packed(record: Record) -> bytes:
    """Its paths may be any bytes, which pydantic's own JSON refuses."""
    return zlib.compress(json.dumps(record.model_dump(), sort_keys=True).encode(), 1)


def write_record(store: Store, content: bytes) -> str:
    """`content` is from `packed`."""
    name = name_of(content)
    if store.size(f"{FOLDER}/{name}") != len(content):
        store.write(f"{FOLDER}/{name}", content)
    return name


def read_record(store: Store, name: str, kind: type[R]) -> R | None:
    """None if it is gone or damaged."""
    content = read_content(store, name)
    if content is None:
        return None
    return cast(R, kind.model_construct(**json.loads(zlib.decompress(content))))
