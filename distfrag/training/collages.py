"""Give crops the surroundings that they lack, by laying them out among backgrounds.

A finder then also learns that a window is wrong if it lies between two subjects, or holds one as a
small part.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle, product

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.images.boxes import aspects, sides
from distfrag.images.pyramid import Photo
from distfrag.training.scenes import Scene

#: A collage has so many cells each way, and a cell has this area.
_CELLS, _CELL_PIXELS = 3, 4000
#: The left and top of its subjects, in cells: side by side, or one above the other.
_PAIRS = ((0.5, 1), (1.5, 1)), ((1, 0.5), (1, 1.5))
#: So many collages without a subject are made, if the backgrounds suffice.
_EMPTY = 24


def collages(scenes: Sequence[Scene]) -> list[Scene]:
    """Turn crops and backgrounds into scenes.

    Each crop appears once, and no background is shown in two scenes while others are unused, so a
    fold of the scenes is new to the rest. Backgrounds larger than a collage stay as they are.
    """
    crops = [scene.photo for scene in scenes if len(scene.boxes)]
    backgrounds = [scene.photo for scene in scenes if not len(scene.boxes)]
    aspect = np.median([aspects(crop.box) for crop in crops])
    cell = np.rint(np.sqrt(_CELL_PIXELS * np.array([aspect, 1 / aspect]))).clip(1)
    pieces = [*_pieces(backgrounds, cell)]
    large = [each for each in backgrounds if np.all(each.picture.size >= _CELLS * cell)]
    # With very few crops, each has a scene to itself, so that some can be held out.
    each = len(_PAIRS[0]) if len(crops) > 5 else 1
    groups = [crops[start : start + each] for start in range(0, len(crops), each)]
    spare = len(pieces) // _CELLS**2 - len(groups)
    groups += [[]] * min(spare, max(_EMPTY - len(large), 0))

    made, supply = [(photo, np.empty((0, 4))) for photo in large[:_EMPTY]], cycle(pieces)
    for group, places in zip(groups, cycle(_PAIRS)):
        picture = Image.new("L", (_CELLS * cell).astype(int).tolist())
        for corner in product(range(_CELLS), repeat=2):
            picture.paste(next(supply), (cell * corner).astype(int).tolist())
        boxes = [
            _paste(picture, crop, cell * at, cell) for crop, at in zip(group, places, strict=False)
        ]
        made.append((Photo(picture, np.array([0.0, 0, *picture.size])), np.reshape(boxes, (-1, 4))))
    return [Scene(index, *scene) for index, scene in enumerate(made)]


def _pieces(backgrounds: Sequence[Photo], cell: NDArray[np.float64]) -> Iterator[Image.Image]:
    """Cut cells from the backgrounds in turn, up to a collage's worth from each."""
    size = cell.astype(int).tolist()
    for column, row in product(range(_CELLS), repeat=2):
        for picture, _ in backgrounds:
            fit = min(picture.size / cell)
            extent = cell * fit / min(math.floor(max(fit, 1)), _CELLS)
            corner = extent * (column, row)
            if np.all(corner + extent <= np.add(picture.size, 1e-6)):
                box = np.minimum([*corner, *(corner + extent)], picture.size * 2).tolist()
                yield picture.resize(size, Image.Resampling.LANCZOS, box)


def _paste(
    picture: Image.Image, crop: Photo, corner: NDArray[np.float64], cell: NDArray[np.float64]
) -> list[float]:
    """Fit a crop into a cell, in its own shape, and give its box."""
    size = np.rint(sides(crop.box) * min(cell / sides(crop.box))).clip(1).astype(int)
    left, top = np.rint(corner + (cell - size) / 2).astype(int).tolist()
    picture.paste(crop.picture.resize(size.tolist(), Image.Resampling.LANCZOS), (left, top))
    return [left, top, float(left + size[0]), top + size[1]]
