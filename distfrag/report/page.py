"""`report.html`: one file that needs no network."""

from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import PureWindowsPath
from platform import python_version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from distfrag.evaluation.borders import border_warning
from distfrag.evaluation.leaks import copy_warning
from distfrag.report import content
from distfrag.report.album import Album, averaged
from distfrag.report.boxes import describe_boxes
from distfrag.report.classes import describe_classes
from distfrag.report.mistakes import mistakes
from distfrag.report.pairs import describe_pairs
from distfrag.report.pictures import BUDGET, data_urls, tinted
from distfrag.store.run_store import RunStore
from distfrag.training.types import Map

_LIBRARIES = ("numpy", "numba", "dask", "zarr", "pillow", "scikit-learn")
#: The average image is of at most so many.
_AVERAGED = 500


def render(store: RunStore, metrics: Mapping[str, Any], run: Map) -> bytes:
    """Build the page.

    Parameters
    ----------
    store
        A run whose other stages have ended.
    metrics
        The content of its `metrics.json`.
    run
        Maps a function over tasks, which find parts, weigh mistakes and encode pictures.

    Returns
    -------
    bytes
        The HTML, in UTF-8.
    """
    found = content.Findings.of(store)
    album = Album.of(store, found.labels)
    data: dict[str, Any] = {
        "size": found.model.framing.shape[:0:-1],
        "tested": found.tested,
        "classes": describe_classes(found, album, run),
        "compact": content.compact(found),
        "pairs": describe_pairs(found, album, run),
        "mistakes": mistakes(found, run),
        "suspects": content.suspects(found),
        "boxes": describe_boxes(found, run),
        "roc": content.mean_roc(found),
    }
    data["images"] = album.describe(data, BUDGET, run)
    typical = averaged(store, album.trained(None, _AVERAGED))
    influence = tinted(typical, content.influence_map(found.model))

    page = _environment().get_template("report.html")
    return page.render(
        data=data,
        metrics=metrics,
        source=PureWindowsPath(metrics["source"]).name,
        written=datetime.now(UTC),
        settings=_without_paths(metrics["settings"]),
        headline=content.headline(found),
        influence=data_urls(list, [influence], BUDGET, run)[0],
        channels=content.channel_shares(found.model),
        warning=metrics["borders"]["predicts_class"] and border_warning(metrics["borders"]),
        copies=(copies := metrics["near_copies"]) and copies["images"] and copy_warning(copies),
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
    environment.filters |= {"percent": _percent, "number": "{:,}".format, "count": _count}
    return environment


def _percent(share: float) -> str:
    """Give a percentage, with as many decimals as tell it from perfection.

    >>> [_percent(share) for share in (0.5, 0.9996, 1)]
    ['50.0%', '99.96%', '100.0%']
    """
    decimals = next((n for n in range(1, 7) if round(100 * share, n) < 100), 1)
    return f"{share:.{decimals}%}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _without_paths(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Shorten any pattern that names a place on the user's machine, since reports are shared."""
    paths = {glob: PureWindowsPath(glob) for glob in settings["exclude"]}  # reads either slash
    return {**settings, "exclude": [p.name if p.anchor else glob for glob, p in paths.items()]}
