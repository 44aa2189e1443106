"""The same drawing gives the same classes, however it was saved."""

import shutil
import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFilter

from tests.tasks.segment.spellings import (
    COLOURS,
    MANY,
    TWO,
    assert_read_as,
    drawing,
    opened,
    with_palette,
    write_set,
)
from vit.tasks.segment.data import pixels
from vit.tasks.segment.data.opening import evidence_of_masks
from vit.tasks.segment.data.writing import mask_image
from vit.tasks.segment.legend import IGNORE

NAMES = "name,value,r,g,b\nbackground,0,0,0,0\nsea,1,0,0,255\ntree,2,0,200,0\nroof,3,255,0,0\n"
# Among files of one kind, blue and white are two classes.
TWO_COLOURS = [("white in RGB", "blue"), ("grey with alpha", "blue"), ("palette", "white first")]
BINARY_MIXES = [names for names in combinations(TWO, 2) if names not in TWO_COLOURS]


def check_round_trip(folder, spell, class_maps):
    truths, _ = opened(write_set(folder / "first", map(spell, class_maps)))
    assert_read_as(truths, class_maps)
    classes, legend = truths[0].classes, truths[0].legend
    written = write_set(folder / "again", [mask_image(class_map, legend) for class_map in class_maps])
    assert_read_as(opened(written)[0], class_maps)
    assert_read_as(opened(written, classes, legend)[0], class_maps)


@pytest.mark.parametrize("name", MANY)
def test_several_classes_are_read_and_written_back(tmp_path, name):
    check_round_trip(tmp_path, MANY[name], [drawing(4, seed) for seed in range(3)])


@pytest.mark.parametrize("name", TWO)
def test_two_classes_are_read_and_written_back(tmp_path, name):
    check_round_trip(tmp_path, TWO[name], [drawing(2), drawing(1)])
    assert opened(tmp_path / "first")[0][0].classes == ("background", "foreground")


@pytest.mark.slow
@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.data(), st.integers(2, 5), st.integers(0, 999), st.sampled_from([1, 2, 7]), st.integers(1, 9))
def test_any_class_map_reads_back(tmp_path_factory, data, classes, seed, block, rows):
    random = np.random.default_rng(seed)
    cells = random.choice(classes, (3, rows, 11), p=random.dirichlet(np.ones(classes))).astype(np.uint8)
    cells[0, 0, :classes] = range(classes)
    spellings = MANY | TWO if classes == 2 else MANY
    spell = spellings[data.draw(st.sampled_from(sorted(spellings)))]
    check_round_trip(tmp_path_factory.mktemp("set"), spell, list(cells.repeat(block, 1).repeat(block, 2)))


@pytest.mark.slow
@pytest.mark.parametrize("names", BINARY_MIXES, ids=" and ".join)
def test_any_two_binary_spellings_mix(tmp_path, names):
    class_maps = [drawing(2, seed) for seed in range(2)]
    masks = [TWO[name](class_map) for name, class_map in zip(names, class_maps)]
    assert_read_as(opened(write_set(tmp_path, masks))[0], class_maps)


@pytest.mark.parametrize(
    "names",
    [("numbers", "palette"), ("RGB", "palette", "own palette", "overlay"), ("levels", "levels as RGB")],
    ids=str,
)
def test_spellings_mix(tmp_path, names):
    class_maps = [drawing(4, seed) for seed in range(len(names))]
    masks = [MANY[name](class_map) for name, class_map in zip(names, class_maps)]
    assert_read_as(opened(write_set(tmp_path, masks))[0], class_maps)


@pytest.mark.parametrize("other", ["RGB", "levels"])
def test_numbers_mix_with_other_spellings_only_through_a_classes_file(tmp_path, other):
    class_map = drawing(4)
    write_set(tmp_path, [MANY["numbers"](class_map), MANY[other](class_map).convert("RGB")])
    with pytest.raises(ValueError, match=r"000\.png holds class numbers, but .*001\.png holds colours"):
        opened(tmp_path)
    (tmp_path / "classes.csv").write_text(NAMES)
    assert_read_as(opened(tmp_path)[0], [class_map] * 2)


@pytest.mark.parametrize(
    ("files", "meaning", "said"),
    [
        ([(0, 255)], 1, "255 is a class"),
        ([(0, 1), (0, 255)], 1, "255 is a class"),
        ([(0, 128, 255)], 2, "255 is a class"),
        ([(0, 1, 255)], IGNORE, '255 means "ignore"'),
        ([(0, 1, 2), (0, 255)], IGNORE, '255 means "ignore"'),
    ],
)
def test_255_is_decided_for_the_whole_set(tmp_path, files, meaning, said):
    masks = [np.array(values, np.uint8)[drawing(len(values))] for values in files]
    truths, notes = opened(write_set(tmp_path, map(Image.fromarray, masks)))
    assert set(truths[-1].read()[masks[-1] == 255]) == {meaning}
    assert said in notes


