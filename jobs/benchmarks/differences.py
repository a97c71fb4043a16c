"""Find planted dots beside peers, time a pair, and test the contrast between two sets of photos.

Usage: python -m jobs.benchmarks.differences DATA [PART...], where DATA has orl/ and
lfw62.csv. The parts are speed, dots, verdicts and sets; by default all run.
"""

import csv
import io
from collections import defaultdict

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.metrics import structural_similarity
from skimage.transform import warp_polar
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from distfrag import find_differences
from distfrag.differences.ranking import separate
from distfrag.differences.registration import align
from distfrag.differences.retina import Retina, scattered_centres
from jobs.measuring import fastest
from jobs.parts import run_parts
from tests import naive

SHAPE = (310, 200)
RADII = (4, 8)
#: Dots fall in this ellipse, which covers the face: its centre and half-axes, as (y, x).
FACE = np.array([[175, 100], [105, 65]])
#: Trials for each person and radius.
REPEATS = 2
#: Each peer gets the best of these blurs of its map, picked on the trials themselves.
BLURS = (1.5, 3)
#: The face in an LFW photograph; the pairs among which a map seeks its repeat; and such rounds.
LFW_FACE, PAIRS, ROUNDS = (78, 70, 172, 195), 16, 20
#: Only the contrast is wanted of a set, so each image's own map is made cheaply.
CONTRAST_ONLY = {"patches": 16, "top": 0}


def photos_of(folder):
    """Read one person's photographs at the paper's size."""
    return [
        np.asarray(Image.open(file).resize(SHAPE[::-1], Image.Resampling.BICUBIC))
        for file in sorted(folder.glob("*.pgm"))
    ]


def dotted(photo, radius, random):
    """Put a black dot at a random place on the face, and say where."""
    angle = random.uniform(0, 2 * np.pi)
    place = FACE[0] + FACE[1] * np.sqrt(random.random()) * (np.sin(angle), np.cos(angle))
    return photo * (np.hypot(*(np.indices(SHAPE) - place[:, None, None])) > radius), place


def noisy(photo, random):
    """Add noise of 3 grey levels."""
    return random.normal(photo, 3).clip(0, 255).round().astype(np.uint8)


def hit(difference_map, place, radius):
    """Say whether a map's peak is within radius + 4 pixels of the dot."""
    return np.hypot(*(np.unravel_index(difference_map.argmax(), SHAPE) - place)) <= radius + 4


def peer_maps(marked, others):
    """Keep what differs from every registered photograph, or from their median."""
    fixed = marked[None].astype(np.float32)
    moved = np.concatenate(
        [align(fixed, other[None].astype(np.float32)).planes for other in others]
    )
    unlike = [
        1
        - structural_similarity(fixed[0], one, data_range=255, gaussian_weights=True, full=True)[1]
        for one in moved
    ]
    for blur in BLURS:
        for name, maps in (
            ("pixels", abs(moved - fixed)),
            ("pixels", abs(np.median(moved, axis=0) - fixed)),
            ("SSIM", unlike),
        ):
            yield (
                (name, blur, len(maps)),
                ndimage.gaussian_filter(maps, (0, blur, blur), mode="constant").min(axis=0),
            )


