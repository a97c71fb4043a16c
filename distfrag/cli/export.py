"""The command that writes a run's parts and fragments as pictures."""

from pathlib import Path
from typing import Annotated

import typer

from distfrag.cli.arguments import Run
lazy from distfrag.commands.export import PARTS_TABLE, TABLE, export

app = typer.Typer()


@app.command("export")
def export_command(
    run: Run,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    top: Annotated[int, typer.Option(min=1, help="Fragments of each family, for each class.")] = 10,
    plates: Annotated[
        str, typer.Option(metavar="png|pdf|svg|none", help="The format of each class's plate.")
    ] = "png",
) -> None:
    """Write a plate of each class's parts, and the top fragments, with tables of their worth."""
    plates = plates.lower()
    count = export(run, out, top, None if plates == "none" else plates)
    print(f"Parts and their plates are listed in {out / PARTS_TABLE}")
    print(f"{count:,} fragments, listed in {out / TABLE}")
