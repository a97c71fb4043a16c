"""Project a job's size, memory, disk and time before any of it is computed."""

import bisect
import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from rich.filesize import decimal

from distfrag.errors import InputError
from distfrag.fragments.candidates import count_boxes
from distfrag.fragments.correlation import moved_windows
from distfrag.fragments.families import places
from distfrag.fragments.lanes import LANES
from distfrag.images.loading import detail_shape
from distfrag.images.survey import Survey, framing_for
from distfrag.images.working import COPIES
from distfrag.model.validation import fold_counts
from distfrag.runtime import machine
from distfrag.runtime.scheduler import LOCAL
from distfrag.settings import Execution, Job, Settings
from distfrag.stages.differences import pair_count
from distfrag.stages.fit import FOLD_CANDIDATES, FOLD_SCORES
from distfrag.stages.score import tile_shape
from distfrag.store.folder import free_bytes

#: Python with the libraries and kernels loaded.
_PROCESS_BYTES = 280_000_000
#: The driver's copies of each candidate's box, information and margin.
_BYTES_PER_CANDIDATE = 70

#: Room is left for the error in the projection.
_USABLE_DISK = 0.95
#: The arrays' descriptions, and the small files.
_OVERHEAD_BYTES = 160_000
_REPORT_BYTES = 20_000_000

# Seconds on one AVX-512 core, from `jobs/benchmark`.
_TO_START = 1.0
_PER_FILE = 4e-4
_PER_SHARED_CELL, _PER_INTEGRAL_PIXEL = 5e-9, 4e-10
_PER_DIRECT_CELL, _PER_DIRECT_PIXEL = 5e-9, 8e-11
_PER_THRESHOLDED_SCORE = 2e-9
_PER_CLASS_AND_PICK = 1e-6
_PER_GRAM_TERM = 6e-11
_PER_PAIR = 0.2


