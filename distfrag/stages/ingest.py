"""Store the working images, so that no later stage needs the source files."""

from dataclasses import asdict

from distfrag.images.working import Framing
from distfrag.stages.context import Context
from distfrag.store.run_store import RunStore
from distfrag.store.schema import GROUPS


def run(context: Context) -> None:
    """Write the `images` group."""
    images = context.load_images()
    context.store.create("images", {"framing": asdict(images.framing), "skipped": images.skipped})
    context.store.write("images", {name: getattr(images, name) for name in GROUPS["images"]})


def read_framing(store: RunStore) -> Framing:
    """Read how the working images were made."""
    return Framing.from_json(store.attributes("images")["framing"])
