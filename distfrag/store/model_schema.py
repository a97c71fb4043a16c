"""Every array in a model file, declared once, and what makes a model sound."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from distfrag.errors import InputError
from distfrag.fragments.candidates import STEP, Candidates
from distfrag.fragments.thresholds import FAMILIES
from distfrag.images.channels import CHANNELS, QUALITIES
from distfrag.model.calibration import Calibration
from distfrag.model.extraction import Fragments
from distfrag.model.finder import Finder
from distfrag.model.parts import PartFragments, Parts
from distfrag.model.recogniser import Recogniser
from distfrag.model.sources import Sources
from distfrag.model.votes import DetectionVotes, LogScoreVotes
from distfrag.model.windows import SlidingWindow, WindowClassifier
from distfrag.settings import LARGEST_FRAGMENT, LARGEST_SIDE, SEARCHES

#: No trained number comes near this, and sums of products of such numbers stay finite.
_LARGEST = 1e9


@dataclass(frozen=True)
class Member:
    """An array's name in the archive, its dimensions and type, and the least value it may hold."""

    name: str
    dimensions: str  # names, separated by spaces
    dtype: Any
    least: float = -_LARGEST


_LINEAR = {
    "weights": Member("votes/weights", "view fragment class", np.float32),
    "intercept": Member("votes/intercept", "class", np.float32),
}


def _cut(group: str, row: str) -> dict[str, Member]:
    """Declare where some fragments are cut."""
    return {
        "source": Member(f"{group}/source", row, np.int32, 0),
        "channel": Member(f"{group}/channel", row, np.int16, 0),
        "top": Member(f"{group}/top", row, np.int16, 0),
        "left": Member(f"{group}/left", row, np.int16, 0),
        "height": Member(f"{group}/height", row, np.int16, STEP),
        "width": Member(f"{group}/width", row, np.int16, STEP),
    }


def _sought(group: str, row: str) -> dict[str, Member]:
    """Declare that, and their windows."""
    window = Member(f"{group}/window", f"{row} side", np.int8, -LARGEST_FRAGMENT)
    return {**_cut(group, row), "window": window}


#: By the class and the field that hold each one in memory.
MEMBERS: Mapping[type, Mapping[str, Member]] = {
    Sources: {
        "pixels": Member("sources/pixels", "pixel", np.uint8),
        "path": Member("sources/path", "source", np.str_),
        "label": Member("sources/label", "source", np.int64, 0),
        "box": Member("sources/box", "source side", np.int32),
    },
    Fragments: {
        **_sought("fragments", "fragment"),
        "family": Member("fragments/family", "fragment", np.uint8),
        "threshold": Member("fragments/threshold", "fragment", np.uint16),
    },
    Parts: {
        "label": Member("parts/label", "part", np.str_),
        "rank": Member("parts/rank", "part", np.int32, 1),
        "area": Member("parts/area", "part", np.float64, 0),
        "box": Member("parts/box", "part side", np.int32, 0),
        "source": Member("parts/source", "part", np.int32, 0),
        "threshold": Member("parts/threshold", "part", np.float32),
        "held_out": Member("parts/held_out", "part", np.int32, 0),
        "hit_rate": Member("parts/hit_rate", "part", np.float64, 0),
        "false_alarm_rate": Member("parts/false_alarm_rate", "part", np.float64, 0),
        "shown": Member("parts/shown", "part", np.bool_),
    },
    PartFragments: {
        **_sought("terms", "term"),
        "part": Member("terms/part", "term", np.int32, 0),
        "weight": Member("terms/weight", "term", np.float32),
        "mean": Member("terms/mean", "term", np.float32),
    },
    DetectionVotes: {
        **_LINEAR,
        "threshold": Member("votes/threshold", "fragment", np.uint16),
        "family": Member("votes/family", "fragment", np.uint8),
    },
    LogScoreVotes: {
        **_LINEAR,
        "mean": Member("votes/usual", "view fragment", np.float32),
        "deviation": Member("votes/spread", "fragment", np.float32, 1 / _LARGEST),
        "leave_one_out": Member("votes/stand_in", "view fragment", np.float32),
        "handedness": Member("votes/handedness", "", np.floating, 0),
        "turn_weights": Member("votes/turn_weights", "fragment", np.float32),
        "turn_threshold": Member("votes/turn_threshold", "", np.floating),
    },
    Finder: {
        "threshold": Member("finder/threshold", "", np.floating),
        "crop_shapes": Member("finder/crop_shapes", "crop pair", np.float64, 1),
        "photo_shapes": Member("finder/photo_shapes", "photo pair", np.float64, 1),
        "background": Member("finder/background", "", np.str_),
    },
    SlidingWindow: {
        "height": Member("finder/height", "", np.integer, STEP),
        "width": Member("finder/width", "", np.integer, STEP),
        "extents": Member("finder/extents", "turn pair", np.float64, 1),
        "usual_pixels": Member("finder/usual_pixels", "", np.integer, 1),
        "most_pixels": Member("finder/most_pixels", "", np.integer, 1),
        "most_scale": Member("finder/most_scale", "", np.floating, 1),
    },
    WindowClassifier: {
        "pixels": Member("finder/pixels", "source channel y x", np.uint8),
        "weights": Member("finder/weights", "pair fragment", np.float32),
        "intercept": Member("finder/intercept", "", np.floating),
    },
    Candidates: _cut("finder/fragments", "fragment"),
    Calibration: {
        "inverse_temperature": Member("calibration/sharpness", "", np.floating, 1 / _LARGEST),
        "impostor_scores": Member("calibration/strangers", "quantile", np.float32),
    },
}


