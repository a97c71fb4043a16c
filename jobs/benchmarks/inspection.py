"""Inspect bottles and circuit boards beside two peers, and time an image.

Usage: python -m jobs.benchmarks.inspection DATA [PART...], where DATA has bottle/, pcb/ and the
manifests. The parts are bottle, pcb, false_alarms and speed, which run by default, and dinov2. That
needs the `dinov2` extra; without it, speed times only distfrag and the z-score.
"""

import csv
import importlib.util
import itertools
import time
from operator import itemgetter

import numpy as np
from PIL import Image
from scipy import ndimage
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from distfrag.commands.inspect import load_reference
from jobs.benchmarks.image_sets import rows_of
from jobs.parts import run_parts

#: DINOv2 sees images of this side, in patches of that. Both peers' maps get this blur, in pixels.
SIDE, PATCH, BLUR = 448, 14, 4
#: Images that are timed.
TIMED = 6
#: False alarms are counted for references of so many good images.
GOOD_COUNTS = 4, 8


def read(file):
    """Give an image's RGB levels."""
    return np.asarray(Image.open(file).convert("RGB"))


def bottles(data):
    """Give the good images, the test images, and the test images' masks."""
    folder = data / "bottle"
    files = sorted(folder.glob("test/*/*"))
    images = [read(file) for file in files]
    masks = [
        read(mask)[..., 0] > 127 if mask.exists() else np.zeros(image.shape[:2], bool)
        for file, image in zip(files, images, strict=True)
        for mask in [folder / "masks" / file.parent.name / f"{file.stem}.png"]
    ]
    return [read(file) for file in sorted(folder.glob("train/good/*"))], images, np.array(masks)


def z_score(goods):
    """Learn each pixel's mean and deviation, and give a function that maps an image by them."""
    mean, deviation = np.mean(goods, axis=0), np.std(goods, axis=0) + 2
    return lambda image: ndimage.gaussian_filter((abs(image - mean) / deviation).mean(axis=2), BLUR)


