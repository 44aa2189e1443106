import numpy as np
import pytest
from PIL import Image

from tests.tasks.segment.spellings import MANY, TWO, assert_read_as, drawing, opened, write_set
from vit.tasks.segment.legend import IGNORE

COLOURED = {
    "classes.csv": "name,r,g,b\nopen sea,0,0,255\nbackground,0,0,0\ngrade 2,0,200,0\n",
    "class_dict.csv": "\ufeffMy classes;;;\n\nClass Name; Red; Green; Blue\r\n"
    "background;0;0;0\r\nopen sea;0;0;255.0\r\ngrade 2;0;200;0",
    "Classes.TSV": "ID\tLabel\tHex\n0\tbackground\t000000\n1\topen sea\t#0000FF\n2\tgrade 2\t00c800\n",
    "class_names.csv": 'name,colour\nbackground,"(0, 0, 0)"\nopen sea,"0,0,255"\ngrade 2,(0,200,0)\n',
    "labelmap.txt": "# label:color_rgb:parts:actions\nbackground:0,0,0::\nopen sea:0,0,255::\ngrade 2:0,200,0::\n",
    "label_colors.txt": "0 0 0\tbackground\n0 0 255\topen sea\n0 200 0\tgrade 2\n",
    "classes.txt": "#000000 background\n#0000ff open sea\n#00c800 grade 2\n",
    "classes.json": '{"background": [0, 0, 0], "open sea": "#0000ff", "grade 2": [0, 200, 0]}',
    "labelmap.json": '{"classes": [{"title": "open sea", "color": "#0000FF"}, '
    '{"title": "grade 2", "color": "#00C800"}]}',
}
NUMBERED = {
    "classes.txt": "background\nopen sea\ngrade 2\n",
    "labels.txt": "open sea\ngrade 2\n",
    "labelmap.txt": "0: background\n1: open sea\n2: grade 2\n",
    "class_names.txt": "background 0\nopen sea 1\ngrade 2 2\n",
    "_classes.csv": "Pixel Value, Class\n0, background\n1, open sea\n2, grade 2\n",
    "classes.csv": "label|name\n0|background\n1|open sea\n2|grade 2\n",
    "classes.json": '["background", "open sea", "grade 2"]',
    "id2label.json": '{"0": "background", "1": "open sea", "2": "grade 2"}',
}


@pytest.mark.parametrize(
    ("spelling", "name", "text"),
    [("RGB", *file) for file in COLOURED.items()]
    + [("numbers", *file) for file in NUMBERED.items()]
    + [(spelling, "classes.txt", NUMBERED["classes.txt"]) for spelling in ("levels", "palette")]
    + [
        ("palette", "classes.csv", COLOURED["classes.csv"]),
        ("numbers", "labelmap.txt", COLOURED["labelmap.txt"]),
    ],
    ids=lambda text: text[:16],
)
def test_a_classes_file_gives_the_names(tmp_path, spelling, name, text):
    write_set(tmp_path, [MANY[spelling](drawing(3))])
    (tmp_path / name).write_text(text, encoding="utf-8")
    [truth], _ = opened(tmp_path)
    assert truth.classes == ("background", "open sea", "grade 2")
    assert_read_as([truth], [drawing(3)])


@pytest.mark.parametrize(
    "text", ["cell", "background\ncell", "name,value\ncell,1", "name,value\nunlabeled,0\ncell,255"]
)
def test_one_class_has_a_background(tmp_path, text):
    write_set(tmp_path, [TWO["0/255"](drawing(2))])
    (tmp_path / "classes.txt").write_text(text)
    [truth], _ = opened(tmp_path)
    assert truth.classes == ("background", "cell")
    assert truth.legend.values == (0, 255)
    assert_read_as([truth], [drawing(2)])


def test_unlisted_colours_and_void_are_counted_and_ignored(tmp_path):
    class_map = np.array([[1, 1, 1, 1, 2, 2, 3, 3, 0, 4]], np.uint8)
    write_set(tmp_path, [MANY["RGB"](class_map)])
    (tmp_path / "classes.csv").write_text(
        "name,hex\nsea,#0000ff\ntree,#00c800\nUnlabelled,#ff0000\nsnow,#ffffff"
    )
    truths, notes = opened(tmp_path)
    assert_read_as(truths, [np.array([IGNORE, 0, 1, IGNORE, IGNORE], np.uint8)[class_map]])
    assert "2 pixels (20.00%) are Unlabelled" in notes
    assert "does not list, and are left out of loss and score: 0 (black), #ffff00" in notes
    assert "occur in no image: snow" in notes


def test_a_classes_file_can_tell_1_from_255(tmp_path):
    write_set(tmp_path, [TWO["0/1"](drawing(2)), TWO["0/255"](drawing(2))])
    (tmp_path / "classes.csv").write_text("name,value\nbackground,0\ncell,1\nvoid,255")
    assert_read_as(opened(tmp_path)[0], [drawing(2), drawing(2) * IGNORE])


def test_a_class_that_training_lacks_is_named(tmp_path):
    write_set(tmp_path / "train", [Image.fromarray(drawing(2))])
    write_set(tmp_path / "val", [Image.fromarray(drawing(3))])
    (tmp_path / "classes.txt").write_text(NUMBERED["classes.txt"])
    assert "only outside the train split, so they cannot be learned: grade 2" in opened(tmp_path)[1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "lists no classes"),
        ("name,r,g,b\nsea,0,0,300\ntree,0,200,0", "is not a colour"),
        ("name,r,g,b\nsea,#DIV/0!,0,255\ntree,0,200,0", "'sea' has '#DIV/0!' for a level"),
        ("name,value\nsea,n/a\ntree,2", "'sea' has 'n/a', which is neither"),
        ("name,value\nsea,1\ntree,", "'tree' lacks the value"),
        ("name,value\nsea,1\ntree,1", "both have the value 1"),
        ("name,hex\nsea,#123456\ntree,#654321", "hold #.*classes.csv has"),
    ],
)
def test_a_wrong_classes_file_is_named(tmp_path, text, cause):
    write_set(tmp_path, [MANY["RGB"](drawing(3))])
    (tmp_path / "classes.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        opened(tmp_path)


@pytest.mark.parametrize("text", ["sea\ntree", "name,value\nsea,1\ntree,2"])
def test_a_few_masks_do_not_change_what_the_file_meant_in_training(tmp_path, text):
    class_map = np.array([[0, 1, 1]], np.uint8)
    for name, mask in (("old", drawing(3)), ("new", class_map)):
        (write_set(tmp_path / name, [Image.fromarray(mask)]) / "classes.txt").write_text(text)
    [truth], _ = opened(tmp_path / "old")
    assert_read_as(opened(tmp_path / "new", truth.classes, truth.legend)[0], [class_map])


def test_a_foreground_that_no_class_claims_is_refused(tmp_path):
    write_set(tmp_path, [TWO["0/255"](drawing(2))])
    (tmp_path / "classes.txt").write_text(NUMBERED["classes.txt"])
    with pytest.raises(ValueError, match=r"hold 255, but .*classes\.txt has 0, 1, 2"):
        opened(tmp_path)
