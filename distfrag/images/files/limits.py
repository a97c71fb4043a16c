"""How large an image may be, and how many pixels a process decodes at once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

from PIL import Image

#: Twice the largest phone photographs. Pillow's own limit is lower than those.
MOST_PIXELS = 400_000_000
#: The pixels that a process's threads may be decoding at once, unless one image has more.
PIXELS_AT_ONCE = 2**28
#: A picture with more pixels is reduced before it is used.
LARGE = 2**22
#: Pictures are converted so many pixels at a time, so that no second whole copy is made.
BAND_PIXELS = 2**20


class _Override:
    """Changes one of Pillow's global settings, until the last thread that needs it is done."""

    def __init__(self, get: Callable[[], Any], put: Callable[[Any], None], value: Any) -> None:
        self._get, self._put, self._value = get, put, value
        self._lock = threading.Lock()
        self._users = 0
        self._own = None  # the host program's value, while it is overridden

    def usual(self) -> Any:
        """Give the host program's value."""
        with self._lock:
            return self._own if self._users else self._get()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._own = self._get()
                self._put(self._value)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users and self._get() == self._value:
                self._put(self._own)


# Pillow's AVIF reader allows half of the limit.
_higher_limit = _Override(
    partial(getattr, Image, "MAX_IMAGE_PIXELS"),
    partial(setattr, Image, "MAX_IMAGE_PIXELS"),
    2 * MOST_PIXELS,
)
# glibc keeps freed blocks of under 32 MB for their thread, so each would retain a whole photo.
_larger_blocks = _Override(Image.core.get_block_size, Image.core.set_block_size, 2**26)  # type: ignore[attr-defined]


def allowing(pixels: int) -> AbstractContextManager[None]:
    """Let Pillow work on an image of so many pixels.

    Pillow has one limit for the whole process. It is raised only if it is in this image's way, and
    only for the block.
    """
    limit = _higher_limit.usual()
    return _higher_limit if limit is not None and 2 * pixels > limit else nullcontext()


_decoding: list[int] = []
_room = threading.Condition()


@contextmanager
def room_for(pixels: int) -> Iterator[None]:
    """Wait until there is memory to decode so many pixels, however many threads are at it."""
    with _room:
        _room.wait_for(lambda: not _decoding or sum(_decoding) + pixels <= PIXELS_AT_ONCE)
        _decoding.append(pixels)
    try:
        with _larger_blocks if pixels > BAND_PIXELS else nullcontext():
            yield
    finally:
        with _room:
            _decoding.remove(pixels)
            _room.notify_all()
