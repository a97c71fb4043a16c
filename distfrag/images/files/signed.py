"""Sign the pictures that distfrag writes, so that none is ever taken for one of the user's."""

import io
from contextlib import suppress
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

#: A PNG's `Software`, or a comment in other formats.
SIGNATURE = "Drawn by distfrag"
#: It stands within so many bytes of a file's start.
_WITHIN = 512


def save_signed(picture: Image.Image, file: Path) -> None:
    """Save a picture as PNG or JPEG, by the file's extension."""
    text = PngInfo()
    text.add_text("Software", SIGNATURE)
    if file.suffix.lower() == ".png":
        picture.save(file, pnginfo=text, icc_profile=None)
    else:
        picture.convert("RGB").save(file, comment=SIGNATURE, quality=90)


def write_signed(content: bytes, file: Path) -> None:
    """Write a drawing, given as SVG or PDF for a file of that kind and otherwise as PNG."""
    if file.suffix.lower() in (".svg", ".pdf"):  # a PDF is never taken for an image
        file.write_bytes(content.replace(b"<svg ", f"<!-- {SIGNATURE} -->\n<svg ".encode(), 1))
    else:
        save_signed(Image.open(io.BytesIO(content)), file)


def is_signed(file: Path) -> bool:
    """Say whether a file is a picture of distfrag's own."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                return has_signature(stream.read(_WITHIN))
    return False


def has_signature(start: bytes) -> bool:
    """Say the same of a file that begins with these bytes."""
    return SIGNATURE.encode() in start[:_WITHIN]
