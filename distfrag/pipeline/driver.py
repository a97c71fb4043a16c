"""Take a job through its stages."""

import json
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from distfrag.errors import InputError
from distfrag.host import machine
from distfrag.images.batches import Map
from distfrag.images.decoding import Workspace
from distfrag.images.loading import Framed, load
from distfrag.images.photos import Photos, needs_finder
from distfrag.images.sources.entries import Entry
from distfrag.images.sources.survey import Survey, survey
from distfrag.job import Job
from distfrag.pipeline.fingerprints import fingerprints
from distfrag.pipeline.limits import refuse_if_too_large
from distfrag.pipeline.order import BY_NAME, Stage, up_to
from distfrag.pipeline.plan import Plan, plan_for
from distfrag.pipeline.protection import protect
from distfrag.pipeline.resume import Ledger
from distfrag.pipeline.reuse import ReusedRun
from distfrag.pipeline.workers import Workers
from distfrag.runtime.types import Progress, Scheduler
from distfrag.settings import BATCH_SYSTEM
from distfrag.stages import frame
from distfrag.stages.context import Context
from distfrag.stages.differences import check_pairs
from distfrag.stages.metrics import summarise
from distfrag.store import folder
from distfrag.store.matrix import Matrix
from distfrag.store.record import Record
from distfrag.store.run_store import RunStore, in_memory
from distfrag.store.scratch import scratch
from distfrag.training.choice import choose

log = logging.getLogger(__name__)

_INGEST, _FRAME, _SCORE = (BY_NAME[name] for name in ("ingest", "frame", "score"))


def execute(job: Job, progress: Progress) -> dict[str, Any]:
    """Run or resume a job on files, and give its metrics."""
    if job.out is None:
        raise InputError("Say where the run goes, with --out or an `out` line in the job file.")
    report = job.execution.performance_report
    if report and isinstance(job.out, Path) and report.is_relative_to(job.out):
        raise InputError(f"Put the performance report outside the run's folder, {job.out}.")
    if isinstance(job.out, Path) and job.source.is_file() and job.source.parent == job.out:
        raise InputError(f"This run would replace its own source. Copy {job.source} elsewhere.")
    for path in (job.out, report):
        if isinstance(path, Path):
            folder.require_outside_runs(path)
    if job.execution.cluster and not job.execution.scheduler:
        log.info("The [cluster] table is for `distfrag submit`, and is not used now.")
    find = partial(survey, job.source, job.settings, machine.cores())
    with completed(job, find, progress) as (_, metrics):
        return metrics


@contextmanager
def completed(
    job: Job, find: Callable[[Map], Survey], progress: Progress, *, queue: bool = False
) -> Iterator[tuple[RunStore, dict[str, Any]]]:
    """Run a job, in memory if it has no folder, and give its store and metrics for a block.

    The run changes only once every check has passed. If another driver has it, `queue` says to
    wait rather than refuse.
    """
    with Workers(job, progress) as workers:
        checked, found = _check(job, find, workers)
        if checked.plan.execution.scheduler != BATCH_SYSTEM:  # queue no job for a run that is taken
            workers.start()
        store = workers.enter_context(folder.claim(job.out, wait=queue) if job.out else in_memory())
        scheduler = workers.start()
        scheduler.executor.require(store.probe)
        ledger = Ledger(store, job)
        context = _ingest(checked, found, store, workers, ledger)
        del found  # a kilobyte an image
        for stage in _needed(checked, ledger, scheduler):
            if not ledger.intact(stage, scheduler):
                _run(stage, context, ledger)
        metrics = summarise(store, ledger.record)
        ledger.close(json.dumps(metrics, indent=2).encode())
        if job.out:
            store.consolidate()
        yield store, metrics


@dataclass(frozen=True)
class _CheckedJob:
    """A job that has passed every check that needs no pixels."""

    job: Job
    source_digest: str
    plan: Plan
    reused: ReusedRun | None
    seconds: float  # that this took

    def fingerprints(self, training_images: str) -> dict[str, str]:
        return fingerprints(self.source_digest, training_images, self.job.settings)


