"""The commands and specs that the docs show."""

import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import pytest

from engine.api.starter import init
from engine.spec.schema import SpecFile, well_shaped
from engine.spec.source import parse_yaml
from tests.commands import COMMANDS, flags_of
from tests.conftest import ROOT
from tests.driver import plan_of

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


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
    for module in re.findall(r"-m (benchmarks(?:\.\w+)+)", text):
        assert find_spec(module), module
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        titles = re.findall(r"(?m)^#+ (.*)", linked.read_text()) if anchor else []
        slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
        assert not anchor or anchor in slugs, f"{target}#{anchor}"


@each_page
def test_specs_are_well_shaped(page):
    for text in blocks(page, "yaml"):
        root = parse_yaml(text, page.name)
        assert {"metadata", "provider"} & {*root.value} or well_shaped(root, SpecFile)[1] == []


def test_the_guides_spec_plans(project):
    spec = project.write("teachers.yaml", blocks(ROOT / "docs/specs.md", "yaml")[0])
    assert len(plan_of(spec, profile="quick").cells) == 10


@pytest.mark.slow
@pytest.mark.parametrize("name", ["reports", "revisiting", "running", "searching", "your-method"])
def test_a_guides_commands_run(project, name):
    """These guides keep `sh` blocks for what needs no data and no cluster."""
    init(Path())
    lines = [line for text in blocks(ROOT / f"docs/{name}.md", "sh") for line in text.splitlines()]
    assert lines
    for line in lines:
        program, *words = shlex.split(line, comments=True)
        assert program == "engine"
        if words[0] == "sweep" and "--debug" not in words:
            words.append("--inline")
            if "demo" in words:  # test_shipped.py trains these demos at their full length
                words += ["--set", "config.epochs=2", "--set", f"name={Path(words[1]).stem}"]
        done = project.invoke(*words)
        if "nothing retrained" in line:
            assert "\n0 trained" in done.stderr
