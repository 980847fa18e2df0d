"""One Spec from a file, the files that it extends, a profile and `--set`."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from engine.method import InputError, Method, find_method, nearest
from engine.method.edits import Edit
from engine.method.find import installed_methods
from engine.method.shipped import as_users, locate
from engine.spec.ablation import ablated
from engine.spec.habits import SEARCH_METHODS
from engine.spec.schema import Overlay, SpecFile
from engine.spec.settings import Settings, flatten, nest, over, overlaps, with_method
from engine.spec.shape import well_shaped
from engine.spec.source import Node, SpecError, parse_yaml, read_yaml

MAX_FILES = 100

_RIVALS = (("maximize", "minimize"), ("method", "command"))
_MERGED = ("ablate", "length", "starts_at", "metrics", "resources", "env", "declare", "report")
"""An overlay replaces these key by key."""


@dataclass
class Spec:
    """A spec with its overlays applied. Values are still Nodes, so errors can name their lines."""

    file: Path
    name: str = ""
    profile: str | None = None
    sets: Sequence[str] = ()
    files: list[Path] = field(default_factory=list)
    """Every file read."""
    whole: Settings = field(default_factory=dict)
    """The top-level keys that an overlay replaces whole."""
    config: Settings = field(default_factory=dict)
    ablate: Settings = field(default_factory=dict)
    grid: Settings = field(default_factory=dict)
    overrides: list[Node] = field(default_factory=list)
    length: Settings = field(default_factory=dict)
    starts_at: Settings = field(default_factory=dict)
    search: Settings = field(default_factory=dict)
    search_config: Settings = field(default_factory=dict)
    metrics: Settings = field(default_factory=dict)
    resources: Settings = field(default_factory=dict)
    env: Settings = field(default_factory=dict)
    stages: Settings = field(default_factory=dict)
    declare: Settings = field(default_factory=dict)
    project: Settings | None = None
    """None if no layer has the key, since that itself has a meaning."""
    report: Settings = field(default_factory=dict)
    profiles: dict[str, list[Node]] = field(default_factory=dict)
    layer: int = 0
    """The last layer applied."""
    own_layer: int = 0
    """The layer of `file`. Lower ones are inherited, and higher ones chosen by the command."""
    cells_layer: int = 0
    """The last layer that changed which cells there are."""
    problems: list[str] = field(default_factory=list)
    """Of the keys that were left out for their shape."""
    source: Edit | None = None
    """The version of the code that its files are read from, where that has them."""
    sides: dict[str, "Spec"] = field(default_factory=dict)
    """For `engine compare`, the spec as each version has it."""
    edits: dict[str, Edit] = field(default_factory=dict)
    """If it was frozen, each `code:` as it was then, and under "" the working tree."""

    def as_frozen(self, edit: Edit | None) -> Edit | None:
        """With what undoes the edits of the working tree since then."""
        if (since := self.edits.get("")) and edit:
            return edit._replace(files=since.files | edit.files)
        return edit or since

    def variants(self) -> dict[str, Settings]:
        given = self.whole["variants"].mapping() if "variants" in self.whole else {}
        designed = ablated(self.ablate, given) if self.ablate else {}
        return designed | {label: with_method(node) for label, node in given.items()}

    def overlap(self, one: str, other: str) -> bool:
        """Whether two keys set the same thing. To Hydra, `model` and `model.lr` do not."""
        has_command = "command" in self.whole or "method" not in self.whole
        return one == other if has_command else overlaps(one, other)

    def at_resources(self, error: InputError) -> InputError:
        """`error` with the line of `resources`, unless overrides have their own."""
        has_others = any("resources" in override.value for override in self.overrides)
        place = next(iter(self.resources.values()), None)
        return place.error(str(error)) if place and not has_others else error

    def environment(self) -> dict[str, str]:
        """`env`, with each value as it was typed. An overlay's null removes a variable."""
        return {name: node.text for name, node in self.env.items() if node.value is not None}

    def plain(self) -> dict[str, Any]:
        """The same spec as one file, with nothing left to overlay."""
        parts = {key: node.plain() for key, node in self.whole.items()}
        for key in ("config", "grid", "search", "stages", *_MERGED):
            parts[key] = {name: node.plain() for name, node in getattr(self, key).items()}
        if self.search_config:
            parts["search"]["config"] = {k: node.plain() for k, node in self.search_config.items()}
        parts["overrides"] = [node.plain() for node in self.overrides]
        parts["env"] = self.environment()
        parts["name"] = self.name
        if self.project is not None:
            parts["project"] = {name: node.plain() for name, node in self.project.items()}
        given = {key for key, part in parts.items() if part or key == "project"}
        return {key: parts[key] for key in Overlay.model_fields if key in given}


