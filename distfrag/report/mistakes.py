"""The report's wrong answers, each with the evidence that misled the model."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from distfrag.model.extraction import Fragments
from distfrag.model.fragment_matches import best_matches
from distfrag.model.recogniser import Recogniser
from distfrag.model.votes import Votes
from distfrag.report.findings import Findings
from distfrag.report.tasks import Item, Task, in_tasks
from distfrag.store.reader import saved_model
from distfrag.store.run_store import RunStore

#: Mistakes listed, the most confident first.
_MOST_MISTAKES = 1000
#: Fragments shown for the wrong class, and as many for the right one.
_FRAGMENTS = 3
#: As many images as the kernel takes at once.
_PER_TASK = 16


def mistake_tasks(found: Findings) -> list[Task]:
    """Plan the wrong answers, with the probabilities of the class said and of the true one."""
    model, truths = found.model, found.labels[found.judged]
    wrong = np.flatnonzero(found.scores.argmax(axis=1) != truths)
    probabilities = model.calibration.probabilities(found.scores[wrong])
    order = np.argsort(-probabilities.max(axis=1), kind="stable")[:_MOST_MISTAKES]
    wrong, probabilities = wrong[order], probabilities[order]
    rivals = np.column_stack([found.scores[wrong].argmax(axis=1), truths[wrong]])
    listed = [
        {
            "image": image,
            "said": int(both[0]),
            "truth": int(both[1]),
            "probabilities": own[both].round(4).tolist(),
        }
        for image, both, own in zip(
            found.judged[wrong].tolist(), rivals, probabilities, strict=True
        )
    ]
    # The final model has trained on the images that folds held out, so has no evidence on them.
    describe = partial(_weigh, found.store) if found.tested else list
    return in_tasks(describe, listed, _PER_TASK)


def _weigh(store: RunStore, cases: list[Item]) -> list[Item]:
    pixels = store.tiles("images/pixels").take(np.array([case["image"] for case in cases]))
    model, sources = saved_model(store), store.read("fragments/source")
    weighed = {
        row: _evidence(model, head.votes, sources, cases[row], pixels[row], own)
        for head, rows, ncc in model.by_head(pixels)
        for row, own in zip(rows.tolist(), np.moveaxis(ncc, 2, 0), strict=True)
    }
    return [case | weighed[row] for row, case in enumerate(cases)]


def _evidence(
    model: Recogniser,
    votes: Votes,
    sources: NDArray[np.int32],
    case: Item,
    pixels: NDArray[np.uint8],
    ncc: NDArray[np.uint16],
) -> Item:
    """Split the wrong class's lead by where fragments were cut, and show the strongest."""
    image, said, truth = case["image"], case["said"], case["truth"]
    evidence = votes.evidence(ncc[..., np.newaxis])
    leads = (votes.shares(evidence, said) - votes.shares(evidence, truth)).sum(axis=0)
    is_found = evidence.sum(axis=(0, 2)) > 0
    owners = model.owners
    origins = {"said": owners == said, "truth": owners == truth}
    origins["others"] = ~(origins["said"] | origins["truth"])
    totals = {name: float(leads[own].sum()) for name, own in origins.items()}

    # Show only a class's own fragment that is found, or the other's that is missing.
    for_said = origins["said"] == is_found
    intuitive = ~origins["others"] & np.where(for_said, leads > 0, leads < 0)
    rows, joint = _strongest(model.fragments, np.flatnonzero(intuitive), leads)
    if not len(rows):
        return {"leads": totals, "evidence": []}
    fragments, views = model.fragments[rows], ncc[:, rows].argmax(axis=0)
    matches, turns = best_matches(model, fragments, pixels[np.newaxis], views)
    described = [
        {
            "source": {"image": int(sources[row]), "box": fragments.boxes()[at].tolist()},
            "match": {"image": image, "box": matches[at].tolist(), "turn": int(turns[at])},
            "found": bool(is_found[row]),
            "mirrored": bool(views[at]),
            "channel": model.framing.channels[fragments.channel[at]],
            "lead": round(joint[at], 5),
        }
        for at, row in enumerate(rows)
    ]
    return {"leads": totals, "evidence": described}


def _strongest(
    fragments: Fragments, rows: NDArray[np.intp], leads: NDArray[np.float64]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Give the rows with the largest leads each way, and those leads.

    A fragment that was selected in both families is given once, with both its shares.
    """
    own = fragments[rows]
    identity = np.column_stack([own.source, own.channel, own.boxes()])
    _, firsts, same = np.unique(identity, axis=0, return_index=True, return_inverse=True)
    joint = np.bincount(same.ravel(), leads[rows], len(firsts))
    order = np.argsort(-np.abs(joint), kind="stable")
    shown = np.concatenate([order[side * joint[order] > 0][:_FRAGMENTS] for side in (1, -1)])
    return rows[firsts[shown]], np.asarray(joint[shown], np.float64)
