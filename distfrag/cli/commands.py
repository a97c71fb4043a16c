"""The commands that run a job, and `diff`. Imports are lazy, so that `--help` is instant."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from distfrag.cli.arguments import Channel, Run
from distfrag.cli.options import assignment, job_options
from distfrag.cli.printing import print_differences, print_plan, print_status
from distfrag.errors import InputError
from distfrag.version import __version__
lazy from distfrag.cli.progress import progress_on_stderr
lazy from distfrag.cli.summary import print_result
lazy from distfrag.commands.diff import write_differences
lazy from distfrag.images.sources.samples import write_digits
lazy from distfrag.images.sources.survey import survey
lazy from distfrag.job import resolve
lazy from distfrag.pipeline.driver import execute
lazy from distfrag.pipeline.limits import refuse_if_too_large
lazy from distfrag.pipeline.plan import plan_for
lazy from distfrag.pipeline.preview import expected_framing
lazy from distfrag.pipeline.status import status

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Source = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE",
        help="A folder with a sub-folder per class, a CSV or COCO manifest, or a TOML job file.",
    ),
]

_DEMO = {"out": "demo-run", "train_per_class": 30}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"distfrag {__version__}")
        raise typer.Exit


@app.callback()
def _(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find the image parts that tell similar classes apart, and recognise new images by them."""


@app.command()
@job_options
def demo(options: dict[str, Any]) -> None:
    """Run the whole pipeline on handwritten digits, into demo-run unless --out is given."""
    with tempfile.TemporaryDirectory() as folder:
        digits = Path(folder) / "digits"  # the report shows this name
        write_digits(digits)
        _run(str(digits), _DEMO | options)


@app.command()
@job_options
def run(source: Source, options: dict[str, Any]) -> None:
    """Learn fragments and recognise the test images. The same command again resumes."""
    _run(source, options)


@app.command()
@job_options
def submit(
    job: Annotated[str, typer.Argument(metavar="JOB.toml", help="With a cluster table.")],
    options: dict[str, Any],
) -> None:
    """Start workers through SLURM, PBS, SGE or LSF, run the job on them, and stop them."""
    if "scheduler" in options:
        raise InputError("`submit` starts a scheduler of its own. To use another, say `run`.")
    _run(job, options | {"scheduler": "batch"})


@app.command()
@job_options
def plan(
    source: Source,
    options: dict[str, Any],
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Show a job's sizes, memory, disk and time without computing it."""
    job = resolve(source, options)
    job = replace(job, out=job.out or Path.cwd() / "run")
    found = survey(job.source, job.settings)
    planned = plan_for(found, job, expected_framing(found, job.settings))
    print_plan(planned.to_json(), as_json=as_json)
    refuse_if_too_large(planned, job.out)


@app.command("status")
def status_command(folder: Run) -> None:
    """Show how far a run has come."""
    print_status(status(folder))


@app.command()
def diff(
    a: Annotated[
        Path, typer.Argument(metavar="A", help="An image, or a folder of one class's images.")
    ],
    b: Annotated[
        list[Path], typer.Argument(metavar="B...", help="The images or folders to compare it with.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    preset: Annotated[
        str, typer.Option(metavar="NAME", help="paper: grey only, and sigma 400.")
    ] = "default",
    channel: Channel = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Any setting. Repeatable."),
    ] = None,
) -> None:
    """Find and map what differs between images."""
    options = {"preset": preset, "channel": channel, **dict(map(assignment, settings or ()))}
    print_differences(write_differences(a, b, out, options), out)


def _run(source: str, options: dict[str, Any]) -> None:
    job = resolve(source, options)
    with progress_on_stderr() as progress:
        metrics = execute(job, progress)
    print_result(metrics, job)
