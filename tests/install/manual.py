"""The manual's pages, and following one as a reader would.

A block whose first line is a file's name is saved as that file. `sh` blocks are run. `console`
blocks are for what needs a cluster, a download or a browser.
"""

import re
import shlex
import subprocess
from pathlib import Path

from engine.api.starter import init
from tests.conftest import ROOT

FOLLOWED = [ROOT / "README.md", ROOT / "docs/tutorial.md", *sorted(ROOT.glob("docs/guides/*.md"))]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]

_AUTHOR = ("-c", "user.name=reader", "-c", "user.email=reader@example.org")


def name_of(page):
    return str(page.relative_to(ROOT).with_suffix("")).removeprefix("docs/")


def blocks(page, *languages):
    """Each block's language and text, of those languages if any are given."""
    found = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"))
    return [block for block in found if not languages or block[0] in languages]


def file_name(block):
    return (named := re.match(r"# (\S+\.(?:yaml|py))\n", block)) and named[1]


def commands(project, page, *languages):
    """The words of each command in those blocks, once the files before it are saved."""
    init(Path())
    for language, block in blocks(page):
        if name := file_name(block):
            project.write(name, block)
        if language in languages:
            yield from (shlex.split(line, comments=True) for line in block.splitlines())


def follow(project, page):
    """What each `engine` command printed. Sweeps have at most two seeds and two suggestions."""
    done = []
    for program, *words in commands(project, page, "sh"):
        if program != "engine":
            subprocess.run([program, *_AUTHOR * (program == "git"), *words], check=True)
            continue
        if words[0] == "sweep":
            words += ["--inline", "--set=seeds=2"]
            words += ["--set=search.trials=2"] * ("trials:" in Path(words[1]).read_text())
        done.append(project.invoke(*words))
    return done
