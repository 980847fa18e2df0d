"""Puts the files that `engine init` hands out into the wheel. All else is in pyproject.toml."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

FOLDERS = ("ablations", "clusters", "examples", "search_spaces")
FILES = (
    "cluster.yaml",
    "constraints.txt",
    "pyproject.toml",
    "README.md",
    "SKILL.md",
    "spec.schema.json",
)


class BuildWithStarter(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return
        starter = Path(self.build_lib, "engine", "starter")
        shutil.rmtree(starter, ignore_errors=True)
        for name in FOLDERS:
            shutil.copytree(name, starter / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in FILES:
            shutil.copy(name, starter)


setup(cmdclass={"build_py": BuildWithStarter})