def read_spec(
    file: str | Path,
    profile: str | None = None,
    sets: Sequence[str] = (),
    check: Callable[[Spec], Any] | None = None,
    source: Edit | None = None,
) -> Spec:
    """If some keys are refused, `check` sees the rest, so that all mistakes are told at once."""
    spec = Spec(Path(file), profile=profile, sets=tuple(sets), source=source)
    try:
        _read(spec)
        if spec.problems and check:
            check(spec)
    except SpecError as error:
        spec.problems += str(error).splitlines()
    if spec.problems:
        raise SpecError(spec.problems)
    return replace(spec, source=None)


def _read(spec: Spec) -> None:
    file, profile, sets = spec.file, spec.profile, spec.sets
    _apply_file(spec, spec.file, ())
    spec.own_layer = spec.cells_layer = spec.layer
    if profile is not None:
        if profile not in spec.profiles:
            hint = nearest(profile, spec.profiles)
            raise SpecError([f"{file}: there is no profile {profile!r}. {hint}"])
        for overlay in spec.profiles[profile]:
            _apply(spec, overlay)
    before = _configs(spec)
    changes, problems = well_shaped(_read_sets(sets), Overlay)
    spec.problems += problems
    _apply(spec, changes)
    spec.name = spec.whole["name"].text.strip() if "name" in spec.whole else spec.file.stem
    if not 0 < len(spec.name.encode()) <= 80:
        raise SpecError([f"{file}: give the sweep a `name:` of 1 to 80 bytes."])
    if profile is not None:
        spec.name += f"-{profile}"
    if "name" not in changes.value and (after := _configs(spec)) != before:
        spec.name += "-" + hashlib.sha256(after.encode()).hexdigest()[:6]


def method_at(node: Node) -> Method:
    if node.text in SEARCH_METHODS and node.text not in installed_methods():
        raise node.error(
            f"method: {node.text}: `method` names what trains, as file.py:function. Values to "
            "cross go under `grid:`, and a sampler in `search.sampler`."
        )
    try:
        return find_method(node.typed(), node.file)
    except InputError as error:
        raise node.error(str(error)) from None


def _apply_file(spec: Spec, file: Path, extended_by: tuple[Path, ...]) -> None:
    theirs = spec.source and spec.source.files.get(as_users(str(file.resolve())))
    if spec.source and theirs and theirs.content is not None:
        given = parse_yaml(theirs.content, f"{spec.source.label}:{file}", file.absolute())
    else:
        given = read_yaml(file)
    root, problems = well_shaped(given, SpecFile)
    spec.problems += problems
    spec.files.append(file.resolve())
    chain = (*extended_by, file.resolve())
    for parent in root.value.get("extends", Node(None)).items():
        path = file.parent / Path(parent.text).expanduser()
        if path.resolve() in chain:
            cycle = " -> ".join(link.name for link in (*chain, path))
            raise parent.error(f"`extends` goes in a circle: {cycle}.")
        if not locate(path).is_file():
            raise parent.error(f"there is no file {path}. `extends` is relative to this file.")
        if len(spec.files) >= MAX_FILES:
            raise parent.error(f"a spec extends at most {MAX_FILES} files.")
        _apply_file(spec, path, chain)
    spec.whole.pop("name", None)  # an inherited name would overwrite the other file's sweep
    _apply(spec, root)


def _apply(spec: Spec, overlay: Node) -> None:
    spec.layer += 1
    parts = overlay.at_layer(spec.layer).mapping()
    for one, other in _RIVALS:
        if all(parts.get(key, Node(None)).value for key in (one, other)):
            raise parts[other].error(f"give `{one}` or `{other}`, not both.")
    if parts.keys() & {"variants", "ablate", "grid", "exclude"}:
        spec.cells_layer = spec.layer
    for key, node in parts.items():
        if key == "config":
            _overlay_config(spec, flatten(node))
        elif key == "grid":
            axes = {} if node.value is None else spec.grid | node.value
            spec.grid = {name: axis for name, axis in axes.items() if axis.value is not None}
        elif key == "overrides":
            blank = {"config": Node({})}
            spec.overrides += [replace(item, value=blank | item.value) for item in node.items()]
        elif key == "search":
            _overlay_search(spec, node)
        elif key in _MERGED:
            setattr(spec, key, {} if node.value is None else getattr(spec, key) | node.value)
        elif key == "stages":
            _overlay_stages(spec, node)
        elif key == "project":
            spec.project = None if node.value is None else (spec.project or {}) | node.value
        elif key in ("extends", "profiles"):
            continue
        elif node.value is None:
            spec.whole.pop(key, None)
        else:
            for rival in (rival for pair in _RIVALS if key in pair for rival in pair):
                spec.whole.pop(rival, None)
            spec.whole[key] = node
    if "profiles" in parts and parts["profiles"].value is None:
        spec.profiles = {}
    for name, profile in parts.get("profiles", Node(None)).mapping().items():
        if profile.value is None:
            spec.profiles.pop(name, None)
        else:
            spec.profiles.setdefault(name, []).append(profile)


