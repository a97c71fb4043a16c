"""Project a job's disk, memory and time before any of it is computed."""

import math
from dataclasses import dataclass, replace
from typing import Any

from distfrag.fragments.correlation import moved_windows
from distfrag.fragments.lanes import LANES
from distfrag.host import machine
from distfrag.images.files.limits import PIXELS_AT_ONCE
from distfrag.images.sources.survey import Survey
from distfrag.job import Job
from distfrag.model.graded import TUNINGS
from distfrag.model.training import batch_size
from distfrag.pipeline.shape import Shape
from distfrag.report.pictures import MOST_PICTURES
from distfrag.runtime.create import LOCAL, chosen
from distfrag.settings import BATCH_SYSTEM, PROCESSES, Execution
from distfrag.stages.score import tile_shape

#: Python with the libraries and kernels loaded.
_PROCESS_BYTES = 280_000_000
#: The driver's copies of each candidate's box, information and margin.
_BYTES_PER_CANDIDATE = 70
#: Between a PNG's 4 and a WebP's 12.
_BYTES_PER_DECODED_PIXEL = 7
#: The arrays' descriptions and the small files; the report's pictures, in all and for a pixel.
_OVERHEAD_BYTES, _REPORT_BYTES, _PER_PICTURE_PIXEL = 160_000, 15_000_000, 1 / 3

# Seconds on one AVX-512 core. `jobs/scale.py` compares the projections with real runs.
_TO_START = 1.5
_PER_FILE, _PER_SOURCE_PIXEL, _PER_WORKING_BYTE = 4e-4, 3e-9, 2e-8
_PER_SHARED_CELL, _PER_INTEGRAL_PIXEL = 5e-9, 4e-10
_PER_DIRECT_CELL, _PER_DIRECT_PIXEL = 5e-9, 8e-11
_PER_THRESHOLDED_SCORE = 3e-9
_PER_CLASS_AND_PICK = 1e-6
_PER_MULTIPLY = 1.2e-11
_PER_PAIR = 0.2
#: How much longer an AVX2 core takes.
_SLOWDOWN = 1 if LANES == 16 else 2.3


