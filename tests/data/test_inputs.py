"""What `vit.predict` takes in Python."""

import io
from itertools import islice, repeat

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import ExifTags, Image

import vit
from vit.data.images import convert_image, load_image

NOISE = np.random.default_rng(0).integers(0, 256, (12, 20, 4), dtype=np.uint8)
DEEP = NOISE[..., :3].astype(np.uint16) * 16  # as a 12-bit sensor gives it


def write_rotated(path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(NOISE[..., :3]).save(path, exif=exif)


WRITERS = {
    "rotated.jpg": write_rotated,
    "rotated.png": write_rotated,
    "rotated.tif": write_rotated,
    "transparent.png": Image.fromarray(NOISE).save,
    "palette.gif": lambda path: Image.fromarray(NOISE[..., 0] // 64).convert("P").save(path, transparency=1),
    "cmyk.jpg": Image.frombytes("CMYK", (20, 12), NOISE.tobytes()).save,
    "deep.png": Image.fromarray(DEEP[..., 0]).save,
    "deep.ppm": lambda path: path.write_bytes(b"P6 20 12 65535\n" + DEEP.astype(">u2").tobytes()),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_pil_image_is_read_as_its_file_is(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    expected = np.asarray(load_image(path))
    for file in (path, io.BytesIO(path.read_bytes())):
        with Image.open(file) as image, Image.open(path) as untouched:
            for _ in range(2):  # The first time may have decoded it.
                assert np.array_equal(convert_image(image, name), expected)
            assert (image.mode, image.tobytes()) == (untouched.mode, untouched.tobytes())


def test_a_name_a_folder_and_pil_images_give_the_same_answers(model_folder, class_folders):
    folder = class_folders(count=1)
    files = sorted(folder.glob("*/*.png"))
    expected = list(vit.predict(vit.load(model_folder), files))
    assert list(vit.predict(str(model_folder), folder, device="cpu")) == expected
    assert list(vit.predict(model_folder, pd.Series(map(str, files)))) == expected
    assert list(vit.predict(model_folder, [Image.open(file) for file in files])) == expected


def test_a_bad_pil_image_stops_nothing(model_folder, class_folders):
    with Image.open(class_folders(count=1) / "red/0.png") as closed:
        pass
    images = [Image.new("F", (4, 4)), Image.new("RGB", (0, 0)), closed, Image.new("1", (4, 4))]
    floats, empty, unread, good = vit.predict(model_folder, images)
    assert "image 0: its pixels are floats" in floats.error and "no pixels" in empty.error and unread.error
    assert (good.path, good.error, len(good.predictions)) == ("image 3", None, 3)


def test_an_endless_stream_is_answered_as_it_comes(model_folder):
    results = vit.predict(model_folder, repeat(Image.new("RGB", (4, 4))), batch_size=2)
    assert [result.path for result in islice(results, 3)] == ["image 0", "image 1", "image 2"]


@pytest.mark.parametrize(
    "wrong, advice",
    [
        (torch.zeros(1, 3, 16, 16), r"model\(images\)"),
        ([torch.zeros(3, 16, 16)], r"model\(images\)"),
        (NOISE, "fromarray"),
        (pd.DataFrame({"path": ["a.png"]}), "column of paths"),
        (b"\xff\xd8", "not bytes"),
        (None, "not NoneType"),
    ],
)
def test_anything_else_is_refused_at_once(model_folder, wrong, advice):
    with pytest.raises(TypeError, match=advice):
        vit.predict(model_folder, wrong)


def test_a_model_without_a_head_points_to_embed(model_folder):
    with pytest.raises(ValueError, match="vit embed"):
        vit.predict(vit.load(model_folder, num_classes=0), [])
