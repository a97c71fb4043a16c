"""The compiled channels against the plain NumPy, SciPy and Pillow that released models had."""

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from distfrag.images.channels import CHANNELS, channels, resized, shrink
from distfrag.images.lanczos import resize
from tests.sample import texture


def naive_channels(picture, height, width):
    def blurred(plane, radius):
        return gaussian_filter(plane, radius, mode="nearest", truncate=3)

    grey = resized(picture.convert("L").convert("F"), height, width).clip(0, 255).astype(float)
    log, (down, right) = np.log1p(grey), np.indices((height, width)) % 2 * 2 - 1
    fine, (dy, dx) = log - blurred(log, 1), np.gradient(log)
    strength = np.hypot(dy, dx)
    weight, edges = 1 / ((2 * strength + 1e-9) * (blurred(strength, 4) + 0.02)), 0 * log
    for y, x in np.ndindex(height // 2 * 2, width // 2 * 2):
        block = np.s_[y // 2 * 2 : y // 2 * 2 + 2, x // 2 * 2 : x // 2 * 2 + 2]
        along = np.maximum(down[y, x] * dy[block] + right[y, x] * dx[block], 0)
        edges[y, x] = np.sum(along**2 * weight[block])

    rgb = resized(picture.convert("RGB"), -(-height // 2), -(-width // 2)).astype(float)
    red, green, blue = rgb.repeat(2, 0).repeat(2, 1)[:height, :width].transpose(2, 0, 1)
    first, second = [red - green, (red + green - 2 * blue) / 3**0.5] / (red + green + blue + 30)
    hue, angle = np.arctan2(second, first), 2 * np.arctan(np.hypot(first, second) / 0.3)
    tint = np.sin(angle) * (down * np.cos(hue) + right * np.sin(hue))
    planes = [
        grey,
        128 + 50 * fine / (blurred(np.abs(fine), 1) + 0.02),
        128 + 32 * (down * dy + right * dx) / (blurred(strength, 1.5) + 0.02),
        32 * edges,
        128 + 40 * (tint + down * right * np.cos(angle)),
    ]
    return np.clip(planes, 0, 255)


@pytest.mark.parametrize("size", [(2, 2), (7, 5), (30, 41), (64, 64), (85, 64)])
def test_the_channels_are_their_definitions_rounded(size):
    random = np.random.default_rng(0)
    values = (3 * texture(random, (70, 64, 3)) - 300).clip(0, 255).astype(np.uint8)
    pictures = [Image.fromarray(some) for some in (values, values[..., 0], 0 * values)]
    found = channels([shrink(picture, CHANNELS, *size) for picture in pictures], CHANNELS)
    expected = [naive_channels(picture, *size) for picture in pictures]
    np.testing.assert_allclose(found, expected, atol=0.6)


@pytest.mark.parametrize("seed", range(30))
def test_resizing_equals_pillows(seed):
    random = np.random.default_rng(seed)
    picture = random.integers(0, 256, random.integers(1, 90, 2), np.uint8)
    height, width = random.integers(2, 70, 2).tolist()
    expected = Image.fromarray(picture).convert("F").resize((width, height), Image.LANCZOS)
    np.testing.assert_allclose(resize(picture, height, width), expected, atol=1e-3)
