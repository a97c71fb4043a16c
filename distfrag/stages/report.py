"""Write `report.html`."""

from functools import partial

from distfrag.report.page import render
from distfrag.stages.context import Context
from distfrag.stages.metrics import summarise
from distfrag.stages.pair_contrast import pair_contrast
from distfrag.store.record import Record, read_record
from distfrag.store.schema import REPORT


def run(context: Context) -> None:
    """Gather the other stages' results into one page."""
    store, settings = context.store, context.settings
    metrics = summarise(store, read_record(store.arrays) or Record())
    compare = partial(pair_contrast, store, settings) if settings.pairs == "auto" else None
    store.save(REPORT, render(store, metrics, context.scheduler.map, compare))
