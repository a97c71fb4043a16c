"""A photo at many scales and angles, in which a window of one size meets a subject of any."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
lazy from skimage.transform import AffineTransform

from distfrag.images import geometry
from distfrag.images.boxes import Boxes, around, sides
from distfrag.images.channels import CHANNELS, COLOUR, Shrunk, channels
from distfrag.images.files.decode import decode, from_memory
from distfrag.images.files.depth import Samples
from distfrag.images.files.stored import Channel
from distfrag.images.lanczos import resize
from distfrag.images.sources.entries import Box
from distfrag.images.working import ImageLike

Rows = NDArray[np.intp]

#: A subject is found in grey, since its kinds and their lighting differ most in colour.
NAMES = tuple(name for name in CHANNELS if name != COLOUR)
#: The ratio of neighbouring scales.
SCALE_STEP = 1.14
#: No level has more pixels than about this.
MOST_LEVEL_PIXELS = 2**22
#: A window may overhang the photo by this share of its side, as subjects do.
_OVERHANG = 0.2
#: Windows lie on the channels' blocks.
_STRIDE = 2
#: A file is decoded to at least this side, which costs no more than less, and holds most subjects
#: in enough detail to recognise them.
_SIDE = 640
_AVERAGE = Image.Resampling.BOX


def read_whole(
    image: ImageLike | Samples, pixels: int, channel: Channel
) -> tuple[Image.Image, Box]:
    """Give a picture of at least so many pixels, if the image has them, and the image's own box."""
    if isinstance(image, str | PathLike):
        return decode(Path(image), (), max(math.isqrt(pixels), _SIDE), channel=channel)
    return from_memory(image, (), channel=channel)


