"""Why an image got its label: each fragment's share in the winner's and the runner-up's scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import Columns
from distfrag.fragments.templates import PERFECT_SCORE
from distfrag.fragments.thresholds import FAMILIES
from distfrag.images import geometry
from distfrag.images.working import Cut
from distfrag.model.evidence_groups import Groups, group_evidence
from distfrag.model.fragment_matches import best_matches
from distfrag.model.recogniser import Recogniser
from distfrag.model.recognition import Recognition
from distfrag.model.search import averaged
from distfrag.model.votes import Votes


@dataclass(frozen=True)
class Contributions(Columns):
    """Fragments that count between two classes, from the most for the first to the most against."""

    fragment: NDArray[np.int64]  # index into the model's fragments
    shares: NDArray[np.float64]  # (fragment, 2): of each class's score
    ncc: NDArray[np.float64]  # of its best match, or the mean over poses if it is averaged
    found: NDArray[np.bool_]  # False where it counts by matching worse than usual
    mirrored: NDArray[np.bool_]  # whether that match is in the mirror image
    match: NDArray[np.int64]  # (fragment, 4): its left, top, right, bottom in the working image
    turn: NDArray[np.int64]  # degrees by which that box is turned clockwise about its centre

    @property
    def leads(self) -> NDArray[np.float64]:
        """What each fragment adds to the first class's lead over the second."""
        return np.asarray(self.shares[:, 0] - self.shares[:, 1])

    def corners(self) -> NDArray[np.float64]:
        """Give the matches' outlines in the working image, as `(fragment, corner, x or y)`."""
        return geometry.corners(self.match, self.turn)


@dataclass(frozen=True)
class Explanation(Contributions):
    """One decision: the contributions to the winner against the runner-up."""

    model: Recogniser
    cut: Cut
    recognition: Recognition
    groups: Groups

    def to_json(self) -> dict[str, Any]:
        """Give plain values, with boxes in the pixels of the original images."""
        model, said, sources = self.model, self.recognition, self.model.sources
        fragments = model.fragments[self.fragment]
        scores = np.sort(said.scores[0])[::-1]
        corners, bounds = self._in_original(self.corners())
        group_of = {row: group for group, row in np.argwhere(self.groups.members).tolist()}
        means = averaged(fragments, model.framing.search)
        origins = model.source_boxes(self.fragment)
        return {
            "winner": {
                "label": str(said.label[0]),
                "score": float(scores[0]),
                "probability": float(said.probability[0]),
            },
            "runner_up": {
                "label": str(said.runner_up[0]),
                "score": float(scores[1]),
                "probability": float(said.runner_up_probability[0]),
            },
            "familiar": said.familiar.tolist()[0],
            "box": list(self.cut.box),
            "parts": [self._group_json(group) for group in range(len(self.groups))],
            "fragments": [
                {
                    "fragment": int(self.fragment[row]),
                    "share": float(self.shares[row, 0]),
                    "runner_up_share": float(self.shares[row, 1]),
                    "part": group_of.get(row),
                    "family": FAMILIES[fragments.family[row]],
                    "channel": model.framing.channels[fragments.channel[row]],
                    "ncc": round(float(self.ncc[row]), 4),
                    "averaged": bool(means[row]),
                    "found": bool(self.found[row]),
                    "mirrored": bool(self.mirrored[row]),
                    "turn": int(self.turn[row]),
                    "match_box": bounds[row].tolist(),
                    "match_corners": corners[row].tolist(),
                    "source": str(sources.path[source]),
                    "source_label": str(model.classes[sources.label[source]]),
                    "source_box": origins[row].tolist(),
                }
                for row, source in enumerate(fragments.source)
            ],
        }

    def _group_json(self, group: int) -> dict[str, Any]:
        parts, row, members = self.model.parts, self.groups.part[group], self.groups.members[group]
        corners, bounds = self._in_original(self.groups.corners()[[group]])
        share, runner_up_share = self.shares[members].sum(axis=0).tolist()
        return {
            "label": str(parts.label[row]) if row >= 0 else None,
            "rank": int(parts.rank[row]) if row >= 0 else None,
            "found": bool(self.groups.found[group]) if row >= 0 else None,
            "holds": parts.sentence(row) if row >= 0 else None,
            "share": share,
            "runner_up_share": runner_up_share,
            "box": bounds[0].tolist(),
            "corners": corners[0].tolist(),
        }

    def _in_original(
        self, outlines: NDArray[np.float64]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Carry outlines to the image as it was given, and bound each by a box."""
        corners = self.model.framing.locate(outlines, self.cut.box)
        return corners, np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)


def explain(model: Recogniser, cut: Cut) -> Explanation:
    """Split the two best classes' scores over the fragments, and group those by place."""
    pixels = model.framing.working([model.framing.shrink(cut)])
    ((head, _, ncc),) = model.by_head(pixels)
    said = model.decide(head, ncc)
    winner, runner_up = np.searchsorted(model.classes, [said.label[0], said.runner_up[0]])
    weighed = contributions(model, head.votes, pixels[0], ncc[..., 0], (winner, runner_up))
    labels = said.label[0], said.runner_up[0]
    groups = group_evidence(model, pixels[0], labels, weighed.match, weighed.leads)
    return Explanation(**weighed.columns(), model=model, cut=cut, recognition=said, groups=groups)


def contributions(
    model: Recogniser,
    votes: Votes,
    pixels: NDArray[np.uint8],
    ncc: NDArray[np.uint16],
    rivals: tuple[int, int],
) -> Contributions:
    """Split two classes' scores of a working image, given its `ncc[view, fragment]`."""
    evidence = votes.evidence(ncc[..., np.newaxis])
    shares = np.stack([votes.shares(evidence, label).sum(axis=0) for label in rivals], axis=1)
    rows, leads = np.flatnonzero(shares.any(axis=1)), shares[:, 0] - shares[:, 1]
    rows = rows[np.argsort(-leads[rows], kind="stable")]
    view = ncc[:, rows].argmax(axis=0)
    match, turn = np.empty((len(rows), 4), np.int64), np.empty(len(rows), np.int64)
    if len(rows):
        match, turn = best_matches(model, model.fragments[rows], pixels[np.newaxis], view)
    return Contributions(
        rows,
        shares[rows],
        ncc[view, rows] / PERFECT_SCORE,
        evidence[:, rows, 0].sum(axis=0) > 0,
        view == 1,
        match,
        turn,
    )
