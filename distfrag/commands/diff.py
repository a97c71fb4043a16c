"""Compare image files or arrays, and write what differs."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from distfrag.commands.pictures import Images, each_image, read_picture
from distfrag.differences.compare import Compared, compare
from distfrag.differences.inputs import to_planes, working_shape
from distfrag.differences.marks import Differences, Marks
from distfrag.differences.originals import picture_of
from distfrag.errors import InputError, listed
from distfrag.images.files.decode import common_range
from distfrag.images.files.intensity import IntensityRange
from distfrag.images.files.signed import save_signed
from distfrag.job import resolve_diff
from distfrag.settings import DiffSettings
from distfrag.store.folder import require_empty
lazy from distfrag.report.differences import draw

FIGURE, SUMMARY, CONTRAST = "differences.png", "differences.json", "maps/contrast.png"
#: Outliers differ if they are so many grey levels apart, where 255 is the top of their bit depth.
_UNLIKE = 8


@dataclass(frozen=True)
class _Input:
    name: str
    side: int
    picture: Image.Image  # reduced, if it was large
    shape: tuple[int, int]
    read_whole: Callable[[], tuple[Image.Image, Any]]  # reads it again, unreduced


def find_differences(a: Images, b: Images, **options: Any) -> Differences:
    """Find what tells the images `a` from the images `b`.

    Parameters
    ----------
    a, b
        Each is a file, a folder, a Pillow image, an array, or a list of those. They may differ in
        size, exposure and colour mode.
    **options
        The settings of `distfrag diff`.

    Returns
    -------
    Differences
        Whether they are `different` and, for each image, its `map`, `peak` and `groups`. Two sets
        also get a `contrast` and its `p_value`, and one image against many gets `boxes`.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_image
    >>> photo = load_sample_image("china.jpg")[:150, :200]
    >>> marked = photo.copy()
    >>> marked[50:56, 120:126] = 0
    >>> x, y = find_differences(marked, photo).images[0].peak
    >>> 120 <= x < 126 and 50 <= y < 56
    True
    """
    settings = resolve_diff(options)
    return _read_and_compare(a, b, settings, boxes=False)[1]


def write_differences(a: Images, b: Images, out: Path, options: dict[str, Any]) -> dict[str, Any]:
    """Write the figure, each image's map and the JSON of a comparison.

    Parameters
    ----------
    a, b
        As for `find_differences`.
    out
        A new or empty folder.
    options
        The settings of `distfrag diff`, by name.

    Returns
    -------
    dict
        The content of `differences.json`.
    """
    settings = resolve_diff(options)
    require_empty(out)
    inputs, found = _read_and_compare(a, b, settings, boxes=True)
    (out / "maps").mkdir(parents=True)
    white = max(image.strength for image in found.images)
    summary: dict[str, Any] = {
        "different": found.different,
        "p_value": found.p_value,
        "contrast": None,
        "boxes": found.boxes.tolist(),
        "sigma": found.sigma,
        "white": white,
        "colour": found.colour,
        "working_size": found.images[0].small_map.shape[::-1],
        "settings": settings.model_dump(),
        "images": [],
    }
    for index, (given, marks) in enumerate(zip(inputs, found.images, strict=True)):
        file = f"maps/{index:03}.png"
        save_signed(marks.picture(white or 1), out / file)
        summary["images"].append(_describe(given, marks, file))
    if found.contrast is not None:
        top = float(found.contrast.max())
        summary["contrast"] = {"map": CONTRAST, "white": top}
        save_signed(picture_of(found.contrast[np.newaxis] * (255 / (top or 1))), out / CONTRAST)
    draw(found, [given.picture for given in inputs], [given.name for given in inputs], out / FIGURE)
    (out / SUMMARY).write_text(json.dumps(summary, indent=1))
    return summary


def _describe(given: _Input, marks: Marks, map_file: str) -> dict[str, Any]:
    groups = [
        {
            "count": len(group.weights),
            "representative": group.locations[0].round(1).tolist(),
            "locations": group.locations.round(1).tolist(),
            "weights": group.weights.astype(float).round(4).tolist(),
        }
        for group in marks.groups
    ]
    return {
        "path": given.name,
        "side": "AB"[given.side],
        "map": map_file,
        "peak": marks.peak,
        "strength": marks.strength,
        "unit": marks.unit,
        "groups": groups,
    }


def _compare(inputs: list[_Input], settings: DiffSettings, *, boxes: bool = False) -> Differences:
    shapes, sides = [given.shape for given in inputs], [given.side for given in inputs]
    shape = working_shape(shapes, sides, settings.pixels)
    planes, mode = to_planes([given.picture for given in inputs], shape, colour=settings.colour)

    def original(index: int) -> Image.Image:
        picture, _ = inputs[index].read_whole()
        return picture if picture.mode == mode else picture.convert(mode)

    return compare(Compared(planes, sides, shapes, original), settings, boxes=boxes)


def _read_and_compare(
    a: Images, b: Images, settings: DiffSettings, *, boxes: bool
) -> tuple[list[_Input], Differences]:
    sides = [list(each_image(given)) for given in (a, b)]
    for letter, images in zip("AB", sides, strict=True):
        if not images:
            raise InputError(f"There are no images in {letter}.")
    # Deep images share one scale, or a warmer or dimmer one would come out like the others.
    scale = common_range(sides[0] + sides[1], channel=settings.channel)
    inputs = _read(sides, scale, settings)
    found = _compare(inputs, settings, boxes=boxes)
    if found.sigma is None and isinstance(scale, tuple):
        unclipped = _read(sides, "depth", settings)
        if _clipped_unlike(inputs, unclipped):
            # Little else shows at this scale, so an exposure would be fitted to the outliers.
            return unclipped, _compare(unclipped, settings.model_copy(update={"align": False}))
    return inputs, found


def _clipped_unlike(inputs: list[_Input], unclipped: list[_Input]) -> bool:
    """Say whether all images exceed one end of their common range, but not by as much."""
    shown, true = (
        np.array([given.picture.convert("L").getextrema() for given in some])
        for some in (inputs, unclipped)
    )
    return bool(np.any((shown == (0, 255)).all(axis=0) & (np.ptp(true, axis=0) > _UNLIKE)))


def _read(sides: list[list[Any]], scale: IntensityRange, settings: DiffSettings) -> list[_Input]:
    read = partial(read_picture, intensity_range=scale, channel=settings.channel)
    enough = 2 * round(settings.pixels**0.5)  # pixels a side
    inputs, faults = [], []
    for side, images in enumerate(sides):
        for index, image in enumerate(images):
            name = str(image) if isinstance(image, Path) else f"{'AB'[side]}[{index}]"
            try:
                picture, shape = read(image, enough)
            except InputError as error:
                faults.append(f"{name}: {error}")
            else:
                inputs.append(_Input(name, side, picture, shape, partial(read, image, None)))
    if faults:
        raise InputError(listed("These images cannot be read:", faults))
    return inputs
