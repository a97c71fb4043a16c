"""Slow, obvious versions of the mathematics, written from the papers' equations."""

import math
from collections import Counter

import numpy as np
from scipy.ndimage import map_coordinates

#: Information closer than this is a tie.
DIGITS = 9


def ncc(fragment, patch):
    """Eq. 1, in float64. Anything flat scores 0."""
    f, p = fragment - fragment.mean(), patch - patch.mean()
    if np.ptp(fragment) == 0 or np.ptp(patch) == 0:
        return 0.0
    return (f * p).sum() / math.sqrt((f * f).sum() * (p * p).sum())


def best_ncc(source, box, image, window, signed=False):
    """The largest |NCC|, or positive NCC, over a window (top, left, bottom, right) of shifts."""
    top, left, height, width = map(int, box)
    fold = (lambda value: max(value, 0)) if signed else abs
    fragment = source[top : top + height, left : left + width].astype(np.float64)
    return max(
        (
            fold(ncc(fragment, image[y : y + height, x : x + width].astype(np.float64)))
            for y in range(top + int(window[0]), top + int(window[2]) + 1, 2)
            for x in range(left + int(window[1]), left + int(window[3]) + 1, 2)
            if 0 <= y <= image.shape[0] - height and 0 <= x <= image.shape[1] - width
        ),
        default=0.0,
    )


def ncc_matrix(sources, candidates, images, windows, signed=False):
    """Scores as (candidate, window, image). `windows` is shared, or has a row a candidate."""
    c = candidates
    windows = np.broadcast_to(windows, (len(c), *np.shape(windows)[-2:]))
    return np.array(
        [
            [
                [
                    best_ncc(sources[source, channel], box, image[channel], window, signed)
                    for image in images
                ]
                for window in own
            ]
            for source, channel, own, *box in zip(
                c.source, c.channel, windows, c.top, c.left, c.height, c.width, strict=True
            )
        ]
    )


def information(labels, *features):
    """Eq. 2 in bits, for one feature or several jointly."""
    n, c, f = len(labels), list(labels), list(zip(*features, strict=True))
    classes, values = Counter(c), Counter(f)
    return sum(
        count / n * math.log2(count * n / (classes[label] * values[value]))
        for (label, value), count in Counter(zip(c, f, strict=True)).items()
    )


def without_source(scores, source, labels):
    """Scores (window, image), with the best other score of its class in the source's place."""
    scores = np.array(scores, dtype=np.int64)
    others = [i for i, label in enumerate(labels) if label == labels[source] and i != source]
    scores[:, source] = scores[:, others].max(axis=1, initial=0)
    return scores


def detector(scores, source, labels, family):
    """Try every window and cut. Give (information, margin, window, threshold, detections)."""
    inside = np.asarray(labels) == labels[source]
    best = (0, 0, 0, 65535, np.zeros(len(labels), bool))
    for window, row in enumerate(without_source(scores, source, labels)):
        values = sorted(set(row.tolist()))
        for low, high in zip(values, values[1:], strict=False):  # noqa: RUF007
            fired = row >= high
            if family == "distinctive" and fired[inside].mean() <= fired[~inside].mean():
                continue
            bits = information(inside if family == "distinctive" else labels, fired)
            if round(bits, DIGITS) > 0 and (round(bits, DIGITS), high - low) > (
                round(best[0], DIGITS),
                best[1],
            ):
                best = (bits, high - low, window, math.ceil((low + high) / 2), fired)
    return best


def select(detections, labels, count, literal=False):
    """Eq. 4 by a full rescan, on candidates in order of preference. Give (index, gain) pairs."""
    floor = 0.05 if literal else 0.05 * information(labels, labels)
    pool, this_round, picks = list(range(len(detections))), [], []
    while pool and len(picks) < count:
        gains = [
            min(
                (
                    information(labels, detections[i], detections[j])
                    - information(labels, detections[j])
                    for j in this_round
                ),
                default=-1,
            )
            for i in pool
        ]
        best = int(np.argmax(np.round(gains, DIGITS)))
        gain = gains[best]
        if gain < floor:
            if literal and picks:
                break
            this_round, best, gain = [], 0, information(labels, detections[pool[0]])
        this_round.append(pool.pop(best))
        picks.append((this_round[-1], gain))
    return picks


def weight(fired, inside):
    """Eq. 3, with half a count added to each outcome."""
    return math.log(
        ((fired[inside].sum() + 0.5) / (inside.sum() + 1))
        / ((fired[~inside].sum() + 0.5) / ((~inside).sum() + 1))
    )


def patch(image, centre, rings=23, fields=35, overlap=1.1, innermost=0.5):
    """The 2005 paper's receptive fields, each the mean of a fine grid of interpolated points."""
    k0 = math.pi * overlap / fields
    k1 = (overlap + k0) / (overlap - k0)
    grid = np.mgrid[-1:1:41j, -1:1:41j].reshape(2, -1)
    disc = grid[:, np.hypot(*grid) <= 1]
    means = []
    for ring, field in np.ndindex(rings, fields):
        rho, theta = innermost * k1**ring, 2 * math.pi * field / fields
        middle = np.add(centre, (rho * math.sin(theta), rho * math.cos(theta)))
        means.append(
            map_coordinates(
                image, middle[:, None] + k0 * rho * disc, float, order=1, mode="nearest"
            ).mean()
        )
    return np.array(means)
