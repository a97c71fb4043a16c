"""The commands that use a trained model."""

import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from distfrag.cli.sorting import SortInto, sorting
from distfrag.errors import InputError
lazy from distfrag.cli.printing import print_explanation, print_predictions
lazy from distfrag.commands.explain import write_explanation
lazy from distfrag.commands.export import PARTS_TABLE, TABLE, export
lazy from distfrag.commands.predict import entries_in, predict
lazy from distfrag.commands.sort import Sorter
lazy from distfrag.images.sources.entries import Entry
lazy from distfrag.model.recogniser import Recogniser
lazy from distfrag.store.model_file import load_model

app = typer.Typer()

Model = Annotated[
    str, typer.Argument(metavar="RUN|MODEL", help="A run's folder or URL, or a model file.")
]
Crop = Annotated[
    str | None,
    typer.Option(metavar="BOX|auto|none", help="Crop otherwise than the training images were."),
]
Images = Annotated[
    list[str],
    typer.Argument(help="Image files, folders or manifests; - reads names from stdin."),
]
Workers = Annotated[int | None, typer.Option(min=1, help="Threads. Default: one a core.")]

_CROP_ADVICE = "If they are framed otherwise, give their own --crop, or --crop none."


@app.command("predict")
def predict_command(
    model: Model,
    images: Images,
    reject: Annotated[
        float | None,
        typer.Option(
            metavar="RATE",
            help="Answer 'unknown', letting through this share of strangers (such as 0.05).",
        ),
    ] = None,
    crop: Crop = None,
    sort_into: SortInto = None,
    workers: Workers = None,
) -> None:
    """Recognise images, and print a CSV row for each."""
    recogniser = load_model(model, crop=crop)
    sorter = Sorter(sort_into, recogniser.classes) if sort_into else None
    entries = entries_of(images, sorter)
    if not (first := next(entries)).box:
        _warn_if_boxed(recogniser, crop)
    batches = predict(recogniser, chain([first], entries), reject, workers)
    batches = sorting(batches, sorter) if sorter else batches
    if failures := print_predictions(batches, boxes=bool(recogniser.finder or first.box)):
        cropped = recogniser.framing.crop not in ((), "auto")
        advice = f" {_CROP_ADVICE}" if cropped and crop is None else ""
        raise InputError(f"{failures:,} of the images could not be used, and have no row.{advice}")


@app.command()
def explain(
    model: Model,
    image: Annotated[Path, typer.Argument(help="An image file.")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The picture. The JSON goes beside it.")
    ],
    crop: Crop = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace those files.")] = False,
) -> None:
    """Show the parts that decided an image's label."""
    recogniser = load_model(model, crop=crop)
    _warn_if_boxed(recogniser, crop)
    print_explanation(*write_explanation(recogniser, model, image, out, overwrite=overwrite))


@app.command("export")
def export_command(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's folder or URL.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    top: Annotated[int, typer.Option(min=1, help="Fragments of each family, for each class.")] = 10,
    plates: Annotated[
        str, typer.Option(metavar="png|pdf|svg|none", help="The format of each class's plate.")
    ] = "png",
) -> None:
    """Write a plate of each class's parts, and the top fragments, with tables of their worth."""
    count = export(run, out, top, None if plates.lower() == "none" else plates.lower())
    print(f"Parts and their plates are listed in {out / PARTS_TABLE}")
    print(f"{count:,} fragments, listed in {out / TABLE}")


def entries_of(images: list[str], sorter: Sorter | None = None) -> Iterator[Entry]:
    """List the images that a command's arguments name, of which there must be some."""
    lines = (line.rstrip("\r\n") for line in sys.stdin)
    entries = entries_in(
        chain.from_iterable(filter(None, lines) if name == "-" else [name] for name in images)
    )
    entries = sorter.without_copies(entries, images) if sorter else entries
    if (first := next(entries, None)) is None:
        raise InputError(f"There are no images in {', '.join(images)}.")
    return chain([first], entries)


def _warn_if_boxed(model: Recogniser, crop: str | None) -> None:
    if model.framing.boxed and crop is None and not model.finder and model.framing.crop != "auto":
        print(
            "The training images had boxes of their own. Unless these images are framed like "
            "those boxes, give --crop or a manifest with boxes.",
            file=sys.stderr,
        )