def _overlay_config(spec: Spec, settings: Settings) -> None:
    inherited = {key: node for key, node in spec.config.items() if key.startswith("data.")}
    if inherited and "data.format" in settings:
        old = inherited["data.format"].value if "data.format" in inherited else _default(spec)
        if old is not None and old != settings["data.format"].value:
            spec.config = {key: node for key, node in spec.config.items() if key not in inherited}
    spec.config = over(spec.config, settings)


def _default(spec: Spec) -> Any:
    """The `data.format` that the spec's method has when none is set."""
    if "method" not in spec.whole:
        return None
    model = method_at(spec.whole["method"]).config
    if "data" not in model.model_fields:
        return None
    section = getattr(model.model_fields["data"].annotation, "model_fields", {})
    default = section["format"].default if "format" in section else None
    return nest(model, {"data": {}})["data"].get("format", default)


def _overlay_stages(spec: Spec, stages: Node) -> None:
    spec.stages = {} if stages.value is None else dict(spec.stages)
    for name, stage in stages.mapping().items():
        if stage.value is None:
            spec.stages.pop(name, None)
        else:
            earlier = spec.stages.get(name, stage)
            spec.stages[name] = replace(earlier, value=earlier.value | stage.value)


def _overlay_search(spec: Spec, search: Node) -> None:
    if search.value is None:
        spec.search, spec.search_config = {}, {}
        for overlays in spec.profiles.values():
            overlays[:] = [
                replace(node, value={k: v for k, v in node.value.items() if k != "search"})
                for node in overlays
            ]
    sizes = [k for k in ("trials", "budget") if search.mapping().get(k, Node(None)).value]
    if sizes[1:]:
        raise search.value["budget"].error("give search `trials` or `budget`, not both.")
    if sizes:
        spec.search = {k: v for k, v in spec.search.items() if k not in ("trials", "budget")}
    for key, node in search.mapping().items():
        if key != "config":
            spec.search[key] = node
        else:
            spec.search_config = (
                {} if node.value is None else over(spec.search_config, flatten(node))
            )


def _read_sets(sets: Sequence[str]) -> Node:
    root = Node({}, place="--set")
    for text in sets:
        key, equals, value = text.partition("=")
        place = f"--set {text}"
        if not equals or not key.strip():
            raise SpecError([f"{place}: write KEY=VALUE, such as config.epochs=20."])
        if key.startswith(("+", "~")):
            raise SpecError([f"{place}: leave out the {key[0]}. Setting null removes an axis."])
        path = key.strip().split(".", 1)
        if path[0] in ("search", "variants", "stages", "declare", "report") and len(path) > 1:
            path[1:] = path[1].split(".", 1)
        into = root
        for part in path[:-1]:
            if not isinstance(into.value.get(part, Node(None)).value, dict):
                into.value[part] = Node({}, place=place)
            into = into.value[part]
        into.value[path[-1]] = parse_yaml(value, place)
    return root


def changed_configs(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """The keys that give two plain specs' trials other configs."""
    then, now = _config_parts(old), _config_parts(to_jsonable_python(new, inf_nan_mode="constants"))
    return [key for key in then | now if _text(then.get(key)) != _text(now.get(key))]


def _configs(spec: Spec) -> str:
    return _text(list(_config_parts(spec.plain()).values()))


def _config_parts(plain: Mapping[str, Any]) -> dict[str, Any]:
    """All of a spec that decides its trials' configs."""
    keys = ("method", "config", "variants", "grid", "overrides", "maximize", "minimize")
    parts = {key: plain.get(key) for key in keys}
    parts |= {f"search.{key}": plain.get("search", {}).get(key) for key in ("space", "config")}
    for key in ("tune_on", "mean_over", "objectives"):
        if given := plain.get("search", {}).get(key):
            parts[f"search.{key}"] = given
    optional: tuple[str, ...] = (
        "env",
        "ablate",
        "command",
        "metrics",
        "select",
        "length",
        "starts_at",
    )
    optional += ("code", "python", "stages", "base_config", "constants")
    return parts | {key: plain[key] for key in optional if key in plain}


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True)