def dots(data, report):
    """Count hits in the three settings."""
    random, hits = np.random.default_rng(0), defaultdict(list)
    for person in sorted((data / "orl").iterdir()):
        photos = photos_of(person)
        for radius in RADII * REPEATS if photos else ():
            chosen = random.integers(len(photos))
            photo, others = photos[chosen], photos[:chosen] + photos[chosen + 1 :]
            marked, place = dotted(photo, radius, random)
            hits["copy"].append(hit(find_differences(marked, photo).maps[0], place, radius))

            shift = random.uniform(-8, 8, 2)
            changed = noisy(
                1.1 * ndimage.shift(marked.astype(float), shift, order=1, mode="nearest"), random
            )
            hits["changed"].append(
                hit(find_differences(changed, noisy(photo, random)).maps[0], place + shift, radius)
            )

            hits["others"].append(hit(find_differences(marked, others).maps[0], place, radius))
            for peer, difference_map in peer_maps(marked, others):
                hits[peer].append(hit(difference_map, place, radius))

    rates = {name: np.mean(outcomes) for name, outcomes in hits.items()}
    pixels, ssim = (
        max(rate for key, rate in rates.items() if key[0] == name) for name in ("pixels", "SSIM")
    )
    report.table(
        f"The dot is compared with ({len(hits['copy'])} trials)", "Peak on the dot", "Target"
    )
    for name, key, target in (
        ("The same photograph", "copy", 0.98),
        ("That, shifted, brighter and noisy", "changed", 0.95),
        ("The person's nine other photographs", "others", max(pixels, ssim)),
    ):
        report.row(name, f"{rates[key]:.1%}", f"{target:.1%}")
        report.expect(name, rates[key] >= target)
    report.row("Those nine, by registered pixel difference", f"{pixels:.1%}", "")
    report.row("Those nine, by SSIM", f"{ssim:.1%}", "")


def resaved(photo, quality):
    """Give a photograph as it comes back from a JPEG file."""
    Image.fromarray(photo).save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def verdicts(data, report):
    """Count how often copies are called the same, and copies with a speck different."""
    random, right = np.random.default_rng(0), defaultdict(list)
    for photos in filter(None, map(photos_of, sorted((data / "orl").iterdir()))):
        photo = photos[random.integers(len(photos))]
        specked, (y, x) = photo.copy(), random.integers(20, np.subtract(SHAPE, 20))
        specked[y : y + 3, x : x + 3] ^= 128
        moved = ndimage.shift(photo.astype(float), random.uniform(-8, 8, 2), mode="nearest")
        copies = {
            "JPEG at quality 75": resaved(photo, 75),
            "Shifted, brighter and noisy": noisy(1.1 * moved, random),
            "Resized to 70%": Image.fromarray(photo).resize((140, 217)),
        }
        for name, copy in copies.items():
            same, different = (find_differences(one, copy, patches=16) for one in (photo, specked))
            right[name].append((not same.different, different.different))
    report.table("A copy", "No difference", "Differs from a 3-pixel speck", "Target")
    for name, outcomes in right.items():
        rates = np.mean(outcomes, axis=0)
        report.row(name, *(f"{rate:.1%}" for rate in rates), "95.0%")
        report.expect(name, rates.min() >= 0.95)


def plain_pair(one, other, centres):
    """Rank patches with `warp_polar` for each, and a plain SVC."""
    patches = [
        warp_polar(
            image,
            tuple(centre),
            radius=29,
            output_shape=(35, 23),
            scaling="log",
            preserve_range=True,
        ).ravel()
        for image in (one.astype(float), other.astype(float))
        for centre in centres
    ]
    return (
        SVC(C=10, gamma=1 / (2 * 400**2))
        .fit(patches, np.repeat([1, -1], len(centres)))
        .decision_function(patches)
    )


def speed(data, report):
    """Time a pair on one core, and check field values and decision values."""
    random, retina = np.random.default_rng(0), Retina()
    first, second = (photos_of(data / "orl" / person)[0] for person in ("s1", "s2"))
    centres = scattered_centres(SHAPE, 1000, random)
    patches = [
        retina.sample(photo[None].astype(np.float32) - 128, centres)[:, 0]
        for photo in (first, second)
    ]
    np.testing.assert_allclose(
        patches[0][:2] + 128, [naive.patch(first, centre) for centre in centres[:2]], atol=0.5
    )
    both = np.concatenate(patches)
    plain = (
        SVC(C=10, gamma=1 / (2 * 400**2))
        .fit(both, np.repeat([1, -1], 1000))
        .decision_function(both)
    )
    np.testing.assert_allclose(separate(*patches, 400, 10)[0].decision(both), plain, atol=5e-3)

    report.table("A pair, one core", "distfrag", "warp_polar + SVC", "Ratio", "Target")
    for name, other in (
        ("A face and its dotted copy", dotted(first, 8, random)[0]),
        ("Two people", second),
    ):
        with threadpool_limits(1):
            ours, _ = fastest(lambda other=other: find_differences(first, other).maps, repeats=5)
            theirs, _ = fastest(plain_pair, first, other, centres, repeats=2)
        report.ratio(name, f"{ours:.2f} s", f"{theirs:.2f} s", theirs / ours, 8)


