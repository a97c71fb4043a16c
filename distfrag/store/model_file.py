"""The saved model: a NumPy `.npz` archive of plain arrays, with a format version and no pickle."""

import io
import json
import zipfile
import zlib
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np

from distfrag.errors import InputError
from distfrag.images.working import Framing
from distfrag.model.recogniser import Fragments, Recogniser
from distfrag.store.run_store import MODEL

MODEL_FORMAT = 1


def encode(model: Recogniser) -> bytes:
    """Give the bytes of a model's file."""
    header = {"distfrag_model_format": MODEL_FORMAT, "framing": asdict(model.framing)}
    arrays = {
        "classes": model.classes,
        "pieces": model.pieces,
        "weights": model.weights,
        **model.fragments.columns(),
    }
    file = io.BytesIO()
    np.savez_compressed(file, allow_pickle=False, header=json.dumps(header), **arrays)
    return file.getvalue()


def decode(content: bytes, name: str | Path) -> Recogniser:
    """Rebuild a model from the bytes of the file `name`."""
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as arrays:
            header = json.loads(str(arrays["header"]))
            if (version := header["distfrag_model_format"]) <= MODEL_FORMAT:
                framing = Framing.from_json(header["framing"])
                fragments = Fragments(
                    **{field.name: arrays[field.name] for field in fields(Fragments)}
                )
                return Recogniser(
                    arrays["classes"], framing, arrays["pieces"], fragments, arrays["weights"]
                )
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        EOFError,
        KeyError,
        ValueError,
        TypeError,
        RuntimeError,
    ):
        raise InputError(f"{name} is damaged, or is not a distfrag model.") from None
    raise InputError(
        f"{name} has model format {version}, "
        f"and this distfrag reads formats up to {MODEL_FORMAT}. Upgrade distfrag."
    )


def load_model(path: str | Path) -> Recogniser:
    """Load a model from its file, or from the folder of a run."""
    path = Path(path).expanduser()
    file = path / MODEL if path.is_dir() else path
    if not file.is_file():
        raise InputError(f"There is no model at {file}. A run saves one in its fit stage.")
    return decode(file.read_bytes(), file)
