"""An open image file, whichever library reads it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from PIL import Image

from distfrag.errors import InputError
from distfrag.images.files.depth import Pixels
from distfrag.images.files.limits import MOST_PIXELS

#: The channels or pages to read of an image that has several, counted from 1: one as grey, or up
#: to three as red, green and blue. If there are none, such an image is refused.
type Channel = tuple[int, ...]

TOO_LARGE = f"it has more than the limit of {MOST_PIXELS // 10**6} megapixels"

_Turn = Image.Transpose
#: What makes an image upright, by its EXIF orientation.
UPRIGHT = {
    2: _Turn.FLIP_LEFT_RIGHT,
    3: _Turn.ROTATE_180,
    4: _Turn.FLIP_TOP_BOTTOM,
    5: _Turn.TRANSPOSE,
    6: _Turn.ROTATE_270,
    7: _Turn.TRANSVERSE,
    8: _Turn.ROTATE_90,
}
_SIDEWAYS = (_Turn.TRANSPOSE, _Turn.ROTATE_270, _Turn.TRANSVERSE, _Turn.ROTATE_90)


class BadImageError(InputError):
    """A file is missing, damaged, too large or not an image."""


class Stored(NamedTuple):
    """An image of which only the header is read."""

    size: tuple[int, int]  # width and height, upright
    coloured: bool
    deep: bool  # whether its values need scaling to 8 bits
    read: Callable[[], Pixels]  # decodes it, upright
    held: int  # pixels in memory meanwhile, at four bytes each
    planes: int = 1  # channels or pages to choose from
    scale: float = 1  # of what `read` gives, where the decoder can reduce it


def upright_size(size: tuple[int, int], turn: Image.Transpose | None) -> tuple[int, int]:
    """Give the width and height after a turn."""
    return (size[1], size[0]) if turn in _SIDEWAYS else size


def chosen_planes(channel: Channel, count: int, kind: str = "channels") -> Sequence[int]:
    """Give the indices to read of an image's `count` channels or pages."""
    if count == 1:
        return [0]
    if not channel:
        raise InputError(
            f"it has {count} {kind}. Choose one with --channel N, from 1 to {count}, "
            "or up to three as red, green and blue, such as --channel 1,2"
        )
    if max(channel) > count:
        raise InputError(f"it has {count} {kind}, so --channel cannot be {max(channel)}")
    return [number - 1 for number in channel]


@contextmanager
def explained() -> Iterator[None]:
    """Turn a decoder's failure into a `BadImageError`."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        raise BadImageError(TOO_LARGE) from None
    except Exception as error:  # decoders raise many kinds on damaged files
        reason = f"it is damaged ({str(error).strip() or 'or closed before it was read'})"
        raise BadImageError(getattr(error, "strerror", None) or reason) from None
