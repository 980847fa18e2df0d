"""A trial's key: a hash of everything that decides its result."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from engine.method import Config, DataPath, InputError, Method, MissingData, Objective
from engine.method.config import hooks_of, own_objective, sections, unused_keys
from engine.method.data import digest_path
from engine.method.train import selects_best
from engine.plan.code import code_digest
from engine.spec.settings import nest, problems_of, validate, within
from engine.store.data import DataRoot

MAX_CHAIN = 50


def digest(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class Recipe:
    """All of a trial but its seed."""

    method: Method
    version: str
    code_digest: str
    values: dict[str, Any]
    """The input that `config` was validated from."""
    config: Config
    settings: dict[str, Any]
    """The settings that have an effect, by dotted key."""
    keyed: dict[str, Any]
    """Those of them that are in the key, without the places of data."""
    data: dict[str, list[str]]
    """Digests of the data that each key names."""
    environment: dict[str, str]
    objective: Objective | None
    needs: dict[str, "Recipe"]
    needs_weights: frozenset[str]
    missing: MissingData | None
    """Set where data was absent, here or upstream. Keys then serve only for counting."""

    @cached_property
    def hooks(self) -> Config:
        return hooks_of(self.config)

    @property
    def best_by(self) -> Objective | None:
        return self.objective if selects_best(self.config) else None

    @cached_property
    def identity(self) -> dict[str, Any]:
        return {
            "method": self.method.name,
            "version": self.version,
            "config": self.keyed,
            "data": self.data,
            "objective": self.best_by and str(self.best_by),
            "needs": {name: need.digest for name, need in self.needs.items()},
        } | ({"env": self.environment} if self.environment else {})

    @cached_property
    def digest(self) -> str:
        return digest(self.identity)

    @cached_property
    def settings_digest(self) -> str:
        """Stays the same when only code or data changes."""
        needs = {name: need.settings_digest for name, need in self.needs.items()}
        return digest(self.identity | {"version": None, "data": None, "needs": needs})

    @cached_property
    def data_digest(self) -> str:
        return digest([recipe.data for recipe in self.chain()])

    def key(self, seed: int) -> str:
        return digest([self.digest, seed])

    def chain(self) -> Iterator["Recipe"]:
        """Everything upstream, and then this."""
        for need in self.needs.values():
            yield from need.chain()
        yield self


class Recipes:
    """Makes recipes. Code and data are read once, so a new look at them takes a new instance."""

    def __init__(
        self, data_root: Path | str | DataRoot, environment: Mapping[str, str], fetch: bool = True
    ) -> None:
        """Without `fetch` they are for planning, and a bucket's data may not be on this machine."""
        self._environment = dict(environment)
        self.data = data_root if isinstance(data_root, DataRoot) else DataRoot(data_root)
        self._fetch = fetch
        self._code: dict[Path, str] = {}
        self._contents: dict[Any, Any] = {}
        self._checked: set[tuple[type, str]] = set()
        self._made: dict[str, Recipe] = {}

    def make(
        self, method: Method, values: Mapping[str, Any], objective: Objective | None, depth: int = 0
    ) -> Recipe:
        """`objective` is the spec's. Raises `ValidationError` if the Config refuses `values`."""
        values = to_jsonable_python(values)
        memo = json.dumps([method.reference, values, objective, self.data.may_fetch])
        if memo not in self._made:
            self._made[memo] = self._make(method, values, objective, depth)
        return self._made[memo]

    def check(self, recipe: Recipe) -> None:
        """Runs the method's own checks of a config, once for each distinct section."""
        for prefix, section in sections(recipe.config):
            memo = (type(section), section.model_dump_json())
            if memo not in self._checked and type(section).check is not Config.check:
                try:
                    asker = f"check {recipe.code_digest} {recipe.config.version}"
                    self.data.ask(section, hooks_of(section).check, asker)
                except InputError as error:
                    raise within(prefix, error) from None
                self._checked.add(memo)

    def _make(
        self, method: Method, values: dict[str, Any], objective: Objective | None, depth: int
    ) -> Recipe:
        if depth > MAX_CHAIN:
            raise InputError(f"the needs() of {method.name} go in a circle.")
        config = validate(method.config, values, self.data.place)
        own = own_objective(config)
        # An upstream trial goes by its own objective, as it does where it is a table's row.
        objective = (own or objective) if depth else (objective or own)
        _check_selection(config, objective)
        needs, wanted = {}, hooks_of(config).needs()
        for name, need in wanted.items():
            upstream, given = method.upstream(need)
            try:
                needs[name] = self.make(
                    upstream, nest(upstream.config, given), objective, depth + 1
                )
            except ValidationError as error:
                causes = " ".join(f"{key}: {cause}" for key, cause in problems_of(error))
                raise InputError(f"{upstream.name}, which {method.name} needs: {causes}") from None
        unused = unused_keys(config)
        fields = {
            key: value
            for key, value in _fields(config)
            if not any(f"{key}.".startswith(f"{name}.") for name in unused)
        }
        if method.file not in self._code:
            self._code[method.file] = code_digest(method.file)
        code = self._code[method.file]
        if self._fetch:
            self.data.fetch(fields)
        keyed, data, missing = self._keyed(config, fields, f"contents {code} {config.version}")
        return Recipe(
            method=method,
            # A setting named `version` has this place in keys too, as in the stores that exist.
            version=code if config.version is None else str(config.version),
            code_digest=code,
            values=values,
            config=config,
            settings={key: _plain(value) for key, value in fields.items()},
            keyed=keyed,
            data=data,
            environment=self._environment,
            objective=objective,
            needs=needs,
            needs_weights=frozenset(
                n for n, need in wanted.items() if getattr(need, "weights", True)
            ),
            missing=next(filter(None, (missing, *(n.missing for n in needs.values()))), None),
        )

    def _keyed(
        self, config: Config, fields: Mapping[str, Any], asker: str
    ) -> tuple[dict[str, Any], dict[str, list[str]], MissingData | None]:
        data: dict[str, list[str]] = {}
        earlier: dict[str, Any] = {}
        missing = None
        for prefix, section in sections(config):
            hooks = hooks_of(section)
            earlier |= {prefix + key: _plain(value) for key, value in hooks.added.items()}
            if type(section).contents is Config.contents:
                continue
            try:
                memo = (type(section), section.model_dump_json())
                found = self._once(memo, section, hooks.contents, asker)
                data |= {prefix + key: [value] for key, value in found.items()}
            except MissingData as error:
                missing = missing or MissingData(str(error), within(prefix, error).key)
            except InputError as error:
                raise within(prefix, error) from None
        keyed = {}
        for key, value in fields.items():
            paths: list[Path] = []
            plain = _plain(value, paths)
            if key in data or key == "version" or (key in earlier and plain == earlier[key]):
                continue
            keyed[key] = plain
            try:
                if paths and missing is None:
                    data[key] = [
                        self._once(path, path, partial(digest_path, path)) for path in paths
                    ]
            except MissingData as error:
                missing = MissingData(str(error), key)
            if paths and missing:
                data[key] = [str(path) for path in paths]
        return keyed, data, missing

    def _once(self, memo: Any, subject: Any, question: Callable[[], Any], asker: str = "") -> Any:
        if memo not in self._contents:
            self._contents[memo] = self.data.ask(subject, question, asker)
        return self._contents[memo]


