"""Writes the reference pages from the code: `python docs/reference/make.py`."""

import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent

if __name__ == "__main__":
    sys.path.insert(0, str(FOLDER.parents[1]))  # this checkout's engine, whichever is installed
    from docs.reference.generator import PAGES

    for name, page in PAGES.items():
        (FOLDER / name).write_text(page(), encoding="utf-8")
