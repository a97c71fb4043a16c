"""Why an image got its label: each fragment's share in the winner's and the runner-up's scores."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distfrag.fragments.candidates import STEP, Columns
from distfrag.fragments.correlation import Matcher
from distfrag.fragments.templates import PERFECT_SCORE
from distfrag.fragments.thresholds import FAMILIES
from distfrag.images.working import Cut
from distfrag.model.extraction import Fragments
from distfrag.model.recogniser import Recogniser, Recognition
from distfrag.model.votes import Votes


@dataclass(frozen=True)
class Contributions(Columns):
    """Fragments that count between two classes, from the most for the first to the most against."""

    fragment: NDArray[np.int64]  # index into the model's fragments
    shares: NDArray[np.float64]  # (fragment, 2): of each class's score
    ncc: NDArray[np.float64]  # of its best match
    found: NDArray[np.bool_]  # False where it counts by matching worse than usual
    mirrored: NDArray[np.bool_]  # whether that match is in the mirror image
    match: NDArray[np.int64]  # (fragment, 4): its left, top, right, bottom in the working image


@dataclass(frozen=True)
class Explanation(Contributions):
    """One decision: the contributions to the winner against the runner-up."""

    model: Recogniser
    cut: Cut
    recognition: Recognition

    def to_json(self) -> dict[str, Any]:
        """Give plain values, with boxes in the pixels of the original images."""
        model, said, sources = self.model, self.recognition, self.model.sources
        fragments = model.fragments[self.fragment]
        scores = np.sort(said.scores[0])[::-1]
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
            "fragments": [
                {
                    "fragment": int(self.fragment[row]),
                    "share": float(self.shares[row, 0]),
                    "runner_up_share": float(self.shares[row, 1]),
                    "family": FAMILIES[fragments.family[row]],
                    "channel": model.framing.channels[fragments.channel[row]],
                    "ncc": round(float(self.ncc[row]), 4),
                    "found": bool(self.found[row]),
                    "mirrored": bool(self.mirrored[row]),
                    "match_box": model.framing.locate(self.match[row].tolist(), self.cut.box),
                    "source": str(sources.path[source]),
                    "source_label": str(model.classes[sources.label[source]]),
                    "source_box": model.framing.locate(box, sources.box[source].tolist()),
                }
                for row, (source, box) in enumerate(
                    zip(fragments.source, fragments.boxes().tolist(), strict=True)
                )
            ],
        }


def explain(model: Recogniser, cut: Cut) -> Explanation:
    """Split the two best classes' scores over the fragments, and find where each matched."""
    pixels = model.framing.working([model.framing.shrink(cut.picture)])
    ((head, _, ncc),) = model.by_head(pixels)
    said = model.decide(head, ncc)
    winner, runner_up = np.searchsorted(model.classes, [said.label[0], said.runner_up[0]])
    weighed = contributions(model, head.votes, pixels[0], ncc[..., 0], (winner, runner_up))
    return Explanation(**weighed.columns(), model=model, cut=cut, recognition=said)


def contributions(
    model: Recogniser,
    votes: Votes,
    pixels: NDArray[np.uint8],
    ncc: NDArray[np.uint16],
    rivals: tuple[int, int],
    ends: tuple[int, int] | None = None,
) -> Contributions:
    """Split two classes' scores of a working image, given its `ncc[view, fragment]`.

    `ends` keeps only so many of the strongest fragments for the first, and for the second.
    """
    evidence = votes.evidence(ncc[..., np.newaxis])
    shares = np.stack([votes.shares(evidence, label).sum(axis=0) for label in rivals], axis=1)
    rows, leads = np.flatnonzero(shares.any(axis=1)), shares[:, 0] - shares[:, 1]
    rows = rows[np.argsort(-leads[rows], kind="stable")]
    if ends:
        rows = np.append(rows[leads[rows] > 0][: ends[0]], rows[leads[rows] < 0][-ends[1] :])
    view, match = ncc[:, rows].argmax(axis=0), np.empty((0, 4), np.int64)
    if len(rows):
        match = _best_placements(model, model.fragments[rows], pixels)[np.arange(len(rows)), view]
    mirrored, flip = view == 1, model.framing.width // STEP * STEP
    match[mirrored] = match[mirrored][:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [flip, 0, flip, 0]
    return Contributions(
        rows,
        shares[rows],
        ncc[view, rows] / PERFECT_SCORE,
        evidence[:, rows, 0].sum(axis=0) > 0,
        mirrored,
        match,
    )


def _best_placements(
    model: Recogniser, fragments: Fragments, pixels: NDArray[np.uint8]
) -> NDArray[np.int64]:
    """Give each fragment's best box within its window, as `(fragment, view, 4)`."""
    used, source = np.unique(fragments.source, return_inverse=True)
    fragments = replace(fragments, source=source.astype(np.int32))
    reach = int(np.abs(model.fragments.window).max())
    steps = range(-reach, reach + 1, STEP)
    # Nearest first, so that a fragment that matches nowhere stays where it was cut.
    shifts = np.array(
        sorted(((y, x, y, x) for y in steps for x in steps), key=np.linalg.norm), np.int8
    )
    ncc = Matcher(
        model.sources.pixels[used], fragments, shifts, signed=model.votes.matching.signed
    )(model.extract.views(pixels[np.newaxis]))
    window = fragments.window[:, np.newaxis]
    allowed = ((window[..., :2] <= shifts[:, :2]) & (shifts[:, :2] <= window[..., 2:])).all(axis=2)
    best = (ncc * np.expand_dims(allowed, 2)).argmax(axis=1)
    placements: NDArray[np.int64] = fragments.boxes()[:, np.newaxis] + shifts[best][..., ::-1]
    return placements
