"""Shapes become pixels."""

import base64

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

from tests.tasks.segment.outlines import (
    HEIGHT,
    WIDTH,
    box,
    coco,
    filled,
    from_coco,
    from_labelme,
    only_truth,
    opened,
    png_in_base64,
    shape,
    write_image,
    write_json,
)
from vit.data.annotations.shapes import Patch, Polygon, expand, paint
from vit.data.dataset import DataError
from vit.data.images import load_image
from vit.tasks.segment.data.writing import mask_image
from vit.tasks.segment.legend import IGNORE, Legend

SQUARE = box(2, 3, 8, 9)

# Only its `decode` warns, which is the oracle here.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def as_annotated_by_coco(segmentation):
    reference = COCO()
    reference.imgs = {0: {"height": HEIGHT, "width": WIDTH}}
    return reference.annToMask({"image_id": 0, "segmentation": segmentation})


def painted(drawn):
    columns = np.zeros(HEIGHT * WIDTH, dtype=np.uint8)
    paint(columns, drawn.runs((HEIGHT, WIDTH)), 1)
    return columns.reshape(WIDTH, HEIGHT).T


def compressed(pixels):
    rle = coco_masks.encode(np.asfortranarray(pixels))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


@settings(max_examples=40)
@given(st.lists(st.tuples(st.floats(-15, 45), st.floats(-15, 35)), min_size=3, max_size=8))
def test_any_polygon_covers_the_pixels_that_pycocotools_gives(points):
    corners = np.array(points)
    assert np.array_equal(painted(Polygon(corners)), as_annotated_by_coco([corners.ravel().tolist()]))


@settings(max_examples=40)
@given(st.lists(st.integers(0, 40) | st.integers(0, 5_000_000), min_size=1, max_size=12))
def test_expanding_undoes_the_compression_of_pycocotools(runs):
    rle = coco_masks.frPyObjects({"size": [sum(runs), 1], "counts": runs}, sum(runs), 1)
    assert expand(rle["counts"]).tolist() == runs


@settings(max_examples=25)
@given(st.integers(-10, 35), st.integers(-10, 25))
def test_a_patch_is_cut_off_at_the_edges(left, top):
    patch = np.random.default_rng(0).random((5, 7)) > 0.4
    wide = np.zeros((60, 70), dtype=np.uint8)
    wide[top + 10 : top + 15, left + 10 : left + 17] = patch
    drawn = Patch(base64.b64decode(png_in_base64(patch)), left, top)
    assert np.array_equal(painted(drawn), wide[10 : 10 + HEIGHT, 10 : 10 + WIDTH])


def test_coco_and_labelme_give_the_pixels_of_pycocotools(tmp_path):
    pieces = np.random.default_rng(0).uniform(-2, 30, (3, 10)).tolist()
    first, _ = from_coco(tmp_path / "coco", [("cat", pieces)])
    second, _ = from_labelme(tmp_path / "labelme", [shape("cat", piece) for piece in reversed(pieces)])
    assert first.classes == second.classes == ("background", "cat")
    assert (first.legend.kind, first.legend.values) == ("palette", (0, 1))
    assert first.size == (HEIGHT, WIDTH)
    assert first.read().dtype == np.uint8
    assert np.array_equal(first.read(), as_annotated_by_coco(pieces))
    assert np.array_equal(first.read(), second.read())
    assert first.digest() == second.digest()
    assert first.digest() != from_coco(tmp_path / "other", [("cat", pieces[:2])])[0].digest()


@pytest.mark.parametrize(
    "segmentation",
    [
        [SQUARE],
        SQUARE,
        np.reshape(SQUARE, (4, 2)).tolist(),
        [np.reshape(SQUARE, (4, 2)).tolist()],
        {"size": [HEIGHT, WIDTH], "counts": [43, *[6, 14] * 5, 6, 451]},
        compressed(filled(2, 3, 8, 9)),
        [compressed(filled(2, 3, 8, 9))],
    ],
)
def test_every_spelling_of_a_segmentation_is_read_and_a_crowd_is_of_its_class(tmp_path, segmentation):
    truth, said = from_coco(tmp_path, [("cat", segmentation, {"iscrowd": 1})])
    assert np.array_equal(truth.read(), filled(2, 3, 8, 9))
    assert not said


@pytest.mark.parametrize(
    "drawn",
    [
        shape("cat", [2, 3, 8, 9], "rectangle"),
        shape("cat", [8, 3, 2, 9], "rectangle"),
        shape("cat", [2, 3, 8, 9, 8, 3, 2, 9], "rectangle"),
        shape("cat", SQUARE, None),
        shape("cat", [2, 3, 7, 8], "mask", mask=png_in_base64(np.ones((6, 6), dtype=np.uint8))),
    ],
)
def test_every_kind_of_labelme_shape_is_read(tmp_path, drawn):
    assert np.array_equal(from_labelme(tmp_path, [drawn])[0].read(), filled(2, 3, 8, 9))


