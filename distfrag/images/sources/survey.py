"""What a source holds, learnt from its listing and the images' headers."""

import hashlib
import logging
import statistics
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from distfrag.errors import InputError, listed
from distfrag.host.threads import in_order
from distfrag.images import channels
from distfrag.images.batches import attempt, batches, sort_out
from distfrag.images.files.arrays import pixels_of
from distfrag.images.files.crop import box_in
from distfrag.images.files.decode import common_range, decode, header
from distfrag.images.files.depth import Samples
from distfrag.images.files.formats import is_image
from distfrag.images.files.stored import BadImageError
from distfrag.images.sources import split
from distfrag.images.sources.entries import TEST, TRAIN, Entry
from distfrag.images.sources.folders import read_folder
from distfrag.images.sources.manifest import read_manifest
from distfrag.images.working import Framing, fixed_crop
from distfrag.settings import LARGEST_SIDE, Settings

log = logging.getLogger(__name__)

#: A class's number shares 32 bits with a score while thresholds are sought.
MOST_CLASSES = 2**16 - 1
_NO_MANIFESTS = (".xlsx", ".xls", ".ods", ".numbers", ".zip", ".json", ".yaml", ".yml")


@dataclass(frozen=True)
class Survey:
    """The images that a job will use."""

    entries: list[Entry]  # in order, each with the box to cut
    training: list[Entry]  # as far as can be told before identical images are known
    skipped: list[str]  # files that cannot be read, each with the reason
    boxed: bool  # whether the source gives training images boxes of their own

    @property
    def coloured(self) -> bool:
        """Whether any training image may have colour."""
        return any(entry.coloured for entry in self.training)

    def digest(self, threads: int = 1) -> str:
        """Hash the images' contents and all that is said of them, wherever their folder lies."""
        total = hashlib.sha256()
        hashed = in_order(lambda some: [*map(_content, some)], batches(self.entries), threads)
        for entry, content in zip(self.entries, chain.from_iterable(hashed), strict=True):
            total.update(content)
            total.update(
                repr((entry.label, entry.path, entry.box, entry.split, entry.group)).encode()
            )
        return total.hexdigest()


def _content(entry: Entry) -> bytes:
    if entry.picture is not None:
        return entry.picture.tobytes()
    with entry.file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def survey(source: Path, settings: Settings, threads: int = 1) -> Survey:
    """List a folder or manifest, take the subset that `settings` ask for, and check it."""
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if source.is_file() and (source.suffix.lower() in _NO_MANIFESTS or is_image(source)):
        raise InputError(f"{source} is not a folder of classes, a CSV manifest or a TOML job file.")
    entries = read_folder(source) if source.is_dir() else read_manifest(source)
    for pattern in settings.exclude:
        kept = [entry for entry in entries if not split.excluded(entry, pattern)]
        if len(kept) == len(entries):
            log.warning("The pattern %r excludes nothing.", pattern)
        entries = kept
    entries = split.subset(
        entries, settings.min_per_class, settings.max_per_class, settings.split_seed
    )
    entries = split.thin(entries, settings.train_per_class, settings.split_seed)

    if settings.group_by:
        entries = split.grouped(entries, settings.group_by)
    boxed = any(entry.box for entry in entries if entry.split != TEST)

    def framed(entry: Entry) -> Entry:
        part: Any = entry.box or fixed_crop(settings.crop, None)
        size, coloured, deep, _, held = header(entry.file, part, channel=settings.channel)
        box, pixels = box_in(size, part), size[0] * size[1]
        return replace(entry, box=box, pixels=pixels, coloured=coloured, held=held, deep=deep)

    try:
        outcomes = (attempt(framed, entry) for entry in entries)
        found, skipped = sort_out(entries, outcomes, skip_bad=settings.skip_bad)
    except BadImageError:
        # The job stops anyway, so look past the headers too, and name every damaged file at once.
        decoded = partial(attempt, lambda entry: decode(entry.file, (), 0, channel=(1,))[1])
        sort_out(entries, in_order(decoded, entries, threads), skip_bad=False)
        raise
    entries = sorted(found.values())
    check_classes(entries)
    _point_out_doubts(entries)
    splits, _ = split.assign(
        entries, range(len(entries)), settings.train_per_class, settings.split_seed
    )
    training = [entry for entry, side in zip(entries, splits, strict=True) if side == TRAIN]
    return Survey(entries, training, skipped, boxed)


