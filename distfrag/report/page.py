"""`report.html`: one file that needs no network."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import PureWindowsPath
from platform import python_version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from distfrag.evaluation.borders import border_warning
from distfrag.evaluation.leaks import copy_warning
from distfrag.report import content
from distfrag.report.album import Album
from distfrag.report.boxes import describe_boxes
from distfrag.report.classes import class_tasks
from distfrag.report.findings import Findings
from distfrag.report.influence import describe_influence
from distfrag.report.mistakes import mistake_tasks
from distfrag.report.numbers import counted, percent
from distfrag.report.pairs import Compare, pair_tasks
from distfrag.report.pictures import BUDGET
from distfrag.report.tasks import Task, gather
from distfrag.store.run_store import RunStore
from distfrag.training.types import Map

_LIBRARIES = ("numpy", "numba", "dask", "zarr", "pillow", "scikit-learn")
#: The average image is of at most so many.
_AVERAGED = 500


def render(
    store: RunStore, metrics: Mapping[str, Any], run: Map, compare: Compare | None = None
) -> bytes:
    """Build the page.

    Parameters
    ----------
    store
        A run whose other stages have ended.
    metrics
        The content of its `metrics.json`.
    run
        Maps a function over tasks, which find parts, weigh mistakes and encode pictures.
    compare
        Maps a pair of classes. With it, the pairs that only the test images confuse are shown too.

    Returns
    -------
    bytes
        The HTML, in UTF-8.
    """
    found = Findings.of(store)
    album = Album.of(store, found.labels)
    lists: dict[str, Sequence[Task]] = {  # the longest tasks first
        "pairs": pair_tasks(found, album, compare),
        "influence": [partial(describe_influence, store, album.trained(None, _AVERAGED))],
        "boxes": [partial(describe_boxes, store)],
        "mistakes": mistake_tasks(found),
        "classes": class_tasks(found, album),
    }
    data: dict[str, Any] = gather(run, lists)
    (influence,) = data.pop("influence")
    data["pairs"].sort(key=lambda pair: -pair["validated"] - pair["tested"])
    data |= {
        "size": (found.model.framing.width, found.model.framing.height),
        "tested": found.tested,
        "compact": content.compact(found),
        "suspects": content.suspects(found),
        "roc": content.mean_roc(found),
    }
    data["images"] = album.describe(data, BUDGET, run)

    borders, copies = metrics["borders"], metrics["near_copies"]
    page = _environment().get_template("report.html")
    return page.render(
        data=data,
        metrics=metrics,
        source=PureWindowsPath(metrics["source"]).name,
        written=datetime.now(UTC),
        settings=_without_paths(metrics["settings"]),
        headline=content.headline(found),
        influence=influence,
        warning=border_warning(borders) if borders["predicts_class"] else None,
        copies=copy_warning(copies) if copies and copies["images"] else None,
        unshown=int(album.original.sum()) - len(data["images"]),
        versions={
            "distfrag": metrics["version"],
            "Python": python_version(),
            **{name: version(name) for name in _LIBRARIES},
        },
    ).encode(errors="backslashreplace")


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("distfrag.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"percent": percent, "number": "{:,}".format, "count": counted}
    return environment


def _without_paths(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Shorten any pattern that names a place on the user's machine, since reports are shared."""
    paths = {glob: PureWindowsPath(glob) for glob in settings["exclude"]}  # reads either slash
    return {**settings, "exclude": [p.name if p.anchor else glob for glob, p in paths.items()]}