def test_a_circle_is_its_centre_and_a_point_on_its_rim(tmp_path):
    inside = from_labelme(tmp_path, [shape("cell", [15, 10, 19.8, 16.4], "circle")])[0].read()
    rows, columns = np.mgrid[:HEIGHT, :WIDTH] + 0.5
    distance = np.hypot(columns - 15, rows - 10)
    assert inside[distance < 7.8].all()  # pycocotools rounds corners to a fifth of a pixel.
    assert not inside[distance > 8.2].any()


@pytest.mark.parametrize("step", [1, -1])
def test_the_smaller_shape_is_on_top_in_any_order(tmp_path, step):
    shapes = [
        shape("road", box(0, 0, 20, 20)),
        shape("car", SQUARE),
        shape("_background_", box(10, 10, 12, 12)),
        shape("__ignore__", box(15, 0, 18, 4)),
        shape("Void", box(25, 0, 30, 4)),
    ]
    truth, said = from_labelme(tmp_path, shapes[::step])
    expected = filled(0, 0, 20, 20, 2)
    expected[3:9, 2:8] = 1
    expected[10:12, 10:12] = 0
    expected[:4, 15:18] = expected[:4, 25:] = IGNORE
    assert truth.classes == ("background", "car", "road")
    assert np.array_equal(truth.read(), expected)
    assert "Void (1), __ignore__ (1)" in said


def test_shapes_with_no_area_are_counted(tmp_path):
    objects = [("cat", [[1, 1, 5, 5], SQUARE, []]), ("dog", []), ("cat", [box(40, 40, 50, 50)])]
    truth, said = from_coco(tmp_path / "coco", objects)
    assert np.array_equal(truth.read(), filled(2, 3, 8, 9))
    assert "polygons of fewer than three points (2), empty annotations (1)" in said
    assert "wholly outside their image: 1 (in a.jpg)" in said

    shapes = [shape("cat", SQUARE), shape("a", SQUARE, "linestrip"), shape("b", [1, 1], "point")]
    truth, said = from_labelme(tmp_path / "labelme", shapes)
    assert truth.classes == ("background", "cat")
    assert "lines (1), points (1)" in said


def test_an_object_with_only_a_box_is_not_learned_as_background(tmp_path):
    truth, said = from_coco(tmp_path, [("cat", [SQUARE]), ("cat", [], {"bbox": [0, 0, 10, 12]})])
    expected = filled(0, 0, 10, 12, IGNORE)
    expected[3:9, 2:8] = 1
    assert np.array_equal(truth.read(), expected)
    assert "a box but no outline: 1 (in a.jpg)" in said


def test_boxes_alone_are_refused(tmp_path):
    with pytest.raises(ValueError, match="has boxes, but no polygons or masks"):
        from_coco(tmp_path, [("cat", [], {"bbox": [0, 0, 10, 12]})])


def test_names_that_differ_in_case_or_spaces_are_one_class(tmp_path):
    truth, said = from_labelme(tmp_path, [shape(name, SQUARE) for name in ("cat", "Cat ", "cat", "dog")])
    assert truth.classes == ("background", "cat", "dog")
    assert "'Cat ' as 'cat'" in said


def test_too_many_classes_and_none_are_refused(tmp_path):
    with pytest.raises(ValueError, match=r"256 classes .* the limit is 255"):
        from_coco(tmp_path, [(f"class {number}", [SQUARE]) for number in range(255)])
    with pytest.raises(ValueError, match="no class to learn"):
        from_coco(tmp_path, [("void", [SQUARE])])


def test_numbers_follow_a_trained_model_by_name(tmp_path):
    legend = Legend("grey", (0, 100, 200))
    truth, _ = from_coco(tmp_path, [("cat", [SQUARE])], classes=["dog", "Background", "Cat"], legend=legend)
    assert np.array_equal(truth.read(), filled(2, 3, 8, 9) + 1)
    assert (truth.classes, truth.legend) == (("dog", "Background", "Cat"), legend)

    truth, said = only_truth(tmp_path, classes=["cat", "dog"])
    assert np.array_equal(truth.read(), IGNORE - filled(2, 3, 8, 9, IGNORE))
    assert "no class called background" in said
    with pytest.raises(ValueError, match="the model does not know cat"):
        opened(tmp_path, classes=["background", "dog"])

    objects = [("cat", [SQUARE]), ("dog", [box(10, 10, 12, 12)])]
    truth, said = from_coco(tmp_path, objects, classes=["background", "dog"])
    assert np.array_equal(truth.read(), filled(2, 3, 8, 9, IGNORE) + filled(10, 10, 12, 12))
    assert "does not know cat" in said


