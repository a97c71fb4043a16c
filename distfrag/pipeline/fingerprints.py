"""Fingerprints: hashes of all that each stage's result depends on."""

import hashlib
import json

from distfrag.pipeline.order import STAGES
from distfrag.settings import Settings


def fingerprints(images: str, settings: Settings) -> dict[str, str]:
    """Hash, for each stage, the digest of the images and every setting up to that stage."""
    chain, found = hashlib.sha256(images.encode()), {}
    for stage in STAGES:
        chain.update(
            json.dumps([stage.name, settings.model_dump(include=set(stage.settings))]).encode()
        )
        found[stage.name] = chain.hexdigest()[:32]
    return found
