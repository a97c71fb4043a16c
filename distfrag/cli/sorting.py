"""The `--sort-into` option of `predict`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

lazy from distfrag.commands.predict import Batch
lazy from distfrag.commands.sort import DOUBTFUL, Sorter

SortInto = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="Also copy each image into a folder for its label, or into _doubtful."
    ),
]


def sorting(batches: Iterable[Batch], sorter: Sorter) -> Iterator[Batch]:
    """Copy each batch's images as it passes, and then say on stderr what was copied."""
    for batch in batches:
        if batch.recognition:
            sorter.sort(batch.files, batch.recognition)
        yield batch
    present = f" Already there: {sorter.present:,}." if sorter.present else ""
    print(
        f"Copied into {sorter.folder}: {sorter.copied:,}, of which {sorter.doubtful:,} "
        f"into {DOUBTFUL}.{present}",
        file=sys.stderr,
    )