def _point_out_doubts(entries: Sequence[Entry]) -> None:
    """Warn of what is allowed, but is more often a slip."""
    groups = [{entry.group for entry in entries if entry.split == side} for side in (TRAIN, TEST)]
    if both := sorted(groups[0] & groups[1] - {""}):
        heading = "The given split has these groups on both sides, which can flatter the accuracy:"
        log.warning(listed(heading, both, 5))
    spellings = defaultdict(list)
    for label in sorted({entry.label for entry in entries}):
        spellings[tuple(unicodedata.normalize("NFKC", label).casefold().split())].append(label)
    if alike := [" and ".join(map(repr, some)) for some in spellings.values() if some[1:]]:
        log.warning(
            listed("These labels differ only in case or spacing, yet are classes:", alike, 5)
        )


def survey_arrays(images: Sequence[Any], labels: Sequence[str], settings: Settings) -> Survey:
    """Take images in memory, all for training. Each one's position stands in for its path."""
    entries = []
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        picture = pixels_of(image, settings.channel)
        box = box_in(picture.size, fixed_crop(settings.crop, None))
        name, deep = (
            f"{index:0{len(str(len(images)))}}",
            isinstance(picture, Samples) and picture.deep,
        )
        entries.append(Entry(label, name, box, TRAIN, "", Path(), picture, deep=deep))
    entries.sort()
    check_classes(entries)
    return Survey(entries, entries, [], boxed=False)


def check_classes(entries: Sequence[Entry]) -> None:
    """Refuse classes that cannot be learnt or told from anything."""
    trained = {entry.label for entry in entries if entry.split != TEST}
    untrained = Counter(entry.label for entry in entries if entry.label not in trained)
    if untrained:
        raise InputError(
            listed(
                "These labels have test images but no training image. Check their spelling:",
                [f"{label!r} ({count} images)" for label, count in untrained.items()],
            )
        )
    if len(trained) < 2:
        found = f"only {min(trained)!r}" if trained else "none"
        raise InputError(
            f"It takes two classes to tell apart, and the source has {found} "
            "(after any --exclude and --min-per-class). Each class needs a sub-folder or label."
        )
    if len(trained) > MOST_CLASSES:
        raise InputError(f"The source has {len(trained):,} classes; the limit is {MOST_CLASSES:,}.")


def framing_for(training: Sequence[Entry], settings: Settings) -> Framing:
    """Size the working images. Unless set, the height follows the median training image."""
    aspect = statistics.median((e.box[3] - e.box[1]) / (e.box[2] - e.box[0]) for e in training)
    height = settings.height or round(settings.width * (1 if settings.crop == "auto" else aspect))
    size = f"At --width {settings.width}, the working images would be {height} pixels high"
    if height > LARGEST_SIDE:
        raise InputError(f"{size}; the limit is {LARGEST_SIDE}. Use a smaller --width or a --crop.")
    if min(height, settings.width) < min(settings.sizes):
        raise InputError(
            f"{size}, too small for a fragment of {min(settings.sizes)}. Use a larger --width."
        )
    names = channels.CHANNELS if settings.graded else (channels.GREY,)
    deep = [entry for entry in training if entry.deep][:64]
    return Framing(
        settings.crop or (),
        height,
        settings.width,
        names,
        intensity_range=common_range(
            [e.picture or e.file for e in deep], [e.box for e in deep], channel=settings.channel
        ),
        channel=settings.channel,
    )
