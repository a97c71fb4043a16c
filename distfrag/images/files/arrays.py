"""Take images that are in memory, as arrays or Pillow images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from distfrag.errors import InputError
from distfrag.images.files.depth import Pixels, Samples
from distfrag.images.files.limits import allowing
from distfrag.images.files.pillow import upright
from distfrag.images.files.stored import Channel, chosen_planes, explained

#: No image has more channels; an array with a longer last axis is more likely a stack of images.
_MOST_CHANNELS = 512


def pixels_of(image: Pixels | ArrayLike, channel: Channel = ()) -> Pixels:
    """Check an image, turn it upright and choose its channels, without scaling it."""
    if isinstance(image, Samples):
        return image
    if isinstance(image, Image.Image):
        with explained(), allowing(image.width * image.height):
            picture = upright(image)
        if isinstance(picture, Image.Image):
            # Without its EXIF, which would turn it again.
            picture = picture.copy() if picture is image else picture
            picture.info = {k: value for k, value in picture.info.items() if k == "transparency"}
        return picture
    values = np.asarray(image)
    if values.ndim not in (2, 3) or not values.size or values[0, 0].size > _MOST_CHANNELS:
        raise InputError(
            f"An image has the shape (height, width) or (height, width, 3), not {values.shape}."
        )
    if values.dtype.kind not in "buif" or not np.isfinite(values).all():
        raise InputError("An image must hold real numbers, without NaN or infinity.")
    if values.shape[2:] in ((), (1,), (3,), (4,)):
        return Samples.of(values)
    if not channel:
        raise InputError(
            f"An image has the shape (height, width) or (height, width, 3), not {values.shape}. "
            "If its last axis is channels, choose among them with the setting `channel`."
        )
    return composite([values[..., index] for index in chosen_planes(channel, values.shape[2])])


def composite(planes: Sequence[NDArray[Any]]) -> Samples:
    """Take one plane as grey, or two or three as red, green and blue."""
    if len(planes) == 1:
        return Samples(planes[0])
    # A second channel fills blue too, since a blank one would stretch the intensity range.
    return Samples(np.dstack([*planes, planes[-1]][:3]))
