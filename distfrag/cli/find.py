"""The command that finds subjects in whole photos."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from distfrag.cli.arguments import Images, Model, Workers, entries_of
from distfrag.errors import InputError
lazy from distfrag.commands.find import find
lazy from distfrag.store.model_file import load_model
lazy from distfrag.store.tables import csv_text

app = typer.Typer()

_COLUMNS = "path", "left", "top", "right", "bottom", "score", "label", "probability"


@app.command("find")
def find_command(
    model: Model,
    images: Images,
    top: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Give each photo's best N, whatever they score."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw them, into a new or empty folder.")
    ] = None,
    workers: Workers = None,
) -> None:
    """Find every subject in photos, and print a CSV row for each."""
    outcomes = find(load_model(model), entries_of(images), top, out, workers)
    failures = 0
    print(csv_text([_COLUMNS]), end="")
    for path, subjects in outcomes:
        if isinstance(subjects, InputError):
            print(f"{path}: {subjects}", file=sys.stderr)
            failures += 1
            continue
        rows = [
            (path, *s.box, round(s.score, 4), s.label, round(s.probability, 4)) for s in subjects
        ]
        print(csv_text(rows), end="", flush=True)
    if failures:
        raise InputError(f"{failures:,} of the photos could not be read.")