def _check(job: Job, find: Callable[[Map], Survey], workers: Workers) -> tuple[_CheckedJob, Survey]:
    began = time.perf_counter()
    previous = folder.inspect(job.out) if job.out else Record()
    found = find(workers.map_headers)
    needs_finder(found.entries, job.settings)
    check_pairs(job.settings, (entry.label for entry in found.entries))
    plan = plan_for(found, job)
    refuse_if_too_large(plan, job.out)
    # Only decoding tells whether the training images are another run's. Until then, suppose so.
    digest = found.digest(plan.threads)
    expected = fingerprints(digest, previous.training_images, job.settings)
    protect(previous, expected, job)
    if reused := ReusedRun.open(job, expected, previous):
        reused.require(fingerprints(digest, reused.record.training_images, job.settings))
    workers.follow(plan)
    return _CheckedJob(job, digest, plan, reused, time.perf_counter() - began), found


def _ingest(
    checked: _CheckedJob, found: Survey, store: RunStore, workers: Workers, ledger: Ledger
) -> Context:
    """Bring the run's images up to date, which settles the other stages' fingerprints."""
    reused, scheduler, began = checked.reused, workers.start(), time.perf_counter()
    settings, record, expected = checked.job.settings, ledger.record, checked.fingerprints("")
    stages = [_FRAME, _INGEST] if needs_finder(found.entries, settings) else [_INGEST]
    if all(record.holds(s.name, expected[s.name]) and ledger.intact(s, scheduler) for s in stages):
        return _adopt(checked, record.training_images, store, scheduler, ledger)
    if reused and all(reused.record.holds(stage.name, expected[stage.name]) for stage in stages):
        context = _adopt(checked, reused.record.training_images, store, scheduler, ledger)
        for stage in stages:
            _run(reused.instead_of(stage, expected[stage.name]), context, ledger)
        return context

    framing_seconds: list[float] = []

    def find_subjects(entries: list[Entry]) -> Framed:
        photos, earlier = Photos(entries, settings, space), frame.stored_finder(store)
        supposed = (reused or ledger).record.training_images  # until they are framed
        context = replace(_adopt(checked, supposed, store, scheduler, ledger), photos=photos)
        if not ledger.intact(_FRAME, scheduler):
            _run(replace(_FRAME, run=partial(frame.run, earlier=earlier)), context, ledger)
            framing_seconds.append(record.stages[_FRAME.name].seconds or 0)
        return frame.framed(store, photos)

    with scratch(store) as allocate:  # damaged images stop the job here, with the run as it was
        space = Workspace(allocate, scheduler.map, workers.map_images)
        images = load(found, settings, space, choose, find_subjects if _FRAME in stages else None)
        context = _adopt(checked, images.training_digest, store, scheduler, ledger)
        spent = checked.seconds + time.perf_counter() - began - sum(framing_seconds)
        _run(_INGEST, replace(context, images=images), ledger, spent)
    return context


def _adopt(
    checked: _CheckedJob,
    training_images: str,
    store: RunStore,
    scheduler: Scheduler,
    ledger: Ledger,
) -> Context:
    """Make the last checks, which need the training images' digest, and then change the run."""
    job, reused, expected = checked.job, checked.reused, checked.fingerprints(training_images)
    matrix = Matrix(reused.store if reused else store, expected[_SCORE.name])
    if reused:
        reused.require(expected)
        if matrix.exists():
            scheduler.executor.require(matrix.check)
    ledger.adopt(expected, training_images)
    return Context(store, job.settings, scheduler, matrix, job.execution.tile)


def _needed(checked: _CheckedJob, ledger: Ledger, scheduler: Scheduler) -> Iterator[Stage]:
    """Yield the later stages, and give up the matrix where it is neither needed nor wanted."""
    job, reused = checked.job, checked.reused

    def needless() -> bool:
        if reused:
            return not ledger.record.holds(_SCORE.name, ledger.fingerprints[_SCORE.name])
        unwanted = job.reuse or job.execution.discard_scores
        return bool(unwanted) and ledger.intact(BY_NAME["threshold"], scheduler)

    for stage in up_to(job.execution.until)[2:]:
        if stage is _SCORE and needless():
            ledger.give_up(stage)
        else:
            yield reused.instead_of(stage, ledger.fingerprints[stage.name]) if reused else stage
        if stage.name == "fit" and job.execution.discard_scores:
            ledger.give_up(_SCORE)


def _run(stage: Stage, context: Context, ledger: Ledger, spent: float = 0) -> None:
    """Run a stage, or what is missing of it. `spent` seconds of its work are already done."""
    record, began = ledger.record, time.perf_counter()
    repair = record.finished(stage.name) and record.stages[stage.name].group == stage.group
    ledger.begin(stage)
    if repair:
        log.warning("Part of the %s stage's output is missing or changed; redoing it.", stage.name)
    stage.run(context)
    ledger.end(stage, spent + time.perf_counter() - began)