def test_ignored_pixels_are_written_back(tmp_path):
    class_map = np.array([0, 1, 2, IGNORE], np.uint8)[drawing(4)]
    check_round_trip(tmp_path, Image.fromarray, [class_map])


def test_a_predicted_mask_is_spelled_as_the_training_masks(tmp_path):
    class_map = drawing(2)
    [truth], _ = opened(write_set(tmp_path / "grey", [TWO["0/255"](class_map)]))
    np.testing.assert_array_equal(mask_image(class_map, truth.legend), class_map * 255)
    [truth], _ = opened(write_set(tmp_path / "blue", [TWO["blue"](class_map)]))
    np.testing.assert_array_equal(mask_image(class_map, truth.legend), class_map)
    np.testing.assert_array_equal(mask_image(class_map, truth.legend).convert("RGB"), COLOURS[class_map])


def assert_nearly(truths, class_maps, share):
    for truth, class_map in zip(truths, class_maps, strict=True):
        assert len(truth.classes) == class_map.max() + 1
        assert (truth.read() == class_map).mean() >= share


@pytest.mark.parametrize(("spell", "classes"), [(TWO["0/255"], 2), (MANY["levels"], 3), (MANY["RGB"], 4)])
def test_jpeg_is_snapped(tmp_path, spell, classes):
    class_maps = [drawing(classes, seed, (96, 128)) for seed in range(2)]
    truths, notes = opened(write_set(tmp_path, map(spell, class_maps), ".jpg"))
    assert_nearly(truths, class_maps, 0.995)
    assert "2 of the 2 masks are compressed as JPEG" in notes


def test_class_numbers_in_jpeg_are_refused(tmp_path):
    with pytest.raises(ValueError, match="compression has mixed up the classes"):
        opened(write_set(tmp_path, [Image.fromarray(drawing(4))], ".jpg"))


@pytest.mark.parametrize(
    ("spell", "classes"), [(TWO["0/255"], 2), (TWO["black in alpha"], 2), (MANY["RGB"], 4)]
)
@pytest.mark.parametrize(
    "smoothing", ["lanczos", *(pytest.param(name, marks=pytest.mark.slow) for name in ("box", "blur"))]
)
def test_smoothed_edges_are_snapped(tmp_path, spell, classes, smoothing):
    large = [spell(drawing(classes, seed, (192, 256))) for seed in range(2)]
    masks = [mask.resize((128, 96), Image.LANCZOS if smoothing == "lanczos" else Image.BOX) for mask in large]
    if smoothing == "blur":
        masks = [mask.filter(ImageFilter.GaussianBlur(1)) for mask in masks]
    truths, notes = opened(write_set(tmp_path, masks))
    assert_nearly(truths, [drawing(classes, seed, (96, 128)) for seed in range(2)], 0.985)
    assert "smoothed edges" in notes


def test_a_blend_of_two_classes_does_not_become_a_third(tmp_path):
    class_map = np.zeros((64, 96), np.uint8)
    class_map[10:50, 10:40] = 1
    class_map[10:50, 56:86] = 2
    mask = Image.fromarray(np.array([0, 128, 255], np.uint8)[class_map]).filter(ImageFilter.GaussianBlur(0.8))
    [truth], _ = opened(write_set(tmp_path, [mask]))
    assert set(np.unique(truth.read()[:, 48:])) == {0, 2}


def test_thin_lines_are_classes_and_not_blends(tmp_path):
    class_map = np.zeros((32, 32), np.uint8)
    class_map[4:28:8] = np.array([[1], [2], [3]])
    assert_read_as(opened(write_set(tmp_path, [MANY["levels"](class_map)]))[0], [class_map])


def test_strips_change_nothing(tmp_path, monkeypatch):
    write_set(tmp_path, [MANY["RGB"](drawing(4, size=(96, 128)))], ".jpg")
    [truth], _ = opened(tmp_path)
    whole = truth.read()
    monkeypatch.setattr(pixels, "STRIP", 1)
    np.testing.assert_array_equal(truth.read(), whole)


def numbered(objects):
    ids = np.zeros(1024, np.uint16)
    ids[1 : objects + 1] = range(1, objects + 1)
    return ids.reshape(32, 32).repeat(2, 0).repeat(2, 1)


