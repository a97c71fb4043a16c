"""The framing that the settings and the training images' headers call for."""

import heapq
import statistics
from collections.abc import Sequence
from itertools import accumulate

from distfrag.errors import InputError
from distfrag.images import channels
from distfrag.images.files.decode import common_range
from distfrag.images.files.intensity import IntensityRange
from distfrag.images.sources.entries import Entry
from distfrag.images.working import Framing
from distfrag.settings import LARGEST_SIDE, Settings

#: The intensity range is measured on at most so many training images, and pixels in all.
_RANGE_IMAGES, _RANGE_PIXELS = 256, 2**25


def framing_for(training: Sequence[Entry], settings: Settings) -> Framing:
    """Decide from the training images how any image becomes a working image.

    Parameters
    ----------
    training
        Surveyed images. If they have more than 8 bits, a bounded sample of them is decoded.
    settings
        Unless they set a height, it follows the median training image's shape.

    Returns
    -------
    Framing
        With the size of image that the crop is for, and one intensity range for deep images.
    """
    aspect = statistics.median((e.box[3] - e.box[1]) / (e.box[2] - e.box[0]) for e in training)
    height = settings.height or round(settings.width * (1 if settings.crop == "auto" else aspect))
    size = f"At --width {settings.width}, the working images would be {height} pixels high"
    if height > LARGEST_SIDE:
        raise InputError(f"{size}; the limit is {LARGEST_SIDE}. Use a smaller --width or a --crop.")
    if min(height, settings.width) < min(settings.sizes):
        raise InputError(
            f"{size}, too small for a fragment of {min(settings.sizes)}. Use a larger --width."
        )
    return Framing(
        settings.crop or (),
        height,
        settings.width,
        (channels.GREY,) if settings.preset == "paper" else channels.CHANNELS,
        crop_size=training[0].crop_size,
        intensity_range=_intensity_range(training, settings),
        channel=settings.channel,
        frame_by="centroid",
        relative_size=len({entry.area for entry in training}) == 1,
    )


def _intensity_range(training: Sequence[Entry], settings: Settings) -> IntensityRange:
    deep = [entry for entry in training if entry.deep]
    drawn = heapq.nsmallest(_RANGE_IMAGES, deep, key=lambda entry: entry.lot(0))
    within = sum(total <= _RANGE_PIXELS for total in accumulate(entry.pixels for entry in drawn))
    sample = drawn[: max(1, within)]
    images = [entry.picture or entry.file for entry in sample]
    return common_range(images, [entry.box for entry in sample], channel=settings.channel)
