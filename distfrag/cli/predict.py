"""The commands that recognise images, and explain one image's label."""

import math
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, compress
from pathlib import Path
from typing import Annotated

import typer
lazy import numpy as np

from distfrag.cli.arguments import Crop, Images, Model, Workers, entries_of
from distfrag.cli.printing import print_table
from distfrag.errors import InputError
lazy from distfrag.commands.explain import write_explanation
lazy from distfrag.commands.file_names import DOUBTFUL
lazy from distfrag.commands.predict import Batch, predict
lazy from distfrag.commands.sort import Sorter
lazy from distfrag.images.sources.rows import SIDES
lazy from distfrag.model.recogniser import Recogniser
lazy from distfrag.model.recognition import Recognition
lazy from distfrag.store.model_file import load_model
lazy from distfrag.store.tables import csv_text

app = typer.Typer()

_COLUMNS = (
    "path",
    "label",
    "probability",
    "runner_up",
    "runner_up_probability",
    "familiar",
    "best_guess",
)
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
    sort_into: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Also copy each image into a folder for its label, or into _doubtful.",
        ),
    ] = None,
    workers: Workers = None,
) -> None:
    """Recognise images, and print a CSV row for each."""
    recogniser = load_model(model, crop=crop)
    sorter = Sorter(sort_into, recogniser.classes) if sort_into else None
    entries = entries_of(images, sorter)
    first = next(entries)
    if not first.box:
        _warn_if_boxed(recogniser, crop)
    batches = predict(recogniser, chain([first], entries), reject, workers)
    if sorter:
        batches = _copying(batches, sorter)
    if failures := _print_predictions(batches, boxes=bool(recogniser.finder or first.box)):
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
    explanation, picture, text = write_explanation(
        recogniser, model, image, out, overwrite=overwrite
    )
    said = explanation.recognition
    answers = {True: "yes", False: "no", None: "too few classes to tell"}
    print_table(
        [
            ("Label", f"{said.label[0]} ({said.probability[0]:.1%})"),
            ("Runner-up", f"{said.runner_up[0]} ({said.runner_up_probability[0]:.1%})"),
            ("Familiar", answers[said.familiar.tolist()[0]]),
            ("Box", ",".join(map(str, explanation.cut.box))),
            ("Picture", str(picture)),
            ("Shares", str(text)),
        ]
    )


def _warn_if_boxed(model: Recogniser, crop: str | None) -> None:
    if model.framing.boxed and crop is None and not model.finder and model.framing.crop != "auto":
        print(
            "The training images had boxes of their own. Unless these images are framed like "
            "those boxes, give --crop or a manifest with boxes.",
            file=sys.stderr,
        )


def _copying(batches: Iterable[Batch], sorter: Sorter) -> Iterator[Batch]:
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


def _print_predictions(batches: Iterable[Batch], *, boxes: bool) -> int:
    """Print CSV rows as they come, and images that failed on stderr. Say how many failed."""
    failures = 0
    header = (*_COLUMNS, *SIDES) if boxes else _COLUMNS
    for index, batch in enumerate(batches):
        rows: list[Iterable[object]] = [header] if index == 0 else []
        if said := batch.recognition:
            rows += _rows(batch.paths, said, boxes=boxes)
            for path in compress(batch.paths, ~said.found):
                print(
                    f"{path}: no subject is found. If it is cropped, give --crop none.",
                    file=sys.stderr,
                )
        print(csv_text(rows), end="", flush=True)
        for problem in batch.problems:
            print(problem, file=sys.stderr)
        failures += len(batch.problems)
    return failures


def _rows(paths: list[str], said: Recognition, *, boxes: bool) -> Iterable[Iterable[object]]:
    """Give a row for each image, with empty cells for what is not known."""
    probability, second = (
        [p if math.isfinite(p) else "" for p in each.round(4).tolist()]
        for each in (said.probability, said.runner_up_probability)
    )
    familiar = [{True: "true", False: "false", None: ""}[v] for v in said.familiar.tolist()]
    columns = said.label, probability, said.runner_up, second, familiar, said.best_guess
    sides = np.where(said.found, said.box.T.astype(str), "") if boxes else ()
    return zip(paths, *columns, *sides, strict=True)
