"""Which method or command a cell trains, and in which code."""

import itertools
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from engine.method import InputError, Method
from engine.method.command import PORT, Command
from engine.method.edited import find_edited
from engine.method.edits import Code, Edit, edit_of
from engine.method.find import command_method
from engine.method.pythons import looks_like_one
from engine.method.shipped import as_users
from engine.method.template import named_in
from engine.spec.command import is_own_key, read_command
from engine.spec.derived import MARK
from engine.spec.grid import read_axis
from engine.spec.overlay import Spec, method_at
from engine.spec.resources import Resources
from engine.spec.settings import METHOD, Settings, fields_of, flatten, knows
from engine.spec.source import Node, SpecError
from engine.spec.stages import Commands

OF_COMMANDS = ("resume", "python", "base_config", "constants")
"""With `metrics` and `stages`, the spec's keys that mean nothing without a command."""


class Chosen(NamedTuple):
    method: Method
    node: Node
    """The line that names it."""
    edit: Edit | None
    own: Settings
    """What the cell says of its code, Python, stages, constants or base config."""
    stages: dict[str, Resources]
    """By reference."""


class Methods:
    """One spec's. Each is found once."""

    def __init__(self, spec: Spec, keys: Collection[str]) -> None:
        """`keys` are those of any cell."""
        self._spec = spec
        self.found: dict[Hashable, Method] = {}
        places = {*keys, "seed", "dir", PORT, *(f"{name}.dir" for name in spec.stages)}
        self.env = {n: v for n, v in spec.env.items() if places.intersection(named_in(v.text))}
        """The variables that have placeholders."""
        self.commands = Commands(self.env, spec.resources, keys)
        self._edits: dict[Code, Edit] = {}
        self._made: dict[Hashable, Method] = {}
        self._given = {f"metrics.{key}": node for key, node in spec.metrics.items()}
        self._given |= {k: spec.whole[k] for k in ("command", *OF_COMMANDS) if k in spec.whole}
        self._given |= flatten(Node(spec.stages), "stages.")

    def take(self, settings: Settings, searched: Sequence[str]) -> Chosen:
        """A cell's. What names it is taken out of its `settings`."""
        named = settings.pop(METHOD, None)
        node = named or self._spec.whole.get("method")
        given = self._given
        if "command" in settings and not self._is_setting("command", node, given):
            if named:
                raise settings["command"].error("give `method` or `command`, not both.")
            given = given | {key: settings.pop(key) for key in [*filter(is_own_key, settings)]}
            node = None
        own = {
            key: settings.pop(key)
            for key, value in list(settings.items())
            if self._may_be_own(key, value, is_command=node is None)
            and not self._is_setting(key, node, given)
        }
        own = _common_code(self._spec) | own
        edit = self._edit(own)
        if node:
            return Chosen(self._named(node, edit), node, edit, own, {})
        if "command" not in given or given["command"].value is None:
            raise SpecError([f"{self._spec.file}: the spec names no `method:` or `command:`."])
        given, keys = given | own, (*settings, *searched)
        if (memo := (*((k, v.place, v.typed()) for k, v in given.items()), keys)) not in self._made:
            command = self.commands.make(given, keys, self._spec.as_frozen(edit))
            if command.reference not in self.found:
                self.found[command.reference] = command_method(command)
            self._made[memo] = self.found[command.reference]
        method = self._made[memo]
        stages = {one: self.commands.stages[one] for one in _stages_of(method.reference)}
        return Chosen(method, given["command"], edit, own, stages)

    def problems(self, cells_layer: int) -> Iterator[str]:
        """Once every cell has its own. What a lower layer than theirs says may go unused."""
        spec, methods = self._spec, self.found.values()
        if not any(method.command for method in methods):
            given = {"metrics": [*spec.metrics.values()], "stages": [*spec.stages.values()]}
            given |= {key: [spec.whole[key]] for key in OF_COMMANDS if key in spec.whole}
            for key, node in ((key, node) for key, nodes in given.items() for node in nodes):
                if node.layer >= cells_layer:
                    yield node.problem(f"`{key}` is for a `command`.")
        if self.env and not all(method.command for method in methods):
            yield next(iter(self.env.values())).problem("env: placeholders are for a `command`.")
        for name, is_unused in self.commands.unused.items():
            if is_unused and spec.stages[name].layer >= spec.cells_layer:
                yield spec.stages[name].problem(f"no command uses this stage. Name {{{name}.dir}}.")
        for node in (node for node in spec.env.values() if node.text.startswith(MARK)):
            yield node.problem('env: derive it under `config`, and name that key here, as "{key}".')
        files: dict[str, Method] = {}
        for method in methods:
            if as_users(str((other := files.setdefault(method.name, method)).file)) != as_users(
                str(method.file)
            ):
                yield f"{other.file} and {method.file} are both {method.name}. Rename one."

    def _named(self, node: Node, edit: Edit | None = None) -> Method:
        if (memo := (node.typed(), node.file, edit and edit.label)) not in self.found:
            try:
                code = self._spec.as_frozen(edit) if ":" in node.text else edit
                found = find_edited(code, node.typed(), node.file) if code else method_at(node)
            except SpecError:
                raise
            except InputError as error:
                raise node.error(str(error)) from None
            if edit and found.is_built_in:
                raise node.error(f"code: {found.name} is part of engine, and not of your project.")
            self.found[memo] = found
        return self.found[memo]

    def _edit(self, own: Settings) -> Edit | None:
        code, nodes = _code_of(own), [node for key, node in own.items() if key.startswith("code.")]
        if any(code) and code not in self._edits:
            try:
                self._edits[code] = self._spec.edits.get(code.label) or edit_of(code)
            except InputError as error:
                raise [n for n in nodes if n.value is not None][-1].error(
                    f"code: {error}"
                ) from None
        return self._edits.get(code)

    def _may_be_own(self, key: str, node: Node, is_command: bool) -> bool:
        first, _, rest = key.partition(".")
        if first == "code" or not is_command:
            return key in ("code.ref", "code.patch")
        if key == "python":
            return node.value is None or looks_like_one(node.typed())
        if key == "constants":
            return all(item.typed().endswith(".py") for item in node.items())
        if key == "base_config":
            return "base_config" in self._spec.whole or node.text.endswith(("ml", ".json"))
        return first == "stages" and rest.partition(".")[0] in self._spec.stages

    def _is_setting(self, key: str, node: Node | None, given: Settings) -> bool:
        """Whether a key that is named like one of the spec's is the method's own."""
        if node:
            return knows(fields_of(self._named(node).config), key)
        command = read_command(given) if given.get("command", Node(None)).value else Command([])
        is_unused = key == "base_config" and "config" not in command.placeholders
        return is_unused or key in command.named_keys or key in self._spec.config


