"""Write a run's parts and top fragments as pictures, with tables of what each is worth."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.commands.file_names import folder_names
from distfrag.commands.originals import Originals
from distfrag.commands.parts_table import parts_table
from distfrag.commands.plates import write_plates
from distfrag.errors import InputError
from distfrag.evaluation.detections import DetectionCounts, count_detections
from distfrag.fragments.templates import PERFECT_SCORE
from distfrag.fragments.thresholds import COMPACT, FAMILIES
from distfrag.images.files.signed import save_signed
from distfrag.images.sources.entries import TEST
from distfrag.images.sources.rows import SIDES
from distfrag.job import Place
from distfrag.model.extraction import Extractor
from distfrag.model.recogniser import Recogniser
from distfrag.model.stream import BATCH
from distfrag.report.figures import FORMATS
from distfrag.store.folder import existing, require_empty
from distfrag.store.model_file import load_model
from distfrag.store.reader import read_detections, read_labels
from distfrag.store.run_store import RunStore
from distfrag.store.tables import csv_file

log = logging.getLogger(__name__)

TABLE, PARTS_TABLE, PLATES = "fragments.csv", "parts.csv", "plates"


def export(run: Place, out: Path, top: int, plates: str | None = "png") -> int:
    """Export each class's plate and first distinctive fragments, and as many compact ones in all.

    Parameters
    ----------
    run
        A run that has a model.
    out
        A new or empty folder, for the pictures, `parts.csv` and `fragments.csv`.
    top
        Fragments of each family, for each class.
    plates
        Their format: `png`, `pdf` or `svg`. None draws none.

    Returns
    -------
    int
        The number of fragments written.
    """
    if plates not in (None, *FORMATS):
        raise InputError(f"--plates must be {', '.join(FORMATS)} or none, unlike {plates!r}.")
    store, record = existing(run)
    if not record.finished("fit"):
        raise InputError(f"The run in {run} has no model yet. Repeat its command to finish it.")
    require_empty(out)
    model = load_model(run)
    originals = Originals(store, model.framing, Path(record.source))
    names = [*folder_names(model.classes).values()]
    count = _write_fragments(store, model, originals, out, top, names)
    files = np.array([f"{PLATES}/{name}.{plates}" if plates else "" for name in names])
    test, batches = _test_images(store)
    labels = read_labels(store, model.classes)[test]
    _write_table(out / PARTS_TABLE, parts_table(model, files, batches, labels))
    if plates:
        by_class = zip(model.classes.tolist(), map(out.joinpath, files), strict=True)
        originals.gone |= write_plates(run, list(by_class))
    if gone := len(originals.gone):
        log.warning("%d originals are gone or changed; the run's copies are used instead.", gone)
    return count


def _write_table(file: Path, table: dict[str, NDArray[Any]]) -> None:
    rounded = {name: c.round(6) if c.dtype.kind == "f" else c for name, c in table.items()}
    file.write_bytes(csv_file(rounded))


def _write_fragments(
    store: RunStore, model: Recogniser, originals: Originals, out: Path, top: int, names: list[str]
) -> int:
    ranks = model.ranks + 1
    last_rank = np.where(model.fragments.family == COMPACT, top * len(model.classes), top)
    rows = np.flatnonzero(ranks <= last_rank)

    fragments, owners = model.fragments[rows], model.owners[rows]
    compact = fragments.family == COMPACT
    sources = model.sources[fragments.source]
    files = [
        f"compact/{rank:04}-{names[owner]}.png"
        if is_compact
        else f"distinctive/{names[owner]}-{rank:03}.png"
        for is_compact, owner, rank in zip(compact, owners, ranks[rows], strict=True)
    ]
    paths = [out / file for file in files]
    boxes = _recut(originals, model, rows, store.read("fragments/source")[rows], paths)
    trained, tested = _counts(store, model, rows, owners, compact)
    table: dict[str, NDArray[Any]] = {
        "file": np.array(files),
        "class": model.classes[owners],
        "family": np.array(FAMILIES)[fragments.family],
        "rank": ranks[rows],
        "source": sources.path,
        **dict(zip(SIDES, boxes.T, strict=True)),
        "channel": np.array(model.framing.channels)[fragments.channel],
        "threshold": fragments.threshold / PERFECT_SCORE,
        "window": (fragments.window[:, 2] - fragments.window[:, 0]) // 2,
        "window_down": (fragments.window[:, 2] + fragments.window[:, 0]) // 2,
        "window_right": (fragments.window[:, 3] + fragments.window[:, 1]) // 2,
        "weight": model.votes.weights[:, rows, owners].sum(axis=0, dtype=np.float64),
        "hits": trained.hits,
        "false_alarms": trained.false_alarms,
        "gain": store.read("fragments/gain")[rows],
        "train_information": trained.information,
        "train_entropy": trained.entropy,
    }
    for name in trained.columns():
        table[f"test_{name}"] = np.full(len(rows), "") if tested is None else getattr(tested, name)
    _write_table(out / TABLE, table)
    return len(rows)


def _counts(
    store: RunStore,
    model: Recogniser,
    rows: NDArray[np.int64],
    owners: NDArray[np.int64],
    compact: NDArray[np.bool_],
) -> tuple[DetectionCounts, DetectionCounts | None]:
    """Measure fragments on the training images, as they were selected, and on the test images."""
    labels = read_labels(store, model.classes)
    fired, train = read_detections(store, rows)
    trained = count_detections(fired, labels[train], owners, compact)
    test, batches = _test_images(store)
    if not len(test):
        return trained, None
    fragments, matching = model.fragments[rows], model.votes.matching
    extract = Extractor(model.sources.pixels, fragments, model.framing, matching, model.reach)
    ncc = np.hstack([extract(pixels, views=[0])[0] for pixels in batches])
    fired = ncc >= fragments.threshold[:, np.newaxis]
    return trained, count_detections(fired, labels[test], owners, compact)


def _test_images(store: RunStore) -> tuple[NDArray[np.intp], Iterator[NDArray[np.uint8]]]:
    """Give the test images, and their working images in batches."""
    test = np.flatnonzero(store.read("images/split") == TEST)
    pixels = store.tiles("images/pixels")
    return test, (pixels.take(test[start : start + BATCH]) for start in range(0, len(test), BATCH))


def _recut(
    originals: Originals,
    model: Recogniser,
    rows: NDArray[np.int64],
    images: NDArray[np.int32],
    files: list[Path],
) -> NDArray[np.int64]:
    """Cut fragments from the original files or, where those are gone, from the run's copies.

    Give their boxes in the originals. Where a frame leaves its photograph, they stop at the edge.
    """
    boxes = model.source_boxes(rows).clip(0)
    for image in np.unique(images):
        original = originals.whole(image)
        for row in np.flatnonzero(images == image):
            files[row].parent.mkdir(parents=True, exist_ok=True)
            if original is None:
                copy = originals.copy(image)
                box = model.fragments[rows[[row]]].boxes()[0] * copy.width / model.framing.width
                save_signed(copy.crop(box.tolist()), files[row])
            else:
                boxes[row, :2] = np.minimum(boxes[row, :2], np.subtract(original.size, 1))
                boxes[row, 2:] = boxes[row, 2:].clip(boxes[row, :2] + 1, original.size)
                save_signed(original.crop(boxes[row].tolist()), files[row])
    return boxes
