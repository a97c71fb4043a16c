"""Step R2: a class's score is a sum over fragments, of each one's weight times its evidence."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from distfrag.model.training import Levels

Evidence = NDArray[np.float32]  # (view, fragment, image)


@dataclass(frozen=True)
class Votes(ABC):
    """Weights, and a way to turn fragments' scores into the evidence that they multiply."""

    weights: NDArray[np.float32]  # (view, fragment, class)

    @property
    @abstractmethod
    def tallies(self) -> dict[str, slice]:
        """The sets of fragments that are summed, by name. The first decides."""

    @abstractmethod
    def evidence(self, levels: Levels) -> Evidence:
        """Say how strongly each fragment is found."""

    @abstractmethod
    def resemblance(self, evidence: Evidence, scores: NDArray[np.floating]) -> NDArray[np.floating]:
        """Say how much each image is like its best class, as opposed to none."""

    def features(self, levels: Levels) -> NDArray[np.float32]:
        """Describe images as `(image, fragment)`, for another classifier to learn from."""
        return np.asarray(self.evidence(levels)[0].T)

    def scores(self, evidence: Evidence, tally: int = 0) -> NDArray[np.float32]:
        """Sum one tally's votes, as `(image, class)`."""
        rows = list(self.tallies.values())[tally]
        return np.asarray((evidence[:, rows].swapaxes(1, 2) @ self.weights[:, rows]).sum(axis=0))

    def shares(self, evidence: Evidence, label: int) -> NDArray[np.float64]:
        """Split one image's deciding score for a class into `(view, fragment)` terms."""
        shares = np.zeros(evidence.shape[:2])
        rows = next(iter(self.tallies.values()))
        shares[:, rows] = evidence[:, rows, 0] * self.weights[:, rows, label]
        return shares
