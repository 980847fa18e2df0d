"""Installed fonts for the scripts that matplotlib's own font lacks."""

from collections.abc import Iterator
from contextlib import suppress

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

USUAL = "DejaVu Sans"


def fonts_for(text: str) -> tuple[list[str], str]:
    """Families that together show `text`, in order, and the characters that no font has."""
    families, lacking = list[str](), {ord(c) for c in text if c.isprintable()}
    for file in _files():
        with suppress(RuntimeError, OSError):  # a damaged font, or one of bitmaps
            font = FT2Font(file)
            if shown := {code for code in lacking if font.get_char_index(code)}:
                if families:  # matplotlib's list is as old as its first use on this machine
                    font_manager.fontManager.addfont(file)
                families.append(font.family_name)
                lacking -= shown
        if not lacking:
            break
    return families, "".join(map(chr, sorted(lacking)))


def _files() -> Iterator[str]:
    yield font_manager.findfont(USUAL)
    yield from sorted(font_manager.findSystemFonts(), key=lambda file: ("Sans" not in file, file))
