"""The commands, files and specs that the docs name, and their links."""

import re
from importlib.util import find_spec

import pytest

from engine.spec.schema import SpecFile
from engine.spec.shape import well_shaped
from engine.spec.source import parse_yaml
from tests.commands import COMMANDS, flags_of
from tests.conftest import ROOT
from tests.install.manual import PAGES, blocks, name_of

each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


@each_page
def test_commands_files_and_links_exist(page):
    text = page.read_text()
    for command in re.findall(r"(?m)(?:^(?:\$ )?|`)engine ([a-z][^`\n#]*)", text):
        words = command.split()
        verb = next((v for n in (3, 2, 1) if (v := tuple(words[:n])) in COMMANDS), None)
        assert verb or words[0] in ("itself", "installed"), command
        flags = {word.partition("=")[0] for word in words if word.startswith("-")}
        assert flags <= {"--help", *flags_of(verb)} if verb else not flags, command
    folders = "ablations|benchmarks|clusters|engine|examples|search_spaces|tests"
    for path in re.findall(rf"(?<![\w/~.-])((?:{folders})/[\w/]+\.\w+)", text):
        assert (ROOT / path).exists(), path
    for module in re.findall(r"(?:-m |`)(benchmarks(?:\.[a-z_]\w*)+)", text):
        assert find_spec(module), module
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        titles = re.findall(r"(?m)^#+ (.*)", linked.read_text()) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
        assert not anchor or anchor in slugs, f"{target}#{anchor}"


def test_specs_are_well_shaped():
    specs = {file.name: file.read_text() for file in ROOT.glob("examples/*/*.yaml")}
    for page in PAGES:
        specs |= {f"{page} {n}": text for n, (_, text) in enumerate(blocks(page, "yaml"))}
    for name, text in specs.items():
        root = parse_yaml(text, name)
        assert {"metadata", "provider"} & {*root.value} or well_shaped(root, SpecFile)[1] == []


def test_code_names_only_pages_that_exist():
    files = ["cluster.yaml", "Makefile", "ablations/*", "clusters/*", "benchmarks/**/*.py"]
    for file in (file for pattern in (*files, "engine/**/*.py") for file in ROOT.glob(pattern)):
        for page in re.findall(r"docs/[\w/-]+\.md", file.read_text(encoding="utf-8")):
            assert (ROOT / page).exists(), f"{file}: {page}"