def nearest_dinov2(goods):
    """Do so by the cosine distance from each DINOv2-small patch to the nearest good one."""
    import torch
    from transformers import AutoModel

    torch.set_num_threads(1)
    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()

    @torch.inference_mode()
    def tokens(image):
        large = np.asarray(Image.fromarray(image).resize((SIDE, SIDE), Image.Resampling.BICUBIC))
        pixels = torch.from_numpy((large / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225))
        patches = model(pixels.float().permute(2, 0, 1)[None]).last_hidden_state[0, 1:]
        return torch.nn.functional.normalize(patches)

    bank = torch.cat([tokens(image) for image in goods])

    def distances(image):
        grid = (1 - (tokens(image) @ bank.T).max(dim=1).values).reshape(SIDE // PATCH, -1).numpy()
        enlarged = Image.fromarray(grid).resize(image.shape[1::-1], Image.Resampling.BILINEAR)
        return ndimage.gaussian_filter(np.asarray(enlarged), BLUR)

    return distances


def inspector(goods):
    """Do so by distfrag."""
    reference = load_reference(goods, workers=1)
    return lambda image: reference.inspect(image).map


def roc_areas(maps, masks):
    """Give the image and pixel ROC areas, in percent. An image's score is its map's peak."""
    maps = np.asarray(maps)
    images = roc_auc_score(masks.any(axis=(1, 2)), maps.max(axis=(1, 2)))
    return 100 * images, 100 * roc_auc_score(masks.ravel(), maps.ravel())


def bottle(data, report):
    """Measure ROC areas and verdicts, from eight good photographs."""
    goods, images, masks = bottles(data)
    found, faulty = list(map(load_reference(goods).inspect, images)), masks.any(axis=(1, 2))
    ours = roc_areas([one.map for one in found], masks)
    report.table("bottle", "Image ROC area", "Pixel ROC area")
    for name, areas in (
        ("distfrag", ours),
        ("Target", (99.8, 98.5)),
        ("A z-score for each pixel", roc_areas(list(map(z_score(goods), images)), masks)),
    ):
        report.row(name, *(f"{area:.1f}" for area in areas))
    report.expect("bottle's image ROC area", ours[0] >= 99.8)
    report.expect("bottle's pixel ROC area", ours[1] >= 98.5)

    fails = np.array([not one.passed for one in found])
    report.table("Bottles", "Fail at the default rate", "Target")
    for name, own, target in (("Faulty", faulty, "95%"), ("Good", ~faulty, "at most 2")):
        report.row(name, f"{fails[own].sum()} of {own.sum()}", target)
    report.expect("bottle's verdicts", fails[faulty].mean() >= 0.95 and fails[~faulty].sum() <= 2)


def dinov2(data, report):
    """Measure that peer's ROC areas."""
    goods, images, masks = bottles(data)
    areas = roc_areas(list(map(nearest_dinov2(goods), images)), masks)
    report.table("bottle", "Image ROC area", "Pixel ROC area")
    report.row("The nearest DINOv2-small patch", *(f"{area:.1f}" for area in areas))


def tolerant_subtraction(good, faulty):
    """Box 16 pixels or more whose colour the other board lacks within 3, which was best here."""
    left = np.zeros(good.shape, bool)
    for one, other in itertools.permutations((good, faulty)):
        left |= (one > ndimage.maximum_filter(other, 7)) | (one < ndimage.minimum_filter(other, 7))
    regions = ndimage.find_objects(ndimage.label(ndimage.maximum_filter(left, 9))[0])
    boxes = [(x.start, y.start, x.stop, y.stop) for y, x in regions if left[y, x].sum() >= 16]
    return np.reshape(boxes, (-1, 4))


def tally(boxes, true):
    """Count right boxes, all boxes and true ones. A true box makes only one box right."""
    centres = (boxes[:, np.newaxis, :2] + boxes[:, np.newaxis, 2:]) / 2
    inside = ((centres >= true[:, :2]) & (centres <= true[:, 2:])).all(axis=2)
    return min(inside.any(axis=0).sum(), inside.any(axis=1).sum()), len(boxes), len(true)


def pcb(data, report):
    """Measure the F-score of boxes, from each board's good twin."""
    with (data / "pcb/defects.csv").open() as file:
        rows = sorted(csv.DictReader(file), key=itemgetter("path"))
    counts = []
    for files, own in itertools.groupby(rows, itemgetter("reference", "path")):
        good, faulty = (Image.open(data / "pcb" / file) for file in files)
        true = np.array(list(map(itemgetter("left", "top", "right", "bottom"), own)), int)
        ours = load_reference(good).inspect(faulty).boxes
        theirs = tolerant_subtraction(np.asarray(good), np.asarray(faulty))
        counts.append([tally(ours, true), tally(theirs, true)])
    report.table("pcb", "Defects", "F-score", "Tolerant subtraction", "Target")
    for name, some in (
        ("Every second board, on which the defaults were set", counts[::2]),
        ("The other boards", counts[1::2]),
        ("All", counts),
    ):
        right, boxed, true = np.sum(some, axis=0).T
        scores = 200 * right / (boxed + true)
        report.row(name, str(true[0]), *(f"{score:.1f}" for score in scores), "95")
        report.expect(f"pcb: {name}", scores[0] >= 95)


def false_alarms(data, report):
    """Take each class of some sets for a good part, and count its other images that fail."""
    report.table("Good images that fail, %", *(f"From {count}" for count in GOOD_COUNTS), "Target")
    for name in "orl", "yaleb", "pollen37", "coil20", "steel":
        rows = sorted(rows_of(data / f"{name}.csv"), key=itemgetter("label"))
        random, fails = np.random.default_rng(1), {count: [] for count in GOOD_COUNTS}
        for _, own in itertools.groupby(rows, itemgetter("label")):
            files = random.permutation([row["path"] for row in own]).tolist()
            for count, verdicts in fails.items():
                reference = load_reference(files[:count])
                verdicts += [not reference.inspect(file).passed for file in files[count:][:8]]
        report.row(name, *(f"{100 * np.mean(own):.1f}" for own in fails.values()), "5")
        report.expect(f"false alarms on {name}", max(map(np.mean, fails.values())) <= 0.05)


def speed(data, report):
    """Time the map of a bottle on one core, once the good ones are learnt."""
    goods, images, _ = bottles(data)

    def seconds(learn):
        mapped = learn(goods)
        with threadpool_limits(1):
            mapped(images[0])
            began = time.process_time()
            for image in images[:: len(images) // TIMED][:TIMED]:
                mapped(image)
        return (time.process_time() - began) / TIMED

    peers = [("A z-score for each pixel", z_score, None)]
    if importlib.util.find_spec("transformers"):
        peers.append(("The nearest DINOv2-small patch", nearest_dinov2, 10))
    ours = seconds(inspector)
    report.table("A bottle, one core", "distfrag", "Peer", "Ratio", "Target")
    for name, learn, target in peers:
        theirs = seconds(learn)
        report.ratio(name, f"{1e3 * ours:.0f} ms", f"{1e3 * theirs:.0f} ms", theirs / ours, target)


if __name__ == "__main__":
    run_parts(__doc__, [bottle, pcb, false_alarms, speed], optional=[dinov2])
