"""A crop on images of another size than it was chosen for."""

import shutil

import numpy as np
import pytest
from PIL import Image

import distfrag
from distfrag import InputError
from tests.sample import CROP, command, load_images, pictures, save, write_manifest

DOUBLED = tuple(2 * edge for edge in CROP)


def resize(file, size):
    with Image.open(file) as image:
        image.resize(size, Image.Resampling.BICUBIC).save(file)


def test_a_model_scales_its_crop_for_images_of_the_same_shape(graded):
    model = distfrag.load_model(graded)
    assert model.framing.crop_size == (30, 36)
    labels, _, images = zip(*pictures(each=8), strict=True)
    for size in ((60, 72), (43, 52), (300, 360)):
        resized = [Image.fromarray(pixels).resize(size) for pixels in images]
        assert model.predict(resized).tolist() == list(labels)
    assert model.framing.cut(np.zeros((72, 60), np.uint8)).box == DOUBLED


@pytest.mark.parametrize(
    ("shape", "message"), [((36, 40), "another shape, 40 x 36"), ((28, 26), "the crop's own size")]
)
def test_a_model_refuses_images_that_its_crop_is_not_for(graded, shape, message):
    with pytest.raises(InputError, match=f"for images of 30 x 36 pixels.*{message}"):
        distfrag.load_model(graded).predict(np.zeros(shape, np.uint8))


@pytest.mark.slow
def test_a_crop_given_to_predict_is_in_the_pixels_of_its_images(graded, manifest, tmp_path):
    with Image.open(manifest.parent / "class2/7.png") as picture:
        file = save(tmp_path / "wide.png", np.pad(picture, ((0, 0), (50, 0))))
    refused = command("predict", graded, file)
    assert (refused.returncode, "--crop" in refused.stderr) == (2, True)
    assert ",class2," in command("predict", graded, file, "--crop=52,4,78,32").stdout


def test_mixed_sizes_in_training_are_cropped_alike(tmp_path, caplog):
    manifest = write_manifest(tmp_path, train=2)
    for file in [tmp_path / "class0/0.png", *tmp_path.glob("*/[2-5].png")]:
        resize(file, (60, 72))
    images = load_images(manifest, crop=CROP)
    assert images.framing.crop_size == (30, 36)  # test images have no say
    assert "taken to be for 30 x 36" in caplog.text
    boxes = dict(zip(images.path, map(tuple, images.box.tolist()), strict=True))
    assert [boxes[f"class0/{index}.png"] for index in range(3)] == [DOUBLED, CROP, DOUBLED]
    for options in ({"crop": DOUBLED, "crop_size": "60x72"}, {"crop": DOUBLED}):
        np.testing.assert_array_equal(load_images(manifest, **options).box, images.box)


def test_mixed_shapes_in_training_stop_the_run(tmp_path, manifest):
    shutil.copytree(manifest.parent, tmp_path, dirs_exist_ok=True)
    resize(tmp_path / "class1/0.png", (60, 40))
    with pytest.raises(InputError, match=r"class1/0\.png: .*another shape, 60 x 40.*manifest"):
        load_images(tmp_path / manifest.name, crop=CROP, skip_bad=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"crop_size": "9x9"}, "Give a crop too"), ({"crop": CROP, "crop_size": "9,9"}, "outside")],
)
def test_a_crop_size_needs_a_crop_inside_it(manifest, options, message):
    with pytest.raises(InputError, match=message):
        load_images(manifest, **options)
