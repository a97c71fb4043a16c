import numpy as np
import pytest

from distfrag.fragments.candidates import boxes, draw_candidates
from distfrag.fragments.places import LARGEST_AREA, SAME_PLACE, best_places, part_shape


def share(box, within):
    """The share of a box's pixels that lie in another."""
    mask = np.zeros((99, 99))
    mask[within[1] : within[3], within[0] : within[2]] = 1
    return mask[box[1] : box[3], box[0] : box[2]].mean()


@pytest.mark.parametrize("aligned", [True, False])
def test_the_best_places_are_those_that_trying_every_box_finds(aligned):
    shape = 36, 41
    fragments = draw_candidates(np.array([3, 7]), boxes(shape, (4, 6, 10)), 60, seed=0)
    merits = np.random.default_rng(0).normal(size=(2, 60))
    height, width = part_shape(shape)
    found = best_places(fragments, merits, shape, 3, aligned=aligned)
    for places, merit in zip(found, merits, strict=True):
        worth = {}
        for top, left in np.ndindex(shape[0] - height + 1, shape[1] - width + 1):
            box = left, top, left + width, top + height
            if top % 2 == left % 2 == 0:
                inside = np.array([share(own, box) for own in fragments.boxes()]) * (merit > 0)
                for source in [None] if aligned else [3, 7]:
                    own = inside * (aligned or fragments.source == source)
                    worth[source, box] = own @ merit**2 * (own.max() == 1)
        assert len(places) == 3
        for place in places:
            assert worth[place.source, place.box] == pytest.approx(max(worth.values()), rel=1e-5)
            worth = {
                (source, box): value
                for (source, box), value in worth.items()
                if source != place.source or share(box, place.box) <= SAME_PLACE
            }


def test_fragments_without_merit_give_no_place():
    fragments = draw_candidates(np.arange(2), boxes((32, 32), (4,)), 20, seed=0)
    assert best_places(fragments, -np.ones((1, 20)), (32, 32), 3, aligned=True) == [[]]


@pytest.mark.parametrize("shape", [(24, 24), (85, 64), (63, 31), (8, 400), (400, 8), (1024, 1024)])
def test_a_box_fits_the_image_and_takes_a_small_share_of_it(shape):
    size = np.array(part_shape(shape, 4))
    assert np.all((size <= shape) & (size % 2 == 0))
    assert LARGEST_AREA / 2 < size.prod() / np.prod(shape) <= LARGEST_AREA
