"""Whether a file has a spec's shape, and what to say where it has not."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from engine.method import nearest
from engine.spec import habits
from engine.spec.ablation import Ablation
from engine.spec.project import ProjectOptions
from engine.spec.resources import Resources
from engine.spec.schema import Overlay
from engine.spec.search import Search
from engine.spec.seeds import AdaptiveSeeds
from engine.spec.source import Node

_HOMES = (
    dict.fromkeys(Search.model_fields.keys() - {"seed"}, "under `search:`")
    | dict.fromkeys(("continues",), "under `length:`")
    | dict.fromkeys(Ablation.model_fields, "under `ablate:`")
    | dict.fromkeys(Resources.model_fields, "under `resources:`")
    | dict.fromkeys(ProjectOptions.model_fields, "under `project:`")
    | dict.fromkeys(("from", "pattern"), "under `metrics:`")
    | dict.fromkeys(Overlay.model_fields, "at the top of the spec")
)


def home_of(key: str) -> str | None:
    """A sentence that says where one of the spec's own keys belongs."""
    return f"It goes {_HOMES[key]}." if key in _HOMES else habits.KEYS.get(key)


def well_shaped(root: Node, model: type[BaseModel]) -> tuple[Node, list[str]]:
    """`root` without its keys that `model` refuses, and why it refuses them."""
    if not isinstance(root.value, dict):
        raise root.error("a spec is a mapping with keys such as `method:` and `config:`.")
    try:
        model.model_validate(root.plain())
    except ValidationError as error:
        faulty = {detail["loc"][0] for detail in error.errors()}
        rest = {key: node for key, node in root.value.items() if key not in faulty}
        return replace(root, value=rest), [_problem(root, model, d) for d in _relevant(error)]
    return root, []


def _relevant(error: ValidationError) -> list[Any]:
    """A mapping under `seeds` was meant as a range, and anything else was not."""
    arm = AdaptiveSeeds.__name__

    def is_meant(detail: Any) -> bool:
        if "seeds" not in detail["loc"][:-1] or "search" in detail["loc"]:
            return True
        is_range = arm in str(detail["loc"])
        return detail["type"] != "model_type" if is_range else not isinstance(detail["input"], dict)

    return list(filter(is_meant, error.errors()))


def _problem(root: Node, model: type[BaseModel], detail: Any) -> str:
    node, path, meaning = root, [], None
    inner: type[BaseModel] | None = model
    for part in detail["loc"]:
        if isinstance(part, int) and isinstance(node.value, list):
            node = node.value[part]
        elif part in node.mapping():
            node = node.value[part]
            path.append(part)
            if inner and (field := inner.model_fields.get(part)):
                meaning = field.description
                model, inner = inner, next(_models(field.annotation), None)
    key = ".".join(path)
    if detail["type"] == "extra_forbidden":
        known = [field.alias or name for name, field in (inner or model).model_fields.items()]
        hint = nearest(path[-1], known)
        if home := habits.sweeper_advice(path[-1], node.plain()) or home_of(path[-1]):
            hint = home
        elif len(path) == 1 and not hint.startswith("Did"):
            hint = f"A method's settings go under `config` (config.{key}). {hint}"
        return node.problem(f"unknown key {key!r}. {hint}")
    if detail["type"] == "missing":
        return node.problem(f"{key} needs `{detail['loc'][-1]}:`.")
    if detail["type"] in ("model_type", "dict_type"):
        cause = "it should be a mapping of `key: value`."
        cause += f" {habits.KEYS[key]}" if key in ("project", "metrics", "config") else ""
    elif meaning and detail["loc"][-1] != path[-1] and not isinstance(detail["loc"][-1], int):
        # pydantic gives one error for each arm of a union, so the key's summary says what is wanted
        cause = " ".join(meaning.partition("\n\n")[0].split())
    else:
        cause = detail["msg"].removeprefix("Value error, ") + "."
    return node.problem(f"{key}: {node.typed() or 'an empty value'} will not do: {cause}")


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)