class Photo(NamedTuple):
    """An image in grey, or a part of one."""

    picture: Image.Image  # perhaps reduced
    box: Boxes  # (4,): what it shows of the upright image

    @classmethod
    def read(cls, image: ImageLike | Samples, pixels: int, channel: Channel = ()) -> Self:
        """Read a file or an image in memory. A large one is reduced, to at least so many pixels."""
        return cls.of(*read_whole(image, pixels, channel), pixels)

    @classmethod
    def of(cls, picture: Image.Image, box: Box, pixels: int) -> Self:
        """Do the same for the result of `read_whole`."""
        factor = max(1, math.isqrt(picture.width * picture.height // pixels))
        return cls(picture.convert("L").reduce(factor), np.array(box, np.float64))

    def part(self, box: Boxes) -> Photo:
        """Cut out what it has of a box."""
        onto = geometry.onto(self.picture.size, self.box)
        corners = np.rint(onto.inverse(box.reshape(2, 2))).clip(0, self.picture.size)
        return Photo(self.picture.crop(corners.ravel().tolist()), onto(corners).ravel())


class Level(NamedTuple):
    """A photo at one scale and angle."""

    pixels: NDArray[np.uint8]  # (channel, y, x)
    origin: NDArray[np.float64]  # the matrix that maps its points onto the photo
    turn: int  # the photo is turned anticlockwise by so many steps


@dataclass(frozen=True)
class Pyramid:
    """Some levels, whose windows are numbered by level, row and column."""

    levels: list[Level]
    window: tuple[int, int]  # height and width

    @cached_property
    def _grids(self) -> NDArray[np.int64]:
        shapes = np.array([level.pixels.shape[1:] for level in self.levels]).reshape(-1, 2)
        return np.asarray((shapes - self.window) // _STRIDE + 1)

    def __len__(self) -> int:
        return int(self._grids.prod(axis=1).sum())

    def _places(self, rows: Rows) -> tuple[Rows, Rows, Rows]:
        sizes = self._grids.prod(axis=1)
        level = np.searchsorted(sizes.cumsum(), rows, side="right")
        y, x = np.divmod(rows - (sizes.cumsum() - sizes)[level], self._grids[level, 1])
        return level, _STRIDE * y, _STRIDE * x

    def cut(self, rows: Rows) -> NDArray[np.uint8]:
        """Give some windows as working images."""
        height, width = self.window
        pixels = np.empty((len(rows), len(NAMES), height, width), np.uint8)
        for out, level, top, left in zip(pixels, *self._places(rows), strict=True):
            out[...] = self.levels[level].pixels[:, top : top + height, left : left + width]
        return pixels

    def turns(self, rows: Rows) -> Rows:
        """Give the turn of some windows."""
        return np.array([level.turn for level in self.levels], np.intp)[self._places(rows)[0]]

    def boxes(self, rows: Rows, extents: NDArray[np.floating]) -> Boxes:
        """Give upright boxes in the photo, around the centres of some windows.

        `extents[turn]` holds their width and height, in a level's pixels.
        """
        level, top, left = self._places(rows)
        origins = np.array([each.origin for each in self.levels]).reshape(-1, 3, 3)
        points = np.stack([left + self.window[1] / 2, top + self.window[0] / 2, np.ones(len(rows))])
        centres = np.einsum("wij,jw->wi", origins[level, :2], points)
        scales = np.sqrt(np.linalg.det(origins))[level, np.newaxis]
        return around(centres, extents[self.turns(rows)] * scales)


def levels(
    photo: Photo, window: tuple[int, int], scales: tuple[float, float], turns: int = 1
) -> Iterator[Level]:
    """Resample a photo, and compute its channels.

    Parameters
    ----------
    photo
        Beyond its edges, its edge pixels are repeated.
    window
        The height and width of a window. Levels that cannot hold one are left out.
    scales
        The least and the greatest ratio of a level's size to the photo's. If these allow it, one
        level has just the area of a window.
    turns
        1, or a multiple of 4.
    """
    margin = np.array([_STRIDE * round(_OVERHANG * side / _STRIDE) for side in window[::-1]])
    size, picture = sides(photo.box), photo.picture
    fitting = math.sqrt(math.prod(window) / size.prod())
    needed = (window[::-1] - 2 * margin) / size
    if turns > 1:
        margin, needed = (
            np.full(2, margin.max()),
            np.array([(max(window) - 2 * margin.max()) / size.max()]),
        )
    least = max(scales[0], *needed)
    lowest, highest = np.log([least / fitting, scales[1] / fitting]) / math.log(SCALE_STEP)
    for step in range(math.floor(highest), math.ceil(lowest) - 1, -1):
        width, height = np.ceil(size * fitting * SCALE_STEP**step - 1e-6).astype(int).tolist()
        while picture.width >= 3 * width and picture.height >= 3 * height:  # to save time
            picture = picture.resize(np.floor_divide(picture.size, 2).tolist(), _AVERAGE)
        grey = resize(np.asarray(picture), height, width)
        for turn in range(max(turns // 4, 1)):
            canvas, origin = _canvas(grey, margin, turn * 360 / turns)
            origin = geometry.onto((width, height), photo.box).params @ origin
            pixels = channels([Shrunk(canvas, None)], NAMES)[0]
            for quarters in range(min(turns, 4)):  # exact, as the mosaics lie by direction
                if np.all(np.greater_equal(pixels.shape[1:], window)):
                    yield Level(pixels, origin, turn + quarters * turns // 4)
                origin = origin @ [[0, -1, pixels.shape[2]], [1, 0, 0], [0, 0, 1]]
                pixels = np.rot90(pixels, axes=(1, 2))


def _canvas(
    grey: NDArray[np.float32], margin: NDArray[np.int64], degrees: float
) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """Turn a picture anticlockwise inside a margin. Also give the matrix that leads back."""
    size = np.array(grey.shape[::-1])
    if not degrees:
        padded = np.pad(grey, np.stack([margin, margin + size % _STRIDE], axis=1)[::-1], "edge")
        return padded, geometry.affine(translation=-margin).params
    turn = geometry.turn((0, 0), degrees)
    outer = np.maximum(np.abs(turn.params[:2, :2]) @ size, size.min() + 2 * margin)
    outer = _STRIDE * np.ceil(outer / _STRIDE).astype(int)

    def origin(centre: float) -> AffineTransform:
        there, back = -outer / 2 + centre, size / 2 - centre
        return geometry.affine(rotation=turn.rotation, translation=turn(there)[0] + back)

    # Warping counts from the centre of a pixel, and boxes from its corner.
    return geometry.warp(grey, origin(0.5), order=1, shape=outer[::-1].tolist()), origin(0).params
