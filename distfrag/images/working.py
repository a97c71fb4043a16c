"""Working images: the small, uniform arrays that fragments are cut from and matched in."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.images.backdrop import find_object
from distfrag.images.channels import Shrunk, channels, shrink
from distfrag.images.files.crop import Crop
from distfrag.images.files.decode import decode, from_memory
from distfrag.images.files.depth import Samples
from distfrag.images.files.intensity import IntensityRange
from distfrag.images.files.stored import Channel
from distfrag.images.sources.entries import Box

#: `(turn in degrees, zoom, shift down, shift right)` of the copies that stand in for other
#: photographs of a class that has only one. A shift of one working pixel falls between steps.
_WARPS = ((4, 1.0, 1, 0), (-4, 1.0, 0, 1), (0, 1.05, -1, 0), (0, 0.95, 0, -1))
COPIES = len(_WARPS)


#: `--crop auto` keeps this many pixels of a large picture, since its object may be a small part.
_SIDE_TO_SEARCH = 1024

#: A file, a Pillow image, or an array of shape (y, x) or (y, x, colour).
ImageLike = str | PathLike[str] | Image.Image | NDArray[Any]


class Cut(NamedTuple):
    """The part of an image that is recognised."""

    picture: Image.Image  # `L` or `RGB`, perhaps reduced
    box: Box  # in the upright image's own pixels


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
        part, auto = box or fixed_crop(self.crop, self.crop_size), self.crop == "auto"
        reading: Any = {"intensity_range": self.intensity_range, "channel": self.channel}
        if isinstance(image, str | PathLike):
            side = _SIDE_TO_SEARCH if auto else 2 * max(self.shape)
            picture, box = decode(Path(image), part, side, **reading)
        else:
            picture, box = from_memory(image, part, **reading)
        if not auto:
            return Cut(picture, box)
        square, found = find_object(picture)
        scale = (box[2] - box[0]) / picture.width
        return Cut(
            square, tuple(box[side % 2] + round(edge * scale) for side, edge in enumerate(found))
        )

    def shrink(self, picture: Image.Image) -> Shrunk:
        """Resize a cut picture."""
        return shrink(picture, self.channels, self.height, self.width)

    def working(self, pictures: Sequence[Shrunk]) -> NDArray[np.uint8]:
        """Compute the channels of resized pictures. Many at once are quicker, and free the GIL."""
        return channels(pictures, self.channels)

    def locate(self, box: Sequence[float], frame: Sequence[int]) -> Box:
        """Carry `(left, top, right, bottom)` from a working image to the image cut at `frame`."""
        scales = (frame[2] - frame[0]) / self.width, (frame[3] - frame[1]) / self.height
        return tuple(
            int(frame[side % 2] + round(edge * scales[side % 2])) for side, edge in enumerate(box)
        )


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
    return Crop(crop, size) if crop and size else crop


def warped_copies(picture: Image.Image, framing: Framing) -> list[Image.Image]:
    """Make `COPIES` slightly turned, zoomed and shifted copies of a cut picture."""
    from scipy.ndimage import affine_transform

    planes = np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1)
    centre = (np.array(planes.shape[1:]) - 1) / 2
    pixel = np.divide(planes.shape[1:], (framing.height, framing.width))
    copies = []
    for degrees, zoom, *shift in _WARPS:
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        matrix = np.array([[cos, -sin], [sin, cos]]) / zoom
        offset = centre - matrix @ centre - shift * pixel
        warped = (
            affine_transform(plane, matrix, offset, order=1, mode="nearest") for plane in planes
        )
        copies.append(Image.merge(picture.mode, [Image.fromarray(plane) for plane in warped]))
    return copies
