"""Fingerprints: hashes of all that each stage's result depends on."""

import hashlib
import json

from distfrag.pipeline.order import SOURCE, STAGES, TRAINING_IMAGES
from distfrag.settings import Settings
from distfrag.store.schema import RUN_FORMAT


def fingerprints(source: str, training_images: str, settings: Settings) -> dict[str, str]:
    """Hash each stage's settings with the fingerprints of what it needs.

    Parameters
    ----------
    source
        The digest of the source's files and labels.
    training_images
        The digest of the training images, as the ingest stage stores them.
    settings
        The job's settings.

    Returns
    -------
    dict
        A fingerprint for each stage, by name.
    """
    found = {SOURCE: source, TRAINING_IMAGES: training_images}
    for stage in STAGES:
        own = settings.model_dump(include=set(stage.settings))
        inputs = [RUN_FORMAT, stage.name, own, [found[name] for name in stage.needs]]
        found[stage.name] = hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:32]
    return {stage.name: found[stage.name] for stage in STAGES}


def dependants(name: str) -> list[str]:
    """Name the stages that need a stage, directly or through others."""
    found = [name]
    for stage in STAGES:
        if set(stage.needs) & set(found):
            found.append(stage.name)
    return found[1:]
