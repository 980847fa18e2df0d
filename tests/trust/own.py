"""Small methods of a user's own, which declare no version."""

import re
import textwrap
from pathlib import Path

from tests.driver import drive

METHOD = """
import os, sys, time
from pathlib import Path
import engine
OUTSIDE = Path(os.environ["TEST_PROJECT"] + "-outside")
{top}
class Config(engine.Config):
    x: float = 0
{config}
def train(config: Config, run):
{body}
"""


def write_method(project, body, config="", top="", spec="", file="m.py"):
    """In `body`, `OUTSIDE` is a folder that is no part of the project."""
    outside(project).mkdir(exist_ok=True)
    body, config = (textwrap.indent(textwrap.dedent(text), "    ") for text in (body, config))
    project.write(file, METHOD.format(top=textwrap.dedent(top), config=config, body=body))
    project.write("spec.yaml", f"method: {file}:train\n{textwrap.dedent(spec)}")


def outside(project):
    return project.folder.with_name(f"{project.folder.name}-outside")


def scores(metric="v", **options):
    """Of every cell and seed, in order."""
    return flat(drive("spec.yaml", **options), metric)


def flat(driven, metric="v"):
    failures = driven.snapshot.failures.values()
    assert not failures, [f"{cause.reason} {cause.traceback}" for cause in failures]
    return [value for values in driven.values(metric).values() for value in values]


def said(project, *words, **options):
    """All that `engine sweep` prints, as one line."""
    done = project.invoke("sweep", "spec.yaml", "--inline", *words, **options)
    return " ".join((done.stderr + done.stdout).split())


def asked(project, *words, **options):
    """The doubt that stops the sweep, as one line."""
    return said(project, *words, code=2, **options).partition("error: ")[2]


def answer(doubt, key):
    """Pastes the line that `doubt` offers for `key` into the spec."""
    line = next(
        line for line in re.findall(r"project: \{.*?\}(?= +#)", doubt) if f"{key}: " in line
    )
    spec = re.sub(r"(?m)^project:.*", "", Path("spec.yaml").read_text())
    Path("spec.yaml").write_text(f"{spec}\n{line}\n")


def write_command(project, command, script, spec=""):
    """`script` goes in the first file that `command` names."""
    outside(project).mkdir(exist_ok=True)
    project.write(re.search(r"\w+\.(py|sh|mk)", command)[0], script)
    project.write("spec.yaml", f"command: {command}\n{textwrap.dedent(spec)}")
