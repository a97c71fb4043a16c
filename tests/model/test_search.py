"""Wider searches against slow oracles, and the views that they rest on."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from distfrag.fragments.candidates import boxes, draw_candidates
from distfrag.fragments.correlation import Matcher, centred_windows
from distfrag.fragments.templates import PERFECT_SCORE
from distfrag.images import channels
from distfrag.images.views import ANGLES, mirrored, turned, turns
from distfrag.images.working import Framing
from distfrag.model.search import Searcher, averaged
from tests import naive
from tests.sample import texture

NAMES = (*channels.CHANNELS, channels.BRIGHTNESS, channels.SIZE)
WINDOW = centred_windows([8])


def working(picture):
    small = channels.shrink(picture, NAMES, picture.height, picture.width)
    return channels.channels([small._replace(size=70)], NAMES)


def coloured(height, width):
    planes = [texture(np.random.default_rng(seed), (height, width), 3) for seed in range(3)]
    return Image.fromarray(np.dstack(planes).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize(("shape", "degrees"), [((32, 32), 90), ((32, 32), 270), ((24, 32), 180)])
def test_exact_turns_and_mirrors_are_the_channels_of_the_moved_picture(shape, degrees):
    picture = coloured(*shape)
    moved = picture.rotate(degrees).transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    found = mirrored(turned(working(picture), NAMES, degrees), NAMES)
    np.testing.assert_allclose(found.astype(int), working(moved), atol=2)


@pytest.mark.parametrize(("shape", "degrees"), [((48, 48), 120), ((40, 48), 90)])
def test_other_turns_are_close_to_those_of_the_picture(shape, degrees):
    picture, middle = coloured(*shape), np.s_[0, :, 12:-12, 12:-12]
    found = turned(working(picture), NAMES, degrees)[middle]
    expected = working(picture.rotate(degrees, Image.Resampling.BICUBIC))[middle]
    assert min(map(naive.ncc, found.astype(float), expected.astype(float), strict=True)) > 0.85


def test_remembered_turns_equal_fresh_ones():
    pixels, memo = working(coloured(32, 32)), {}
    list(turns(pixels, NAMES, memo))
    both = np.vstack([mirrored(pixels, NAMES), pixels])
    for view, degrees in zip(turns(both, NAMES, memo), ANGLES, strict=True):
        np.testing.assert_array_equal(view, turned(both, NAMES, degrees))


def test_channels_that_are_added_later_equal_those_made_at_once():
    pixels = working(coloured(31, 33))
    later = channels.rechannelled(pixels[:, :5], NAMES[:5], NAMES, [70])
    np.testing.assert_array_equal(later, pixels)


def noise_and_fragments(shape):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 1, *shape), np.uint8)
    fragments = draw_candidates(np.arange(1), boxes(shape, (4, 10)), 12, seed=0)
    return pixels, fragments, Framing((), *shape, ("grey",))


@pytest.mark.parametrize("shape", [(12, 22), (21, 41), (38, 20)])
def test_anywhere_finds_the_best_of_all_placements(shape):
    pixels, fragments, framing = noise_and_fragments(shape)
    searcher = Searcher(pixels, fragments, WINDOW, replace(framing, search="anywhere"), signed=True)
    found = np.max(list(searcher.by_pose(pixels)), axis=0)[:, 0, 1] / PERFECT_SCORE
    for score, (left, top, right, bottom) in zip(found, fragments.boxes(), strict=True):
        piece = pixels[0, 0, top:bottom, left:right].astype(float)
        places = np.lib.stride_tricks.sliding_window_view(pixels[1, 0], piece.shape)[::2, ::2]
        best = max(naive.ncc(piece, place.astype(float)) for row in places for place in row)
        assert score == pytest.approx(best, abs=1e-4)


def test_turned_takes_the_best_or_the_mean_of_all_turns_and_ignores_a_quarter_turn():
    pixels, fragments, framing = noise_and_fragments((24, 24))
    search = Searcher(pixels, fragments, WINDOW, replace(framing, search="turned"), signed=True)
    near = Matcher(pixels, fragments, WINDOW, signed=True)
    each = np.array([near(turned(pixels[1:], ["grey"], degrees)) for degrees in ANGLES])
    means = averaged(fragments, "turned")
    assert 0 < means.sum() < len(means)
    expected = np.where(means[:, None, None], each.mean(axis=0), each.max(axis=0))
    np.testing.assert_allclose(search(pixels[1:]), expected, atol=1)
    np.testing.assert_allclose(search(np.rot90(pixels[1:], axes=(2, 3))), expected, atol=200)
    assert (search(pixels[:1]) == PERFECT_SCORE).all()


def test_no_candidate_is_cut_from_the_backdrop():
    mask = np.zeros((32, 32), bool)
    mask[10:16, 20:26] = True
    drawn = draw_candidates(np.arange(1), boxes(mask.shape, (4, 10)), None, 0, 2, [mask])
    assert set(drawn.channel) == {0, 1}
    assert all(mask[t:b, left:r].mean() >= 0.1 for left, t, r, b in drawn.boxes())


@pytest.mark.parametrize("backdrop", [False, True])
def test_a_textures_mean_includes_the_image_upside_down_but_its_best_match_does_not(backdrop):
    pixels, fragments, framing = noise_and_fragments((24, 40))
    framing = replace(framing, search="anywhere", backdrop=backdrop)
    search = Searcher(pixels, fragments, WINDOW, framing, signed=True)
    upright, inverted = ([*search.by_pose(v)] for v in (pixels[1:], pixels[1:, :, ::-1, ::-1]))
    means = np.mean(upright if backdrop else upright + inverted, axis=0)
    rows = averaged(fragments, "anywhere")[:, None, None]
    expected = np.where(rows, means, np.max(upright, axis=0))
    np.testing.assert_allclose(search(pixels[1:]), expected, atol=1)


@pytest.mark.parametrize("search", ["turned", "anywhere"])
def test_size_is_matched_once_and_scores_as_if_in_every_pose(search):
    pixels = np.vstack([working(coloured(24, 24)), working(coloured(24, 24).rotate(20))])
    pixels[1:] = channels.rechannelled(pixels[1:, :5], NAMES[:5], NAMES, [100])
    fragments = draw_candidates(np.arange(1), boxes((24, 24), (4, 10)), 70, 0, len(NAMES))
    framing, sizes = Framing((), 24, 24, NAMES, search=search), fragments.channel == len(NAMES) - 1
    windows = np.tile(WINDOW, (len(fragments), 1, 1))
    together = Searcher(pixels, fragments, windows, framing, signed=True)(pixels, views=(0, 1))
    for rows in (sizes, ~sizes):
        alone = Searcher(pixels, fragments[rows], WINDOW, framing, signed=True)
        np.testing.assert_array_equal(together[rows], alone(pixels, views=(0, 1)))
