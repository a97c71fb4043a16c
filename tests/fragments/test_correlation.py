import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from distfrag.fragments.candidates import Candidates, boxes, draw_candidates
from distfrag.fragments.correlation import Matcher, centred_windows, moved_windows
from distfrag.fragments.templates import LONGEST_RUN, PERFECT_SCORE
from tests import naive

WINDOWS = centred_windows((2, 4, 6))
#: Half a level of rounding, and a little for float32.
TOLERANCE = 1e-5


def half_bright(random, shape):
    pixels = (random.random(shape) < 0.01).astype(int)
    pixels[..., : shape[-1] // 2] += 254
    return pixels


KINDS = {
    "noise": lambda random, shape: random.integers(0, 256, shape),
    "flat": lambda random, shape: np.broadcast_to(
        random.integers(0, 256, (*shape[:2], 1, 1)), shape
    ),
    "bright with rare specks": lambda random, shape: 255 - (random.random(shape) < 0.003),
    "dark with rare specks": lambda random, shape: random.random(shape) < 0.003,
    "bright and low contrast": lambda random, shape: random.integers(250, 253, shape),
    "black and white": lambda random, shape: 255 * random.integers(0, 2, shape),
    "half bright": half_bright,
}


def every_candidate(pixels, sizes, sources=2):
    return draw_candidates(np.arange(sources), boxes(pixels.shape[2:], sizes), None, seed=0)


def routes(matcher):
    return {
        "shared": len(matcher._templates.runs) > 0,
        "direct": len(matcher._templates.direct) > 0,
    }


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("shape", "sizes"), [((37, 31), (6, 10, 14, 20)), ((40, 35), (2, 32))])
def test_both_routes_match_float64(kind, shape, sizes):
    random = np.random.default_rng(0)
    pixels = KINDS[kind](random, (3, 1, *shape)).astype(np.uint8)
    candidates = every_candidate(pixels, sizes)
    rows = random.permutation(len(candidates))[:25]
    rows = np.append(rows, np.argmax(candidates.height * candidates.width))
    shared = Matcher(pixels, candidates, WINDOWS)
    direct = Matcher(pixels, candidates[rows], WINDOWS[::-1])
    assert routes(shared) == {"shared": True, "direct": False}
    assert routes(direct) == {"shared": False, "direct": True}

    levels = shared(pixels)[rows]
    np.testing.assert_array_equal(levels, direct(pixels)[:, ::-1])
    expected = naive.ncc_matrix(pixels, candidates[rows], pixels, WINDOWS)
    np.testing.assert_allclose(levels / PERFECT_SCORE, expected, rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("seed", range(12))
def test_a_level_depends_only_on_its_own_fragment_and_image(seed):
    random = np.random.default_rng(seed)
    shape = (random.integers(1, 50), random.integers(1, 4), *random.integers(6, 60, 2))
    pixels = random.integers(0, 256, shape, np.uint8)
    windows = [WINDOWS, WINDOWS[[0, 2]], WINDOWS[2:]][seed % 3]
    drawn = draw_candidates(
        np.arange(len(pixels)), boxes(shape[2:], (4, 6, 12)), int(random.integers(1, 9000)), seed
    )
    candidates = replace(drawn, channel=(drawn.source % shape[1]).astype(np.int16))
    whole = Matcher(pixels, candidates, windows)(pixels)

    rows = random.permutation(len(candidates))[:300]
    images = random.permutation(len(pixels))[: random.integers(1, 40)]
    np.testing.assert_array_equal(
        Matcher(pixels, candidates[rows], windows)(pixels[images]), whole[rows][..., images]
    )
    expected = naive.ncc_matrix(pixels, candidates[rows[:5]], pixels[-2:], windows)
    np.testing.assert_allclose(
        whole[rows[:5], :, -2:] / PERFECT_SCORE, expected, rtol=0, atol=TOLERANCE
    )


@pytest.mark.parametrize("count", [30, None])  # by each route
def test_signed_scores_count_a_negative_correlation_as_none(count):
    ramp = np.add.outer(np.arange(20), np.arange(22)) * 5
    pixels = (
        np.stack([ramp, 220 - ramp, ramp.T[:20, :1] + 0 * ramp])
        + np.random.default_rng(0).integers(0, 30, (3, 20, 22))
    ).astype(np.uint8)[:, None]
    candidates = draw_candidates(np.arange(3), boxes((20, 22), (6, 10)), count, seed=0)
    levels = Matcher(pixels, candidates, WINDOWS, signed=True)(pixels)[::13]
    assert (levels == 0).any()
    expected = naive.ncc_matrix(pixels, candidates[::13], pixels, WINDOWS, signed=True)
    np.testing.assert_allclose(levels / PERFECT_SCORE, expected, atol=TOLERANCE)


def test_large_images_match_float64_although_their_integrals_overflow():
    pixels = np.random.default_rng(0).integers(254, 256, (2, 1, 520, 520), np.uint8)
    candidates = every_candidate(pixels, (20,), sources=1)[-3 * LONGEST_RUN :]
    levels = Matcher(pixels, candidates, WINDOWS)(pixels)[::700]
    np.testing.assert_allclose(
        levels / PERFECT_SCORE,
        naive.ncc_matrix(pixels, candidates[::700], pixels, WINDOWS),
        atol=TOLERANCE,
    )


def test_each_fragment_may_have_its_own_off_centre_window():
    random = np.random.default_rng(0)
    pixels = random.integers(0, 256, (3, 1, 24, 22), np.uint8)
    candidates = draw_candidates(np.arange(3), boxes((24, 22), (6, 20)), 70, seed=0)
    windows = np.tile(moved_windows((2, 4, 6)), (2, 1))[:, np.newaxis]
    levels = Matcher(pixels, candidates, windows)(pixels)
    np.testing.assert_allclose(
        levels / PERFECT_SCORE,
        naive.ncc_matrix(pixels, candidates, pixels, windows),
        atol=TOLERANCE,
    )


def test_moved_windows_start_with_the_centred_ones_and_stay_within_the_largest():
    windows = moved_windows((2, 4, 6))
    np.testing.assert_array_equal(windows[:3], WINDOWS)
    assert np.abs(windows).max() == 6
    assert len(np.unique(windows, axis=0)) == 25 + 9 + 1


@pytest.mark.parametrize(
    "box", [(1, 0, 0, 0, 6, 6), (0, 1, 0, 0, 6, 6), (0, 0, 4, 0, 6, 6), (0, 0, 0, -2, 6, 6)]
)
def test_a_fragment_outside_its_source_is_refused(box):
    with pytest.raises(ValueError, match="outside"):
        Matcher(
            np.zeros((1, 1, 8, 8), np.uint8), Candidates(*np.array(box, np.int16)[:, None]), WINDOWS
        )


def test_images_of_another_size_are_refused():
    pixels = np.zeros((2, 1, 8, 8), np.uint8)
    with pytest.raises(ValueError, match="shape"):
        Matcher(pixels, every_candidate(pixels, (6,)), WINDOWS)(pixels[..., :6])


PROGRAM = """
import hashlib, re
import numpy as np
from distfrag.fragments import candidates, correlation, ncc_kernel
pixels = np.random.default_rng(0).integers(0, 256, (21, 1, 37, 30), np.uint8)
drawn = candidates.draw_candidates(np.arange(21), candidates.boxes((37, 30), (6, 20)), 4000, 0)
for windows in correlation.centred_windows((2, 6)), correlation.moved_windows((2, 6)):
    print(hashlib.sha256(correlation.Matcher(pixels, drawn, windows)(pixels).tobytes()).hexdigest())
"""
INSTRUCTIONS = """
code = "".join(ncc_kernel.correlate.inspect_asm().values())
print(*sorted(set(re.findall(r"(vpmaddwd|vfmadd|vpmaxsd)[^\\n]*%ymm", code))))
"""


@pytest.mark.slow
def test_avx2_stays_vectorised_and_gives_the_same_bits(tmp_path):
    from numba.core.codegen import get_host_cpu_features

    if "+avx2" not in get_host_cpu_features():
        pytest.skip("this processor has no AVX2")

    def printed(program, **variables):
        return subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | variables, text=True
        ).splitlines()

    haswell = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    anew = {"NUMBA_CACHE_DIR": str(tmp_path)}  # cached code cannot be inspected
    *levels, instructions = printed(PROGRAM + INSTRUCTIONS, **haswell, **anew)
    assert levels == printed(PROGRAM)
    assert instructions == "vfmadd vpmaddwd vpmaxsd"
