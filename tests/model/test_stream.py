"""Many images through a model, on threads."""

import io
from itertools import count

import numpy as np
import pytest
from PIL import ExifTags, Image
from threadpoolctl import threadpool_info, threadpool_limits

import distfrag
from distfrag.errors import InputError
from distfrag.host.blas import at_most
from distfrag.model.stream import BATCH, stream
from tests.sample import QUICK_DEFAULT, pictures

FRAMES = [pixels for *_, pixels in pictures(each=40)]


@pytest.fixture(scope="module")
def model(graded):
    return distfrag.load_model(graded)


def test_scores_do_not_depend_on_the_threads(model):
    one, several = (model.recognise(FRAMES, workers=n).scores for n in (1, 3))
    np.testing.assert_array_equal(one, several)
    np.testing.assert_allclose(one[-1], model.recognise(FRAMES[-1]).scores[0], atol=1e-5)
    with pytest.raises(InputError, match="workers must be at least 1"):
        model.predict(FRAMES, workers=0)


def test_frames_that_share_one_buffer_are_each_recognised(model):
    def video():
        buffer = np.empty_like(FRAMES[0])
        for buffer[:] in FRAMES:
            yield buffer

    np.testing.assert_array_equal(model.recognise(video()).scores, model.recognise(FRAMES).scores)


def test_a_pillow_image_is_turned_upright_once(model):
    def sideways(pixels):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6
        Image.fromarray(np.rot90(pixels)).save(file := io.BytesIO(), "PNG", exif=exif)
        return Image.open(file)

    upright, labels = FRAMES[::10], np.arange(16) // 4
    turned = list(map(sideways, upright))
    np.testing.assert_array_equal(model.recognise(turned).scores, model.recognise(upright).scores)
    learnt = [
        distfrag.FragmentClassifier(**QUICK_DEFAULT).fit(X, labels) for X in (turned, upright)
    ]
    np.testing.assert_array_equal(*(each.decision_function(upright) for each in learnt))


def test_names_may_come_in_an_array_and_a_closed_image_is_explained(model, manifest):
    files = np.array([str(manifest.parent / f"class{c}/7.png") for c in "02"])
    assert model.predict(files).tolist() == ["class0", "class2"]
    with Image.open(files[0]) as closed:
        pass
    with pytest.raises(InputError, match=r"Image 0: .*closed"):
        model.predict([closed])


def test_an_endless_stream_is_read_only_a_little_ahead():
    numbers = count()
    batches = stream(numbers, abs, sum, workers=2)
    assert next(batches) == sum(range(BATCH))
    batches.close()
    assert next(numbers) < 6 * BATCH


def test_overlapping_calls_give_linear_algebra_its_threads_back():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    first, second = at_most(1), at_most(1)
    with threadpool_limits(2):
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {2}
