"""A cell's command with its stages, and which of the cell's keys reaches each of them, and how."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from engine.method import InputError, nearest
from engine.method.command import PORT, Command
from engine.method.edits import Edit, content_in
from engine.method.pythons import activated, normalised, program_of
from engine.method.rewriting import constants_in, fetches, is_computed, keys_in, merged
from engine.method.shipped import as_users, current_shipment
from engine.method.template import named_in, placeholders
from engine.spec.command import Metrics, Words, read_command
from engine.spec.kinds import Count, Part
from engine.spec.resources import Resources, read_resources
from engine.spec.settings import Settings
from engine.spec.source import Node

StageName = Annotated[str, Field(pattern=r"^[A-Za-z_][\w-]*$")]
Scripts = Annotated[
    list[str],
    BeforeValidator(
        lambda v: [v] if isinstance(v, str) else v, json_schema_input_type=str | list[str]
    ),
]


class Stage(Part):
    """Later commands find a copy of the files that a stage wrote in `{NAME.dir}`.

    ```yaml
    stages:
      pre: {command: "python pretrain.py --out {dir} --mask {mask}"}
    command: python finetune.py --init {pre.dir}/best.pt {args}
    config: {mask: 0.75}
    grid: {lr: [0.1, 0.01]}
    ```

    A stage trains once for all cells that give its keys the same values and leave its code alone.
    When it changes, they retrain. It may use earlier stages. `{args}` leaves out a key that another
    of the commands names, so if both need it, name it in both.
    """

    command: Words | None = None
    """Its command line, with the placeholders of `command`."""
    metrics: Metrics | None = None
    """Where its metrics are read. A stage needs none, and has no objective."""
    resume: Words | None = None
    """Its own `resume`."""
    resources: Resources | None = None
    """Over the spec's own."""
    seeds: Count | None = None
    """How many runs all seeds share. By default each has its own, if the seed reaches anything.

    With 1, no interval includes the stage's noise. By default, a stage without `{seed}` runs for
    one seed, and for the rest only if it drew from Python's seeded generators or imported torch.
    """
    python: str | None = None
    """By default, the spec's."""
    base_config: str | None = None
    """By default, the spec's."""
    constants: Scripts | None = None
    """By default the spec's, less those that are another command's own script."""


