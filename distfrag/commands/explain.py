"""Write the picture and the JSON that explain one image's label."""

import json
from pathlib import Path

from distfrag.errors import InputError, about
from distfrag.images.files.decode import decode
from distfrag.images.sources.entries import Box
from distfrag.job import Place
from distfrag.model.explanation import Explanation, explain
from distfrag.model.recogniser import Recogniser
from distfrag.report.explanation import Photo, SourcePicture, draw
from distfrag.report.figures import FORMATS, write_figure
from distfrag.store.folder import existing, require_outside_runs
from distfrag.store.part_examples import PartExamples
from distfrag.store.pictures import read_pictures

_PICTURES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")
#: A whole photo is reduced to about so many pixels a side.
_PHOTO_SIDE = 400


def write_explanation(
    model: Recogniser, origin: Place, image: Path, out: Path, *, overwrite: bool
) -> tuple[Explanation, Path, Path]:
    """Explain an image's label, as a picture and as JSON.

    Parameters
    ----------
    model
        A trained model.
    origin
        Where it was loaded from. If that is a run, its training images are shown whole.
    image
        The file to explain.
    out
        The picture's file, or the JSON's. The other goes beside it.
    overwrite
        Whether to replace those files. The image itself is never replaced.

    Returns
    -------
    explanation : Explanation
        What is drawn.
    picture, text : Path
        The two files.
    """
    if out.suffix.lower() not in (*_PICTURES, ".json"):
        raise InputError(f"--out must end in one of {', '.join(_PICTURES)} or .json, unlike {out}.")
    picture = out.with_suffix(".png") if out.suffix.lower() == ".json" else out
    text = out.with_suffix(".json")
    require_outside_runs(out)
    for file in (picture, text):
        if file.exists() and (not overwrite or (image.exists() and file.samefile(image))):
            raise InputError(
                f"{file} exists. Give another --out or, if it is not the image, add --overwrite."
            )
    with about(image):
        cut = model.cut(image)
        if not cut.box:
            raise InputError("no subject is found. If it is cropped, give --crop none.")
        explanation = explain(model, cut)

    kind = picture.suffix.lower()[1:]
    sources = _sources(model, origin)
    photo = _photo(model, image, cut.box)
    write_figure(draw(explanation, kind if kind in FORMATS else "png", sources, photo), picture)
    text.write_text(json.dumps({"image": str(image), **explanation.to_json()}))
    return explanation, picture, text


def _photo(model: Recogniser, image: Path, found: Box) -> Photo | None:
    """Read the whole photo, if the model's finder chose the box in it."""
    framing = model.framing
    if model.finder is None or framing.crop not in ((), "auto"):
        return None
    picture, whole = decode(image, (), _PHOTO_SIDE, channel=framing.channel)
    return None if tuple(whole) == tuple(found) else Photo(picture, whole[2], whole[3])


def _sources(model: Recogniser, origin: Place) -> SourcePicture:
    try:
        store, _ = existing(origin)
    except InputError:  # a model file, away from its run
        return lambda _: None
    images = PartExamples(store, model).source_images
    return lambda source: read_pictures(store, images[[source]])[0] if images[source] >= 0 else None
