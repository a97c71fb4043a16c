from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import distfrag
from distfrag.fragments.thresholds import DISTINCTIVE
from distfrag.model.explanation import explain
from distfrag.model.part_matches import locate_parts
from distfrag.store.model_file import decode, encode
from tests import naive
from tests.sample import QUICK_DEFAULT, pictures


@pytest.fixture(scope="module")
def files(manifest):
    """A test image of each class."""
    return [manifest.parent / f"class{label}/6.png" for label in range(4)]


def working(model, images):
    return np.concatenate(model.map(lambda pixels: pixels, images))


def test_a_parts_score_sums_fragments_from_inside_its_box(graded, files):
    model = distfrag.load_model(graded)
    parts, scores, pixels = model.parts, model.part_scores(files), working(model, files[:1])
    assert scores.shape == (4, 12)
    assert parts.label[parts.rank == 1].tolist() == model.classes.tolist()
    assert scores[:, parts.rank == 1].argmax(axis=0).tolist() == [0, 1, 2, 3]
    for row in (0, 11):
        terms, box = parts.terms(row), parts.box[row]
        assert np.all((terms.boxes()[:, :2] >= box[:2]) & (terms.boxes()[:, 2:] <= box[2:]))
        assert parts.area[row] == np.prod(box[2:] - box[:2]) / pixels[0, 0].size
        windows = terms.window[:, np.newaxis]
        ncc = naive.ncc_matrix(model.sources.pixels, terms, pixels, windows, signed=True).ravel()
        expected = terms.weight @ (-np.log(1.05 - ncc) - terms.mean)
        assert scores[0, row] == pytest.approx(expected, abs=0.01)


def test_the_papers_parts_are_its_first_fragments_in_order(reference, files):
    model = distfrag.load_model(reference)
    rows = np.flatnonzero((model.fragments.family == DISTINCTIVE) & (model.ranks < 3))
    np.testing.assert_array_equal(model.parts.box, model.fragments.boxes()[rows])
    detected = model.fragments.threshold[rows] <= model.extract(working(model, files))[0, rows].T
    np.testing.assert_array_equal(model.part_scores(files) >= model.parts.threshold, detected)
    assert not model.parts.held_out.any()


def test_a_model_without_stored_parts_makes_them_of_its_fragments(graded, manifest):
    model = decode(encode(replace(distfrag.load_model(graded), stored_parts=None)), "old")
    parts, test = model.parts, sorted(manifest.parent.glob("class*/[5-7].png"))
    owners = model.classes[model.sources.label[parts.fragments.source]]
    assert owners.tolist() == parts.label[parts.fragments.part].tolist()
    inside = np.array([[file.parent.name] for file in test]) == parts.label
    assert roc_auc_score(inside, model.part_scores(test)) > 0.75
    assert model.parts.sentence(0) == "Not checked on new images."


@pytest.mark.parametrize(
    ("hit_rate", "alarms", "words"),
    [(0.79, 0.031, "4 of 5 new images, and in 3%"), (1, 0.004, "under 1%"), (1, 0, "none")],
)
def test_the_sentence_rounds_to_plain_words(graded, hit_rate, alarms, words):
    parts = distfrag.load_model(graded).parts
    said = replace(parts, hit_rate=np.array([hit_rate]), false_alarm_rate=np.array([alarms]))
    assert said.sentence(0).endswith(f"{words} of other classes'.")


@pytest.mark.parametrize(
    "change",
    [
        lambda parts: {"label": np.full(len(parts), "nobody")},
        lambda parts: {"box": parts.box[:, ::-1]},
        lambda parts: {"fragments": parts.fragments[::-1]},
        lambda parts: {"fragments": replace(parts.fragments, window=parts.fragments.window + 1)},
    ],
)
def test_a_model_with_impossible_parts_is_refused(graded, change):
    model = distfrag.load_model(graded)
    broken = replace(model, stored_parts=replace(model.parts, **change(model.parts)))
    with pytest.raises(distfrag.InputError, match="damaged"):
        decode(encode(broken), "model")


@pytest.mark.parametrize("search", ["near", "anywhere", "turned"])
def test_a_part_is_located_where_it_has_gone(search):
    labels, _, images = zip(*pictures(shape=(32, 32)), strict=True)
    settings = {"search": search, "evidence": "none", "frame": False}
    model = (
        distfrag.FragmentClassifier(**QUICK_DEFAULT, settings=settings).fit(images, labels).model_
    )
    left, top = model.parts.box[0, :2]
    source = images[int(model.sources.path[model.parts.source[0]].strip("#"))]
    shift = {"near": 4, "anywhere": 12, "turned": 0}[search] * (1 if left < 12 else -1)
    moved = np.rot90(source, -1) if search == "turned" else np.roll(source, shift, axis=1)
    seen = locate_parts(model, [3, 0], working(model, [moved]))
    assert seen.found[1, 0]
    assert seen.score[:, 0] == pytest.approx(model.part_scores(moved)[0, [3, 0]])
    corner = [32 - top, left] if search == "turned" else [left + shift, top]
    np.testing.assert_allclose(seen.corners()[1, 0, 0], corner, atol=1e-9)


@pytest.mark.parametrize("run", ["graded", "reference"])
def test_explain_puts_each_fragment_in_the_one_part_where_it_matches(request, files, run):
    model = distfrag.load_model(request.getfixturevalue(run))
    told = explain(model, model.framing.cut(files[1])).to_json()
    assert ("class1", 1, True) in [(p["label"], p["rank"], p["found"]) for p in told["parts"]]
    leads = [part["share"] - part["runner_up_share"] for part in told["parts"]]
    assert leads == sorted(leads, reverse=True)
    for index, part in enumerate(told["parts"]):
        members = [each for each in told["fragments"] if each["part"] == index]
        assert part["share"] == pytest.approx(sum(each["share"] for each in members))
        centres = np.reshape([each["match_box"] for each in members], (-1, 2, 2)).mean(axis=1)
        assert np.all(np.abs(centres.clip(part["box"][:2], part["box"][2:]) - centres) <= 1)


@pytest.mark.filterwarnings("ignore:The image borders alone")
def test_colour_gives_a_part_no_evidence_in_a_grey_image():
    labels, _, greys = zip(*pictures(classes=3), strict=True)
    tints = {"class0": (1, 0.6, 0.6), "class1": (0.6, 1, 0.6), "class2": (0.6, 0.6, 1)}
    images = [np.uint8(g[..., None] * tints[label]) for label, g in zip(labels, greys, strict=True)]
    estimator = distfrag.FragmentClassifier(**QUICK_DEFAULT, settings={"evidence": "colour"})
    model = estimator.fit(images, labels).model_
    terms = model.parts.fragments
    weight = terms.weight * ~terms.cut_from(["colour"], model.framing.channels)
    blind = replace(
        model, stored_parts=replace(model.parts, fragments=replace(terms, weight=weight))
    )
    np.testing.assert_array_equal(model.part_scores(greys[0]), blind.part_scores(greys[0]))
    assert np.abs(model.part_scores(images[0]) - blind.part_scores(images[0])).max() > 1
