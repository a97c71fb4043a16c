"""Compare image files or arrays, and write what differs."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from distfrag.differences.compare import compare
from distfrag.differences.inputs import to_planes, working_shape
from distfrag.differences.marks import Differences
from distfrag.errors import InputError, listed
from distfrag.images.files.decode import common_range, decode, from_memory
from distfrag.images.files.intensity import IntensityRange
from distfrag.images.sources.folders import images_under
from distfrag.images.working import ImageLike, is_one_image
from distfrag.job import resolve_diff
from distfrag.settings import DiffSettings
from distfrag.store.folder import require_empty

Side = ImageLike | Iterable[ImageLike]

FIGURE, SUMMARY = "differences.png", "differences.json"
#: Outliers differ if they are so many grey levels apart, where 255 is the top of their bit depth.
_UNLIKE = 8


@dataclass(frozen=True)
class _Input:
    name: str
    side: int
    picture: Image.Image  # reduced, if it was large
    shape: tuple[int, int]
    read_whole: Callable[[], tuple[Image.Image, Any]]  # reads it again, unreduced


def find_differences(a: Side, b: Side, **options: Any) -> Differences:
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
        Whether they are `different` and, for each image, its `map`, `peak` and `groups`.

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
    return _read_and_compare(a, b, settings)[1]


def write_differences(a: Side, b: Side, out: Path, options: dict[str, Any]) -> dict[str, Any]:
    """Write the figure, each image's map and the JSON, and give the JSON's content."""
    from distfrag.report.differences import draw

    settings = resolve_diff(options)
    require_empty(out)
    inputs, found = _read_and_compare(a, b, settings)
    (out / "maps").mkdir(parents=True)
    white = max(image.strength for image in found.images)
    summary: dict[str, Any] = {
        "different": found.different,
        "sigma": found.sigma,
        "white": white,
        "colour": found.colour,
        "working_size": found.images[0].small_map.shape[::-1],
        "settings": settings.model_dump(),
        "images": [],
    }
    for index, (given, marks) in enumerate(zip(inputs, found.images, strict=True)):
        file = f"maps/{index:03}.png"
        marks.picture(white or 1).save(out / file)
        groups = [
            {
                "count": len(group.weights),
                "representative": group.locations[0].round(1).tolist(),
                "locations": group.locations.round(1).tolist(),
                "weights": group.weights.astype(float).round(4).tolist(),
            }
            for group in marks.groups
        ]
        summary["images"].append(
            {
                "path": given.name,
                "side": "AB"[given.side],
                "map": file,
                "peak": marks.peak,
                "strength": marks.strength,
                "groups": groups,
            }
        )
    draw(found, [given.picture for given in inputs], [given.name for given in inputs], out / FIGURE)
    (out / SUMMARY).write_text(json.dumps(summary, indent=1), encoding="utf-8")
    return summary


def _compare(inputs: list[_Input], settings: DiffSettings) -> Differences:
    shapes, sides = [given.shape for given in inputs], [given.side for given in inputs]
    shape = working_shape(shapes, sides, settings.pixels)
    planes, mode = to_planes([given.picture for given in inputs], shape, colour=settings.colour)

    def original(index: int) -> Image.Image:
        picture, _ = inputs[index].read_whole()
        return picture if picture.mode == mode else picture.convert(mode)

    return compare(planes, sides, shapes, settings, original)


def _read_and_compare(a: Side, b: Side, settings: DiffSettings) -> tuple[list[_Input], Differences]:
    sides = [list(_each(given)) for given in (a, b)]
    for letter, images in zip("AB", sides, strict=True):
        if not images:
            raise InputError(f"There are no images in {letter}.")
    # Deep images share one scale, or a warmer or dimmer one would come out like the others.
    scale = common_range(sides[0] + sides[1], channel=settings.channel)
    found = _compare(inputs := _read(sides, scale, settings), settings)
    if not found.different and isinstance(scale, tuple):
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
    read = partial(_decoded, intensity_range=scale, channel=settings.channel)
    inputs, faults, enough = [], [], 2 * round(settings.pixels**0.5)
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


def _decoded(image: Any, enough: int | None, **how: Any) -> tuple[Image.Image, tuple[int, int]]:
    """Read an image and give its own shape. Keep `enough` pixels a side, or with None all."""
    if isinstance(image, Path):
        picture, box = decode(image, (), enough, **how)
    else:
        picture, box = from_memory(image, (), **how)
    if enough and (shorter := min(picture.size)) > 2 * enough:
        width, height = (length * enough // shorter for length in picture.size)
        picture = picture.resize((width, height), Image.Resampling.BOX)
    return picture, (box[3], box[2])


def _each(given: Any) -> Iterator[Any]:
    if isinstance(given, str | PathLike):
        yield from images_under(Path(given)) if Path(given).is_dir() else [Path(given)]
    elif is_one_image(given) or not isinstance(given, Iterable):
        yield given
    else:
        for item in given:
            yield from _each(item)
