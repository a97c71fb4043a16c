"""The content of `metrics.json`, gathered from the stages that have finished."""

from typing import Any

import numpy as np

from distfrag.fragments.thresholds import FAMILIES
from distfrag.images.channels import QUALITIES
from distfrag.images.sources.entries import DUPLICATE, TEST, TRAIN
from distfrag.images.working import Framing
from distfrag.stages.suspects import Suspects
from distfrag.store.frames import read_frames
from distfrag.store.reader import column_index
from distfrag.store.record import Record
from distfrag.store.run_store import RunStore
from distfrag.store.tables import rows_of


def summarise(store: RunStore, record: Record) -> dict[str, Any]:
    """Describe a run. A figure is None until the stage that measures it has finished."""
    label, split, path, origin = (
        store.read(f"images/{name}") for name in ("label", "split", "path", "origin")
    )
    ingested = store.attributes("images")
    evaluated = store.attributes("evaluation") if record.finished("evaluate") else {}
    families = evaluated.get("families", {})
    deciding: dict[str, Any] = next(iter(families.values()), {})
    copies = [{"path": path[test], "like": path[like]} for test, like in ingested["near_copies"]]
    cells = fragments = None
    if record.finished("score"):
        cells = store.tiles("candidates/source").shape[0] * len(column_index(store))
    if record.finished("select"):
        counts = np.bincount(store.read("fragments/family"), minlength=len(FAMILIES))
        fragments = dict(zip(FAMILIES, counts.tolist(), strict=True))
    return {
        **{name: deciding.get(name) for name in ("accuracy", "balanced_accuracy", "mean_roc_area")},
        **{name: evaluated.get(name) for name in ("calibration_error", "borders")},
        "near_copies": {"images": copies} if (split == TEST).any() else None,
        "suspects": _suspects(store, evaluated["suspects"]) if "suspects" in evaluated else None,
        "validation": store.attributes("validation") if record.finished("fit") else None,
        "differences": _differences(store) if record.finished("differences") else None,
        "finder": _finder(store),
        "classes": len(set(label.tolist())),
        "training_images": int(np.sum((split == TRAIN) & (origin == np.arange(len(origin))))),
        "test_images": int(np.sum(split == TEST)),
        "split_drawn": ingested.get("split_drawn"),
        "cells": cells,
        "fragments": fragments,
        "seconds": {
            name: stage.seconds for name, stage in record.stages.items() if record.finished(name)
        },
        "duplicates": [
            {"path": path[i], "same_as": path[origin[i]]}
            for i in np.flatnonzero(split == DUPLICATE)
        ],
        "skipped": ingested["skipped"],
        "version": record.version,
        "source": record.source,
        "settings": record.settings | {"height": ingested["framing"]["height"]},
        "channels": ingested["framing"]["channels"],
        "choice": _choice(Framing.from_json(ingested["framing"])),
        "families": families,
    }


def _finder(store: RunStore) -> dict[str, Any] | None:
    if (frames := read_frames(store)) is None:
        return None
    notes = {
        name: value for name, value in store.attributes("frames").items() if name != "examples"
    }
    return notes | {"photos": len(frames), "not_found": frames.path[~frames.found].tolist()}


def _choice(framing: Framing) -> dict[str, Any]:
    return {
        "search": framing.search,
        "framed": framing.crop == "auto",
        "evidence": [name for name in framing.channels if name in QUALITIES],
        "blur": framing.blur,
        "reason": framing.reason,
    }


def _suspects(store: RunStore, stored: dict[str, Any]) -> dict[str, Any]:
    table = Suspects(**stored).table(store)
    images = [dict(zip(table, row, strict=True)) for row in rows_of(table)]
    return {"judged": stored["judged"], "images": images}


def _differences(store: RunStore) -> dict[str, Any]:
    label, agreement, chance = (
        store.read(f"differences/{name}") for name in ("label", "agreement", "chance")
    )
    mapped = np.isfinite(agreement)
    return {
        "agreement": float(agreement[mapped].mean()) if mapped.any() else None,
        "chance": float(chance[mapped].mean()) if mapped.any() else None,
        "maps": [
            {
                "label": label[pair, side],
                "against": label[pair, 1 - side],
                "agreement": agreement[pair, side],
                "chance": chance[pair, side],
            }
            for pair, side in np.argwhere(mapped)
        ],
    }
