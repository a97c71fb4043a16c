"""Real images that need no download: scikit-learn's handwritten digits (Alpaydin and Kaynak)."""

from pathlib import Path

import numpy as np
from PIL import Image
lazy from sklearn.datasets import load_digits

#: The digits are counts of inked pixels, from 0 to 16, in each cell of an 8 x 8 grid.
_FULL_INK = 16
_ENLARGED = (64, 64)


def write_digits(folder: Path) -> None:
    """Write the 1,797 digits as PNG files, dark on white, with a sub-folder for each."""
    digits = load_digits()
    for index, (ink, digit) in enumerate(zip(digits.images, digits.target, strict=True)):
        picture = Image.fromarray(np.rint(255 * (1 - ink / _FULL_INK)).astype(np.uint8))
        (folder / str(digit)).mkdir(parents=True, exist_ok=True)
        picture.resize(_ENLARGED, Image.Resampling.BICUBIC).save(
            folder / f"{digit}/{index:04}.png", compress_level=0
        )
