"""A data root, which is a folder or a bucket's URI.

A bucket's data sets are copied to a machine only when they must be read there. What a plan asks of
one, its digest and whether it passes the method's checks, is kept in the bucket beside it.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from engine.method import Config, DataPath, MissingData
from engine.method.made import cache_folder
from engine.store.data_sets import DIGESTS, DataSet, find_data_set
from engine.store.files import Store, StoreError

T = TypeVar("T")

_IN_A_COPY = re.compile(r"^/.*?/engine/data/[0-9a-f]{16}(?:/|$)")


class DataRoot:
    """For a folder, its methods add nothing to what they are given."""

    def __init__(self, root: Path | str, notice: Callable[[str], None] | None = None) -> None:
        self.root = root
        self.may_fetch = True
        """If not, a data set of which too little is known without fetching it counts as absent."""
        self._notice = notice or (lambda text: None)
        self._found: dict[str, DataSet] = {}
        self._placed: dict[Path, DataSet] = {}

    @cached_property
    def _bucket(self) -> Store:
        return Store(str(self.root))

    @contextmanager
    def fetching(self, allowed: bool) -> Iterator[None]:
        self.may_fetch = allowed
        try:
            yield
        finally:
            self.may_fetch = True

    def place(self, given: Path) -> Path:
        """Where this machine has, or would have, the data that a config names."""
        if isinstance(self.root, Path):
            return self.root.expanduser().absolute() / given.expanduser()
        # An upstream trial's config holds the places that the planner's machine gave it.
        path = os.path.normpath(_IN_A_COPY.sub("", str(given.expanduser()), count=1))
        if path.startswith("/"):
            return given.expanduser()
        if path not in self._found:
            self._found[path] = find_data_set(self._bucket, path)
        data_set = self._placed[self._found[path].root / path] = self._found[path]
        return data_set.root / path

    def fetch(self, value: Any) -> None:
        """Brings here the data sets that a config, or any part of one, names."""
        for data_set in self._named_in(value):
            if data_set.objects and not data_set.is_here:
                if not self.may_fetch:
                    raise MissingData(f"{data_set.name} was not fetched from {self._bucket}.")
                size = sum(one.size for one in data_set.objects) / 1e6
                self._notice(
                    f"Fetching {data_set.name} from {self._bucket}: {size:,.0f} MB in "
                    f"{len(data_set.objects):,} object{'s' * (len(data_set.objects) > 1)}."
                )
                data_set.fetch()

    def ask(self, subject: BaseModel | Path, question: Callable[[], T], asker: str) -> T:
        """`question()`, which reads the data that `subject` names, unless its answer is known.

        `subject` is a data path or a config's section. `asker` names the code that answers.
        """
        if not self._named_in(subject):
            return question()
        own = None
        if isinstance(subject, BaseModel):
            own = {
                field.alias or name
                for name, field in type(subject).model_fields.items()
                if not isinstance(value := getattr(subject, name), Config) and self._named_in(value)
            }
        if own == set():  # only sections inside it name data, so most likely it reads none
            with suppress(Exception):
                if not (answer := question()):
                    return answer
            return self.read(subject, question)
        text = subject.model_dump_json() if isinstance(subject, BaseModel) else str(subject)
        about = [asker, type(subject).__qualname__, text.replace(str(cache_folder()), "")]
        memo = f"{DIGESTS}/{hashlib.sha256(json.dumps(about).encode()).hexdigest()[:32]}.json"
        with suppress(ValueError):
            return json.loads(self._bucket.read(memo) or b"")
        answer = self.read(subject, question)
        plain = dict(answer) if isinstance(answer, Mapping) else answer
        # A digest under any other name is of something that may change while the bucket does not.
        if not isinstance(answer, Mapping) or answer.keys() <= (own or set()):
            with suppress(StoreError, TypeError):  # without the right to write, it is asked again
                self._bucket.write(memo, json.dumps(plain).encode())
        return answer

    def read(self, subject: BaseModel | Path, reader: Callable[[], T]) -> T:
        """`reader()`, once the data that `subject` names is here."""
        self.fetch(subject)
        try:
            return reader()
        except MissingData as error:
            absent = next((one for one in self._named_in(subject) if not one.objects), None)
            if absent is None:
                raise
            raise MissingData(
                f"there is no {absent.name} in {self._bucket}. Copy its archive there as "
                f"{absent.name}.zip, or send its folder with `engine data upload FOLDER`.",
                error.key,
            ) from None

    def _named_in(self, value: Any) -> list[DataSet]:
        paths = _paths_in(value) if self._placed else ()
        return [self._placed[path] for path in paths if path in self._placed]


def _paths_in(value: Any) -> Iterator[Path]:
    if isinstance(value, DataPath):
        yield value
    elif isinstance(value, BaseModel | Mapping):
        yield from _paths_in(list(dict(value).values()))
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _paths_in(item)
