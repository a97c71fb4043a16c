"""The pipeline as Python functions."""

from pathlib import Path
from typing import Any

from distfrag.images.loading import Images, load
from distfrag.images.survey import survey
from distfrag.pipeline.driver import execute
from distfrag.runtime import machine
from distfrag.runtime.scheduler import Progress
from distfrag.settings import resolve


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
        The run's folder, unless the job file names one.
    progress
        Called with a title, the steps done and the steps in all.
    **options
        Any setting, such as `preset="paper"`, `candidates="all"` or `scheduler="processes"`.
    """
    job = resolve(source, options if out is None else options | {"out": out})
    return execute(job, progress or (lambda title, done, total: None))


def load_images(source: str | Path, **options: Any) -> Images:
    """Find, decode, resize and split images as a run with these options would."""
    job = resolve(source, options)
    return load(
        survey(job.source, job.settings), job.settings, job.execution.workers or machine.cores()
    )
