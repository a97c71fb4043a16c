"""Users' text in figures: never read as mathematics, and in a font that has its characters."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache

from matplotlib import font_manager, rc_context
from matplotlib.ft2font import FT2Font

_MAIN_FONT = "DejaVu Sans"

#: Makes a user's text drawable, in at most so many characters.
type Name = Callable[[str, int], str]


@contextmanager
def lettering(texts: Iterable[str], size: float) -> Iterator[Name]:
    """Set figures up for users' texts. A PDF gets TrueType fonts, as publishers ask."""
    families = fonts_for(texts)
    with rc_context(
        {"font.family": families, "font.size": size, "text.parse_math": False, "pdf.fonttype": 42}
    ):
        yield lambda text, width: drawable(text, families, width)


def fonts_for(texts: Iterable[str]) -> list[str]:
    """Name installed font families that between them cover the texts, as far as any do."""
    families = [_MAIN_FONT]
    lacking = {ord(character) for text in texts for character in text}
    lacking -= _characters(font_manager.findfont(_MAIN_FONT))
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: font.name):
        if not lacking:
            break
        if (
            font.style == "normal"
            and not font.name.startswith("Last Resort")
            and lacking & _characters(font.fname)
        ):
            families.append(font.name)
            lacking -= _characters(font.fname)
    return families


def drawable(text: str, families: Iterable[str], width: int) -> str:
    """Keep the end of a long text, and spell as code points what none of the families has."""
    text = text if len(text) <= width else "…" + text[1 - width :]
    known = [
        _characters(font_manager.findfont(font_manager.FontProperties(family=[name])))
        for name in families
    ]
    return "".join(
        c if any(ord(c) in some for some in known) else f"<U+{ord(c):04X}>" for c in text
    )


@cache
def _characters(file: str) -> frozenset[int]:
    return frozenset(FT2Font(file).get_charmap())
