"""Refuse a job that cannot fit, and say what would."""

import bisect
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from rich.filesize import decimal

from distfrag.errors import InputError
from distfrag.host import machine
from distfrag.job import Place
from distfrag.pipeline.plan import Plan
from distfrag.store.places import room_for

#: Room is left for the error in the projection.
_USABLE_DISK = 0.93


def refuse_if_too_large(plan: Plan, out: Place | None) -> None:
    """Raise if the job cannot fit the disk, `max_disk` or this machine's memory.

    Without a folder, the run is kept in memory.
    """
    memory = machine.memory()
    room, quota = room_for(out) if out else math.inf, plan.execution.max_disk or math.inf
    disk = min(room, quota) * _USABLE_DISK

    def needed(other: Plan) -> int:
        return other.memory + (0 if out else other.disk)

    def fits(other: Plan) -> bool:
        return other.disk <= disk and needed(other) <= memory

    if fits(plan):
        return
    if plan.disk > disk:
        limit = "--max-disk allows" if quota < room else f"{out} has room for"
        need = f"up to {decimal(round(plan.disk / _USABLE_DISK))} of disk"
        problem = f"{need}, and {limit} {decimal(int(min(room, quota)))}"
    else:
        problem = f"{decimal(needed(plan))} of memory, and this machine allows {decimal(memory)}"
    remedy = next(_remedies(plan, fits), "fewer images (--max-per-class) and a smaller --width")
    raise InputError(f"This job needs {problem}. It would fit with {remedy}.")


def _remedies(plan: Plan, fits: Callable[[Plan], bool]) -> Iterator[str]:
    """Yield single options that make a plan fit, first those that leave the result unchanged."""
    job, columns = plan.shape, min(plan.tile[1], 1024)

    def with_tile(rows: int) -> Plan:
        return replace(plan, execution=plan.execution.model_copy(update={"tile": (rows, columns)}))

    def with_setting(name: str) -> Callable[[int], Plan]:
        return lambda value: replace(
            plan, shape=replace(job, settings=job.settings.model_copy(update={name: value}))
        )

    options: list[tuple[str, range, Callable[[int], Plan]]] = [
        ("--workers {}", range(1, plan.workers), lambda workers: replace(plan, workers=workers)),
        (f"--set tile={{}},{columns}", range(256, min(plan.tile[0], 8192)), with_tile),
        ("--candidates {}", range(job.classes, job.candidates), with_setting("candidates")),
        (
            "--set most_fragments={}",
            range(job.classes, job.fragments),
            with_setting("most_fragments"),
        ),
        (
            "--width {}",
            range(max(job.settings.sizes), job.width),
            lambda width: replace(plan, shape=replace(job, width=width)),
        ),
    ]
    for option, values, plan_with in options:
        fitting = bisect.bisect_left(values, True, key=lambda value: not fits(plan_with(value)))
        if fitting:
            yield option.format(values[fitting - 1])