@dataclass(frozen=True)
class Plan:
    """What a job of some shape takes, where it is to run."""

    shape: Shape
    execution: Execution  # with its scheduler settled
    workers: int  # threads in all
    borrows: bool  # whether the matrix is another run's

    @property
    def threads(self) -> int:
        """The cores that the driver uses for its own work."""
        return min(self.workers, machine.cores()) if self._local else machine.cores()

    @property
    def tile(self) -> tuple[int, int]:
        """The candidates and images of one chunk."""
        return tile_shape(max(self.shape.candidates, 1), self.shape.columns, self.execution.tile)

    @property
    def disk(self) -> int:
        """Bytes in the run's folder at most."""
        return self._results + self._matrix * (not self.borrows)

    @property
    def disk_kept(self) -> int:
        """Bytes in the run's folder at the end."""
        return self._results if self.execution.discard_scores else self.disk

    @property
    def process_memory(self) -> int:
        """Bytes that any process holds throughout: the training images and, later, the model."""
        return _PROCESS_BYTES + self.shape.columns * self.shape.image_bytes

    @property
    def task_memory(self) -> int:
        """Bytes that the largest task adds: the kernel's workspace, and a band or a fold."""
        job, span = self.shape, max(self.shape.settings.windows) + 1
        band = 2 * self.tile[0] * job.windows * (job.columns + 2 * self.tile[1])
        workspace = math.prod(job.working) * LANES * 2 * (len(job.settings.sizes) ** 2 + span + 2)
        fold = 2 * job.fold_rows * job.windows * job.columns + self._fitting(job.fold_fragments)
        return round(max(band, fold * min(1, job.folds / self.workers)) + workspace)

    @property
    def worker_memory(self) -> int:
        """Bytes that a worker process of one thread needs."""
        return self.process_memory + max(self.task_memory, 2 * self._weight_bytes)

    @property
    def memory(self) -> int:
        """Bytes needed on this machine. The driver does its own work while the workers rest."""
        job, apart = self.shape, self.execution.scheduler == PROCESSES
        pool = 4 * min(job.candidates, job.settings.pool) * (32 + job.columns // 8)
        decoding = max(job.held_pixels, min(self.threads * job.held_pixels, PIXELS_AT_ONCE))
        alone = max(
            2 * self._image_bytes + _BYTES_PER_DECODED_PIXEL * decoding,
            _BYTES_PER_CANDIDATE * job.candidates + pool,
            self._fitting(job.fragments),
            2 * self._weight_bytes + 48 * job.test * job.classes,
        )
        tasks = self.workers * self.task_memory * self._local
        return (1 + self.workers * apart) * self.process_memory + max(alone, tasks)

    @property
    def seconds(self) -> float:
        """A rough time, on cores whose vectors are as wide as this machine's."""
        job, settings = self.shape, self.shape.settings
        shifts = (max(settings.windows) + 1) ** 2 / 49
        direct = shifts * (_PER_DIRECT_CELL + _PER_DIRECT_PIXEL * job.area)
        integrals = job.training * job.columns * job.image_bytes
        shared = shifts * (job.cells * _PER_SHARED_CELL + integrals * _PER_INTEGRAL_PIXEL)
        matrix = min(shared, job.cells * direct) + job.cells * job.windows * _PER_THRESHOLDED_SCORE
        moved = direct + len(moved_windows(settings.windows)) * _PER_THRESHOLDED_SCORE / 2
        shortlist = min(settings.shortlist * job.fragments, 2 * job.candidates)
        tasks = (
            matrix * (not self.borrows)
            + shortlist * job.columns * moved
            + job.fragments * (job.views * job.images * direct + job.classes * _PER_CLASS_AND_PICK)
            + job.pairs * _PER_PAIR
        )
        fold = (
            job.columns * job.fold_rows * job.windows * _PER_THRESHOLDED_SCORE
            + job.fold_fragments * (job.columns * direct + job.classes * _PER_CLASS_AND_PICK)
            + self._ridge(job.fold_fragments, 0.8 * job.columns, len(TUNINGS))
        )
        decoding = _PER_SOURCE_PIXEL * job.source_pixels + _PER_WORKING_BYTE * job.image_bytes
        driver = job.images * decoding + self._ridge(job.fragments, job.columns, 1)
        shared_out = tasks / self.workers + fold * math.ceil(job.folds / self.workers)
        return _TO_START + _SLOWDOWN * (job.images * _PER_FILE + driver / self.threads + shared_out)

    def to_json(self) -> dict[str, Any]:
        """Give the figures by name."""
        job = self.shape
        return {
            "classes": job.classes,
            "training_images": job.training,
            "test_images": job.test,
            **dict(zip(("height", "width"), job.working, strict=True)),
            **{
                name: getattr(job, name)
                for name in ("candidates", "columns", "cells", "fragments", "pairs")
            },
            "tile": self.tile,
            "workers": self.workers,
            **{
                f"{name}_bytes": getattr(self, name)
                for name in ("disk", "disk_kept", "memory", "worker_memory")
            },
            "seconds": round(self.seconds, 1),
        }

    @property
    def _local(self) -> bool:
        return self.execution.scheduler in LOCAL

    @property
    def _padded(self) -> tuple[int, ...]:
        """The matrix's rows and columns, in whole tiles."""
        sizes = zip((self.shape.candidates, self.shape.columns), self.tile, strict=True)
        return tuple(math.ceil(size / tile) * tile for size, tile in sizes)

    @property
    def _matrix(self) -> int:
        return 2 * self.shape.windows * math.prod(self._padded)

    @property
    def _results(self) -> int:
        """Bytes of all but the matrix."""
        job = self.shape
        detector = 14 + math.ceil(job.columns / 8)
        tables = self._padded[0] * (14 + 2 * detector) + job.fragments * (32 + detector)
        pieces = min(job.fragments * job.area * 2, job.training * job.image_bytes)
        model = self._weight_bytes + 40 * job.fragments + pieces
        measures = job.classes * (
            8 * (3 - job.views) * (job.test + 201) + 4 * min(job.training, 1000)
        )
        pictures = min(job.images, MOST_PICTURES) * min(job.detail_pixels, 25_000)
        report = min(_REPORT_BYTES, round(pictures * _PER_PICTURE_PIXEL))
        maps = 8 * job.pairs * job.detail_pixels
        return _OVERHEAD_BYTES + self._image_bytes + tables + model + measures + report + maps

    @property
    def _image_bytes(self) -> int:
        job = self.shape
        return job.images * (job.image_bytes + max(math.prod(job.working), job.detail_pixels))

    @property
    def _weight_bytes(self) -> int:
        return 4 * self.shape.views * self.shape.fragments * self.shape.classes

    def _fitting(self, fragments: int) -> int:
        """Bytes to weigh fragments: their scores, grades and weights, and the ridge's systems."""
        job = self.shape
        scores = job.views * fragments * job.columns
        weights = 8 * job.views * fragments * job.classes
        batch = 4 * job.views * min(fragments, batch_size(job.columns)) * job.columns
        if not job.settings.graded:
            return weights + batch
        unknowns = min(job.columns, 2 * fragments)
        grades = 8 * scores if unknowns < job.columns else 2 * batch
        return 2 * scores + grades + 8 * unknowns**2 + weights

    def _ridge(self, fragments: int, images: float, tunings: int) -> float:
        """Seconds for the Gram matrix, and each tuning's solution and weights."""
        unknowns, classes = min(images, 2 * fragments), self.shape.classes
        tuning = unknowns**2 * (unknowns / 3 + 2 * classes) + 2 * fragments * images * classes
        multiplies = fragments * images * unknowns + tunings * tuning
        return self.shape.settings.graded * multiplies * _PER_MULTIPLY


def plan_for(found: Survey, job: Job) -> Plan:
    """Plan a job. By default it has a worker for each core, or as many as fit in memory."""
    execution = job.execution.model_copy(update={"scheduler": chosen(job.execution)})
    workers, cluster = execution.workers or machine.cores(), execution.cluster
    if execution.scheduler == BATCH_SYSTEM and cluster:
        workers = cluster.jobs * (cluster.cores or 1)
    plan = Plan(Shape.of(found, job.settings), execution, workers, borrows=bool(job.reuse))
    if execution.scheduler in LOCAL and not execution.workers:
        allowed = machine.memory() - (0 if job.out else plan.disk)
        while plan.workers > 1 and plan.memory > allowed:
            plan = replace(plan, workers=plan.workers - 1)
    return plan