@pytest.mark.parametrize(("counts", "names"), [((5, 40), ""), ((700, 700), ""), ((2, 5), "cell")])
def test_numbered_objects_are_one_class(tmp_path, counts, names):
    masks = [numbered(count) for count in counts]
    write_set(tmp_path, map(Image.fromarray, masks))
    if names:
        (tmp_path / "classes.txt").write_text(names)
    truths, notes = opened(tmp_path)
    assert_read_as(truths, [(mask > 0).astype(np.uint8) for mask in masks])
    assert "number their objects" in notes


def test_many_classes_are_not_taken_for_objects(tmp_path):
    masks = [numbered(20).astype(np.uint8)] * 2
    assert_read_as(opened(write_set(tmp_path, map(Image.fromarray, masks)))[0], masks)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_photos_are_not_masks(tmp_path, suffix):
    noise = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    with pytest.raises(ValueError, match="photos"):
        opened(write_set(tmp_path, [Image.fromarray(noise).resize((96, 96))], suffix))


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_smooth_photos_of_few_colours_are_not_masks(tmp_path, mode):
    write_set(tmp_path, [Image.radial_gradient("L").convert(mode)], ".jpg")
    assert evidence_of_masks(tmp_path) is None
    with pytest.raises(ValueError, match="photos"):
        opened(tmp_path)


def test_empty_masks_are_refused(tmp_path):
    with pytest.raises(ValueError, match="nothing is marked"):
        opened(write_set(tmp_path, [Image.new("L", (8, 8))]))


def test_voc_outlines_are_ignored(tmp_path):
    class_map = np.array([0, 1, 2, IGNORE], np.uint8)[drawing(4)]
    colours = np.zeros((256, 3), np.uint8)
    colours[[1, 2, 255]] = (128, 0, 0), (0, 128, 0), (224, 224, 192)
    [truth], _ = opened(write_set(tmp_path, [with_palette(class_map, colours)]))
    assert_read_as([truth], [class_map])
    assert truth.legend.kind == "palette"
    assert truth.legend.colours == (0, 0x800000, 0x008000)


@pytest.mark.parametrize("trained", ["numbers", "levels", "palette", "RGB"])
@pytest.mark.parametrize("scored", ["same", "numbers"])
def test_a_model_keeps_its_numbers_when_a_class_is_absent(tmp_path, trained, scored):
    [truth], _ = opened(write_set(tmp_path / "old", [MANY[trained](drawing(4))]))
    class_map = drawing(2) * 3
    write_set(tmp_path / "new", [MANY[trained if scored == "same" else scored](class_map)])
    assert_read_as(opened(tmp_path / "new", truth.classes, truth.legend)[0], [class_map])


@pytest.mark.slow
@pytest.mark.parametrize("name", TWO)
def test_a_binary_model_reads_every_binary_spelling(tmp_path, name):
    [truth], _ = opened(write_set(tmp_path / "old", [Image.fromarray(np.array([[0, 1, 255]], np.uint8))]))
    write_set(tmp_path / "new", [TWO[name](drawing(2))])
    assert_read_as(opened(tmp_path / "new", truth.classes, truth.legend)[0], [drawing(2)])
    assert_read_as(opened(tmp_path / "new", ["sky", "bird"], None)[0], [drawing(2)])


def test_a_model_matches_a_classes_file_by_name(tmp_path):
    write_set(tmp_path, [MANY["RGB"](drawing(4))])
    with pytest.raises(ValueError, match=r"hold #.* but the model has 0, 1, 2"):
        opened(tmp_path, ["roof", "Background", "Sea"], None)
    (tmp_path / "classes.csv").write_text(NAMES)
    truths, notes = opened(tmp_path, ["roof", "Background", "Sea"], None)
    assert_read_as(truths, [np.array([1, 2, IGNORE, 0], np.uint8)[drawing(4)]])
    assert "does not know tree" in notes


def test_the_digest_follows_the_contents(tmp_path):
    write_set(tmp_path / "here", [TWO["0/255"](drawing(2, seed)) for seed in (0, 1, 0)])
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    here, there = ([truth.digest() for truth in opened(tmp_path / name)[0]] for name in ("here", "there"))
    assert here == there
    assert here[0] == here[2] != here[1]


@pytest.mark.slow
def test_a_large_mask_needs_no_large_arrays(tmp_path):
    write_set(tmp_path, [MANY["RGB"](drawing(4)).resize((6000, 6000), Image.NEAREST)], compress_level=1)
    tracemalloc.start()
    [truth], _ = opened(tmp_path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert truth.size == (6000, 6000)
    assert peak < 6000 * 6000
