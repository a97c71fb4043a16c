"""Test images of which training has near-copies, so that they test little."""

from collections.abc import Mapping
from typing import Any


def copy_warning(found: Mapping[str, Any]) -> str:
    """Put the `near_copies` of a run's metrics into words."""
    return (
        f"Training has near-copies of {len(found['images']):,} of the test images, so the accuracy "
        "may be too high. Other repeat shots may have gone unnoticed, so leaving these out is no "
        "cure. Put all shots of one subject on one side of the split, or let distfrag split them "
        "by --group-by or a manifest's group column."
    )