def test_a_model_that_learned_from_shapes_writes_masks_that_can_be_seen(tmp_path):
    truth, _ = from_coco(tmp_path, [("cat", [SQUARE])])
    picture = mask_image(truth.read(), truth.legend)
    assert np.array_equal(picture, filled(2, 3, 8, 9))
    assert np.array_equal(np.array(picture.convert("RGB")).max(axis=2), filled(2, 3, 8, 9, 255))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_shapes_drawn_on_the_stored_pixels_turn_with_the_photo(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(filled(2, 3, 8, 9)).convert("RGB").save(tmp_path / f"a{suffix}", exif=exif)
    write_json(tmp_path / "coco.json", coco({f"a{suffix}": [("cat", [SQUARE])]}))
    truth, _ = only_truth(tmp_path)
    assert truth.size == (WIDTH, HEIGHT)
    assert np.array_equal(truth.read(), np.asarray(load_image(tmp_path / f"a{suffix}"))[..., 0])


@pytest.mark.parametrize(("orientation", "stored"), [(6, (WIDTH, HEIGHT)), (3, (HEIGHT, WIDTH))])
def test_shapes_drawn_on_the_upright_photo_stay(tmp_path, orientation, stored):
    write_image(tmp_path / "a.jpg", stored, orientation)
    write_json(tmp_path / "coco.json", coco({"a.jpg": [("cat", [SQUARE])]}))
    truth, said = only_truth(tmp_path)
    assert np.array_equal(truth.read(), filled(2, 3, 8, 9))
    assert ("taken as annotated upright" in said) == (orientation == 3)


def test_a_photo_that_is_upside_down_follows_those_whose_sizes_tell(tmp_path):
    write_image(tmp_path / "a.jpg", orientation=3)
    write_image(tmp_path / "b.jpg", orientation=6)
    write_json(tmp_path / "coco.json", coco({name: [("cat", [SQUARE])] for name in ("a.jpg", "b.jpg")}))
    splits, said = opened(tmp_path)
    assert np.array_equal(splits["train"][0][1].read(), np.rot90(filled(2, 3, 8, 9), 2))
    assert "1 (a.jpg). They are taken as annotated before it" in said


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [
        ([box(0.1, 0.2, 0.6, 0.9)], "between 0 and 1"),
        ([box(0, 0, 1e12, 5)], "far outside any image"),
        ([box(0, 0, float("nan"), 5)], "far outside any image"),
        ([box(0, 0, 10**400, 5)], "wrong kind"),
        ([box(0, 0, 900_000, 5) * 50], "its outline is more than"),
        ([[1, 2, 3, 4, 5, 6, 7]], "not pairs of numbers"),
        ("polygon", "not pairs of numbers"),
        ({"size": [HEIGHT, WIDTH], "counts": [5, 5]}, "does not add up to 30×20"),
        ({"size": [HEIGHT, WIDTH], "counts": [-5, 605]}, "does not add up"),
        ({"size": [HEIGHT, WIDTH], "counts": "55o"}, "its RLE is damaged"),
        ({"size": [HEIGHT, WIDTH], "counts": "o" * 40 + "1"}, "its RLE"),
        ({"size": [10**6, 10**6], "counts": [0, 10**12]}, "does not add up"),
        ({"size": [10, 10], "counts": [50, 50]}, "annotated as 10×10 and 30×20"),
        ({"counts": [600]}, "it has no 'size'"),
    ],
)
def test_an_absurd_segmentation_is_named(tmp_path, segmentation, cause):
    with pytest.raises(DataError) as raised:
        from_coco(tmp_path, [("cat", segmentation)])
    [problem] = raised.value.problems
    assert "coco.json" in problem
    assert cause in problem


@pytest.mark.parametrize(
    ("drawn", "cause"),
    [
        (shape("cat", [0, 0, 1e9, 0], "circle"), "far outside"),
        (shape("cat", SQUARE, "cuboid"), "a cuboid of 4 points"),
        (shape("cat", [0, 0, 5, 5], "mask", mask="AAAA"), "not a readable PNG"),
        (shape(" ", SQUARE), "its class has no name"),
    ],
)
def test_an_absurd_labelme_shape_is_named(tmp_path, drawn, cause):
    with pytest.raises(DataError, match=f"a.json: shape 1: .*{cause}"):
        from_labelme(tmp_path, [drawn])
