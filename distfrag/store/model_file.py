"""The saved model: a NumPy `.npz` archive of plain arrays, with a format version and no pickle."""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from distfrag.errors import InputError
from distfrag.images.working import Framing
from distfrag.job import inside, place
from distfrag.model.binary import BinaryVotes
from distfrag.model.calibration import Calibration
from distfrag.model.graded import GradedVotes
from distfrag.model.recogniser import Recogniser
from distfrag.model.sources import Sources, covered
from distfrag.model.training import Fragments
from distfrag.store.places import read_file
from distfrag.store.schema import MODEL

MODEL_FORMAT = 1

_PARTS = ("sources", "fragments", "votes", "calibration")


def encode(model: Recogniser) -> bytes:
    """Give the bytes of a model's file."""
    header = {
        "distfrag_model_format": MODEL_FORMAT,
        "graded": model.graded,
        "framing": asdict(model.framing),
    }
    arrays = {
        f"{part}/{field.name}": getattr(getattr(model, part), field.name)
        for part in _PARTS
        for field in fields(getattr(model, part))
    }
    arrays["sources/pixels"] = model.sources.pixels[
        covered(model.fragments, model.sources.pixels.shape)
    ]
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, header=json.dumps(header), classes=model.classes, **arrays)
    return file.getvalue()


def decode(content: bytes, name: str | Path) -> Recogniser:
    """Rebuild a model from the bytes of the file `name`."""
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as arrays:
            # NumPy stops reading at an array's end, which can be short of the zip's own check.
            if arrays.zip is None or arrays.zip.testzip():
                raise zipfile.BadZipFile
            header = json.loads(str(arrays["header"]))
            if (version := header["distfrag_model_format"]) <= MODEL_FORMAT:
                return _rebuild(header, arrays)
    except Exception:  # zipfile and NumPy raise many kinds on damaged files
        raise InputError(f"{name} is damaged, or is not a distfrag model.") from None
    raise InputError(
        f"{name} has model format {version}, "
        f"and this distfrag reads formats up to {MODEL_FORMAT}. Upgrade distfrag."
    )


def _rebuild(header: Mapping[str, Any], arrays: Mapping[str, Any]) -> Recogniser:
    def part(name: str, kind: Any, **given: Any) -> Any:
        return kind(
            **{field.name: arrays[f"{name}/{field.name}"][()] for field in fields(kind)} | given
        )

    framing, fragments = Framing.from_json(header["framing"]), part("fragments", Fragments)
    pixels = np.zeros((len(arrays["sources/path"]), *framing.shape), np.uint8)
    pixels[covered(fragments, pixels.shape)] = arrays["sources/pixels"]
    sources = part("sources", Sources, pixels=pixels)
    votes = part("votes", GradedVotes if header["graded"] else BinaryVotes)
    return Recogniser(
        arrays["classes"], framing, sources, fragments, votes, part("calibration", Calibration)
    )


def load_model(path: str | Path) -> Recogniser:
    """Load a model from its file, or from the folder of a run."""
    given = place(path)
    for file in (inside(given, MODEL), given):
        if (content := read_file(file)) is not None:
            return decode(content, file)
    raise InputError(f"There is no model at {given}. A run saves one in its fit stage.")
