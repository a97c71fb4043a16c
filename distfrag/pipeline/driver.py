"""Take a job through its stages."""

import json
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from distfrag.errors import InputError
from distfrag.images.loading import load
from distfrag.images.survey import Survey, survey
from distfrag.pipeline.order import STAGES, Stage, fingerprints
from distfrag.pipeline.plan import plan_for, refuse_if_too_large
from distfrag.pipeline.resume import Ledger, outdated, protect
from distfrag.runtime.scheduler import Progress, start
from distfrag.settings import Job
from distfrag.stages.context import Context
from distfrag.stages.differences import check_pairs
from distfrag.stages.metrics import summarise
from distfrag.stages.warm_up import warm_up
from distfrag.store import folder
from distfrag.store.record import Record
from distfrag.store.run_store import RunStore, in_memory
from distfrag.store.schema import METRICS

log = logging.getLogger(__name__)


def execute(job: Job, progress: Progress) -> dict[str, Any]:
    """Run or resume a job on files, and give its metrics."""
    if job.out is None:
        raise InputError("Say where the run goes, with --out or an `out` line in the job file.")
    with completed(job, partial(survey, job.source, job.settings), progress) as (_, metrics):
        return metrics


@contextmanager
def completed(
    job: Job, find: Callable[[], Survey], progress: Progress, *, queue: bool = False
) -> Iterator[tuple[RunStore, dict[str, Any]]]:
    """Run a job, in memory if it has no folder, and lend its store and metrics.

    The folder changes only once every check has passed. If another driver has it, `queue` says to
    wait rather than refuse.
    """
    began = time.perf_counter()
    previous = folder.inspect(job.out) if job.out else Record()
    found = find()
    check_pairs(job.settings, (entry.label for entry in found.entries))
    plan = plan_for(found, job)
    refuse_if_too_large(plan, job.out)
    expected = fingerprints(found.digest(), job.settings)
    protect(previous, expected, job)
    load_images = cache(
        partial(load, found, job.settings, plan.workers, partial(progress, "ingest"))
    )
    if "ingest" not in previous.stages or "ingest" in outdated(previous, expected):
        load_images()  # damaged images stop the run here
    spent = {"ingest": time.perf_counter() - began}

    prepare = partial(warm_up, job.settings.windows)
    prepare()  # here first, so that workers find the kernels compiled
    with (
        start(job.execution, plan.workers, prepare, progress) as scheduler,
        folder.claim(job.out, wait=queue) if job.out else in_memory() as store,
    ):
        ledger = Ledger(store, expected, job)
        context = Context(store, job.settings, scheduler, load_images, job.execution.tile)
        for stage in STAGES:
            _ensure(stage, context, ledger, spent.get(stage.name, 0))
            load_images.cache_clear()  # they are in the store now
            if stage.name == job.execution.until:
                break
        metrics = summarise(store, ledger.record)
        store.save(METRICS, json.dumps(metrics, indent=2).encode())
        if job.out:
            store.consolidate()
        yield store, metrics


def _ensure(stage: Stage, context: Context, ledger: Ledger, spent: float) -> None:
    """Run a stage, or what is missing of it."""
    if ledger.intact(stage, context.scheduler):
        return
    if ledger.record.finished(stage.name):
        log.warning("Part of the %s stage's output is missing or damaged; redoing it.", stage.name)
    began = time.perf_counter()
    ledger.begin(stage)
    stage.run(context)
    ledger.end(stage, spent + time.perf_counter() - began)
