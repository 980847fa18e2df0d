"""New Python environments whose libraries are links, so that no gigabytes are installed again."""

import subprocess
import sys
import sysconfig
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement


def with_all_they_need(requirements):
    """The installed distributions of these requirements, and of all that those ask for in turn."""
    waiting, seen = [*map(Requirement, requirements)], set()
    while waiting:
        wanted = waiting.pop()
        for extra in {(wanted.name, extra) for extra in ("", *wanted.extras)} - seen:
            seen.add(extra)
            needs = map(Requirement, distribution(wanted.name).requires or ())
            waiting += [r for r in needs if not r.marker or r.marker.evaluate({"extra": extra[1]})]
    return [distribution(name) for name in {name for name, _ in seen}]


def linked_environment(folder, requirements):
    """Makes one in `folder` with only these, and returns its site-packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = next(folder.glob("lib/*/site-packages"))
    tops = {file.parts[0] for one in with_all_they_need(requirements) for file in one.files}
    for name in tops - {"..", "__pycache__"}:
        (packages / name).symlink_to(Path(sysconfig.get_path("purelib"), name))
    return packages
