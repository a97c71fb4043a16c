"""The pipeline as Python functions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from distfrag.errors import InputError
from distfrag.host import machine
from distfrag.images.decoding import Workspace
from distfrag.images.loading import Framed, Images, load
from distfrag.images.photos import Photos, needs_finder
from distfrag.images.sources.entries import Entry
from distfrag.images.sources.survey import survey, survey_arrays
from distfrag.job import Place, inside, resolve
from distfrag.model.recogniser import Recogniser
from distfrag.pipeline.driver import completed, execute
from distfrag.pipeline.fingerprints import fingerprints
from distfrag.runtime.create import on_threads
from distfrag.runtime.types import Progress
from distfrag.settings import THREADS
from distfrag.stages import frame
from distfrag.stages.context import Context
from distfrag.stages.ingest import read_images, write_images
from distfrag.store.matrix import Matrix
from distfrag.store.model_file import decode
from distfrag.store.run_store import in_memory
from distfrag.store.schema import MODEL
from distfrag.store.scratch import scratch
from distfrag.training.choice import choose


def run(
    source: str | Path,
    out: str | Path | None = None,
    *,
    progress: Progress | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Do what `distfrag run` does, and return the content of `metrics.json`.

    Parameters
    ----------
    source
        A folder of classes, a CSV manifest or a TOML job file.
    out
        The run's folder or `s3://` URL, unless the job file names one.
    progress
        Called with a title, the steps done and the steps in all.
    **options
        Any setting, such as `preset="paper"`, `candidates="all"` or `scheduler="processes"`.
    """
    job = resolve(source, options if out is None else options | {"out": out})
    return execute(job, progress or _quietly)


def train(
    images: Sequence[Any], labels: Sequence[str], options: Mapping[str, Any], shared: Place | None
) -> tuple[Recogniser, dict[str, Any]]:
    """Run the pipeline on arrays: in memory, or in a sub-folder of `shared` that names the job."""
    defaults = {"scheduler": None if shared else THREADS, "pairs": 0, "until": "evaluate"}
    job = resolve("", {**defaults, **options})
    found = survey_arrays(images, labels, job.settings)
    if shared:
        name = fingerprints(found.digest(), "", job.settings)["report"]
        job = replace(job, out=inside(shared, name))
    elif job.execution.scheduler != THREADS:
        raise InputError("Only threads share memory. Give store= a folder that the workers see.")
    with completed(job, lambda _: found, _quietly, queue=True) as (store, metrics):
        return decode(store.load(MODEL), MODEL), metrics


def _quietly(title: str, done: int, total: int) -> None:
    """Ignore progress."""


def load_images(source: str | Path, **options: Any) -> Images:
    """Find, decode, resize and split images as a run with these options would.

    Parameters
    ----------
    source
        A folder of classes, a CSV manifest or a TOML job file.
    **options
        Any setting, such as `width=32` or `train_per_class=5`.

    Returns
    -------
    Images
        The arrays of a run's `images` group, in memory, with the training images first.
    """
    job = resolve(source, options)
    threads = job.execution.workers or machine.cores()
    found = survey(job.source, job.settings, threads, map)
    with on_threads(threads, _quietly) as scheduler, in_memory() as store:
        with scratch(store) as allocate:
            space = Workspace(allocate, scheduler.map, scheduler.map)

            def find_subjects(entries: list[Entry]) -> Framed:
                photos = Photos(entries, job.settings, space)
                context = Context(store, job.settings, scheduler, Matrix(store, ""), tile=None)
                frame.run(replace(context, photos=photos))
                return frame.framed(store, photos)

            finding = find_subjects if needs_finder(found.entries, job.settings) else None
            write_images(store, load(found, job.settings, space, choose, finding), scheduler)
        return read_images(store)
