"""A run's images as people should see them: the larger copies, in colour."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.store.run_store import RunStore


def read_pictures(store: RunStore, images: NDArray[np.integer]) -> list[Image.Image]:
    """Read some images as they were cropped, without the source files.

    Parameters
    ----------
    store
        A run whose images are stored.
    images
        Indices into its `images` group.

    Returns
    -------
    list of Image
        At the size of `images/detail`. Each is `RGB`, or `L` if it has no colour or the run is of
        a format that kept none.
    """
    arrays = store.open_group("images")
    greys = [Image.fromarray(grey) for grey in arrays["images/detail"].take(images)]
    if "images/colour" not in arrays:
        return greys
    return [*map(_in_colour, greys, arrays["images/colour"].take(images))]


def _in_colour(grey: Image.Image, small: NDArray[np.uint8]) -> Image.Image:
    """Give a grey picture the chroma of a smaller copy, as JPEG's subsampling does."""
    if not small.any():
        return grey
    _, *chroma = Image.fromarray(small).convert("YCbCr").split()
    planes = [plane.resize(grey.size, Image.Resampling.BILINEAR) for plane in chroma]
    return Image.merge("YCbCr", [grey, *planes]).convert("RGB")
