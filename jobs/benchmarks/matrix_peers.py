"""Other ways to compute what distfrag computes, each as fast as its library allows."""

import time

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import xlogy

from distfrag.fragments.selection import ROUND_ENDS_AT


def sgemm_matrix(pixels, candidates, radii, every=1):
    """Normalise each placement once, then multiply out each position's candidates.

    Only every `every`-th position is multiplied out. Gives the rows that were, their scores,
    and the seconds that all rows would take.
    """
    c, reach = candidates, max(radii) // 2
    keys = np.ravel_multi_index((c.height, c.width, c.top, c.left), [2**10] * 4)
    order = np.argsort(keys, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)[::every]
    rows = np.concatenate(groups)
    scores = np.ones((len(rows), len(radii), len(pixels)), np.float32)
    buffer = np.empty((2 * reach + 1) * len(pixels) * max(map(len, groups)), np.float32)
    shape, done, normalising, began = None, 0, 0.0, time.perf_counter()
    for group in groups:
        first = group[0]
        if shape != (shape := (c.height[first], c.width[first])):
            start = time.perf_counter()
            patches = _normalised(pixels[:, 0], shape)
            normalising += time.perf_counter() - start
        y, x = c.top[first] // 2, c.left[first] // 2
        fragments, left = patches[y, x, c.source[group]], max(x - reach, 0)
        best = np.zeros((len(radii), len(pixels), len(group)), np.float32)
        for row in range(max(y - reach, 0), min(y + reach + 1, len(patches))):
            targets = patches[row, left : x + reach + 1].reshape(-1, fragments.shape[1])
            out = buffer[: len(targets) * len(group)].reshape(len(targets), -1)
            np.abs(np.matmul(targets, fragments.T, out=out), out=out)
            for column, products in enumerate(out.reshape(-1, *best.shape[1:]), left):
                ring = best[np.searchsorted(radii, 2 * max(abs(row - y), abs(column - x)))]
                np.maximum(ring, products, out=ring)
        for window in range(1, len(radii)):
            np.maximum(best[window], best[window - 1], out=best[window])
        scores[done : (done := done + len(group))] = best.transpose(2, 0, 1)
    multiplying = time.perf_counter() - began - normalising
    return rows, scores, normalising + multiplying * len(c) / len(rows)


def _normalised(images, shape):
    views = sliding_window_view(images, shape, axis=(1, 2))[:, ::2, ::2].transpose(1, 2, 0, 3, 4)
    patches = views.astype(np.float32, order="C").reshape(*views.shape[:3], -1)
    patches -= patches.mean(axis=-1, keepdims=True)
    patches /= np.maximum(np.sqrt(np.einsum("...i,...i", patches, patches)), 1e-9)[..., None]
    return patches


def opencv_matrix(sources, candidates, pixels, radii, signed=False):
    """Call `matchTemplate` once a candidate, on all images' search regions stacked."""
    c, reach = candidates, max(radii)
    scores = np.empty((len(c), len(radii), len(pixels)), np.float32)
    table = np.stack([c.source, c.channel, c.top, c.left, c.height, c.width], axis=1).tolist()
    for row, (source, channel, top, left, height, width) in enumerate(table):
        y, x = max(top - reach, 0), max(left - reach, 0)
        regions = pixels[:, channel, y : top + height + reach, x : left + width + reach]
        template = sources[source, channel, top : top + height, left : left + width]
        found = cv2.matchTemplate(
            regions.reshape(-1, regions.shape[2]), template, cv2.TM_CCOEFF_NORMED
        )
        found = np.pad(found, ((0, height - 1), (0, 0))).reshape(*regions.shape[:2], -1)
        found = found[:, : regions.shape[1] - height + 1 : 2, ::2]
        found = np.maximum(found, 0) if signed else np.abs(found)
        i, j = (top - y) // 2, (left - x) // 2
        for window, r in enumerate(np.array(radii) // 2):
            scores[row, window] = found[
                :, max(i - r, 0) : i + r + 1, max(j - r, 0) : j + r + 1
            ].max(axis=(1, 2))
    return scores


def _k_log_k(images):
    return xlogy(np.arange(images + 1), np.arange(images + 1)) / np.log(2) / images


def numpy_information(levels, sources, labels):
    """Maximise both families' information by argsort and cumulative sums, as `(row, family)`."""
    images, rows, sizes = len(labels), np.arange(len(levels)), np.bincount(labels)
    table, own = _k_log_k(images), labels[sources][:, None, None]
    levels = levels.copy()
    levels[rows, :, sources] = 0
    levels[rows, :, sources] = (levels * (labels == own)).max(axis=-1)
    order = np.argsort(levels, kind="stable")  # a radix sort, on 16 bits
    classes = labels.astype(np.uint8)[order]
    is_cut = np.diff(np.take_along_axis(levels, order, -1)) > 0
    below = np.arange(1, images)
    spread = table[-1] - table[below] - table[images - below]

    def split(count, size):
        return table[count] + table[size - count] - table[size]

    misses, inside = np.cumsum(classes == own, axis=-1)[..., :-1], sizes[own]
    distinctive = spread + split(misses, inside) + split(below - misses, images - inside)
    distinctive *= is_cut & (misses * images < below * inside)

    steps = np.concatenate([np.diff(split(np.arange(size + 1), size)) for size in sizes])
    changes = np.empty(levels.shape)
    np.put_along_axis(changes, np.argsort(classes, kind="stable"), steps, -1)
    compact = (spread + changes.cumsum(axis=-1)[..., :-1]) * is_cut
    return np.stack([distinctive.max(axis=(1, 2)), compact.max(axis=(1, 2))], axis=1)


def numpy_select(detections, labels, count):
    """Select by Eq. 4, rescanning the whole pool against each new pick."""
    fired = np.unpackbits(detections, axis=1, count=len(labels), bitorder="little").astype(
        np.float32
    )
    one_hot = np.eye(labels.max() + 1, dtype=np.float32)[labels]
    one_hot = np.column_stack([one_hot, np.ones(len(labels), np.float32)])  # and all together
    table = _k_log_k(len(labels))
    sizes = one_hot.sum(axis=0).astype(int)
    counts = (fired @ one_hot).astype(int)
    floor = ROUND_ENDS_AT * (table[-1] - table[sizes[:-1]].sum())
    gains, picks = np.full(len(fired), -np.inf), []
    for _ in range(count):
        if gains.max() < floor:
            gains[:] = np.inf
            gains[picks] = -np.inf
        picks.append(pick := int(gains.round(9).argmax()))
        both = (fired @ (one_hot * fired[pick, :, None])).astype(int)
        cells = (
            table[both]
            + table[counts - both]
            + table[counts[pick] - both]
            + table[sizes - counts - counts[pick] + both]
        )
        left = cells[:, -1] - cells[:, :-1].sum(axis=1)
        np.minimum(gains, left[pick] - left, out=gains)
        gains[pick] = -np.inf
    return picks
