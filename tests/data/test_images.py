import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import vit
from vit.data.finding import find_images
from vit.data.images import ImageError
from vit.preprocessing import Preprocessing

RED, WHITE = (255, 0, 0), (255, 255, 255)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
def test_exif_rotation(suffix, tmp_path):
    image, exif = Image.new("RGB", (32, 16)), Image.Exif()
    image.paste("white", (0, 0, 16, 16))
    exif[0x0112] = 6  # turn clockwise to view
    image.save(tmp_path / f"a.{suffix}", exif=exif)
    upright = vit.load_image(tmp_path / f"a.{suffix}")
    assert upright.size == (16, 32)
    assert upright.getpixel((8, 4))[0] > 250 and upright.getpixel((8, 28))[0] < 5


@pytest.mark.parametrize(
    "mode, colour, name, options, expected",
    [
        ("CMYK", (0, 255, 255, 0), "a.jpg", {"quality": 100}, RED),
        ("RGBA", (255, 0, 0, 0), "a.png", {}, WHITE),
        ("RGBA", (255, 0, 0, 128), "a.png", {}, (255, 127, 127)),
        ("LA", (0, 0), "a.png", {}, WHITE),
        ("RGB", RED, "a.png", {"transparency": RED}, WHITE),
        ("P", RED, "a.gif", {"transparency": 0}, WHITE),
        ("P", RED, "a.png", {}, RED),
        ("1", 1, "a.bmp", {}, WHITE),
        ("I;16", 32896, "a.png", {}, (128, 128, 128)),
        ("I;16", 32896, "a.pgm", {}, (128, 128, 128)),
        ("I;16B", 32896, "a.tiff", {}, (128, 128, 128)),
        ("I;16", 300, "a.png", {"transparency": 300}, WHITE),
        ("RGB", RED, "really-a-png.jpg", {"format": "PNG"}, RED),
    ],
)
def test_colours(mode, colour, name, options, expected, tmp_path):
    Image.new(mode, (4, 4), colour).save(tmp_path / name, **options)
    image = vit.load_image(tmp_path / name)
    assert (image.mode, image.getpixel((1, 1))) == ("RGB", expected)


def test_bad_files_are_named(tmp_path):
    Image.effect_noise((64, 64), 50).save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:-500])
    (tmp_path / "empty.png").touch()
    Image.new("F", (4, 4), 0.5).save(tmp_path / "float.tiff")
    Image.new("L", (4, 4)).save(tmp_path / "postscript.jpg", format="EPS")  # would start Ghostscript
    (tmp_path / "big.pbm").write_bytes(b"P4 9000 9000 ")  # only a header: the size alone must refuse it
    (tmp_path / "huge.pbm").write_bytes(b"P4 90000 90000 ")
    causes = {"cut.jpg": "truncated", "empty.png": "not a readable", "postscript.jpg": "not a readable"}
    causes |= {
        "float.tiff": "floats",
        "big.pbm": "too large",
        "huge.pbm": "too large",
        "absent.jpg": "No such",
    }
    for name, cause in causes.items():
        with pytest.raises(ImageError, match=f"{name}: .*{cause}"):
            vit.load_image(tmp_path / name)


@given(st.sampled_from(["png", "jpg", "gif", "tiff", "webp"]), st.floats(0, 0.99), st.binary(max_size=8))
@pytest.mark.filterwarnings("ignore")
def test_damage_gives_an_image_or_an_image_error(tmp_path, suffix, where, junk):
    path = tmp_path / f"a.{suffix}"
    Image.radial_gradient("L").resize((20, 20)).save(path)
    data = path.read_bytes()
    at = int(where * len(data))
    path.write_bytes(data[:at] + junk + data[at + 4 :])
    try:
        assert vit.load_image(path).mode == "RGB"
    except ImageError as error:
        assert str(path) in str(error)


def test_finding_images_skips_clutter(tmp_path):
    wanted = ["a.png", "b.JPG", "deep/er/c.jpeg", "phone.HEIC"]
    for name in [*wanted, "._a.jpg", ".ipynb_checkpoints/a.png", "__MACOSX/a.png", "notes.txt", "Thumbs.db"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    if sys.platform != "win32":  # where a link needs a privilege
        (tmp_path / "deep/loop").symlink_to(tmp_path)
    assert list(find_images(tmp_path)) == [tmp_path / name for name in wanted]


@given(st.integers(1, 3000), st.integers(1, 40), st.booleans(), st.booleans())
def test_preprocessing_takes_any_proportions(long, short, upright, keep_proportions):
    image = Image.new("RGB", (short, long) if upright else (long, short), (255, 0, 51))
    prepared = Preprocessing((36, 27), (32, 24), (0.5,) * 3, (0.5,) * 3, "bicubic", keep_proportions)(image)
    assert prepared.shape == (3, 32, 24)
    assert np.allclose(prepared.permute(1, 2, 0), [1, -1, -0.6])


def test_the_mean_is_sent_without_waiting_to_an_nvidia_gpu_alone(monkeypatch):
    asked, to = [], torch.Tensor.to
    monkeypatch.setattr(
        torch.Tensor, "to", lambda *args, **options: asked.append(options) or to(*args, **options)
    )
    Preprocessing.plain((2, 2), 3).normalize(torch.zeros(3, 2, 2, device="meta"))  # like mps, not CUDA
    assert asked == [{"non_blocking": False}]
