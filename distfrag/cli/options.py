"""The options that describe a job, shared by the commands that take one."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from distfrag.cli.arguments import CHANNEL_HELP
from distfrag.errors import InputError

_IMAGES, _TRAINING, _WHERE, _DISK = "Images", "Training", "Where it runs", "Disk"


def _option(
    name: str, kind: Any, metavar: str | None, panel: str | None, text: str
) -> inspect.Parameter:
    flag = "--" + name.replace("_", "-")
    option = typer.Option(
        flag, metavar=metavar, help=text, rich_help_panel=panel, show_default=False
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, option],
    )


# Values stay text here: `settings` parses them, as it does for job files and `--set`.
_OPTIONS = [
    _option("out", str, "RUN", None, "A folder or s3:// URL: new, empty, or this run's own."),
    _option("preset", str, "NAME", None, "default, or paper for the 2008 paper's recogniser."),
    _option("set", list[str], "KEY=VALUE", None, "Any setting. Repeatable."),
    _option("overwrite", bool, None, None, "Replace a finished run that had other settings."),
    _option("until", str, "STAGE", None, "Stop after a stage, such as score or fit."),
    _option(
        "crop",
        str,
        "L,T,R,B|auto",
        _IMAGES,
        "Pixels to keep of each image; auto finds an object on a plain backdrop.",
    ),
    _option(
        "crop_size", str, "WxH", _IMAGES, "Images that the crop is for. Default: the commonest."
    ),
    _option(
        "background", str, "CLASS", _IMAGES, "Images without the subject, to learn to find it."
    ),
    _option("channel", str, "N|R,G,B", _IMAGES, CHANNEL_HELP),
    _option("width", str, "N", _IMAGES, "Width of the working images."),
    _option(
        "train_per_class",
        str,
        "N|all",
        _IMAGES,
        "Training images a class. Default: half, or as given.",
    ),
    _option("label_by", str, "REGEX", _IMAGES, "Take labels from what this finds in file names."),
    _option(
        "group_by",
        str,
        "REGEX",
        _IMAGES,
        "Keep files together if this finds the same in their names.",
    ),
    _option("split_seed", str, "N", _IMAGES, "Seed of the split and of subsets."),
    _option("min_per_class", str, "N", _IMAGES, "Leave out classes with fewer images."),
    _option("max_per_class", str, "N", _IMAGES, "Use at most this many images of a class."),
    _option(
        "exclude", list[str], "GLOB", _IMAGES, "Leave out matching files and folders. Repeatable."
    ),
    _option("skip_bad", bool, None, _IMAGES, "Go on without images that cannot be read."),
    _option(
        "search",
        str,
        "HOW",
        _TRAINING,
        "Seek fragments near their place, anywhere, or turned. Default: auto, which chooses.",
    ),
    _option("candidates", str, "N|all", _TRAINING, "Candidate fragments to draw."),
    _option("seed", str, "N", _TRAINING, "Seed of that draw."),
    _option(
        "pairs", str, "N|all|A:B,C:D", _TRAINING, "Pairs of classes whose differences are mapped."
    ),
    _option(
        "scheduler",
        str,
        "WHERE",
        _WHERE,
        "threads, processes, an address or a scheduler file. Default: Dask's own, or threads.",
    ),
    _option("workers", str, "N", _WHERE, "Local threads or processes. Default: one a core."),
    _option("performance_report", str, "FILE", _WHERE, "Write Dask's HTML report on the cluster."),
    _option("max_disk", str, "SIZE", _DISK, "Refuse a job that may store more, such as 50GB."),
    _option("discard_scores", bool, None, _DISK, "Delete the matrix once the model is saved."),
    _option("reuse", str, "RUN", _DISK, "Read that run's matrix instead of computing one."),
]


def job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the job options to a command, which receives those given as its `options` argument."""

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        values = {option.name: arguments.pop(option.name) for option in _OPTIONS}
        given = {name: value for name, value in values.items() if value is not None}
        overrides = dict(map(assignment, given.pop("set", ())))
        command(**arguments, options=given | overrides)

    own = [
        parameter
        for parameter in inspect.signature(command).parameters.values()
        if parameter.name != "options"
    ]
    with_options.__signature__ = inspect.Signature([*own, *_OPTIONS])  # type: ignore[attr-defined]
    with_options.__annotations__ = {p.name: p.annotation for p in [*own, *_OPTIONS]}
    return with_options


def assignment(text: str) -> tuple[str, str]:
    """Read the value of a `--set`."""
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, not {text!r}.")
    return name, value.strip()
