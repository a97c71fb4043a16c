"""Every array in `run.zarr`, declared once. `docs/formats.md` describes the same."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from distfrag.fragments.templates import PERFECT_SCORE

#: Raised whenever a stored run would be misread by the code before or after a change.
RUN_FORMAT = 3

#: What a run's folder holds.
ARRAYS, MODEL, REPORT = "run.zarr", "model.distfrag", "report.html"
PREDICTIONS, SUSPECTS, METRICS = "predictions.csv", "suspects.csv", "metrics.json"
BOXES = "boxes.csv"


@dataclass(frozen=True)
class Variable:
    """A stored array's dimensions, type and meaning."""

    dimensions: str  # names, separated by spaces
    dtype: Any
    meaning: str
    attributes: Mapping[str, Any] = field(default_factory=dict)
    fill: Any = None
    since: int = 1  # the first run format that has it


#: Quantised scores read as floats from 0 to 1.
_QUANTISED = {"scale_factor": 1 / PERFECT_SCORE}

_BOX = {
    "source": Variable("fragment", "int32", "index into images of the image it is cut from"),
    "channel": Variable("fragment", "int16", "channel it is cut from"),
    "top": Variable("fragment", "int16", "first row, in working pixels"),
    "left": Variable("fragment", "int16", "first column, in working pixels"),
    "height": Variable("fragment", "int16", "rows"),
    "width": Variable("fragment", "int16", "columns"),
}


def _detectors(dimensions: str) -> dict[str, Variable]:
    return {
        "threshold": Variable(dimensions, "uint16", "lowest NCC that is a detection", _QUANTISED),
        "information": Variable(dimensions, "float64", "I(C; F) on the training images, in bits"),
        "margin": Variable(
            dimensions, "uint16", "gap between the scores around the threshold", _QUANTISED
        ),
        "detections": Variable(
            f"{dimensions} byte", "uint8", "a bit for each of the matrix's columns, lowest first"
        ),
    }


GROUPS: Mapping[str, Mapping[str, Variable]] = {
    "images": {
        "pixels": Variable("image channel y x", "uint8", "working images; channel 0 is grey"),
        "detail": Variable("image detail_y detail_x", "uint8", "larger grey copies"),
        "colour": Variable(
            "image colour_y colour_x rgb", "uint8", "small colour copies; black if grey", since=3
        ),
        "label": Variable("image", str, "class"),
        "split": Variable("image", str, "train, test, or duplicate (of a training image; unused)"),
        "path": Variable("image", str, "file, relative to the source"),
        "group": Variable("image", str, "the manifest's group, or empty"),
        "box": Variable(
            "image side", "int32", "left, top, right, bottom cut from the upright file"
        ),
        "origin": Variable("image", "int32", "the image this repeats or is warped from, or itself"),
        "split_group": Variable(
            "image", "int32", "the first image that shares its group or is a near-copy", since=3
        ),
    },
    "frames": {
        "finder": Variable("byte", "uint8", "the finder's members of the model file"),
        "path": Variable("photo", str, "a file that has no box, relative to the source"),
        "label": Variable("photo", str, "class"),
        "split": Variable("photo", str, "train or test"),
        "box": Variable("photo side", "int32", "left, top, right and bottom of its subject"),
        "found": Variable("photo", "bool", "false where that box is only the best guess"),
        "score": Variable("photo", "float32", "the finder's best, and at least -1"),
        "preview": Variable("rank y x rgb", "uint8", "the least sure photos, padded to squares"),
        "preview_scale": Variable("rank", "float32", "a preview's size over its photo's"),
    },
    "candidates": {
        **_BOX,
        "image": Variable("image", "int32", "index into images of each column", since=3),
    },
    "scores": {
        # A chunk that is absent reads as the fill value, which plain xarray then shows as NaN.
        "ncc": Variable(
            "fragment window image",
            "uint16",
            "largest NCC (if signed, else |NCC|) over the window, and at least 0",
            {**_QUANTISED, "_FillValue": PERFECT_SCORE + 1},
            fill=PERFECT_SCORE + 1,
        ),
        "window": Variable("window", "int16", "radius in pixels"),
        "image": Variable("image", "int32", "index into images"),
    },
    "thresholds": {
        "family": Variable("family", str, "distinctive or compact"),
        "window": Variable("fragment family", "int16", "index into scores/window"),
        **_detectors("fragment family"),
    },
    "fragments": {
        "candidate": Variable("fragment", "int64", "index into candidates"),
        "family": Variable("fragment", "uint8", "0 for distinctive, 1 for compact"),
        "gain": Variable("fragment", "float64", "Eq. 4 when it was selected, in bits"),
        "window": Variable("fragment side", "int8", "top, left, bottom, right shifts searched"),
        **_BOX,
        **_detectors("fragment"),
    },
    "features": {
        "ncc": Variable(
            "fragment view image",
            "uint16",
            "a selected fragment's score in a training image, and in its mirror image",
            _QUANTISED,
            since=3,
        ),
        "coloured": Variable("image", "bool", "whether it shows any colour", since=3),
        "image": Variable("image", "int32", "index into images", since=3),
    },
    "validation": {
        "image": Variable("image", "int32", "index into images of each held-out training image"),
        "score": Variable("image label", "float32", "class scores from a fold that never saw it"),
        "hyperparameters": Variable(
            "head hyperparameter", "float64", "penalty, handedness, colour's variance", since=3
        ),
        "inverse_temperature": Variable("head", "float64", "of the softmax", since=3),
        "adjustment": Variable("head", "float64", "added for each e-fold of rarity", since=3),
        "impostor_score": Variable(
            "head quantile", "float32", "open-set scores of strangers", since=3
        ),
    },
    "differences": {
        "label": Variable("pair side", str, "the two classes"),
        "map": Variable("pair side detail_y detail_x", "float32", "difference map, in grey levels"),
        "contrast": Variable(
            "pair detail_y detail_x", "float32", "significant differences, as |t|", since=3
        ),
        "p_value": Variable("pair", "float64", "NaN with too few images to test", since=3),
        "agreement": Variable(
            "pair side", "float64", "share of the map in the top distinctive fragments"
        ),
        "chance": Variable("pair side", "float64", "share of the image in those fragments"),
    },
    "evaluation": {
        "family": Variable("family", str, "the fragments that vote; the first decides"),
        "label": Variable("label", str, "class"),
        "image": Variable("image", "int32", "index into images of each test image"),
        "false_alarm_rate": Variable("false_alarm_rate", "float64", "where the curves are sampled"),
        "score": Variable("family image label", "float64", "class scores: sums over fragments"),
        "hit_rate": Variable(
            "family label false_alarm_rate", "float64", "ROC against the other classes"
        ),
        "area": Variable("family label", "float64", "area under the ROC"),
    },
}
