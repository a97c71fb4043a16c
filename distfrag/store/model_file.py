"""The saved model: a NumPy `.npz` archive of plain arrays, with a format version and no pickle."""

import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from distfrag.errors import InputError
from distfrag.images.working import Framing
from distfrag.job import inside, place, resolve
from distfrag.model.calibration import Calibration
from distfrag.model.extraction import Fragments
from distfrag.model.parts import PartFragments, Parts
from distfrag.model.recogniser import Head, Recogniser
from distfrag.model.sources import Sources, pack, unpack
from distfrag.model.votes import DetectionVotes, LogScoreVotes
from distfrag.store.finder_file import finder_members, rebuild_finder
from distfrag.store.model_schema import MEMBERS, check_members, check_model, members_of
from distfrag.store.places import read_file
from distfrag.store.schema import MODEL

MODEL_FORMAT = 2

#: Before the names of the members that differ in the head for grey images.
_GREY = "grey/"


def encode(model: Recogniser) -> bytes:
    """Give the bytes of a model's file."""
    header = {
        "distfrag_model_format": MODEL_FORMAT,
        "graded": isinstance(model.votes, LogScoreVotes),
        "framing": asdict(model.framing),
    }
    pieces = pack(model.sources.pixels, model.pieces)
    parts = replace(model.sources, pixels=pieces), model.fragments, model.votes, model.calibration
    arrays = members_of(*parts)
    if model.stored_parts is not None:
        arrays |= members_of(model.stored_parts, model.stored_parts.fragments)
    if model.finder:
        arrays |= finder_members(model.finder)
    if model.grey:
        grey = members_of(model.grey.votes, model.grey.calibration)
        arrays |= {_GREY + name: values for name, values in grey.items()}
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, header=json.dumps(header), classes=model.classes, **arrays)
    return file.getvalue()


def decode(content: bytes, name: str | Path) -> Recogniser:
    """Rebuild a model from the bytes of the file `name`, and check that it is sound."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            arrays = {
                item.removesuffix(".npy"): _read(archive, item) for item in archive.namelist()
            }
        header = json.loads(str(arrays["header"]))
        if (version := header["distfrag_model_format"]) <= MODEL_FORMAT:
            return _rebuild(header, arrays)
    except InputError as error:
        raise InputError(f"{name} is damaged: {error}. Train it again.") from None
    except Exception:  # zipfile and NumPy raise many kinds on damaged files
        raise InputError(f"{name} is damaged, or is not a distfrag model.") from None
    raise InputError(
        f"{name} has model format {version}, "
        f"and this distfrag reads formats up to {MODEL_FORMAT}. Upgrade distfrag."
    )


def _read(archive: zipfile.ZipFile, name: str) -> Any:
    with archive.open(name) as member:
        values = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # the archive checks its checksum only at the end
    return values


def _rebuild(header: Mapping[str, Any], arrays: dict[str, Any]) -> Recogniser:
    framing, classes = Framing.from_json(header["framing"]), arrays["classes"]
    votes = LogScoreVotes if header["graded"] else DetectionVotes
    sizes = {"class": len(classes), "view": votes.matching.views, "side": 4}
    if header["distfrag_model_format"] == 1:
        arrays["votes/intercept"] = np.zeros(len(classes), np.float32)
        arrays["votes/turn_weights"] = np.zeros(len(arrays["fragments/source"]), np.float32)
        arrays["votes/turn_threshold"] = np.array(1.0)

    def part(kind: Any, prefix: str = "", **more: Any) -> Any:
        return kind(**check_members(MEMBERS[kind], arrays, prefix, sizes), **more)

    sources, fragments = part(Sources), part(Fragments)
    grey = (
        Head(part(votes, _GREY), part(Calibration, _GREY))
        if _GREY + "votes/weights" in arrays
        else None
    )
    model = Recogniser(classes, framing, sources, fragments, part(votes), part(Calibration), grey)
    if any(name.startswith("parts/") for name in arrays):
        model = replace(model, stored_parts=part(Parts, fragments=part(PartFragments)))
    check_model(model)
    pixels = unpack(sources.pixels, model.pieces, (len(sources.path), *framing.shape))
    return replace(model, sources=replace(sources, pixels=pixels), finder=rebuild_finder(arrays))


def load_model(path: str | Path, *, crop: Sequence[int] | str | None = None) -> Recogniser:
    """Load a trained model.

    Parameters
    ----------
    path
        A model file, or the folder or `s3://` URL of a run.
    crop
        Cut images by this box, "auto" or "none", rather than as in training or by the finder.

    Returns
    -------
    Recogniser
        A model that needs nothing else to recognise images.

    Raises
    ------
    InputError
        If there is no model, or it is damaged or of a later format.
    """
    given = place(path)
    for file in (inside(given, MODEL), given):
        if (content := read_file(file)) is not None:
            model = decode(content, file)
            return model if crop is None else _with_crop(model, crop)
    raise InputError(f"There is no model at {given}. A run saves one in its fit stage.")


def _with_crop(model: Recogniser, crop: Sequence[int] | str) -> Recogniser:
    """Replace a model's crop by one in the pixels of the images at hand, whatever their size."""
    box = resolve("", {"crop": crop}).settings.crop or ()
    return replace(model, framing=replace(model.framing, crop=box, crop_size=None), finder=None)
