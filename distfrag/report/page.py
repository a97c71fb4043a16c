"""`report.html`: one file that needs no network."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import PureWindowsPath
from platform import python_version
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from numpy.typing import NDArray

from distfrag.evaluation.borders import border_warning
from distfrag.evaluation.leaks import copy_warning
from distfrag.images.sources.entries import TRAIN
from distfrag.report import content
from distfrag.report.pictures import MOST_PICTURES, data_urls, tinted
from distfrag.training.types import Map

_LIBRARIES = ("numpy", "numba", "dask", "zarr", "pillow", "scikit-learn")


@dataclass(frozen=True)
class Album:
    """A run's images and difference maps."""

    detail: Callable[[NDArray[np.integer]], NDArray[np.uint8]]  # reads (image, y, x)
    path: NDArray[np.str_]
    split: NDArray[np.str_]
    original: NDArray[np.bool_]  # False for warped copies
    maps: Mapping[int, tuple[int, NDArray[np.float32]]]  # by class: its rival, and its map


def render(found: content.Findings, album: Album, metrics: Mapping[str, Any], run: Map) -> bytes:
    """Build the page, encoding its pictures in tasks."""
    classes = content.classes(found)
    compact = content.compact(found)
    mistakes = content.mistakes(found)
    trained = np.flatnonzero((album.split == TRAIN) & album.original)
    firsts = trained[np.searchsorted(found.labels[trained], np.arange(len(classes)))]
    for described, first in zip(classes, firsts.tolist(), strict=True):
        described["image"] = described["fragments"][0]["image"] if described["fragments"] else first

    # Pictures that the text refers to come first, then as much of the contact sheet as fits.
    referring = [
        *classes,
        *compact,
        *mistakes,
        *(one for c in classes for one in c["fragments"]),
        *(one for m in mistakes for one in m["evidence"]),
    ]
    wanted = [one["image"] for one in referring] + np.flatnonzero(album.original).tolist()
    shown = list(dict.fromkeys(wanted))[:MOST_PICTURES]
    typical = album.detail(trained[:: 1 + len(trained) // 500]).mean(axis=0).astype(np.uint8)
    overlays = [tinted(typical, content.influence_map(found.model))]
    overlays += [
        tinted(album.detail(firsts[[label]])[0], field) for label, (_, field) in album.maps.items()
    ]
    urls = data_urls([*overlays, *album.detail(np.array(shown))], run)
    for (label, (rival, _)), url in zip(album.maps.items(), urls[1:], strict=False):
        classes[label] |= {"map": url, "rival": rival}
    images = {
        index: {
            "url": url,
            "path": album.path[index],
            "label": int(found.labels[index]),
            "split": album.split[index],
        }
        for index, url in zip(shown, urls[len(overlays) :], strict=True)
    }

    environment = Environment(
        loader=PackageLoader("distfrag.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {"percent": "{:.1%}".format, "number": "{:,}".format}
    data = {
        "size": found.model.framing.shape[:0:-1],
        "classes": classes,
        "compact": compact,
        "mistakes": mistakes,
        "confusions": content.confusions(found),
        "roc": content.mean_roc(found),
        "images": images,
    }
    page = environment.get_template("report.html").render(
        data=data,
        metrics=metrics,
        settings=_without_paths(metrics["settings"]),
        headline=content.headline(found),
        influence=urls[0],
        channels=content.channel_shares(found.model),
        warning=metrics["borders"]["predicts_class"] and border_warning(metrics["borders"]),
        copies=(copies := metrics["near_copies"]) and copies["images"] and copy_warning(copies),
        unshown=int(album.original.sum()) - len(shown),
        versions={
            "distfrag": metrics["version"],
            "Python": python_version(),
            **{name: version(name) for name in _LIBRARIES},
        },
    )
    return page.encode(errors="backslashreplace")


def _without_paths(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Shorten any pattern that names a place on the user's machine, since reports are shared."""
    paths = {glob: PureWindowsPath(glob) for glob in settings["exclude"]}  # reads either slash
    return {**settings, "exclude": [p.name if p.anchor else glob for glob, p in paths.items()]}
