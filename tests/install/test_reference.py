"""The reference pages, which are made from the code."""

import re
from functools import cache

import pytest

import engine
from docs.reference.generator import PAGES
from docs.reference.generator.markdown import COMMAND, UNDESCRIBED
from engine.spec.schema import SpecFile
from engine.spec.settings import fields_of
from engine.spec.shape import well_shaped
from engine.spec.source import parse_yaml
from tests.commands import COMMANDS
from tests.conftest import ROOT

each_page = pytest.mark.parametrize("name", PAGES)


@cache
def made(name):
    return PAGES[name]()


def headings(name):
    return set(re.findall(r"(?m)^##+ (.*)", made(name)))


@each_page
def test_a_page_is_up_to_date(name):
    is_current = (ROOT / "docs/reference" / name).read_text(encoding="utf-8") == made(name)
    assert is_current, f"{name} is out of date. Run: {COMMAND}"


@each_page
def test_everything_has_a_description(name):
    assert re.findall(rf"{UNDESCRIBED} `(.*?)`", made(name)) == []


def test_nothing_public_is_left_out():
    assert {k for k in fields_of(SpecFile) if k.count(".") < 2} <= headings("spec.md")
    assert {" ".join(["engine", *words]) for words in COMMANDS if words} <= headings("commands.md")
    assert {*engine.__all__, "Run.seed", "Config.version", "Trial.curve"} <= headings("python.md")


@each_page
def test_examples_are_well_shaped(name):
    examples = re.findall(r"(?ms)^```yaml\n(.*?)^```", made(name))
    assert examples or name != "spec.md"
    for text in examples:
        assert well_shaped(parse_yaml(text, name), SpecFile)[1] == []


def test_a_mistake_quotes_only_the_summary_of_its_key():
    (problem, *_) = well_shaped(parse_yaml("select: best", "spec.yaml"), SpecFile)[1]
    summary, _, rest = SpecFile.model_fields["select"].description.partition("\n\n")
    assert rest
    assert problem.endswith(" ".join(summary.split()))
