"""Draw the subjects that were found on their photo."""

import math
from collections.abc import Sequence
from functools import lru_cache

from matplotlib.font_manager import FontProperties, findfont
from PIL import Image, ImageDraw, ImageFont

from distfrag.model.subjects import Subject
from distfrag.report.text import drawable, fonts_for

_COLOUR = "#ffd400"
#: A small photo is enlarged to this width, so that its captions leave room.
_LEAST_WIDTH = 640
_LABEL_LENGTH = 30


def draw(picture: Image.Image, width: int, subjects: Sequence[Subject]) -> Image.Image:
    """Outline and name the subjects in a picture of a photo that has some `width` itself."""
    factor = math.ceil(_LEAST_WIDTH / max(picture.size))
    drawn = picture.convert("RGB").resize((factor * picture.width, factor * picture.height))
    pen = ImageDraw.Draw(drawn)
    size = max(drawn.size) // 48  # of the font
    for subject in reversed(subjects):  # the best on top
        box = [edge * drawn.width / width for edge in subject.box]
        pen.rectangle(box, outline=_COLOUR, width=max(2, size // 6))
        label, file = _in_one_font(subject.label)
        text = f"{label} {subject.probability:.0%}"
        font = ImageFont.truetype(file, size)
        left = max(0, min(box[0], drawn.width - font.getlength(text)))
        corner = left, max(0, box[1] - 1.2 * size)
        pen.rectangle([*corner, left + font.getlength(text), corner[1] + 1.2 * size], _COLOUR)
        pen.text(corner, text, "black", font)
    return drawn


@lru_cache(maxsize=1024)
def _in_one_font(label: str) -> tuple[str, str]:
    family = fonts_for([label])[-1:]
    return drawable(label, family, _LABEL_LENGTH), findfont(FontProperties(family=family))
