"""Where, and in which channels, the fragments that weigh most were cut."""

import numpy as np
from numpy.typing import NDArray

from distfrag.model.recogniser import Recogniser
from distfrag.report.album import averaged
from distfrag.report.pictures import BUDGET, data_url, tinted
from distfrag.report.tasks import Item
from distfrag.store.reader import saved_model
from distfrag.store.run_store import RunStore


def describe_influence(store: RunStore, images: NDArray[np.intp]) -> list[Item]:
    """Give one item: the map of weight on some images' mean, and each channel's share of it."""
    model = saved_model(store)
    weights = _weights(model)
    channels = model.framing.channels
    field = spread(model.fragments.boxes(), weights, model.framing.shape[1:])
    shares = np.bincount(model.fragments.channel, weights, len(channels)) / (weights.sum() or 1)
    return [
        {
            "url": data_url(tinted(averaged(store, images), field), BUDGET),
            "channels": [(channels[at], shares[at]) for at in np.argsort(-shares, kind="stable")],
        }
    ]


def spread(
    boxes: NDArray[np.integer], weights: NDArray[np.floating], shape: tuple[int, ...]
) -> NDArray[np.float64]:
    """Spread each weight evenly over its box, by summing steps at the boxes' corners.

    >>> spread(np.array([[0, 0, 2, 1], [1, 0, 2, 2]]), np.array([2.0, 4]), (2, 3)).tolist()
    [[1.0, 3.0, 0.0], [0.0, 2.0, 0.0]]
    """
    left, top, right, bottom = boxes.T.astype(np.intp)
    density = weights / ((right - left) * (bottom - top))
    steps = np.zeros(np.add(shape, 1))
    for y, x, sign in (top, left, 1), (top, right, -1), (bottom, left, -1), (bottom, right, 1):
        np.add.at(steps, (y, x), sign * density)
    return steps.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]


def _weights(model: Recogniser) -> NDArray[np.float64]:
    """Give the norm of each deciding fragment's weights, and 0 for the others."""
    rows = next(iter(model.votes.families.values()))  # the first family decides
    sizes = np.zeros(len(model.fragments))
    weights = model.votes.weights[:, rows]
    sizes[rows] = np.sqrt(np.einsum("vfc,vfc->f", weights, weights))
    return sizes
