"""Programs that tests use, and that the scripts in .ci install."""

import shutil
import subprocess

import pytest


def needs(*programs):
    absent = [program for program in programs if not shutil.which(program)]
    reason = f"{', '.join(absent)} is not installed; the scripts in .ci install it"
    return pytest.mark.skipif(bool(absent), reason=reason)


def typeset(folder, source):
    """The text of the PDF that pdflatex makes of `source`, which must fit its pages."""
    (folder / "main.tex").write_text(source)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "main.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout and "too large" not in done.stdout, done.stdout
    return subprocess.check_output(["pdftotext", "-layout", "main.pdf", "-"], cwd=folder, text=True)
