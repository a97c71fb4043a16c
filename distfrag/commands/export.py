"""Write a run's top fragments as pictures, with a table of what each is worth."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from distfrag.errors import InputError
from distfrag.evaluation.detections import DetectionCounts, count_detections
from distfrag.fragments.templates import PERFECT_SCORE
from distfrag.fragments.thresholds import COMPACT, FAMILIES
from distfrag.images.channels import resized
from distfrag.images.files.decode import decode
from distfrag.images.files.limits import allowing
from distfrag.images.files.signed import save_signed
from distfrag.images.sources.entries import TEST
from distfrag.images.sources.listing import read_source
from distfrag.images.sources.manifest import locate_file
from distfrag.images.working import Framing
from distfrag.job import Place
from distfrag.model.recogniser import Recogniser
from distfrag.model.stream import BATCH
from distfrag.store.folder import existing, require_empty
from distfrag.store.model_file import load_model
from distfrag.store.reader import read_detections, read_labels
from distfrag.store.run_store import RunStore
from distfrag.store.tables import csv_file

log = logging.getLogger(__name__)

TABLE = "fragments.csv"
#: An original is the one that was trained on if its grey ncc are this close, on average.
_SAME_IMAGE = 4


def export(run: Place, out: Path, top: int) -> int:
    """Export each class's first `top` distinctive fragments, and as many compact ones in all.

    Parameters
    ----------
    run
        A run that has a model.
    out
        A new or empty folder, for the pictures and `fragments.csv`.
    top
        Fragments of each family, for each class.

    Returns
    -------
    int
        The number of fragments written.
    """
    store, record = existing(run)
    if not record.finished("fit"):
        raise InputError(f"The run in {run} has no model yet. Repeat its command to finish it.")
    require_empty(out)
    model = load_model(run)
    owners, compact = model.owners, model.fragments.family == COMPACT
    ranks = model.ranks + 1
    rows = np.flatnonzero(ranks <= top * np.where(compact, len(model.classes), 1))

    fragments, owners, compact = model.fragments[rows], owners[rows], compact[rows]
    sources = model.sources[fragments.source]
    # Numbers name the files, since a label may hold anything.
    files = [
        f"compact/{rank:04}.png" if joint else f"distinctive/{owner:04}-{rank:03}.png"
        for joint, owner, rank in zip(compact, owners, ranks[rows], strict=True)
    ]
    paths = [out / file for file in files]
    boxes = _recut(store, model, _locator(Path(record.source)), rows, paths)
    trained, tested = _counts(store, model, rows, owners, compact)
    table: dict[str, NDArray[Any]] = {
        "file": np.array(files),
        "class": model.classes[owners],
        "family": np.array(FAMILIES)[fragments.family],
        "rank": ranks[rows],
        "source": sources.path,
        **dict(zip(("left", "top", "right", "bottom"), boxes.T, strict=True)),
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
        **{
            f"test_{name}": getattr(tested, name, np.full(len(rows), ""))
            for name in trained.columns()
        },
    }
    (out / TABLE).write_bytes(
        csv_file({name: c.round(6) if c.dtype.kind == "f" else c for name, c in table.items()})
    )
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
    test = np.flatnonzero(store.read("images/split") == TEST)
    if not len(test):
        return trained, None
    batches = (
        store.tiles("images/pixels").take(test[start : start + BATCH])
        for start in range(0, len(test), BATCH)
    )
    ncc = np.concatenate([model.extract(pixels)[0, rows] for pixels in batches], axis=1)
    return trained, count_detections(
        ncc >= model.fragments.threshold[rows, np.newaxis], labels[test], owners, compact
    )


def _locator(source: Path) -> Callable[[str], Path]:
    """Give a function that finds an image's file by its path in the run."""
    root, outside = source if source.is_dir() else source.parent, {}
    if source.is_file():  # only a manifest knows where the images outside its folder are
        with suppress(InputError):
            outside = {entry.path: entry.file for entry in read_source(source) if entry.typed}
    return lambda path: outside.get(path) or locate_file(root, path)


def _recut(
    store: RunStore,
    model: Recogniser,
    locate: Callable[[str], Path],
    rows: NDArray[np.int64],
    files: list[Path],
) -> NDArray[np.int64]:
    """Cut fragments from the original files or, where those are gone, from the run's copies.

    Give their boxes in the originals. Where a frame leaves its photograph, they stop at the edge.
    """
    boxes = model.source_boxes(rows).clip(0)
    images = store.read("fragments/source")[rows]
    paths = store.read("images/path")
    frames = store.read("images/box")
    gone = 0
    for image in np.unique(images):
        detail = Image.fromarray(store.tiles("images/detail").take(np.array([image]))[0])
        frame = frames[image].tolist()
        original = _original(locate(paths[image]), model.framing, frame, detail)
        gone += original is None
        for row in np.flatnonzero(images == image):
            files[row].parent.mkdir(parents=True, exist_ok=True)
            if original is None:
                box = model.fragments[rows[[row]]].boxes()[0] * detail.width / model.framing.width
                save_signed(detail.crop(box.tolist()), files[row])
            else:
                boxes[row, :2] = np.minimum(boxes[row, :2], np.subtract(original.size, 1))
                boxes[row, 2:] = boxes[row, 2:].clip(boxes[row, :2] + 1, original.size)
                save_signed(original.crop(boxes[row].tolist()), files[row])
    if gone:
        log.warning(
            "%d originals are gone or changed; the run's grey copies are cut instead.", gone
        )
    return boxes


def _original(file: Path, framing: Framing, frame: Any, detail: Image.Image) -> Image.Image | None:
    """Read a file at full size, if it still shows what the run's copy does."""
    with suppress(InputError):
        picture, _ = decode(
            file, (), None, intensity_range=framing.intensity_range, channel=framing.channel
        )
        with allowing((frame[2] - frame[0]) * (frame[3] - frame[1])):
            inside = Image.new("L", picture.size, 1).crop(frame)  # an automatic crop may overhang
            now = resized(picture.crop(frame).convert("L"), detail.height, detail.width)
        weights = np.asarray(inside.resize(detail.size, Image.Resampling.NEAREST))
        if np.average(np.abs(now - np.asarray(detail, np.int16)), weights=weights) < _SAME_IMAGE:
            return picture
    return None