def _check_selection(config: Config, objective: Objective | None) -> None:
    if getattr(config, "select", "last") not in ("last", "best_val"):
        raise InputError("it must be 'last' or 'best_val'.", "select")
    if selects_best(config) and objective is None:
        raise InputError("best_val needs the spec's `maximize:` or `minimize:`.", "select")
    if selects_best(config) and objective and objective.on_test_data:
        raise InputError(
            f"best_val would choose a step by {objective.metric}, which is test data. Choose by a "
            "validation metric.",
            "select",
        )


def _fields(model: BaseModel, prefix: str = "") -> Iterator[tuple[str, Any]]:
    known = type(model).model_fields
    for name, value in model:
        key = prefix + ((known[name].alias or name) if name in known else name)
        if isinstance(value, BaseModel):
            yield from _fields(value, key + ".")
        else:
            yield key, value


def _plain(value: Any, paths: list[Path] | None = None) -> Any:
    """`value` as JSON would hold it. If `paths` is given, data's places go there instead."""
    if isinstance(value, DataPath) and paths is not None:
        paths.append(value)
        return "<data>"
    if isinstance(value, BaseModel):
        value = dict(_fields(value))
    if isinstance(value, Mapping):
        return {str(key): _plain(value[key], paths) for key in sorted(value, key=str)}
    if isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    if isinstance(value, list | tuple):
        return [_plain(item, paths) for item in value]
    return to_jsonable_python(value)
