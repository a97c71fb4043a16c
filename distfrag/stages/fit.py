"""Weigh the selected fragments by Eq. 3, and save the model."""

from dataclasses import fields, replace

from distfrag.model.recogniser import Fragments, Recogniser, cut_out, weigh
from distfrag.stages.context import Context, read_training
from distfrag.stages.ingest import read_framing
from distfrag.store.model_file import encode
from distfrag.store.run_store import MODEL


def run(context: Context) -> None:
    """Write the model file."""
    store = context.store
    training = read_training(store)
    columns = {field.name: store.read(f"fragments/{field.name}") for field in fields(Fragments)}
    fragments = replace(Fragments(**columns), source=training.column(columns["source"]))
    weights = weigh(fragments, store.read("fragments/detections"), training.labels)
    pieces, fragments = cut_out(training.pixels, fragments)
    store.save(
        MODEL, encode(Recogniser(training.classes, read_framing(store), pieces, fragments, weights))
    )