def people_of(data):
    """Read lfw62's faces as `(person, photo, y, x, channel)`."""
    people = defaultdict(list)
    with (data / "lfw62.csv").open() as file:
        for row in csv.DictReader(file):
            people[row["label"]].append(np.asarray(Image.open(data / row["path"]).crop(LFW_FACE)))
    return np.array(list(people.values()))


def relit(photos, random):
    """Light each photograph from its own side, by up to 40% either way."""
    y, x = np.indices(photos.shape[1:3]) / photos.shape[1] - 0.5
    gain, down, across = random.uniform(-0.4, 0.4, (3, len(photos), 1, 1))
    light = 0.9 + gain / 2 + down * y + across * x
    return (photos * light[..., np.newaxis]).clip(0, 255).astype(np.uint8)


def sets(data, report):
    """Compare ten photographs a side: of two people, of one, and of one with a planted mark."""
    random, people, outcomes = np.random.default_rng(0), people_of(data), defaultdict(list)

    def compared(a, b):
        return find_differences(list(a), list(b), **CONTRAST_ONLY)

    def halves(person):
        return np.split(random.permutation(person), 2)

    for _ in range(ROUNDS):
        pairs = random.permutation(len(people))[: 2 * PAIRS].reshape(PAIRS, 2)
        found = [
            list(map(compared, halves(people[a]), halves(people[b]), strict=True)) for a, b in pairs
        ]
        maps = np.array([[one.contrast.ravel() for one in both] for both in found])
        maps -= maps.mean(axis=2, keepdims=True)
        likeness = maps[:, 0] @ maps[:, 1].T / (np.linalg.norm(maps[:, 1], axis=1) + 1e-9)
        outcomes["repeat"] += list(likeness.argmax(axis=1) == np.arange(PAIRS))
        outcomes["people"] += [one.p_value <= 0.05 for both in found for one in both]
    for person in people:
        outcomes["halves"] += [compared(*halves(person)).p_value <= 0.05 for _ in range(2)]
        plain, marked = np.repeat(person[np.newaxis, :1], 10, axis=1).repeat(2, axis=0) * 1.0
        y, x = random.integers(20, np.subtract(person.shape[1:3], 28))
        marked[:, y : y + 8, x : x + 8] -= 20
        noised = (random.normal(photos, 3) for photos in (marked, plain))
        contrast = compared(*(relit(photos, random) for photos in noised)).contrast
        peak = np.unravel_index(contrast.argmax(), contrast.shape)
        outcomes["mark"].append(np.abs(np.subtract(peak, (y + 3.5, x + 3.5))).max() <= 7)

    report.table("Ten photographs a side", "Trials", "Share", "Target")
    for name, key, least, most in (
        (f"A pair's map picks out its own repeat among {PAIRS}", "repeat", 0.9, 1),
        ("Two people are significant at 0.05", "people", 0.95, 1),
        ("One person's halves are", "halves", 0, 0.08),
        ("A mark of 20 levels is the peak, under light that varies more", "mark", 0.95, 1),
    ):
        share = np.mean(outcomes[key])
        target = f"{least:.0%}" if least else f"at most {most:.0%}"
        report.row(name, str(len(outcomes[key])), f"{share:.1%}", target)
        report.expect(name, least <= share <= most)


if __name__ == "__main__":
    run_parts(__doc__, [speed, dots, verdicts, sets])
