"""Write each class's plate."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from distfrag.commands.originals import Originals
from distfrag.host import machine
from distfrag.images import geometry
from distfrag.job import Place
from distfrag.model.parts import NO_PART
from distfrag.report.figures import write_figure
from distfrag.report.plate import IMAGES, Row, View, draw_plate
from distfrag.store.folder import existing
from distfrag.store.model_file import load_model
from distfrag.store.part_examples import Examples, PartExamples

#: The fewest plates that are worth a process, whose start takes as long as drawing about 8.
_PER_PROCESS = 16
#: Each process holds the model, so a large machine does not start one for every core.
_MOST_PROCESSES = 8


def write_plates(run: Place, plates: Sequence[tuple[str, Path]]) -> set[int]:
    """Draw classes' plates. Many are shared among processes, since Matplotlib holds the GIL.

    Parameters
    ----------
    run
        A run that has a model.
    plates
        Each class, and its file, whose extension names the format.

    Returns
    -------
    set of int
        The images whose originals are gone or changed.
    """
    count = min(machine.cores(), _MOST_PROCESSES, len(plates) // _PER_PROCESS)
    if count < 2:
        return _write(run, plates)
    with ProcessPoolExecutor(count - 1, get_context("spawn")) as pool:
        others = pool.map(partial(_write, run), [plates[at::count] for at in range(1, count)])
        return _write(run, plates[::count]).union(*others)


def _write(run: Place, plates: Sequence[tuple[str, Path]]) -> set[int]:
    store, record = existing(run)
    model = load_model(run)
    examples = PartExamples(store, model)
    originals = Originals(store, model.framing, Path(record.source))
    for label, file in plates:
        rival = examples.rival(label)
        rows = _rows(examples, originals, label, rival)
        write_figure(draw_plate(label, rival, rows, model.framing, file.suffix[1:]), file)
    return originals.gone


def _rows(examples: PartExamples, originals: Originals, label: str, rival: str) -> list[Row]:
    """Give a row for each part or, without any, one of plain images."""
    parts = examples.model.parts
    in_rival = examples.in_rival(label, rival)
    if not in_rival:
        own = [View(originals.copy(image)) for image in examples.images_of(label)[:IMAGES]]
        return [Row(NO_PART, own, View(originals.copy(examples.images_of(rival)[0])))]

    def views(seen: Examples) -> list[View]:
        """Only the first is enlarged, so only that needs its original."""
        pictures = [originals.framed(seen.image[0]), *map(originals.copy, seen.image[1:])]
        return [*map(View, pictures, geometry.corners(seen.box, seen.turn), strict=True)]

    return [
        Row(
            f"Part {parts.rank[row]}. {parts.sentence(row)}",
            views(seen[seen.found][:IMAGES]),
            views(in_rival[row][:1])[0],
        )
        for row, seen in examples.own(label).items()
    ]