@dataclass(frozen=True)
class Plan:
    """A job's sizes. They are exact unless some images turn out to be identical."""

    settings: Settings
    execution: Execution
    workers: int
    classes: int
    training: int  # images that candidates are cut from
    columns: int  # those, and the copies made for classes with one image
    test: int
    aspect: float  # height over width
    channels: int  # at most, since colour is dropped if the images turn out to have none
    detail_pixels: int

    @property
    def shape(self) -> tuple[int, int]:
        """The working images' height and width."""
        return round(self.settings.width * self.aspect), self.settings.width

    @property
    def candidates(self) -> int:
        """The rows of the matrix."""
        possible = self.training * self.channels * count_boxes(self.shape, self.settings.sizes)
        return (
            possible
            if self.settings.candidates == "all"
            else min(self.settings.candidates, possible)
        )

    @property
    def cells(self) -> int:
        """Candidates times images."""
        return self.candidates * self.columns

    @property
    def tile(self) -> tuple[int, int]:
        """The candidates and images of one task."""
        return tile_shape(max(self.candidates, 1), self.columns, self.execution.tile)

    @property
    def fragments(self) -> int:
        """The most that will be selected, in both families."""
        distinctive, compact = places(self.settings, self.classes)
        return min(distinctive * self.classes, self.candidates) + min(compact, self.candidates)

    @property
    def pairs(self) -> int:
        """The pairs of classes whose differences are mapped."""
        return pair_count(self.settings, self.classes, self.training)

    @property
    def disk(self) -> int:
        """Bytes in the run's folder at the end."""
        rows, columns = (
            math.ceil(size / tile) * tile
            for size, tile in zip((self.candidates, self.columns), self.tile, strict=True)
        )
        scores = 2 * rows * len(self.settings.windows) * columns
        per_detector = 14 + math.ceil(self.columns / 8)
        tables = rows * (14 + 2 * per_detector) + self.fragments * (32 + per_detector)
        model = 4 * self._weights + self.fragments * (
            40 + min(self._area * 2, self._image_bytes // max(self.fragments, 1))
        )
        measures = self.classes * (
            8 * (3 - self._views) * (self.test + 201) + 4 * min(self.training, 1000)
        )
        report = min(
            _REPORT_BYTES, (self.training + self.test) * min(self.detail_pixels, 25_000) // 3
        )
        return (
            _OVERHEAD_BYTES
            + scores
            + tables
            + model
            + measures
            + report
            + 8 * self.pairs * self.detail_pixels
            + self._image_bytes
        )

    @property
    def driver_memory(self) -> int:
        """Bytes that the driver needs at its peak, without its workers."""
        pool = 4 * min(self.candidates, self.settings.pool) * (32 + self.columns // 8)
        selecting = _BYTES_PER_CANDIDATE * self.candidates + pool
        scoring = 48 * self.test * self.classes
        return self._resident + max(
            selecting, self._fitting(self.fragments), scoring, self._image_bytes
        )

    @property
    def worker_memory(self) -> int:
        """Bytes that a worker adds at its peak: the kernel's workspace, and a band or a fold."""
        windows, span = len(self.settings.windows), max(self.settings.windows) + 1
        band = 2 * self.tile[0] * windows * (self.columns + 2 * self.tile[1])
        workspace = math.prod(self.shape) * LANES * 2 * (len(self.settings.sizes) ** 2 + span + 2)
        fold = 4 * self._fold_rows * windows * self.columns + self._fitting(
            min(self.fragments, 2 * self._fold_rows)
        )
        folding = min(1, max(fold_counts(self.columns, self.classes)) / self.workers)
        return round(
            max(band, fold * folding)
            + workspace
            + self._resident * (self.execution.scheduler != "threads")
        )

    @property
    def memory(self) -> int:
        """Bytes needed on this machine. The driver does its own work while the workers rest."""
        workers = self.workers * (self.execution.scheduler in LOCAL)
        resting = self._resident * workers * (self.execution.scheduler != "threads")
        return max(self.driver_memory + resting, self._resident + workers * self.worker_memory)

    @property
    def seconds(self) -> float:
        """A rough time, on workers like the benchmark's."""
        shifts, windows = (max(self.settings.windows) + 1) ** 2 / 49, len(self.settings.windows)
        folds = sum(fold_counts(self.columns, self.classes))
        per_direct = _PER_DIRECT_CELL + _PER_DIRECT_PIXEL * self._area
        integrals = self.training * self.channels * self.columns * math.prod(self.shape)
        shared = self.cells * _PER_SHARED_CELL + integrals * _PER_INTEGRAL_PIXEL
        shortlist = self.settings.shortlist * self.fragments * self.columns
        direct = shortlist + self.fragments * (
            self._views * (self.test + self.columns) + self.settings.graded * folds * self.columns
        )
        matching = shifts * (min(shared, self.cells * per_direct) + direct * per_direct)
        scores = windows * (self.cells + folds * self._fold_rows * self.columns) + shortlist * len(
            moved_windows(self.settings.windows)
        )
        learning = self.fragments * self.classes * _PER_CLASS_AND_PICK
        learning += (
            self.settings.graded
            * self.columns
            * self.fragments
            * min(self.columns, 2 * self.fragments)
            * _PER_GRAM_TERM
        )
        parallel = (
            matching + scores * _PER_THRESHOLDED_SCORE + self.settings.graded * folds * learning
        )
        parallel += self.pairs * _PER_PAIR
        return (
            _TO_START
            + (self.training + self.test) * _PER_FILE * math.sqrt(self.channels)
            + learning
            + parallel / self.workers
        )

    def _fitting(self, fragments: int) -> int:
        """Bytes to weigh fragments: their scores, grades and weights, and the ridge's systems."""
        scores = self._views * fragments * self.columns
        ridge = 4 * scores + 24 * min(self.columns, 2 * fragments) ** 2
        return (
            3 * scores + 12 * self._views * fragments * self.classes + self.settings.graded * ridge
        )

    @property
    def _resident(self) -> int:
        """Bytes that a process holds throughout."""
        return _PROCESS_BYTES + self._image_bytes

    @property
    def _views(self) -> int:
        return 1 + self.settings.graded

    @property
    def _weights(self) -> int:
        return self._views * self.fragments * self.classes

    @property
    def _area(self) -> int:
        """A typical fragment's pixels."""
        return round(statistics.mean(self.settings.sizes) ** 2)

    @property
    def _fold_rows(self) -> int:
        return min(
            self.candidates,
            FOLD_CANDIDATES,
            FOLD_SCORES // (len(self.settings.windows) * self.columns),
        )

    @property
    def _image_bytes(self) -> int:
        pixels = math.prod(self.shape)
        return (self.columns + self.test) * (
            self.channels * pixels + max(pixels, self.detail_pixels)
        )


def plan_for(found: Survey, job: Job) -> Plan:
    """Size a job from its survey."""
    framing = framing_for(found.training, job.settings)
    sizes = Counter(entry.label for entry in found.training)
    return Plan(
        job.settings,
        job.execution,
        workers=job.execution.workers or machine.cores(),
        classes=len(sizes),
        training=len(found.training),
        columns=len(found.training) + COPIES * sum(size == 1 for size in sizes.values()),
        test=len(found.entries) - len(found.training),
        aspect=framing.height / framing.width,
        channels=len(framing.channels),
        detail_pixels=math.prod(detail_shape(found.entries, framing)),
    )


def refuse_if_too_large(plan: Plan, out: Path | None) -> None:
    """Raise if the job cannot fit the disk or this machine's memory, and say what would.

    Without a folder, the run is kept in memory.
    """
    memory = machine.memory()
    disk = round(free_bytes(out) * _USABLE_DISK) if out else math.inf

    def needed(other: Plan) -> int:
        return other.memory + (0 if out else other.disk)

    def fits(other: Plan) -> bool:
        return other.disk <= disk and needed(other) <= memory

    if fits(plan):
        return
    if plan.disk > disk:
        problem = f"needs {decimal(plan.disk)} of disk, and {out} has room for {decimal(int(disk))}"
    else:
        problem = (
            f"needs {decimal(needed(plan))} of memory, and this machine allows {decimal(memory)}"
        )
    remedy = next(_remedies(plan, fits), "fewer images (--max-per-class) and a smaller --width")
    raise InputError(f"This job {problem}. It would fit with {remedy}.")


def _remedies(plan: Plan, fits: Callable[[Plan], bool]) -> Iterator[str]:
    """Yield single options that make a plan fit, first those that leave the result unchanged."""

    def changed(part: str, name: str) -> Callable[[object], Plan]:
        return lambda value: replace(
            plan, **{part: getattr(plan, part).model_copy(update={name: value})}
        )

    with_tile, columns = changed("execution", "tile"), min(plan.tile[1], 1024)
    options: list[tuple[str, range, Callable[[int], Plan]]] = [
        ("--workers {}", range(1, plan.workers), lambda workers: replace(plan, workers=workers)),
        (
            f"--set tile={{}},{columns}",
            range(256, min(plan.tile[0], 8192)),
            lambda rows: with_tile((rows, columns)),
        ),
        (
            "--candidates {}",
            range(plan.classes, plan.candidates),
            changed("settings", "candidates"),
        ),
        (
            "--set most_fragments={}",
            range(plan.classes, plan.fragments),
            changed("settings", "most_fragments"),
        ),
        (
            "--width {}",
            range(max(plan.settings.sizes), plan.settings.width),
            changed("settings", "width"),
        ),
    ]
    for option, values, plan_with in options:
        if fitting := bisect.bisect_left(
            values, True, key=lambda value: not fits(plan_with(value))
        ):
            yield option.format(values[fitting - 1])
