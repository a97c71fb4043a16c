"""Small labelled image sets for the tests, and ways to look at runs."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

import distfrag

COMMAND = [sys.executable, "-m", "distfrag"]
#: Settings under which a run takes a fraction of a second.
QUICK = {"preset": "paper", "candidates": 1500, "distinctive": 6, "compact": 6, "pairs": 0}
CROP = (2, 4, 28, 32)
QUICK_DEFAULT = {"width": 32, "candidates": 3000, "distinctive": 10, "compact": 30}

#: The paper preset leaves these tests' 30 x 36 images as they are.
load_images = partial(distfrag.load_images, preset="paper")


def texture(random, shape, blur=1.5):
    smooth = gaussian_filter(random.normal(size=shape), blur)
    return 128 + 40 * smooth / smooth.std()


def pictures(classes=4, each=6, shape=(36, 30), seed=0):
    """Noisy, shifted views of one texture, with a different part planted in it for each class."""
    random = np.random.default_rng(seed)
    common = texture(random, shape)
    for label in range(classes):
        look = common.copy()
        look[10:24, 8:22] = texture(random, (14, 14))
        for index in range(each):
            view = np.roll(look, random.integers(-1, 2, 2), (0, 1)) + random.normal(0, 6, shape)
            yield f"class{label}", index, view.clip(0, 255).astype(np.uint8)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_classes(root, **options):
    for label, index, pixels in pictures(**options):
        save(root / label / f"{index}.png", pixels)
    return root


def write_manifest(root, train=3, **options):
    """Write class folders and a manifest in which each class's first images are for training."""
    write_classes(root, **options)
    rows = [
        f"{label}/{index}.png,{label},{'train' if index < train else 'test'}"
        for label, index, _ in pictures(**options)
    ]
    (root / "images.csv").write_text("\n".join(["path,label,split", *rows]) + "\n")
    return root / "images.csv"


def command(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
        **options,
    )


def flags(settings):
    return [f"--set={name}={value}" for name, value in settings.items()]


def files(folder):
    """Every file under a folder, with its content."""
    return {
        str(p.relative_to(folder)): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()
    }
