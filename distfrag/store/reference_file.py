"""The saved reference: a NumPy `.npz` archive of plain arrays, with a version and no pickle."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from distfrag.differences.exemplars import Exemplars
from distfrag.differences.poses import ANY, Leeway
from distfrag.differences.standard import Standard
from distfrag.differences.variation import Variation
from distfrag.errors import InputError
from distfrag.store.folder import require_outside_runs
from distfrag.store.places import store_at, write_durably

#: Raised whenever the layers or their distances change, since what is usual is stored by layer.
REFERENCE_FORMAT = 1


def is_reference(file: Path) -> bool:
    """Tell a saved reference, even a damaged one, from an image or a folder."""
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(4) == b"PK\3\4"


def require_new(file: Path) -> None:
    """Refuse to save over a file."""
    require_outside_runs(file)
    if file.exists():
        raise InputError(f"{file} exists. Save the reference under a new name.")


def write_reference(file: Path, standard: Standard, options: dict[str, Any]) -> None:
    """Save what was learnt, and the options with which images are read and judged."""
    require_new(file)
    variation, content = standard.variation, io.BytesIO()
    arrays: dict[str, Any] = {
        "header": json.dumps({"distfrag_reference_format": REFERENCE_FORMAT, "options": options}),
        "exemplars": np.array(standard.exemplars.pictures),
        "leeway": standard.leeway,
        "likeness": standard.likeness,
        "scores": standard.scores,
        "mean": variation.mean,
        "spread": variation.spread,
        "median": variation.median,
        **{f"usual/{layer}": usual for layer, usual in enumerate(variation.usual)},
    }
    np.savez_compressed(content, allow_pickle=False, **arrays)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_durably(store_at(file.absolute().parent, read_only=False), file.name, content.getvalue())


def read_reference(file: Path) -> tuple[Standard, dict[str, Any]]:
    """Load what `write_reference` saved, and check that it is sound."""
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
            header = json.loads(str(arrays["header"]))
            if (version := header["distfrag_reference_format"]) <= REFERENCE_FORMAT:
                if arrays.zip.testzip():
                    raise zipfile.BadZipFile
                return _rebuild(arrays), dict(header["options"])
    except Exception:  # zipfile and NumPy raise many kinds on damaged files
        raise InputError(
            f"{file} is damaged, or is not a distfrag reference. Give the good images instead."
        ) from None
    raise InputError(
        f"{file} has reference format {version}, "
        f"and this distfrag reads formats up to {REFERENCE_FORMAT}. Upgrade distfrag."
    )


def _rebuild(arrays: Any) -> Standard:
    exemplars = Exemplars([Image.fromarray(pixels) for pixels in arrays["exemplars"]])
    shapes = exemplars.shapes
    usual = [arrays[f"usual/{layer}"].astype(np.float32) for layer in range(len(shapes))]
    mean, spread, median = by_layer = [arrays[name] for name in ("mean", "spread", "median")]
    scores, leeway = arrays["scores"], arrays["leeway"]
    if not (
        exemplars.pictures[0].mode in ("L", "RGB")
        and [plane.shape for plane in usual] == shapes
        and mean.shape == spread.shape == median.shape == (len(shapes),)
        and scores.ndim == 1
        and all(np.all((a >= 0) & (a < np.inf)) for a in (*usual, *by_layer, scores, leeway))
        and spread.all()
        and np.all(leeway <= ANY)
    ):
        raise ValueError("The arrays do not fit each other.")
    variation = Variation(usual, mean, spread, median, exemplars.weights)
    likeness = float(arrays["likeness"])
    return Standard(exemplars, Leeway(*leeway.tolist()), likeness, variation, scores)
