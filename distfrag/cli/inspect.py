"""The command that passes or fails parts."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from distfrag.cli.arguments import IMAGES_HELP, Channel, Workers, entries_of
from distfrag.errors import InputError
lazy from distfrag.commands.inspect import Inspected, inspect_all, load_reference, with_pictures
lazy from distfrag.store.folder import require_empty
lazy from distfrag.store.reference_file import require_new
lazy from distfrag.store.tables import csv_text

app = typer.Typer()


@app.command()
def inspect(
    good: Annotated[
        Path,
        typer.Argument(
            metavar="GOOD", help="An image or folder of good parts, or a saved reference."
        ),
    ],
    images: Annotated[list[str] | None, typer.Argument(help=IMAGES_HELP)] = None,
    false_alarms: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="The share of good parts that may fail. Default: 0.05."),
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep what is learnt, to give as GOOD.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A new or empty folder for defects' boxes and pictures."),
    ] = None,
    channel: Channel = None,
    workers: Workers = None,
) -> None:
    """Find where images differ from good ones, and print pass or fail for each."""
    if not (images or save):
        raise InputError(
            "Name the images to inspect after GOOD, or keep the reference with --save."
        )
    if save:
        require_new(save)
    if out:
        require_empty(out)
    entries = entries_of(images) if images else None
    reference = load_reference(good, false_alarms=false_alarms, channel=channel, workers=workers)
    print(f"Scores up to {reference.threshold:.3f} pass.", file=sys.stderr)
    if save:
        reference.save(save)
    if entries:
        outcomes = inspect_all(reference, entries, workers)
        if out:
            outcomes = with_pictures(outcomes, reference, out)
        if failures := _print_verdicts(outcomes):
            raise InputError(f"{failures:,} of the images could not be used, and have no row.")


def _print_verdicts(outcomes: Iterable[Inspected | str]) -> int:
    """Print CSV rows as they come, and unusable images on stderr. Say how many those were."""
    failures = 0
    print("path,verdict,score", flush=True)
    for outcome in outcomes:
        if isinstance(outcome, str):
            print(outcome, file=sys.stderr)
            failures += 1
        else:
            verdict = "pass" if outcome.found.passed else "fail"
            row = outcome.entry.path, verdict, round(outcome.found.score, 3)
            print(csv_text([row]), end="", flush=True)
    return failures
