"""What a job may not replace without `--overwrite`, and how it says so."""

from collections.abc import Iterable, Mapping

from distfrag.errors import InputError
from distfrag.job import Job
from distfrag.settings import Settings
from distfrag.store.record import Record
from distfrag.store.schema import MODEL, RUN_FORMAT


def outdated(record: Record, fingerprints: Mapping[str, str]) -> list[str]:
    """Name the recorded stages that had other images or settings."""
    return [
        name for name, stage in record.stages.items() if stage.fingerprint != fingerprints.get(name)
    ]


def outputs(record: Record, names: Iterable[str]) -> list[str]:
    """Name the files that some recorded stages have left for the user."""
    return [file for name in names for file, digest in record.stages[name].files.items() if digest]


def difference(record: Record, job: Job, names: Iterable[str]) -> str:
    """Say how a recorded run's inputs differ from a job's, given that they do."""
    if record.distfrag_format < RUN_FORMAT:
        return f"distfrag {record.version}, whose stages this version cannot continue"
    now = job.settings.model_dump(mode="json")
    changes = [
        f"{name} was {record.settings.get(name)}, now {now[name]}"
        for name in dict.fromkeys(names)
        if record.settings.get(name) != now[name]
    ]
    return f"other settings ({'; '.join(changes)})" if changes else "other images or labels"


def protect(record: Record, fingerprints: Mapping[str, str], job: Job) -> None:
    """Refuse to replace a model, predictions or a report, unless told to."""
    stale = outdated(record, fingerprints)
    files = outputs(record, stale)
    if job.execution.overwrite or not (files or (stale and record.complete)):
        return
    if record.lost:
        raise InputError(
            f"The record of the run in {job.out} is damaged, so it cannot be told whether "
            f"{', '.join(files)} came from this job. Add --overwrite to compute the run again, "
            "or give another --out."
        )
    trained = MODEL in outputs(record, record.stages)
    held = "a finished run" if record.complete else "a trained model" if trained else files[0]
    kept = " The model is kept unless its training images differ." * (
        trained and MODEL not in files
    )
    raise InputError(
        f"{job.out} holds {held} made with {difference(record, job, Settings.model_fields)}. "
        f"Add --overwrite to replace it, or give another --out.{kept}"
    )
