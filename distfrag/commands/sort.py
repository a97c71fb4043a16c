"""Copy recognised images into a folder for each label."""

import filecmp
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from distfrag.commands.file_names import DOUBTFUL, LONGEST, folder_names
from distfrag.errors import InputError
from distfrag.images.sources.entries import Entry
from distfrag.images.sources.headers import file_digest
from distfrag.model.recognition import Recognition

#: An image whose best class is less likely than this is doubtful.
SURE = 0.9


class Sorter:
    """Copies images into the sub-folders of one folder. It moves and replaces nothing.

    Parameters
    ----------
    folder
        New, or with the copies of earlier calls.
    classes
        The model's labels.

    Attributes
    ----------
    copied, doubtful, present
        How many images were copied, how many of those are doubtful, and how many were there.
    """

    def __init__(self, folder: Path, classes: Iterable[str]) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Give --sort-into a folder.")
        self.folder = folder
        self.copied = self.doubtful = self.present = 0
        self._names = folder_names(classes)
        # The user may have moved an earlier copy to a better folder, which must stand.
        self._earlier = defaultdict(list)
        for pattern in ("*/*", f"{DOUBTFUL}/*/*"):
            for file in folder.glob(pattern):
                self._earlier[file.name].append(file)

    def without_copies(self, entries: Iterable[Entry], given: Sequence[str]) -> Iterator[Entry]:
        """Pass over the folder's own images, if they are listed only by a folder above it."""
        own = self.folder.resolve()
        folders = [Path(name).resolve() for name in given if os.path.isdir(name)]  # noqa: PTH112
        if set(folders).isdisjoint(own.parents) or any(f.is_relative_to(own) for f in folders):
            return iter(entries)
        return (entry for entry in entries if own not in entry.file.resolve().parents)

    def sort(self, files: Sequence[Path], said: Recognition) -> None:
        """Copy each file into the folder of its best class, under `DOUBTFUL` if it is in doubt.

        A photo in which no subject is found has no best class, and goes into `DOUBTFUL` itself.
        """
        answers = said.best_guess.tolist(), said.probability.tolist(), said.familiar.tolist()
        rows = zip(files, said.found.tolist(), *answers, strict=True)
        for file, found, guess, probability, familiar in rows:
            # `familiar` is None if the model cannot tell.
            doubtful = not found or probability < SURE or familiar is False
            home = self.folder / DOUBTFUL if doubtful else self.folder
            if not self._place(file, home / self._names[guess] if found else home):
                self.present += 1
                continue
            self.copied += 1
            if doubtful:
                self.doubtful += 1

    def _place(self, file: Path, folder: Path) -> bool:
        """Copy a file, unless it has a copy. If its name is taken, add its content's hash."""
        names = file.name, f"{file.stem[:LONGEST]}~{file_digest(file).hex()[:8]}{file.suffix}"
        earlier = (old for name in names for old in self._earlier.get(name, ()))
        if any(_same(file, old) and not file.samefile(old) for old in earlier):
            return False
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            with suppress(FileExistsError):
                _copy(file, folder / name)
                return True
            if _same(file, folder / name):
                return False
        raise InputError(f"Other files have taken the names for {file}. Move {folder / name} away.")


def _same(file: Path, other: Path) -> bool:
    return other.is_file() and filecmp.cmp(file, other, shallow=False)


def _copy(file: Path, target: Path) -> None:
    """Create a copy with its file's dates, and leave no part of one if that fails."""
    with file.open("rb") as source:
        stream = target.open("xb")
        try:
            with stream:
                shutil.copyfileobj(source, stream)
        except BaseException:
            target.unlink()
            raise
    with suppress(OSError):  # some shares keep no dates
        stat = file.stat()
        os.utime(target, ns=(stat.st_atime_ns, stat.st_mtime_ns))