class Commands:
    """Of one spec."""

    def __init__(self, env: Settings, resources: Settings, keys: Collection[str]) -> None:
        """`env` has the variables with placeholders, and `keys` are those of any cell."""
        self._env, self._resources, self._keys = env, resources, keys
        self.stages: dict[str, Resources] = {}
        """By reference."""
        self.notes: dict[str, None] = {}
        self.unused: dict[str, bool] = {}
        """Of each stage."""
        self._constants_in, self._keys_in = cache(constants_in), cache(keys_in)
        self._merged = cache(lambda base, name, keys: merged(base, name, dict.fromkeys(keys)))

    def make(self, given: Settings, keys: Sequence[str], edit: Edit | None) -> Command:
        """`given` has the spec's keys that say how the cell is run, dotted. `keys` are its own."""
        given = {key: node for key, node in given.items() if node.value is not None}
        names = dict.fromkeys(key.split(".")[1] for key in given if key.startswith("stages."))
        inherited = {k: given[k] for k in ("python", "base_config", "constants") if k in given}
        parts = {name: inherited | _under(f"stages.{name}.", given) for name in names} | {"": given}
        drafts: dict[str, Command] = {}
        for name, part in parts.items():
            drafts[name] = self._draft(name, part, [*drafts], names)
        scripts = {_script(draft) for draft in drafts.values()}
        named = {key for draft in drafts.values() for key in draft.named_keys}
        passed = {*keys} if any(draft.is_open for draft in drafts.values()) else named
        for name, draft in drafts.items():
            constants = dict(self._constants(parts[name], keys, passed, edit))
            is_inherited = name and parts[name].get("constants") is given.get("constants")
            spared = [f for f in constants if is_inherited and f in scripts - {_script(draft)}]
            constants = {file: own for file, own in constants.items() if file not in spared}
            drafts[name] = replace(draft, constants=constants, spared=spared)
        made: dict[str, Command] = {}
        self.unused.update(dict.fromkeys(names, True) | self.unused)
        for name, draft in drafts.items():
            others = (other for other in drafts.values() if other is not draft)
            placed = {key for other in others for key in (*other.named_keys, *other.set_keys)}
            in_base = self._in_base(parts[name], draft, edit)
            made[name] = self._with_keys(draft, keys, placed, in_base, made)
            self._note_additions(made[name], in_base)
            if draft.base:
                with _at(node := parts[name]["base_config"], f"base_config: {node.text}"):
                    self._merged(_content(node, edit), node.text, tuple(made[name].passed_keys))
            if name:
                resources = read_resources(self._resources | _under("resources.", parts[name]))
                made[name] = replace(made[name], workers=resources.fewest_workers)
                self.stages[made[name].reference] = resources
        self.unused |= {name: False for command in made.values() for name in command.stages}
        return made[""]

    def _draft(
        self, name: str, part: Settings, earlier: list[str], every: Collection[str]
    ) -> Command:
        if "command" not in part:
            raise [*part.values()][-1].error(f"the stage {name} needs `command:`.")
        command = read_command(part)
        free = {PORT, *(f"{stage}.dir" for stage in every)} - {*self._keys}
        later = {f"{stage}.dir" for stage in every if stage not in earlier} & free
        if ahead := later.intersection(placeholders([*command.words, *(command.resume or ())])):
            raise part["command"].error(f"{{{ahead.pop()}}}: a stage may use only earlier stages.")
        env = {n: v.text for n, v in self._env.items() if later.isdisjoint(named_in(v.text))}
        named = (key for text in env.values() for key in named_in(text))
        env_keys = [
            key for key in dict.fromkeys(named) if key in (*free, *self._keys, "seed", "dir")
        ]
        command = replace(command, env=env, env_keys=env_keys, stage=name)
        node, base = part.get("python"), part.get("base_config")
        python = normalised(node.text if node else activated())
        if node and not current_shipment():
            with _at(node, "python"):
                program_of(python, str(Path.cwd()))
        if base and "config" not in command.placeholders and not name and not every:
            raise base.error("base_config: the command has no {config}, which would be that file.")
        return replace(
            command,
            python=python,
            base=os.path.normpath(base.text) if base and "config" in command.placeholders else None,
            places=[place for place in dict.fromkeys(command.placeholders) if place in free],
            seeds=part["seeds"].value if name and "seeds" in part else None,
        )

    def _constants(
        self, part: Settings, keys: Sequence[str], passed: set[str], edit: Edit | None
    ) -> Iterator[tuple[str, list[str]]]:
        """`passed` may reach a script in another way, so a computed one is no constant."""
        for node in part.get("constants", Node(None)).items():
            with _at(node, f"constants: {node.text}"):
                found = self._constants_in(_content(node, edit))
                for key in (key for key in keys if found.get(key, [])[1:]):
                    lines = " and ".join(str(value.lineno) for value in found[key])
                    raise InputError(f"{key} is set in lines {lines}. Keep one of them.")
                if edit and edit.label and (own_file := content_in(None, _users(node))):
                    for key in self._constants_in(own_file).keys() & keys - found.keys():
                        raise InputError(f"{edit.label} has no constant {key}.")
                computed = {k: found[k][0] for k in passed & {*found} if is_computed(found[k][0])}
                for key, value in ((k, v) for k, v in computed.items() if not fetches(v, k)):
                    raise InputError(
                        f"line {value.lineno} computes {key}, and a command may get it too. "
                        "Rename one of them, or give that line a plain value."
                    )
            if own := [key for key in keys if key in found and key not in computed]:
                yield os.path.normpath(node.text), own

    def _in_base(self, part: Settings, draft: Command, edit: Edit | None) -> list[str]:
        if draft.base is None:
            return []
        with _at(node := part["base_config"], f"base_config: {node.text}"):
            return self._keys_in(_content(node, edit))

    def _with_keys(
        self,
        draft: Command,
        keys: Sequence[str],
        placed: set[str],
        in_base: list[str],
        made: Mapping[str, Command],
    ) -> Command:
        """`placed` are the keys that other commands name, or have as constants."""
        stages = {name: made[name] for name in made if f"{name}.dir" in draft.places}
        apart = (placed | {*draft.set_keys}).difference(in_base)
        passed = [key for key in keys if draft.is_open and key not in apart]
        used = {*passed, *draft.named_keys, *draft.set_keys}
        used.update(key for stage in stages.values() for key in stage.keys)
        own = [*(key for key in keys if key in used), *draft.named_keys, *sorted(used)]
        return replace(
            draft,
            keys=list(dict.fromkeys(own)),
            withheld=sorted(used & apart) if draft.is_open else [],
            stages={name: stage.reference for name, stage in stages.items()},
        )

    def _note_additions(self, command: Command, in_base: list[str]) -> None:
        for key in (key for key in command.passed_keys if command.base and key not in in_base):
            hint = nearest(key, in_base)
            note = f"{command.base} has no {key}, so it is added."
            self.notes[f"{note} {hint}" if hint.startswith("Did") else note] = None


def _under(prefix: str, given: Settings) -> Settings:
    return {key.removeprefix(prefix): node for key, node in given.items() if key.startswith(prefix)}


def _script(command: Command) -> str:
    return next((os.path.normpath(word) for word in command.words if word.endswith(".py")), "")


def _users(node: Node) -> str:
    return as_users(os.path.abspath(node.text))  # noqa: PTH100


def _content(node: Node, edit: Edit | None) -> bytes:
    content = content_in(edit, _users(node))
    if content is None:
        raise InputError("there is no such file. The path is from the launch folder.")
    return content


@contextmanager
def _at(node: Node, what: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise node.error(f"{what}: {error}") from None
