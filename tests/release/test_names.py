"""What programs are written against. Names may be added, and never taken away."""

import inspect
import json
from pathlib import Path

import engine
from engine.method import find_method
from engine.method.find import installed_methods
from engine.spec.schema import SpecFile
from engine.spec.settings import fields_of
from engine.tables.formats import FORMATS
from tests.commands import COMMANDS, flags_of

PINNED = Path(__file__).with_name("names.txt")


def python_names():
    for name in engine.__all__:
        value = getattr(engine, name)
        yield f"engine.{name}"
        members = {"": value}
        if inspect.isclass(value):
            own = {*vars(value), *getattr(value, "__annotations__", ())}
            own |= set(vars(engine.Run(0))) if value is engine.Run else set()
            members = {
                f".{m}": getattr(value, m, None) for m in own if not m.startswith(("_", "model_"))
            }
        for suffix, member in members.items():
            yield f"engine.{name}{suffix}"
            if inspect.isfunction(member):
                for place, parameter in enumerate(inspect.signature(member).parameters.values()):
                    position = "" if parameter.kind is parameter.KEYWORD_ONLY else f" at {place}"
                    if parameter.name != "self":
                        yield f"engine.{name}{suffix}({parameter.name}{position})"


def names():
    yield from python_names()
    for words in COMMANDS:
        yield from (" ".join(["engine", *words, flag]).strip() for flag in ["", *flags_of(words)])
    yield from (f"format {name}" for name in FORMATS)
    yield from (f"spec {key}" for key in fields_of(SpecFile))
    for method in installed_methods():
        for key, field in fields_of(find_method(method).config).items():
            is_plain = not isinstance(field.default, engine.Config) and not field.default_factory
            yield f"{method} {key}" + (f" = {json.dumps(field.default)}" if is_plain else "")


def test_no_public_name_or_default_has_gone():
    assert set(PINNED.read_text().splitlines()) - set(names()) == set()


def test_every_public_name_is_pinned():
    assert sorted(set(names()) - set(PINNED.read_text().splitlines())) == []
