"""The stages in order, with the settings that each depends on and what each owns."""

from collections.abc import Callable
from dataclasses import dataclass

from distfrag.settings import Settings
from distfrag.stages import (
    candidates,
    differences,
    evaluate,
    features,
    fit,
    frame,
    ingest,
    report,
    score,
    select,
    threshold,
    validate,
)
from distfrag.stages.context import Context
from distfrag.store.schema import BOXES, MODEL, PREDICTIONS, REPORT, SUSPECTS

#: What a stage may need besides other stages: all that the source holds, or its training images
#: alone, as the ingest stage stores them.
SOURCE, TRAINING_IMAGES = "source", "training images"


@dataclass(frozen=True)
class Stage:
    """One step of the pipeline, what its result depends on, and what it writes."""

    name: str
    run: Callable[[Context], None]
    needs: tuple[str, ...]
    settings: tuple[str, ...] = ()
    group: str | None = None
    files: tuple[str, ...] = ()


_CANDIDATES = ("preset", "sizes", "candidates", "most_images", "seed")
_SELECT = ("distinctive", "compact", "most_fragments", "shortlist", "pool", "heat", "literal_stop")

_LATER_STAGES = (
    Stage("candidates", candidates.run, (TRAINING_IMAGES,), _CANDIDATES, "candidates"),
    Stage("score", score.run, ("candidates",), ("windows",), "scores"),
    Stage("threshold", threshold.run, ("score",), group="thresholds"),
    Stage("select", select.run, ("threshold",), _SELECT, "fragments"),
    Stage("features", features.run, ("select",), group="features"),
    Stage("validate", validate.run, ("select",), group="validation"),
    Stage("fit", fit.run, ("features", "validate"), files=(MODEL,)),
    Stage("differences", differences.run, ("fit",), ("pairs",), "differences"),
    Stage(
        "evaluate",
        evaluate.run,
        ("ingest", "fit"),
        group="evaluation",
        files=(PREDICTIONS, SUSPECTS),
    ),
    Stage("report", report.run, ("differences", "evaluate"), files=(REPORT,)),
)
#: Every other setting says which images are read, and how.
_INGEST = tuple(
    name
    for name in Settings.model_fields
    if name == "preset" or not any(name in stage.settings for stage in _LATER_STAGES)
)
STAGES = (
    Stage("ingest", ingest.run, (SOURCE,), _INGEST, "images"),
    # Only a run with a finder has this. It runs within `ingest`, once the split is settled.
    Stage("frame", frame.run, (SOURCE,), _INGEST, "frames", (BOXES,)),
    *_LATER_STAGES,
)
BY_NAME = {stage.name: stage for stage in STAGES}


def up_to(name: str) -> tuple[Stage, ...]:
    """Give a stage and those before it."""
    return STAGES[: STAGES.index(BY_NAME[name]) + 1]
