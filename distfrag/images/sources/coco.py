"""Read COCO's JSON format as the rows of a manifest, one for each annotation."""

import logging
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError

from distfrag.errors import InputError, listed
from distfrag.images.sources.rows import SIDES, Row
from distfrag.job import read_text

log = logging.getLogger(__name__)

#: The cell with the size of image that a box is for. No CSV column keeps capitals in its name.
DRAWN_ON = "SIZE"


class _Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)


class _Image(_Record):
    id: str
    file_name: str
    width: FiniteFloat | None = None
    height: FiniteFloat | None = None


class _Category(_Record):
    id: str
    name: str


class _Annotation(_Record):
    image_id: str
    category_id: str
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] | tuple[()] | None = None
    iscrowd: bool | None = None


class _Dataset(_Record):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def is_coco(file: Path) -> bool:
    """Tell a COCO file from other JSON files, without parsing it."""
    if file.suffix.lower() != ".json" or not file.is_file():
        return False
    content = file.read_bytes()
    return b'"annotations"' in content and b'"categories"' in content


def coco_rows(file: Path) -> Iterator[Row]:
    """Yield a row for each annotation of a single subject.

    Parameters
    ----------
    file
        With `images`, `annotations` and `categories`. A `bbox` is left, top, width and height.

    Yields
    ------
    Row
        An annotation without a `bbox` labels its whole image. Crowds, and images without an
        annotation, are left out and named.
    """
    dataset = _parse(file)
    paths = _by_id(file, "images", [(image.id, image.file_name) for image in dataset.images])
    labels = _by_id(file, "categories", [(each.id, each.name) for each in dataset.categories])
    sizes = {
        image.id: f"{image.width:.0f} x {image.height:.0f}"
        for image in dataset.images
        if image.width and image.height
    }
    crowds = []
    for index, annotation in enumerate(dataset.annotations):
        place = f"annotations[{index}]"
        image, category = annotation.image_id, annotation.category_id
        if image not in paths:
            raise InputError(f"{file}: {place} has the image_id {image}, which no image has.")
        if category not in labels:
            raise InputError(f"{file}: {place} has the category_id {category}, which none has.")
        cells = {"path": paths[image], "label": labels[category]}
        if annotation.bbox:
            left, top, width, height = annotation.bbox
            cells |= zip(SIDES, map(str, (left, top, left + width, top + height)), strict=True)
            cells[DRAWN_ON] = sizes.get(image, "")
        if annotation.iscrowd:
            crowds.append(f"{place}, in {paths[image]}")
        else:
            yield place, cells
    if crowds:
        log.warning(listed(f"These boxes of {file.name} hold crowds and are left out:", crowds, 5))
    annotated = {annotation.image_id for annotation in dataset.annotations}
    if bare := [path for image, path in paths.items() if image not in annotated]:
        log.warning(listed(f"These have no annotation in {file.name} and are left out:", bare, 5))


def _parse(file: Path) -> _Dataset:
    try:
        return _Dataset.model_validate_json(read_text(file))
    except ValidationError as error:
        fault = error.errors()[0]
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in fault["loc"][:3])
        where = "".join(steps).lstrip(".") or "the file"
        raise InputError(
            f"{file} is not in COCO's format ({where}: {fault['msg']}). Export the labels as "
            "COCO JSON, or as a CSV file with the columns path and label."
        ) from None


def _by_id(file: Path, kind: str, pairs: list[tuple[str, str]]) -> dict[str, str]:
    names: dict[str, str] = {}
    for key, name in pairs:
        if names.setdefault(key, name) != name:
            raise InputError(f"{file}: the {kind} {names[key]} and {name} both have the id {key}.")
    return names