def members_of(*parts: Any) -> dict[str, Any]:
    """Give the arrays of some parts of a model, by their names in the archive."""
    return {
        member.name: getattr(part, field)
        for part in parts
        for field, member in MEMBERS[type(part)].items()
    }


def check_members(
    members: Mapping[str, Member], arrays: Mapping[str, Any], prefix: str, sizes: dict[str, int]
) -> dict[str, Any]:
    """Give some members by field, if each is as declared. New dimensions are added to `sizes`."""
    for member in members.values():
        name, dimensions = prefix + member.name, member.dimensions.split()
        if (values := arrays.get(name)) is None:
            raise InputError(f"it lacks {name}")
        expected = tuple(map(sizes.setdefault, dimensions, values.shape, strict=False))
        if values.ndim != len(dimensions) or values.shape != expected:
            raise InputError(f"the shape of {name} does not match its other arrays")
        if not np.issubdtype(values.dtype, member.dtype):
            raise InputError(f"{name} holds {values.dtype}")
        numbers = values.size and values.dtype.kind != "U"
        if numbers and not member.least <= float(values.min()) <= float(values.max()) <= _LARGEST:
            raise InputError(f"{name} holds NaN or an impossible number")
    return {field: arrays[prefix + member.name][()] for field, member in members.items()}


def check_model(model: Recogniser) -> None:
    """Refuse arrays that do not refer rightly to one another. The kernel checks no bounds."""
    framing, fragments, classes = model.framing, model.fragments, model.classes
    parts, pieces = model.stored_parts, model.pieces
    sought: list[Fragments | PartFragments] = [fragments, *([parts.fragments] if parts else [])]
    boxes = np.concatenate([each.boxes() for each in sought])
    window = np.concatenate([each.window for each in sought])
    qualities = [name for name in QUALITIES if name in framing.channels]
    for fault, sound in {
        "its classes are not two or more names in order": classes.dtype.kind == "U"
        and len(classes) > 1
        and np.array_equal(classes, np.unique(classes)),
        "its working images are impossible": max(framing.height, framing.width) <= LARGEST_SIDE
        and framing.channels == (*CHANNELS[: len(framing.channels) - len(qualities)], *qualities)
        and 0 <= framing.blur <= LARGEST_SIDE,
        "its search is unknown": framing.search in SEARCHES,
        "a source is of no class": np.all(model.sources.label < len(classes)),
        "a fragment lies outside its source": len(fragments)
        and pieces.source.max() < len(model.sources.path)
        and pieces.channel.max() < len(framing.channels)
        and np.all(pieces.boxes()[:, 2:] <= (framing.width, framing.height)),
        "a fragment is of an impossible kind": np.all(fragments.family < len(FAMILIES))
        and np.all(boxes[:, 2:] - boxes[:, :2] <= LARGEST_FRAGMENT)
        and np.all((window[:, :2] <= window[:, 2:]) & (window[:, 2:] <= LARGEST_FRAGMENT))
        and not (np.any(boxes % STEP) or np.any(window % STEP)),
        "a part is impossible": parts is None
        or (
            np.isin(parts.label, classes).all()
            and np.all((parts.box[:, :2] < parts.box[:, 2:]) & (parts.box[:, 2:] <= LARGEST_SIDE))
            and np.all(np.diff(parts.fragments.part) >= 0)
            and np.array_equal(np.unique(parts.fragments.part), np.arange(len(parts)))
        ),
    }.items():
        if not sound:
            raise InputError(fault)
