"""The stages in order, with the settings that each depends on and what each owns."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass

from distfrag.settings import Settings
from distfrag.stages import (
    candidates,
    differences,
    evaluate,
    fit,
    ingest,
    report,
    score,
    select,
    threshold,
)
from distfrag.stages.context import Context
from distfrag.store.schema import MODEL, PREDICTIONS, REPORT


@dataclass(frozen=True)
class Stage:
    """One step of the pipeline. It also depends on all the steps before it."""

    name: str
    run: Callable[[Context], None]
    settings: tuple[str, ...] = ()
    group: str | None = None
    files: tuple[str, ...] = ()


#: `group_by` is not among these: the groups that it makes are in the digest of the images.
_INPUT = (
    "exclude",
    "skip_bad",
    "min_per_class",
    "max_per_class",
    "train_per_class",
    "split_seed",
    "crop",
    "width",
    "height",
)

STAGES = (
    Stage("ingest", ingest.run, ("preset", *_INPUT), group="images"),
    Stage("candidates", candidates.run, ("sizes", "candidates", "seed"), group="candidates"),
    Stage("score", score.run, ("windows",), group="scores"),
    Stage("threshold", threshold.run, group="thresholds"),
    Stage(
        "select",
        select.run,
        ("distinctive", "compact", "most_fragments", "shortlist", "pool", "heat", "literal_stop"),
        group="fragments",
    ),
    Stage("fit", fit.run, group="validation", files=(MODEL,)),
    Stage("differences", differences.run, ("pairs",), group="differences"),
    Stage("evaluate", evaluate.run, group="evaluation", files=(PREDICTIONS,)),
    Stage("report", report.run, files=(REPORT,)),
)


BY_NAME = {stage.name: stage for stage in STAGES}


def up_to(name: str) -> tuple[Stage, ...]:
    """Give a stage and those before it."""
    return STAGES[: STAGES.index(BY_NAME[name]) + 1]


def fingerprints(images: str, settings: Settings) -> dict[str, str]:
    """Hash, for each stage, the digest of the images and every setting up to that stage."""
    chain, found = hashlib.sha256(images.encode()), {}
    for stage in STAGES:
        chain.update(
            json.dumps([stage.name, settings.model_dump(include=set(stage.settings))]).encode()
        )
        found[stage.name] = chain.hexdigest()[:32]
    return found