def _common_code(spec: Spec) -> Settings:
    return flatten(spec.whole.get("code", Node(None)), "code.")


def _code_of(own: Settings) -> Code:
    ref, patch = (own.get(f"code.{part}", Node(None)) for part in Code._fields)
    return Code(None if ref.value is None else ref.typed(), tuple(n.typed() for n in patch.items()))


def edits_in(spec: Spec) -> Iterator[Edit]:
    """Every variant of the code that a cell may have, found without importing a method."""
    for side in spec.sides.values():
        yield from edits_in(side)
        if "code" in side.whole and (ref := _code_of(_common_code(side)).ref):
            yield edit_of(Code(ref))
    layers = [*spec.variants().values(), *(flatten(one.value["config"]) for one in spec.overrides)]
    layers += (
        point.settings for name, axis in spec.grid.items() for point in read_axis(name, axis)
    )
    common = _common_code(spec)
    refs = ({key: layer[key]} for layer in layers if (key := "code.ref") in layer)
    patches = ({key: layer[key]} for layer in layers if (key := "code.patch") in layer)
    pairs = itertools.product([{}, *refs], [{}, *patches])
    for code in filter(any, {_code_of(common | ref | patch) for ref, patch in pairs}):
        with suppress(InputError):  # it is no cell's, or else the plan says why
            yield edit_of(code)


def _stages_of(reference: str) -> list[str]:
    command = Command.of(reference)
    own = command.stages.values() if command else ()
    return [one for stage in own for one in (*_stages_of(stage), stage)]
