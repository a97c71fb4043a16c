"""Learn what good parts look like, and pass or fail others."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from distfrag.commands.pictures import Images, each_image, read_picture
from distfrag.differences.inspection import Inspection
from distfrag.differences.standard import FEWEST_HELD_OUT, Standard
from distfrag.differences.variation import needed_for
from distfrag.errors import InputError, about
from distfrag.host.blas import at_most
from distfrag.host.threads import in_order
from distfrag.host.workers import threads_for
from distfrag.images.batches import attempt
from distfrag.images.files.decode import common_range
from distfrag.images.files.intensity import IntensityRange
from distfrag.images.sources.entries import Box, Entry
from distfrag.images.sources.rows import SIDES
from distfrag.images.working import ImageLike
from distfrag.job import resolve_diff
from distfrag.store.tables import csv_text
lazy from distfrag.report.inspection import draw
lazy from distfrag.store.reference_file import is_reference, read_reference, write_reference

log = logging.getLogger(__name__)

FALSE_ALARMS = 0.05
TABLE = "defects.csv"
_COLUMNS = "path", *SIDES, "score", "picture"
#: A picture's name has at most so many characters of its image's.
_NAME_LENGTH = 50


@dataclass(frozen=True)
class Reference:
    """What good parts look like, and how much they vary. `load_reference` makes one."""

    standard: Standard
    false_alarms: float  # the share of good parts that may fail
    intensity_range: IntensityRange  # of images with more than 8 bits
    channel: tuple[int, ...]

    def __post_init__(self) -> None:
        _check_rate(self.false_alarms)

    @cached_property
    def threshold(self) -> float:
        """The highest score that passes."""
        return self.standard.threshold(self.false_alarms)

    def inspect(self, image: ImageLike) -> Inspection:
        """Find where an image differs from the good ones.

        Parameters
        ----------
        image
            A file, a Pillow image or an array, of any size.

        Returns
        -------
        Inspection
            Its `score`, whether it `passed`, a `map` in its shape, and `boxes` around its defects.
        """
        return self.standard.inspect(self.read(image), self.false_alarms)

    def read(self, image: ImageLike, box: Box = ()) -> Image.Image:
        """Read an image, or a box of it, as the good ones were read."""
        picture, _ = read_picture(
            image, box=box, intensity_range=self.intensity_range, channel=self.channel
        )
        return picture

    def save(self, file: str | PathLike[str]) -> None:
        """Write a new file, from which `load_reference` restores this without the good images."""
        names = "false_alarms", "intensity_range", "channel"
        write_reference(Path(file), self.standard, {name: getattr(self, name) for name in names})


def load_reference(
    good: Images,
    *,
    false_alarms: float | None = None,
    channel: Any = None,
    workers: int | None = None,
) -> Reference:
    """Learn from images of good parts, or load what was learnt before.

    Parameters
    ----------
    good
        A file, a folder, a Pillow image, an array, or a list of those; or a saved reference.
    false_alarms
        The share of good parts that may fail. By default 0.05, or what was saved.
    channel
        Which of a TIFF's channels or pages to read, from 1: one as grey, or up to three as RGB.
    workers
        Threads; by default one a core.

    Returns
    -------
    Reference
        A warning is logged if the good images are too few to measure that rate.

    Raises
    ------
    InputError
        If there are no good images, or one cannot be read, or the saved reference is damaged.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_image
    >>> good = load_sample_image("china.jpg")[:150, :200]
    >>> faulty = good.copy()
    >>> faulty[50:56, 120:126] = 0
    >>> found = load_reference(good).inspect(faulty)
    >>> found.passed, len(found.boxes)
    (False, 1)
    """
    rate = FALSE_ALARMS if false_alarms is None else _check_rate(false_alarms)
    channels = resolve_diff({"channel": channel}).channel
    if isinstance(good, str | PathLike) and (saved := _saved(Path(good))):
        rate = saved.false_alarms if false_alarms is None else rate
        reference = replace(saved, false_alarms=rate, channel=channels or saved.channel)
    else:
        reference = _learnt(good, rate, channels, threads_for(workers))
    count = len(reference.standard.scores)
    if not count:
        log.warning(
            f"With fewer than {FEWEST_HELD_OUT} distinct good images, parts are judged by noise "
            f"and edges alone. Measuring a false-alarm rate of {rate:g} takes {needed_for(rate):,}."
        )
    elif count < needed_for(rate):
        log.warning(
            f"{count} good images are too few to measure a false-alarm rate of {rate:g}, which "
            f"takes {needed_for(rate):,}. The threshold is extrapolated from their scores."
        )
    return reference


def _check_rate(rate: Any) -> float:
    if not (isinstance(rate, float | np.floating) and 0 < rate < 1):
        raise InputError(
            f"The false-alarm rate must lie between 0 and 1, as 0.05 does, not {rate}."
        )
    return float(rate)


def _saved(file: Path) -> Reference | None:
    if not is_reference(file):
        return None
    standard, options = read_reference(file)
    options = {name: tuple(v) if isinstance(v, list) else v for name, v in options.items()}
    return Reference(standard, **options)


def _learnt(good: Images, rate: float, channel: tuple[int, ...], threads: int) -> Reference:
    images = list(each_image(good))
    if not images:
        raise InputError(f"There are no good images in {good}.")
    scale = common_range(images, channel=channel)

    def read(index: int) -> Image.Image:
        image = images[index]
        with about(image if isinstance(image, Path) else f"Good image {index}"):
            return read_picture(image, intensity_range=scale, channel=channel)[0]

    with at_most(1):
        return Reference(Standard.learn(read, len(images), threads), rate, scale, channel)


class Inspected(NamedTuple):
    """A file, as it was read, and what was found in it."""

    entry: Entry
    picture: Image.Image
    found: Inspection


def inspect_all(
    reference: Reference, entries: Iterable[Entry], workers: int | None
) -> Iterator[Inspected | str]:
    """Inspect files, a little ahead of the caller.

    Parameters
    ----------
    reference
        What good parts look like.
    entries
        The files, each with any box to cut. They may come without end.
    workers
        Threads; by default one a core.

    Yields
    ------
    Inspected or str
        In the order given. For a file that cannot be used, its path and the reason.
    """

    def inspected(entry: Entry) -> Inspected:
        picture = reference.read(entry.file, entry.box)
        found = reference.standard.inspect(picture, reference.false_alarms)
        return Inspected(entry, picture, found)

    def outcome(entry: Entry) -> Inspected | str:
        result = attempt(inspected, entry)
        return f"{entry.path}: {result}" if isinstance(result, InputError) else result

    with at_most(1):
        yield from in_order(outcome, entries, threads_for(workers))


def with_pictures(
    outcomes: Iterable[Inspected | str], reference: Reference, out: Path
) -> Iterator[Inspected | str]:
    """Pass outcomes on, after drawing the defects of each that fails and adding them to a table."""
    out.mkdir(parents=True, exist_ok=True)
    with (out / TABLE).open("x", encoding="utf-8", errors="surrogateescape") as table:
        table.write(csv_text([_COLUMNS]))
        for number, outcome in enumerate(outcomes, 1):
            if isinstance(outcome, Inspected) and not outcome.found.passed:
                stem = out / f"{number:05}-{outcome.entry.file.stem[:_NAME_LENGTH]}"
                table.write(csv_text(_draw_defects(outcome, reference, stem)))
                table.flush()
            yield outcome


def _draw_defects(failed: Inspected, reference: Reference, stem: Path) -> list[list[object]]:
    """Draw a part's defects, and give their rows, with boxes in the whole file's pixels."""
    entry, picture, found = failed
    files = draw(picture, found, reference.standard, entry.path, stem)
    boxes = found.boxes + np.tile(entry.box[:2] or (0, 0), 2)
    defects = zip(boxes.tolist(), found.box_scores.tolist(), files, strict=True)
    return [[entry.path, *box, round(score, 3), file.name] for box, score, file in defects]
