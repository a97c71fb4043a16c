"""Take a job through its stages."""

import json
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from distfrag.errors import InputError
from distfrag.host import machine
from distfrag.host.blas import at_most
from distfrag.images.batches import on_threads
from distfrag.images.loading import load
from distfrag.images.sources.survey import Survey, survey
from distfrag.job import Job
from distfrag.pipeline.fingerprints import fingerprints
from distfrag.pipeline.limits import refuse_if_too_large
from distfrag.pipeline.order import BY_NAME, Stage, up_to
from distfrag.pipeline.plan import Plan, plan_for
from distfrag.pipeline.resume import Ledger, protect
from distfrag.pipeline.reuse import Lender
from distfrag.runtime.create import start
from distfrag.runtime.types import Needs, Progress, Scheduler
from distfrag.settings import BATCH_SYSTEM, PROCESSES
from distfrag.stages.context import Context
from distfrag.stages.differences import check_pairs
from distfrag.stages.metrics import summarise
from distfrag.stages.warm_up import cool_down, warm_up
from distfrag.store import folder
from distfrag.store.matrix import Matrix
from distfrag.store.record import Record
from distfrag.store.run_store import RunStore, in_memory
from distfrag.store.schema import METRICS

log = logging.getLogger(__name__)

_SCORE = BY_NAME["score"]
#: Up to so many pixels, decoding is mostly Python, which only processes can share out.
_SMALL_IMAGE = 2**20


def execute(job: Job, progress: Progress) -> dict[str, Any]:
    """Run or resume a job on files, and give its metrics."""
    if job.out is None:
        raise InputError("Say where the run goes, with --out or an `out` line in the job file.")
    report = job.execution.performance_report
    if report and isinstance(job.out, Path) and report.is_relative_to(job.out):
        raise InputError(f"Put the performance report outside the run's folder, {job.out}.")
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
    job: Job, find: Callable[[], Survey], progress: Progress, *, queue: bool = False
) -> Iterator[tuple[RunStore, dict[str, Any]]]:
    """Run a job, in memory if it has no folder, and lend its store and metrics.

    The run changes only once every check has passed. If another driver has it, `queue` says to
    wait rather than refuse.
    """
    began = time.perf_counter()
    previous = folder.inspect(job.out) if job.out else Record()
    found = find()
    check_pairs(job.settings, (entry.label for entry in found.entries))
    plan = plan_for(found, job)
    refuse_if_too_large(plan, job.out)
    expected = fingerprints(found.digest(plan.threads), job.settings)
    protect(previous, expected, job)
    lender = Lender.find(job, expected, previous)
    ingesting = time.perf_counter() - began

    with ExitStack() as stack:
        # A cluster is not kept waiting while the driver decodes, but local processes can help.
        start_workers = cache(lambda: stack.enter_context(_workers(plan, progress)))
        run = on_threads(plan.threads, partial(progress, "ingest"))
        small = max(entry.pixels for entry in found.entries) <= _SMALL_IMAGE
        if plan.execution.scheduler == PROCESSES and small:
            run = partial(start_workers().map, "ingest")
        load_images = cache(partial(load, found, job.settings, run))
        if not lender and not previous.holds("ingest", expected["ingest"]):
            began = time.perf_counter()
            load_images()  # damaged images stop the run here
            ingesting += time.perf_counter() - began

        if plan.execution.scheduler != BATCH_SYSTEM:  # no job is queued for a run that is taken
            start_workers()
        store = stack.enter_context(folder.claim(job.out, wait=queue) if job.out else in_memory())
        scheduler = start_workers()
        scheduler.executor.require(store.probe)
        matrix = lender.matrix if lender else Matrix(store, expected["score"])
        if lender and matrix.exists():
            scheduler.executor.require(matrix.check)
        context = Context(store, job.settings, scheduler, load_images, matrix, job.execution.tile)
        ledger = Ledger(store, expected, job)
        for stage in _needed(ledger, scheduler, job, lender):
            _ensure(stage, context, ledger, ingesting if stage.name == "ingest" else 0)
            load_images.cache_clear()  # they are in the store now
        metrics = summarise(store, ledger.record)
        store.save(METRICS, json.dumps(metrics, indent=2).encode())
        if job.out:
            store.consolidate()
        yield store, metrics


@contextmanager
def _workers(plan: Plan, progress: Progress) -> Iterator[Scheduler]:
    prepare = partial(warm_up, plan.shape.settings.windows)
    prepare()  # here first, so that workers find the kernels compiled
    needs = Needs(prepare, cool_down, plan.process_memory, plan.task_memory)
    try:
        with at_most(plan.threads), start(plan.execution, plan.workers, needs, progress) as workers:
            yield workers
    finally:
        cool_down()


def _needed(
    ledger: Ledger, scheduler: Scheduler, job: Job, lender: Lender | None
) -> Iterator[Stage]:
    """Yield the stages in turn, and give up the matrix where it is neither needed nor wanted."""

    def needless() -> bool:
        if lender:
            return not ledger.record.holds(_SCORE.name, ledger.fingerprints[_SCORE.name])
        unwanted = job.reuse or job.execution.discard_scores
        return bool(unwanted) and ledger.intact(BY_NAME["threshold"], scheduler)

    for stage in up_to(job.execution.until):
        if stage is _SCORE and needless():
            ledger.give_up(stage)
        else:
            yield lender.instead_of(stage) if lender else stage
        if stage.name == "fit" and job.execution.discard_scores:
            ledger.give_up(_SCORE)


def _ensure(stage: Stage, context: Context, ledger: Ledger, spent: float) -> None:
    """Run a stage, or what is missing of it."""
    if ledger.intact(stage, context.scheduler):
        return
    if ledger.record.finished(stage.name) and ledger.record.stages[stage.name].group == stage.group:
        log.warning("Part of the %s stage's output is missing or damaged; redoing it.", stage.name)
    began = time.perf_counter()
    ledger.begin(stage)
    stage.run(context)
    ledger.end(stage, spent + time.perf_counter() - began)
