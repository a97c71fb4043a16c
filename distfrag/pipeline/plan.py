"""Project a job's disk, memory and time before any of it is computed."""

import math
from dataclasses import dataclass, replace
from typing import Any

from distfrag.fragments.lanes import LANES
from distfrag.host import machine
from distfrag.images.files.limits import PIXELS_AT_ONCE
from distfrag.images.sources.survey import Survey
from distfrag.images.working import Framing
from distfrag.job import Job
from distfrag.pipeline import costs
from distfrag.pipeline.costs import FoldCost
from distfrag.pipeline.shape import Shape
from distfrag.report.pictures import MOST_PICTURES
from distfrag.runtime.create import LOCAL, chosen
from distfrag.settings import BATCH_SYSTEM, PROCESSES, Execution
from distfrag.stages.score import tile_shape
from distfrag.training.fold_features import MOST_SHARED_CELLS

#: Python with the libraries and kernels loaded.
_PROCESS_BYTES = 280_000_000
#: The driver's copies of each candidate's box, information and margin.
_BYTES_PER_CANDIDATE = 70
#: What the driver knows of each image, until they are stored.
_BYTES_PER_FILE = 2000
#: Between a PNG's 4 and a WebP's 12.
_BYTES_PER_DECODED_PIXEL = 7
#: While a finder is learnt.
_FINDER_BYTES = 150_000_000
#: The folds' distinct fragments, as a share of all that they select.
_DISTINCT = 0.3
#: The arrays' descriptions, and the small files.
_METADATA_BYTES, _SMALL_FILE_BYTES = 40_000, 130_000
#: The report's pictures, in all and for a pixel.
_REPORT_BYTES, _PER_PICTURE_PIXEL = 15_000_000, 1 / 3

# Seconds on one AVX-512 core. `jobs/stress/scale.py` compares the projections with real runs.
_TO_START = 1.5
_PER_LISTED_FILE = 1e-4
_PER_FILE, _PER_SOURCE_PIXEL, _PER_WORKING_BYTE = 4e-4, 3e-9, 2e-8
_PER_PAIR, _TO_LEARN_FINDER, _PER_FRAMED_PHOTO = 0.03, 8, 0.012
#: How much longer whole runs take on an AVX2 core (Zen 3) than on that one (Zen 5).
_SLOWDOWN = 1 if LANES == 16 else 4


