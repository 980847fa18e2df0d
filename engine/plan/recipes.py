"""A trial's key: a hash of everything that decides its result."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from engine.method import Config, InputError, Method, MissingData, Objective, find_method
from engine.method.command import Command
from engine.method.config import Hardware, hooks_of, own_objective, sections, unused_keys
from engine.method.data import digest_path
from engine.method.selection import BEST, LAST, MEAN, Selection
from engine.plan.encoding import as_plain, dotted_fields, key_orders
from engine.project.code import code_files
from engine.project.fingerprints import fingerprint
from engine.spec.length import StepRules
from engine.spec.settings import (
    CODE,
    SELECT,
    WORKERS,
    nest,
    nest_over,
    problems_of,
    validate,
    within,
)
from engine.store.data import DataRoot

MAX_CHAIN = 50
READING = ("objective", "metrics", "answers", "mean", "reader")
"""The parts of a key that say how a trial is read, and not how it trains."""
_READER = 1
"""Raising it has every command's output read again."""


def digest(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def reading_parts(
    command: Command | None, objective: Objective | None, select: str
) -> dict[str, Any]:
    parts: dict[str, Any] = {"objective": str(objective) if objective and select == BEST else None}
    parts |= {"mean": [select, str(objective)]} if Selection.of(select).rule == MEAN else {}
    if command:
        parts |= {
            "metrics": [command.source, command.patterns],
            "reader": [_READER, str(objective)],
        }
        parts |= {"answers": command.answers} if command.answers else {}
    return parts


@dataclass(frozen=True, eq=False)
class Recipe:
    """All of a trial but its seed."""

    method: Method
    version: str
    """As declared, or `code` if what a trial reads decides whether it is reused."""
    values: dict[str, Any]
    """The input that `config` was validated from."""
    chosen: dict[str, Any]
    """What stands in `values` for settings that depend on the hardware."""
    config: Config
    settings: dict[str, Any]
    """The settings that have an effect, by dotted key."""
    keyed: dict[str, Any]
    """Those of them that are in the key, without the places of data."""
    order: list[list[str]]
    """The keys of each mapping among them, if any is not in sorted order."""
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
    def select(self) -> str:
        return _select(self.config, self.values)

    @property
    def code(self) -> str:
        """The label of its variant of the code. It is in no key: what a trial read decides."""
        return str(self.values.get(CODE, ""))

    @property
    def is_declared(self) -> bool:
        """Whether its version vouches for its code, as it cannot for a variant's."""
        return self.hooks.version is not None and not self.code

    @property
    def stage(self) -> str:
        return self.method.command.stage if self.method.command else ""

    @property
    def may_ignore_seed(self) -> bool:
        """Whether it is a stage of which only a run shows if the seed reaches anything."""
        command = self.method.command
        return bool(command and command.stage and "seed" not in command.placeholders)

    def seed_for(self, seed: int) -> int:
        """Its own, where a trial with `seed` needs it."""
        command = self.method.command
        return seed % command.seeds if command and command.seeds else seed

    @property
    def selection(self) -> Selection:
        return Selection.of(self.select)

    @property
    def workers(self) -> int:
        """A command's. A Config's results are the same for any number."""
        return int(self.values.get(WORKERS, 1))

    @cached_property
    def claims(self) -> StepRules:
        return StepRules.of(self.values)

    @cached_property
    def steps(self) -> int | None:
        """How many it reports, as its method says or else the spec's `length`."""
        steps = self.hooks.steps()
        return self.settings.get(self.claims.length or "") if steps is None else steps

    def work(self, steps: int | None = None) -> float:
        """Of its first `steps` steps, or of all. A step is 1, unless its method says otherwise."""
        steps = (self.steps or 1) if steps is None else steps
        return sum(each[:steps]) if (each := self.hooks.step_work()) else steps

    @property
    def epochs_key(self) -> str:
        """The setting that its time is proportional to. A method's steps may each hold epochs."""
        key = self.claims.length
        return key if key and self.settings.get(key) == self.steps else "epochs"

    @property
    def best_by(self) -> Objective | None:
        return self.objective if self.select == "best_val" else None

    @cached_property
    def is_tracked(self) -> bool:
        return not all(link.is_declared for link in self.chain())

    @cached_property
    def is_ordered(self) -> bool:
        return any(link.order for link in self.chain())

    @cached_property
    def identity(self) -> dict[str, Any]:
        needs = {name: need.digest for name, need in self.needs.items()}
        own: dict[str, Any] = {"version": self.version, "config": self.keyed, "needs": needs}
        command = self.method.command
        own |= {"literals": True} if command and command.passes_literals(self.config) else {}
        own |= reading_parts(command, self.objective, self.select)
        own |= {"workers": self.workers} if self.workers > 1 else {}
        return self._unordered | own | ({"order": self.order} if self.order else {})

    @cached_property
    def _unordered(self) -> dict[str, Any]:
        command = self.method.command
        reading = reading_parts(command, self.objective, self.select)
        return {
            "method": self.method.name,
            **({"claims": self.claims.keyed} if self.claims.keyed else {}),
            "config": {key: value for key, value in self.keyed.items() if key != "version"},
            "data": self.data,
            **{part: value for part, value in reading.items() if part != "reader"},
            **({"setup": command.setup} if command and command.setup else {}),
        } | ({"env": self.environment} if self.environment else {})

    @cached_property
    def digest(self) -> str:
        return digest(self.identity)

    @cached_property
    def distinct(self) -> str:
        """Its digest, but another in each variant of the code."""
        return digest([self.digest, self.code]) if self.code else self.digest

    @cached_property
    def settings_digest(self) -> str:
        """Stays the same when only code or data changes."""
        needs = {name: need.settings_digest for name, need in self.needs.items()}
        code = {"code": self.code} if self.code else {}
        return digest(self._unordered | {"version": None, "data": None, "needs": needs} | code)

    @cached_property
    def data_digest(self) -> str:
        return digest([recipe.data for recipe in self.chain()])

    def key(self, seed: int) -> str:
        """The base key. Where code is tracked, `Reuse` makes the trial's own of it."""
        return digest([self.digest, seed])

    def chain(self) -> Iterator["Recipe"]:
        """Everything upstream, and then this."""
        for need in self.needs.values():
            yield from need.chain()
        yield self


class Recipes:
    """Makes recipes. Code and data are read once, so a new look at them takes a new instance."""

    def __init__(
        self,
        data_root: Path | str | DataRoot,
        environment: Mapping[str, str],
        fetch: bool = True,
        makers: Sequence[str] = (),
        hardware: Hardware | None = None,
    ) -> None:
        """Without `fetch` they are for planning, and a bucket's data may not be on this machine."""
        self.hardware = hardware
        self._environment = dict(environment)
        self.data = data_root if isinstance(data_root, DataRoot) else DataRoot(data_root)
        self._fetch = fetch
        self._makers = makers
        self._code = cache(_code_digest)
        self.method = cache(find_method)
        self.digest_seconds = 0.0
        """Of this thread's time, spent on digests of data."""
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

    def vary(self, recipe: Recipe, settings: Mapping[str, Any]) -> Recipe:
        """`recipe` with other values for these dotted keys."""
        values = nest_over(recipe.values, recipe.method.config, settings)
        return self.make(recipe.method, values, recipe.objective)

    def check(self, recipe: Recipe) -> None:
        """Runs the method's own checks of a config, once for each distinct section."""
        for prefix, section in sections(recipe.config):
            memo = (type(section), section.model_dump_json())
            if memo not in self._checked and type(section).check is not Config.check:
                try:
                    asker = self._asker("check", recipe.config, recipe.method)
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
        chosen = dict(hooks_of(config).for_hardware(self.hardware)) if self.hardware else {}
        if chosen:
            values = nest_over(values, method.config, chosen)
            config = validate(method.config, values, self.data.place)
        own = own_objective(config)
        # An upstream trial goes by its own objective, as it does where it is a table's row.
        objective = (own or objective) if depth else (objective or own)
        objective = None if method.command and method.command.stage else objective
        _check_selection(_select(config, values), objective)
        needs, wanted = {}, hooks_of(config).needs()
        for name, need in wanted.items():
            upstream, given = method.upstream(need)
            theirs = nest(upstream.config, given) | _carried(values, upstream)
            try:
                needs[name] = self.make(upstream, theirs, objective, depth + 1)
            except ValidationError as error:
                causes = " ".join(f"{key}: {cause}" for key, cause in problems_of(error))
                raise InputError(f"{upstream.name}, which {method.name} needs: {causes}") from None
        unused = unused_keys(config)
        fields = {
            key: value
            for key, value in dotted_fields(config)
            if not any(f"{key}.".startswith(f"{name}.") for name in unused)
        }
        if self._fetch:
            self.data.fetch(fields)
        keyed, data, missing = self._keyed(config, fields, self._asker("contents", config, method))
        version = hooks_of(config).version
        orders = [order for key in keyed for order in key_orders(fields[key])]
        recipe = Recipe(
            method=method,
            version="code" if version is None or values.get(CODE) else str(version),
            values=values,
            chosen=chosen,
            config=config,
            settings={key: as_plain(value) for key, value in fields.items()},
            keyed=keyed,
            order=orders if any(order != sorted(order) for order in orders) else [],
            data=data,
            environment=self._environment,
            objective=objective,
            needs=needs,
            needs_weights=frozenset(
                n for n, need in wanted.items() if getattr(need, "weights", True)
            ),
            missing=next(filter(None, (missing, *(n.missing for n in needs.values()))), None),
        )
        _check_length(recipe)
        if recipe.best_by:
            recipe.hooks.check_selection()
        return recipe

    def _asker(self, question: str, config: Config, method: Method) -> str:
        """Only a bucket keeps answers, and a digest of much code is slow."""
        if isinstance(self.data.root, Path):
            return ""
        return f"{question} {self._code(method.file)} {config.version}"

    def _keyed(
        self, config: Config, fields: Mapping[str, Any], asker: str
    ) -> tuple[dict[str, Any], dict[str, list[str]], MissingData | None]:
        data: dict[str, list[str]] = {}
        earlier: dict[str, Any] = {}
        missing = None
        for prefix, section in sections(config):
            hooks = hooks_of(section)
            earlier |= {prefix + key: as_plain(value) for key, value in hooks.added.items()}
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
            plain = as_plain(value, paths)
            if key in data or (key in earlier and plain == earlier[key]):
                continue
            keyed[key] = plain
            try:
                if paths and missing is None:
                    data[key] = [
                        self._once(path, path, partial(digest_path, path, self._makers))
                        for path in paths
                    ]
            except MissingData as error:
                missing = MissingData(str(error), key)
            if paths and missing:
                data[key] = [str(path) for path in paths]
        return keyed, data, missing

    def _once(self, memo: Any, subject: Any, question: Callable[[], Any], asker: str = "") -> Any:
        if memo not in self._contents:
            started = time.thread_time()
            self._contents[memo] = self.data.ask(subject, question, asker)
            self.digest_seconds += time.thread_time() - started
        return self._contents[memo]


def _carried(values: Mapping[str, Any], upstream: Method) -> dict[str, Any]:
    """What an upstream trial has besides its settings."""
    workers = upstream.command and upstream.command.workers
    code = {CODE: values[CODE]} if CODE in values and not upstream.is_built_in else {}
    return code | ({WORKERS: workers} if workers and workers > 1 else {})


def _code_digest(file: Path) -> str:
    return digest([fingerprint(str(path), by_content=True) for path in code_files(file)])


def _select(config: Config, values: Mapping[str, Any]) -> str:
    return str(values.get(SELECT) or getattr(config, "select", "last"))


def _check_selection(select: str, objective: Objective | None) -> None:
    if Selection.of(select).rule not in (LAST, BEST, MEAN):
        raise InputError("it must be 'last' or 'best_val'.", "select")
    if select != LAST and objective is None:
        raise InputError(
            f"{select.split()[0]} needs the spec's `maximize:` or `minimize:`.", "select"
        )


def _check_length(recipe: Recipe) -> None:
    key = recipe.claims.length
    if key and key in recipe.settings and (type(recipe.steps) is not int or recipe.steps < 0):
        raise InputError("`length` names it, so it must be a whole number of steps.", key)
