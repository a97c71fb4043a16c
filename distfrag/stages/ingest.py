"""Store the working images, so that no later stage needs the source files."""

from dataclasses import asdict

from distfrag.stages.context import Context
from distfrag.store.schema import GROUPS


def run(context: Context) -> None:
    """Write the `images` group."""
    images = context.load_images()
    context.store.create("images", {"framing": asdict(images.framing), "skipped": images.skipped})
    context.store.write("images", {name: getattr(images, name) for name in GROUPS["images"]})
