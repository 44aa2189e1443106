"""16-bit grey, colour profiles and HEIC: what a file's numbers become."""

import struct
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

import vit
from vit.data.colours import choose_grey_range
from vit.data.finding import count_by_kind, find_images
from vit.data.images import ImageError
from vit.preprocessing import EARLIER_READING, Preprocessing

PLAIN = Preprocessing.plain((4, 4), 3)
EARLIER = replace(PLAIN, **EARLIER_READING)
RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)


def write_grey(path, values):
    Image.fromarray(np.atleast_2d(values).astype(np.uint16)).save(path)
    return path


def read_grey(path, preprocessing=None):
    return np.asarray(vit.load_image(path, preprocessing))[0, :, 0].astype(int)


def red_and_blue_swapped():
    """The sRGB profile, with the names of two of its primaries exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")


def linear_grey():
    """A grey profile whose one tag is a gamma of 1."""
    header = bytearray(red_and_blue_swapped()[:128])
    header[:4] = struct.pack(">I", 160)
    header[16:20] = b"GRAY"
    return bytes(header) + struct.pack(">I4sII4sIIHH", 1, b"kTRC", 144, 14, b"curv", 0, 1, 256, 0)


@pytest.mark.parametrize("suffix", ["png", "tiff", "pgm"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_ramp_keeps_its_grey_levels(bits, suffix, tmp_path):
    ramp = write_grey(tmp_path / f"a.{suffix}", np.linspace(0, 2**bits - 1, 256).round())
    assert read_grey(ramp).tolist() == list(range(256))


def test_a_stuck_pixel_does_not_darken_the_rest(tmp_path):
    assert read_grey(write_grey(tmp_path / "a.png", [0, 512, 1023, 65535])).tolist() == [0, 128, 255, 255]


def test_an_earlier_model_gets_every_value_as_before(tmp_path):
    values = np.arange(65536)
    assert (read_grey(write_grey(tmp_path / "a.png", values), EARLIER) == (values + 128) // 257).all()


VALUES = st.integers(0, 65534)


@given(
    st.lists(st.tuples(VALUES, VALUES).map(sorted), min_size=1, max_size=4),
    st.sampled_from([None, (0, 4095), (0, 65535)]),
)
def test_one_range_clips_nothing_and_keeps_the_levels_apart(tmp_path, extremes, learned):
    darkest, brightest = np.min(extremes), np.max(extremes)
    black, white = choose_grey_range(extremes, learned)
    assert black <= darkest and brightest <= white
    ramp = write_grey(tmp_path / "a.png", np.arange(darkest, brightest + 1))
    grey = read_grey(ramp, replace(PLAIN, grey_range=(black, white)))
    assert (np.diff(grey) >= 0).all() and len(set(grey)) >= min(len(grey) // 3, 63)


@pytest.mark.parametrize(
    "extremes, learned, expected",
    [
        ([], None, None),
        ([], (0, 4095), (0, 4095)),
        ([(3, 200), (0, 4000)], None, (0, 4095)),
        ([(31768, 33768)], None, (30768, 34768)),
        ([(0, 3000)], (0, 5000), (0, 5000)),
        ([(0, 16000)], (0, 65535), (0, 16383)),
        ([(0, 4000)], (0, 1023), (0, 4095)),
    ],
)
def test_the_range_of_a_data_set(extremes, learned, expected):
    assert choose_grey_range(extremes, learned) == expected


@pytest.mark.parametrize(
    "mode, colour, suffix, expected",
    [
        ("RGB", RED, "png", BLUE),
        ("RGB", RED, "tiff", BLUE),
        ("P", RED, "png", BLUE),
        ("RGBA", (*RED, 128), "png", (127, 127, 255)),
        ("RGBA", (*RED, 0), "png", WHITE),
    ],
)
def test_a_colour_profile_is_applied_but_not_for_an_earlier_model(mode, colour, suffix, expected, tmp_path):
    image = Image.new(mode, (4, 4), colour)
    image.save(tagged := tmp_path / f"a.{suffix}", icc_profile=red_and_blue_swapped())
    image.save(untagged := tmp_path / f"b.{suffix}")
    assert vit.load_image(tagged).getpixel((0, 0)) == expected
    assert vit.load_image(tagged, EARLIER).tobytes() == vit.load_image(untagged).tobytes()

    vit.load_image(tagged).save(again := tmp_path / "again.png")
    assert vit.load_image(again).getpixel((0, 0)) == expected


@pytest.mark.parametrize(
    "profile, expected",
    [(linear_grey(), 188), (b"junk", 128), (red_and_blue_swapped(), 128)],
    ids=["grey", "junk", "rgb"],
)
def test_grey_takes_only_a_grey_profile(profile, expected, tmp_path):
    Image.new("L", (4, 4), 128).save(tmp_path / "a.png", icc_profile=profile)
    assert vit.load_image(tmp_path / "a.png").getpixel((0, 0)) == (expected,) * 3


def test_a_phones_heic_is_upright_and_in_its_colours(tmp_path):
    pillow_heif = pytest.importorskip("pillow_heif")
    image = Image.new("RGB", (128, 64))
    image.paste(RED, (0, 0, 64, 64))
    exif = Image.Exif()
    exif[0x0112] = 6  # turn clockwise to view
    photo = pillow_heif.from_bytes("RGB", image.size, image.tobytes())
    photo.save(tmp_path / "IMG_1", exif=exif.tobytes(), icc_profile=red_and_blue_swapped(), quality=95)

    (found,) = find_images(tmp_path)
    upright = vit.load_image(found)
    assert upright.size == (64, 128)
    assert upright.getpixel((32, 16)) == pytest.approx(BLUE, abs=20)
    found.write_bytes(found.read_bytes()[:-40])
    with pytest.raises(ImageError, match="IMG_1"):
        vit.load_image(found)
    found.write_bytes(found.read_bytes()[:40])
    with pytest.raises(ImageError, match="IMG_1: a damaged HEIC photo"):
        vit.load_image(found)


def test_heic_without_the_extra_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    (tmp_path / "a.jpg").write_bytes(b"\0\0\0\x18ftypheic" + bytes(99))
    with pytest.raises(ImageError, match=r"HEIC needs pillow_heif: .*\[heic\]"):
        vit.load_image(tmp_path / "a.jpg")


def test_images_are_known_by_content_and_the_rest_is_counted(tmp_path):
    for name, kind in {"1.2.840": "PNG", "scan": "JPEG", "raw.NEF": "TIFF"}.items():
        Image.new("RGB", (4, 4)).save(tmp_path / name, format=kind)
    for name, text in {
        "a.txt": "BMI,age",
        "b.TXT": "P1 is ill",
        "README": "",
        "Thumbs.db": "",
        ".x": "",
    }.items():
        (tmp_path / name).write_text(text)
    passed_over = Counter()
    assert [path.name for path in find_images(tmp_path, passed_over)] == ["1.2.840", "scan"]
    assert count_by_kind(passed_over) == "2 .txt, 1 with no suffix, 1 .nef"
