"""Write `report.html`."""

from distfrag.report.page import render
from distfrag.stages.context import Context
from distfrag.stages.metrics import summarise
from distfrag.store.record import Record, read_record
from distfrag.store.schema import REPORT


def run(context: Context) -> None:
    """Gather the other stages' results into one page."""
    store = context.store
    metrics = summarise(store, read_record(store.arrays) or Record())
    store.save(REPORT, render(store, metrics, context.scheduler.map))
