"""Working images: the small, uniform arrays that fragments are cut from and matched in."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image
lazy from scipy.ndimage import gaussian_filter

from distfrag.images import geometry
from distfrag.images.backdrop import FrameBy, find_object
from distfrag.images.channels import BRIGHTNESS, FINE, Shrunk, channels, shrink
from distfrag.images.files.crop import Crop
from distfrag.images.files.decode import decode_each, from_memory
from distfrag.images.files.depth import Samples
from distfrag.images.files.intensity import IntensityRange
from distfrag.images.files.stored import Channel
from distfrag.images.relighting import relit
from distfrag.images.sources.entries import Box
from distfrag.settings import NEAR

#: So many warped copies stand in for other photographs of a class that has only one.
COPIES = 8
#: The deviation of the entries of their matrices: for photographs, and for line drawings.
_WARP, _DRAWING_WARP = 0.05, 0.11

#: `--crop auto` keeps this many pixels of a large picture, since its object may be a small part.
_SIDE_TO_SEARCH = 1024

#: A file, a Pillow image, or an array of shape (y, x) or (y, x, colour).
ImageLike = str | PathLike[str] | Image.Image | NDArray[Any]


class Cut(NamedTuple):
    """The part of an image that is recognised."""

    picture: Image.Image  # `L` or `RGB`, perhaps reduced
    box: Box  # in the upright image's own pixels
    size: float  # the box's mean side, in those pixels or as a share of the image


@dataclass(frozen=True)
class Framing:
    """How an image becomes a working image."""

    crop: Box | Literal["auto"]  # for images without a box of their own; empty for none
    height: int
    width: int
    channels: tuple[str, ...]
    boxed: bool = False  # whether training images had boxes of their own
    # The defaults below are what a saved model without these fields was trained with.
    crop_size: tuple[int, int] | None = None  # of the images that `crop` is for; None for any
    intensity_range: IntensityRange = "depth"  # of images with more than 8 bits
    channel: Channel = (1,)  # of images with several
    search: str = NEAR  # how far fragments are sought
    backdrop: bool = False  # whether it is plain, so that fragments are cut from objects alone
    frame_by: FrameBy = "extent"  # what `auto` frames an object by
    blur: float = 0  # in working pixels
    relative_size: bool = False  # whether a found object is measured against its image
    reason: str = field(default="", repr=False, compare=False)  # what was chosen, and why

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        """Rebuild a framing from its fields as JSON holds them."""
        values: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in saved.items()
        }
        return cls(**values)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The `(channel, y, x)` sizes of a working image."""
        return len(self.channels), self.height, self.width

    def cut(self, image: ImageLike | Samples, box: Box = ()) -> Cut:
        """Take the part of an image that is recognised, in 8 bits.

        Parameters
        ----------
        image
            A file, a Pillow image, or an array of shape (y, x) or (y, x, channel).
        box
            The image's own box, which replaces the crop. `auto` looks for the object inside it.

        Returns
        -------
        Cut
            The picture, and where it lies in the upright image.
        """
        (cut,) = self.cut_each(image, [box])
        return cut

    def cut_each(self, image: ImageLike | Samples, boxes: Sequence[Box]) -> Iterator[Cut]:
        """Do as `cut` for several boxes of one image, without decoding it for each."""
        parts = [box or fixed_crop(self.crop, self.crop_size) for box in boxes]
        reading: Any = {"intensity_range": self.intensity_range, "channel": self.channel}
        if isinstance(image, str | PathLike):
            side = _SIDE_TO_SEARCH if self.crop == "auto" else 2 * max(self.shape)
            return starmap(self._framed, decode_each(Path(image), parts, side, **reading))
        return (self._framed(*from_memory(image, part, **reading)) for part in parts)

    def _framed(self, picture: Image.Image, box: Box) -> Cut:
        size = _side(box)
        if self.crop != "auto":
            return Cut(picture, box, size)
        square, found = find_object(picture, self.frame_by)
        scale = (box[2] - box[0]) / picture.width
        frame = tuple(box[side % 2] + round(edge * scale) for side, edge in enumerate(found))
        return Cut(square, frame, _side(frame) / (size if self.relative_size else 1))

    def shrink(self, cut: Cut) -> Shrunk:
        """Resize a cut picture."""
        small = shrink(cut.picture, self.channels, self.height, self.width)
        if self.blur:
            small = small._replace(grey=gaussian_filter(small.grey, self.blur, mode="nearest"))
        return small._replace(size=cut.size)

    def working(self, pictures: Sequence[Shrunk]) -> NDArray[np.uint8]:
        """Compute the channels of resized pictures. Many at once are quicker, and free the GIL."""
        return channels(pictures, self.channels)

    def locate(self, points: ArrayLike, frame: Sequence[int]) -> NDArray[np.int64]:
        """Carry boxes or points from a working image to the image that was cut at `frame`."""
        carried = geometry.onto((self.width, self.height), frame)(np.reshape(points, (-1, 2)))
        return np.asarray(np.rint(carried).reshape(np.shape(points)), np.int64)


def _side(box: Box) -> float:
    return math.sqrt((box[2] - box[0]) * (box[3] - box[1]))


def is_one_image(given: object) -> bool:
    """Tell an image from a collection of them. No stack of images is four pixels wide."""
    if isinstance(given, np.ndarray):
        return given.dtype.kind not in "OUT" and (
            given.ndim < 3 or (given.ndim == 3 and given.shape[2] <= 4)
        )
    return isinstance(given, str | PathLike | Image.Image)


def fixed_crop(crop: Box | str | None, size: tuple[int, int] | None) -> Box | Crop:
    """Give what a crop setting cuts from images, which is everything unless it is four numbers."""
    if not isinstance(crop, tuple):
        return ()
    return Crop(crop, size) if crop else ()


def warped_copies(cut: Cut, framing: Framing) -> list[Cut]:
    """Make `COPIES` copies of a cut picture, each a little turned, stretched and sheared.

    They come in opposite pairs. Each is also shifted by a working pixel, which falls between the
    steps of a search. Photographs of upright things are also relit, unless brightness is evidence.
    """
    size = np.array([2 * framing.width, 2 * framing.height])
    picture = cut.picture.resize(tuple(size.tolist()), Image.Resampling.LANCZOS)
    planes = np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1)
    # Stretch across, stretch down, turn and shear: four directions of unit deviation an entry.
    changes = np.array([[2, 0, 0, 0], [0, 0, 0, 2], [0, -1.4, 1.4, 0], [0, 1.4, 1.4, 0]])
    changes = changes.reshape(-1, 2, 2) * (_DRAWING_WARP if framing.blur else _WARP)
    lighting_free = FINE in framing.channels and BRIGHTNESS not in framing.channels
    relight, copies = lighting_free and framing.search == NEAR and not framing.blur, []
    for index, change in enumerate([*changes, *-changes]):
        origin = geometry.about((size - 1) / 2, np.eye(2) + change)
        origin += geometry.affine(translation=(2 * (index % 2), 2 * (index // 2 % 2)))
        levels = geometry.warp(planes, origin, order=1)
        warped = np.rint(relit(levels, index) if relight else levels).astype(np.uint8)
        copies.append(
            cut._replace(picture=Image.merge(picture.mode, [*map(Image.fromarray, warped)]))
        )
    return copies
