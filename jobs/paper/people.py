"""A data set and the paper's model of it, as the 2008 paper's experiments need them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

import distfrag
from distfrag.images.sources.survey import survey
from distfrag.job import resolve
from distfrag.model.recogniser import Recogniser


@dataclass(frozen=True)
class People:
    """Cropped pictures with their classes and split, and the paper's model of them."""

    pictures: list[np.ndarray]
    names: np.ndarray
    labels: np.ndarray
    train: np.ndarray
    options: dict  # for training

    @cached_property
    def model(self) -> Recogniser:
        """The paper preset's model."""
        return self.fit(preset="paper", **self.options)

    def fit(self, **options):
        """Train on the training images."""
        return (
            distfrag.FragmentClassifier(**options)
            .fit(self.some(self.train), self.labels[self.train])
            .model_
        )

    def some(self, wanted):
        """Give the pictures that a mask selects."""
        return [picture for picture, keep in zip(self.pictures, wanted, strict=True) if keep]

    def levels(self, pictures):
        """Score every fragment in pictures."""
        return np.concatenate(self.model.map(self.model.extract, pictures), axis=2)[0]

    def fired(self, pictures):
        """Detect every fragment in pictures."""
        return self.levels(pictures) >= self.model.fragments.threshold[:, None]

    def ranked(self, family):
        """Give a family's fragments, and each one's place in its own selection."""
        rows = np.flatnonzero(self.model.fragments.family == family)
        return rows, self.model.ranks[rows]

    def best(self, family, count):
        """Give a family's first fragments in all, taking the classes' in turn."""
        rows, places = self.ranked(family)
        return rows[np.argsort(places, kind="stable")[:count]]

    def scores(self, fired, family, count):
        """Sum the weights of each class's first fragments."""
        rows, places = self.ranked(family)
        return fired[rows[places < count]].T @ self.model.votes.weights[0, rows[places < count]]


def read_people(source, **options):
    """Read a source as a run would, but keep the cut pictures."""
    images = distfrag.load_images(source, preset="paper", **options)
    job = resolve(source, options | {"preset": "paper"})
    files = {entry.path: entry.file for entry in survey(job.source, job.settings).entries}
    used = np.flatnonzero(
        (images.split != "duplicate") & (images.origin == np.arange(len(images.origin)))
    )
    pictures = [
        np.asarray(images.framing.cut(files[images.path[i]], tuple(images.box[i].tolist())).picture)
        for i in used
    ]
    chosen = job.settings.model_dump(
        include={"width", "candidates", "distinctive", "compact", "seed"}
    )
    chosen["settings"] = job.settings.model_dump(
        include={"height", "sizes", "windows", "shortlist", "pool", "literal_stop"}
    )
    if not (images.split == "test").any():
        raise distfrag.InputError(f"{source} has no test images.")
    return People(
        pictures,
        *np.unique(images.label[used], return_inverse=True),
        images.split[used] == "train",
        chosen,
    )
