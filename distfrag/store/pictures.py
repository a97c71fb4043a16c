"""A run's images as people should see them: the larger copies, in colour."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.store.run_store import RunStore
from distfrag.store.schema import GROUPS

_BILINEAR = Image.Resampling.BILINEAR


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
    greys = store.tiles("images/detail").take(images)
    pictures = [*map(Image.fromarray, greys)]
    if store.format >= GROUPS["images"]["colour"].since:
        small = store.tiles("images/colour").take(images)
        if len(rows := np.flatnonzero(small.any(axis=(1, 2, 3)))):
            for row, picture in zip(rows, _in_colour(greys[rows], small[rows]), strict=True):
                pictures[row] = picture
    return pictures


def _in_colour(greys: NDArray[np.uint8], small: NDArray[np.uint8]) -> list[Image.Image]:
    """Give grey pictures the chroma of smaller copies, as JPEG's subsampling does.

    They are worked on as one tall picture, since Pillow frees the GIL only within a call.
    """
    count, height, width = greys.shape
    _, *chroma = Image.fromarray(np.concatenate(small)).convert("YCbCr").split()
    planes = [np.asarray(plane).reshape(small.shape[:3]) for plane in chroma]
    planes = [greys, *(_stretched(plane, height, width) for plane in planes)]
    tall = Image.merge("YCbCr", [Image.fromarray(plane.reshape(-1, width)) for plane in planes])
    tall = tall.convert("RGB")
    return [tall.crop((0, top, width, top + height)) for top in range(0, count * height, height)]


def _stretched(planes: NDArray[np.uint8], height: int, width: int) -> NDArray[np.uint8]:
    """Resize `(image, y, x)` bilinearly, by a matrix for each axis."""
    down, across = (
        np.asarray(Image.fromarray(np.eye(old, dtype=np.float32)).resize((old, new), _BILINEAR))
        for old, new in zip(planes.shape[1:], (height, width), strict=True)
    )
    return np.asarray(down @ (planes + np.float32(0.5)) @ across.T).astype(np.uint8)
