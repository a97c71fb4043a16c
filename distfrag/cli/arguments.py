"""The arguments and options that several commands share."""

import sys
from collections.abc import Iterator
from itertools import chain
from typing import Annotated

import typer

from distfrag.errors import InputError
lazy from distfrag.commands.predict import entries_in
lazy from distfrag.commands.sort import Sorter
lazy from distfrag.images.sources.entries import Entry

IMAGES_HELP = "Image files, folders or manifests; - reads names from stdin."
CHANNEL_HELP = "Of TIFFs with several channels or pages, from 1."

Run = Annotated[str, typer.Argument(metavar="RUN", help="A run's folder or URL.")]
Model = Annotated[
    str, typer.Argument(metavar="RUN|MODEL", help="A run's folder or URL, or a model file.")
]
Images = Annotated[list[str], typer.Argument(help=IMAGES_HELP)]
Channel = Annotated[str | None, typer.Option(metavar="N|R,G,B", help=CHANNEL_HELP)]
Crop = Annotated[
    str | None,
    typer.Option(metavar="BOX|auto|none", help="Crop otherwise than the training images were."),
]
Workers = Annotated[int | None, typer.Option(min=1, help="Threads. Default: one a core.")]


def entries_of(images: list[str], sorter: Sorter | None = None) -> Iterator[Entry]:
    """List the images that a command's arguments name, of which there must be some."""
    entries = entries_in(_with_stdin(images))
    if sorter:
        entries = sorter.without_copies(entries, images)
    if (first := next(entries, None)) is None:
        raise InputError(f"There are no images in {', '.join(images)}.")
    return chain([first], entries)


def _with_stdin(names: list[str]) -> Iterator[str]:
    for name in names:
        if name == "-":
            yield from filter(None, (line.rstrip("\r\n") for line in sys.stdin))
        else:
            yield name