@dataclass(frozen=True)
class Plan:
    """What a job of some shape takes, where it is to run."""

    shape: Shape
    execution: Execution  # with its scheduler settled
    workers: int  # threads in all
    reuses: bool  # whether the matrix is another run's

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
        """Bytes in the run's folder at most: with the matrix, and the largest stage's scratch."""
        folds = sum(f.detector_bytes + f.feature_bytes + f.solver_bytes for f in self._folds)
        folds += round(self._shared * sum(fold.feature_bytes for fold in self._folds))
        last = max(folds, self._final.solver_bytes, self._results)
        return max(2 * self._image_bytes, self._arrays + self._matrix * (not self.reuses) + last)

    @property
    def disk_kept(self) -> int:
        """Bytes in the run's folder at the end."""
        kept = not (self.reuses or self.execution.discard_scores)
        return self._arrays + self._matrix * kept + self._results

    @property
    def process_memory(self) -> int:
        """Bytes that any process holds throughout: the matrix's images, and the candidates."""
        job = self.shape
        return (
            _PROCESS_BYTES + job.columns * job.image_bytes + _BYTES_PER_CANDIDATE * job.candidates
        )

    @property
    def task_memory(self) -> int:
        """Bytes that the largest task adds: the kernel's workspace, and a band or some tiles."""
        job, span = self.shape, max(self.shape.settings.windows) + 1
        band = 2 * self.tile[0] * job.windows * (job.columns + 2 * self.tile[1])
        workspace = math.prod(job.working) * LANES * 2 * (len(job.settings.sizes) ** 2 + span + 2)
        return max(band, *(fold.task_bytes for fold in [self._final, *self._folds])) + workspace

    @property
    def worker_memory(self) -> int:
        """Bytes that a worker process of one thread needs."""
        return self.process_memory + max(self.task_memory, 2 * self._model_bytes)

    @property
    def memory(self) -> int:
        """Bytes needed on this machine. The driver does its own work while the workers rest."""
        job, apart = self.shape, self.execution.scheduler == PROCESSES
        decoding = max(job.held_pixels, min(self.threads * job.held_pixels, PIXELS_AT_ONCE))
        ingest = _BYTES_PER_DECODED_PIXEL * decoding + _BYTES_PER_FILE * job.images
        alone = max(
            ingest + _FINDER_BYTES * job.finds, 2 * self._model_bytes + 48 * job.test * job.classes
        )
        tasks = self.workers * self.task_memory * self._local
        processes = (1 + self.workers * apart) * self.process_memory
        return processes + max(alone, tasks) + min(alone, tasks) // 2

    @property
    def seconds(self) -> float:
        """A rough time, on cores whose vectors are as wide as this machine's."""
        job = self.shape
        decoding = _PER_SOURCE_PIXEL * job.source_pixels + _PER_WORKING_BYTE * job.image_bytes
        tasks = (
            (job.images + 2 * job.unboxed) * (_PER_FILE + decoding)
            + job.finds * _TO_LEARN_FINDER
            + job.unboxed * _PER_FRAMED_PHOTO
            + costs.matrix_seconds(job) * (not self.reuses)
            + costs.shortlist_seconds(job)
            + sum(fold.seconds for fold in [self._final, *self._folds])
            + self._final.matching_seconds
            + sum(fold.matching_seconds for fold in self._folds) * (self._shared or 1)
            + job.pairs * _PER_PAIR
            + job.test * job.views * job.fragments * costs.per_direct_cell(job)
        )
        return _TO_START + _SLOWDOWN * (job.images * _PER_LISTED_FILE + tasks / self.workers)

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
                for name in ("search", "candidates", "columns", "cells", "fragments", "pairs")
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
    def _arrays(self) -> int:
        """Bytes stored before validation, apart from the matrix."""
        job = self.shape
        detector = 14 + math.ceil(job.columns / 8)
        tables = self._padded[0] * (14 + 2 * detector) + job.fragments * (32 + detector)
        return _METADATA_BYTES + self._image_bytes + tables + self._final.feature_bytes

    @property
    def _results(self) -> int:
        """Bytes stored from then on."""
        job = self.shape
        pieces = min(job.fragments * job.area * 2, job.sources * job.image_bytes)
        model = job.heads * (self._final.weight_bytes + 20 * job.fragments) + 20 * job.fragments
        measures = job.classes * (
            8 * (3 - job.views) * (job.test + 201) + 4 * min(job.training, 1000)
        )
        pictures = min(job.images, MOST_PICTURES) * min(job.detail_pixels, 25_000)
        report = min(_REPORT_BYTES, round(pictures * _PER_PICTURE_PIXEL))
        maps = 8 * job.pairs * job.detail_pixels
        return _SMALL_FILE_BYTES + model + pieces + measures + report + maps

    @property
    def _image_bytes(self) -> int:
        job = self.shape
        copies = max(math.prod(job.working), job.detail_pixels) + job.colour_bytes
        return job.images * (job.image_bytes + copies)

    @property
    def _model_bytes(self) -> int:
        """In memory: its weights, and its sources' pixels."""
        job = self.shape
        sources = min(job.fragments, job.sources)
        return job.heads * self._final.weight_bytes + sources * job.image_bytes

    @property
    def _shared(self) -> float:
        """The features that the folds share, as a part of their own; 0 if they share none."""
        cells = _DISTINCT * sum(fold.fragments for fold in self.shape.folds) * self.shape.examples
        return _DISTINCT * (cells <= MOST_SHARED_CELLS)

    @property
    def _final(self) -> FoldCost:
        return FoldCost(self.shape, self.shape.final)

    @property
    def _folds(self) -> list[FoldCost]:
        return [FoldCost(self.shape, fold) for fold in self.shape.folds]


def plan_for(found: Survey, job: Job, framing: Framing | None = None) -> Plan:
    """Plan a job. By default it has a worker for each core, or as many as fit in memory.

    Its time depends on the search, which `framing` gives where the settings leave it open.
    """
    execution = job.execution.model_copy(update={"scheduler": chosen(job.execution)})
    workers, cluster = execution.workers or machine.cores(), execution.cluster
    if execution.scheduler == BATCH_SYSTEM and cluster:
        workers = cluster.jobs * (cluster.cores or 1)
    plan = Plan(Shape.of(found, job.settings, framing), execution, workers, reuses=bool(job.reuse))
    if execution.scheduler in LOCAL and not execution.workers:
        allowed = machine.memory() - (0 if job.out else plan.disk)
        while plan.workers > 1 and plan.memory > allowed:
            plan = replace(plan, workers=plan.workers - 1)
    return plan
