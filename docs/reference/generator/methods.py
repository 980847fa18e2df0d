"""methods.md, from the Configs of the built-in methods."""

import inspect
from collections import defaultdict
from collections.abc import Iterator, Sequence

from docs.reference.generator.markdown import described, document, summary, table
from engine.api.reference import choices_of, keys_of
from engine.method import Method, find_method
from engine.method.find import installed_methods

_ABOUT = """A spec names one of these under `method`, and sets its keys under `config`.
`engine methods NAME` prints one method's keys."""


def page() -> str:
    families = defaultdict(list)
    for method in map(find_method, sorted(installed_methods())):
        if method.is_built_in:
            families[method.module].append(method)
    blocks = [_ABOUT]
    for module in sorted(families, key=lambda module: module.__name__):
        name = module.__name__.rpartition(".")[2]
        blocks += [f"## {name}", summary(inspect.getdoc(module)), *_family(name, families[module])]
    return document("Built-in methods", blocks)


def _family(family: str, methods: Sequence[Method]) -> Iterator[str]:
    yield table(["Method", "Trains", "Objective"], map(_row, methods))
    having = defaultdict(list)
    for method in methods:
        for key, default, field in keys_of(method.config):
            meaning = described(f"{method.name} {key}", field.description)
            if choices := choices_of(field):
                meaning += f" Choices: `{'`, `'.join(choices)}`."
            having[f"`{key}`", f"`{default}`", meaning].append(method.name)
    groups = defaultdict(list)
    for row, names in having.items():
        groups[tuple(names)].append(row)
    every = [method.name for method in methods]
    for some in sorted(groups, key=lambda some: (-len(some), some)):
        yield f"### Keys of {_who(some, every, family)}"
        yield table(["Key", "Default", "Meaning"], groups[some])


def _row(method: Method) -> tuple[str, str, str]:
    trains = described(method.name, summary(inspect.getdoc(method.train)))
    objective = method.config.objective
    return f"`{method.name}`", trains, f"`{objective}`" if objective else ""


def _who(some: Sequence[str], every: Sequence[str], family: str) -> str:
    others = [name for name in every if name not in some]
    if not others:
        return f"every method of {family}"
    return f"all but {others[0]}" if len(others) == 1 else ", ".join(some)
