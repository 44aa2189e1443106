"""Folders, tables and Market-1501's layout become splits of individuals."""

from collections import Counter
from dataclasses import replace
from zlib import crc32

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from vit.data.dataset import Split, fingerprints
from vit.data.glance import Glance
from vit.data.held_out import identified, record_of, scorable
from vit.data.tables.options import TableOptions
from vit.tasks.reid.data.evidence import evidence_of_individuals
from vit.tasks.reid.data.opening import open_individuals
from vit.tasks.reid.data.sighting import NOBODY, Sighting, shows_known_individual
from vit.tasks.reid.data.validation import set_aside_individuals

TRAIN = "train/a/1.png train/a/2.png train/b/1.png train/b/2.png"
MARKET = (
    "bounding_box_train/0002_c1s1_000451_03.jpg bounding_box_train/0002_c2s1_000301_01.jpg "
    "bounding_box_train/0007_c2s3_070952_01.jpg bounding_box_train/Thumbs.db "
    "query/0001_c1s1_001051_00.jpg bounding_box_test/0001_c6s1_009601_02.jpg.jpg "
    "bounding_box_test/0000_c1s1_000151_01.jpg bounding_box_test/-1_c1s1_000401_03.jpg "
    "gt_bbox/0001_c1s1_001051_00.jpg gt_query/0001_c1s1_001051_00_good.mat readme.txt"
)


def make(root, names):
    """Each image is noise of its own."""
    for name in names.split():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix in (".png", ".jpg"):
            noise = np.random.default_rng(crc32(name.encode())).integers(256, size=(8, 8, 3), dtype=np.uint8)
            Image.fromarray(noise).save(path)
        else:
            path.write_text("text")
    return root


def table(root, text):
    make(root, " ".join(word for word in text.replace(",", " ").split() if word.endswith(".png")))
    (root / "index.csv").write_text(text.replace(" ", "\n"), encoding="utf-8")
    return root / "index.csv"


def opened(data, only_scored=False, **options):
    """The splits, and all that was noted."""
    notes = []
    return open_individuals(data, TableOptions(**options), notes.append, only_scored), "\n".join(notes)


def seen(split):
    return [(label, each.camera, each.role) for label, each in zip(split.labels, split.annotations)]


def evidence(data, **options):
    return evidence_of_individuals(Glance(data, TableOptions(**options)))


def test_a_folder_for_each_individual(tmp_path):
    names = "Val/1.png Val/day2/1.png rex/cam2/1.png rex/rex_c3_1.png rex/5_c4_1.png rex/a.txt empty/.hidden"
    splits, notes = opened(make(tmp_path, names))
    assert list(splits) == ["train"] and list(splits["train"].groups) == list(splits["train"].labels)
    cameras = [(label, camera) for label, camera, _ in seen(splits["train"])]
    assert cameras == [("Val", ""), ("Val", ""), ("rex", ""), ("rex", "cam2"), ("rex", "3")]
    assert "1 .txt" in notes and "empty is left out" in notes


def test_market_1501_as_it_unpacks(tmp_path):
    make(tmp_path / "Market-1501-v15.09.15", MARKET)
    splits, notes = opened(tmp_path)
    assert seen(splits["train"]) == [("0002", "1", "both"), ("0002", "2", "both"), ("0007", "2", "both")]
    assert seen(splits["test"]) == [
        (NOBODY, "1", "gallery"),
        ("0001", "6", "gallery"),
        ("0001", "1", "query"),
    ]
    assert shows_known_individual(splits["test"]).tolist() == [False, True, False]
    assert "(-1): 1 image" in notes and "distractors" in notes and evidence(tmp_path)

    alone, _ = opened(tmp_path / "Market-1501-v15.09.15" / "bounding_box_test", only_scored=True)
    assert seen(alone["train"]) == [("0001", "6", "both")]


@pytest.mark.parametrize(
    ("query", "gallery", "individual", "camera"),
    [
        ("query/0_c1s1_7.png", "gallery/0_c2s5_0.png", "0", "2"),
        ("query/0000_c1_f0046182.jpg", "bounding_box_test/0000_c8_f0046302.jpg", "0000", "8"),
        ("image_query/0002_c002_00030600_0.jpg", "image_test/0002_c013_00030605_1.jpg", "0002", "013"),
        ("query/7/7_000_01_0303noon_0015_0.jpg", "test/7/7_004_14_0303morning_0020_1.jpg", "7", "14"),
        ("Queries/images/007_c1.png", "Gallery/Gallery/7_c2.png", "7", "2"),
        ("probe/REX/1.png", "gallery_set/Rex/1.png", "REX", ""),
    ],
)
def test_other_names_of_queries_and_galleries(tmp_path, query, gallery, individual, camera):
    splits, _ = opened(make(tmp_path, f"{query} {gallery}"), only_scored=True)
    found = {role: (label, own_camera) for label, own_camera, role in seen(splits["test"])}
    assert found["gallery"] == (individual, camera) and found["query"][0] == individual
    assert evidence(tmp_path)


@pytest.mark.parametrize(
    ("more", "sizes", "note"),
    [
        ("val/a/3.png val/c/1.png val/c/2.png", {"train": 7}, "share individuals (1 of its 2)"),
        ("val/c/1.png val/d/1.png", {"train": 6}, "have a second image to find"),
        ("val/c/1.png val/c/2.png val/d/1.png val/d/2.png", {"train": 4, "validation": 4}, ""),
        ("gallery/c/1.png gallery/c/2.png", {"train": 4, "test": 2}, "a gallery and no query"),
        ("test/1.png", {"train": 4}, "nothing says whom its images show"),
        ("train/Unknown/1.png train/new_whale/1.png", {"train": 4}, "no one individual"),
        ("train/c/1.png", {"train": 5}, ""),
    ],
)
def test_splits_that_need_care(tmp_path, more, sizes, note):
    splits, notes = opened(make(tmp_path, f"{TRAIN} {more}"))
    assert {name: len(split) for name, split in splits.items()} == sizes
    assert note in notes and bool(note) == bool(notes)
    assert {role for split in splits.values() for _, _, role in seen(split)} == {"both"}


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (f"{TRAIN} query/c/1.png", "no gallery"),
        (f"{TRAIN} query/c/1.png gallery/c/2.png test/d/1.png", "both a gallery and a test split"),
        (f"{TRAIN} training/c/1.png", "are both the train split"),
        (f"{TRAIN} more/c/1.png", "more has images, but is not a train"),
        ("a/1.png a/2.png stray.png", "stray.png: nothing says whom it shows"),
        ("a/1.png a/2.png", "only the individual 'a'"),
        ("a/1.png b/1.png c/1.png", "has a single training image"),
        ("cam_a/1.png cam_b/1.png", "looks like a camera's folder"),
        ("notes.txt", "has no images"),
    ],
)
def test_a_folder_that_cannot_be_used_is_refused_by_its_cause(tmp_path, names, cause):
    with pytest.raises(ValueError, match=cause):
        opened(make(tmp_path, names))


def test_an_individual_that_is_learned_is_not_scored_unless_that_is_asked_for(tmp_path):
    make(tmp_path, f"{TRAIN} query/A/3.png gallery/a/4.png query/c/1.png gallery/c/2.png")
    for options, tested in [({}, ["c"]), ({"group_column": "none"}, ["a", "c"])]:
        splits, notes = opened(tmp_path, **options)
        assert ("1 of the 2 test individuals (a) are in another split" in notes) == (not options)
        kept, _ = scorable(identified(splits, frozenset()), lambda text: None)
        assert kept["test"].classes() == tested


@pytest.mark.parametrize(
    "header",
    ["file,identity,camera,split,width", "Image,Individual-ID,Cam,Subset,id", "path,dog_id,camid,set,label"],
)
def test_a_table(tmp_path, header):
    rows = (
        "1.png,007,1,train,9 2.png,7,02,Train,9 3.png,７,,val,9 4.png,8,2.0,train,9 5.png,,2,train,9 "
        "6.png,0,1,query,9 7.png,0,NA,Gallery,9 8.png,-1,1,gallery,9 9.png,0,2,query,9 9.png,0,2,gallery,9"
    )
    splits, notes = opened(table(tmp_path, f"{header} {rows}"))
    assert [each[:2] for each in seen(splits["train"])] == [("7", "1"), ("7", "2"), ("7", ""), ("8", "2")]
    assert seen(splits["test"]) == [("0", "1", "query"), ("0", "", "gallery"), ("0", "2", "both")]
    assert f"Not used: {header.split(',')[-1]}." in notes and evidence(tmp_path / "index.csv")

    backwards, _ = opened(table(tmp_path, " ".join([header, *reversed(rows.split())])))
    assert fingerprints(backwards) == fingerprints(splits)


def test_a_table_without_cameras_takes_them_from_the_names(tmp_path):
    splits, _ = opened(table(tmp_path, "path,cow 1_c4s1_0.png,1 2_c5s1_0.png,1 x.png,2"))
    assert [camera for _, camera, _ in seen(splits["train"])] == ["4", "", ""]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("path,a,b 1.png,1,2", {}, "names the individuals with --label-column"),
        ("path,dog_id,cat_id 1.png,1,2", {}, "it has dog_id, cat_id"),
        ("path,identity,cam,camera 1.png,1,2,3", {}, "may both name the camera"),
        ("path,identity,site 1.png,1,2", {"group_column": "site"}, "the groups here are the individuals"),
        (
            "path,identity,split 1.png,1,query 2.png,1,base",
            {},
            "row 3: split is 'base', not train, val, test, query or gallery",
        ),
        ("path,identity 1.png,1 2.png,9.85E+14", {}, "in row 3, identity is 9.85E.14: a spreadsheet"),
        ("path,identity 1.png,1 gone.jpg,1", {}, "row 3: no such file"),
        ("path,identity 1.png,1 1.png,2", {}, "more than one individual"),
        ("path,identity 1.png,1 x/../1.png,2 x/2.png,2", {}, "more than one individual"),
        ("path,identity,split 1.png,1,train 1.png,1,test", {}, "listed in both test and train"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused_by_its_cause(tmp_path, text, options, cause):
    with pytest.raises(ValueError, match=cause):
        opened(table(tmp_path, text), **options)


@pytest.mark.parametrize(
    "names",
    [
        "cat/1.png dog/1.png",
        "query/1.png gallery/1.png",
        "query/web/1.png gallery/web/1.png login/web/1.png",
        "train/query/1.png train/gallery/1.png test/query/2.png test/gallery/2.png",
        "sick/001_c1_a.png well/002_c1_a.png",
        f"{TRAIN} test/a/3.png",
    ],
)
def test_a_folder_of_classes_is_no_evidence(tmp_path, names):
    assert evidence(make(tmp_path, names)) is None


@pytest.mark.parametrize(
    ("text", "options", "is_evidence"),
    [
        ("path,identity,camera 1.png,a,1 2.png,b,2", {}, True),
        ("path,identity,camera 1.png,a,1 2.png,b,2", {"label_column": "camera"}, False),
        ("path,identity 1.png,a 2.png,b", {}, False),
        ("path,label,camera 1.png,a,1 2.png,b,2", {}, False),
        ("path,person_id,camera 1.png,a,1 2.png,b,2", {}, False),
        ("path,identity,camera,species 1.png,a,1,fox 2.png,b,2,owl", {}, False),
        ("path,label 1.png,query 2.png,gallery", {}, False),
        ("path,item_id,label 1.png,1,query 2.png,2,gallery", {}, False),
        ("path,label,split 1.png,a,query 2.png,a,gallery", {}, True),
        ("path,label,split 1.png,a,query 2.png,a,gallery", {"split_column": "none"}, False),
    ],
)
def test_which_tables_are_evidence(tmp_path, text, options, is_evidence):
    assert bool(evidence(table(tmp_path, text), **options)) == is_evidence


def herd(sizes, cameras=None):
    """A training split with so many photos of each individual."""
    labels = np.repeat([f"cow {number}" for number in range(len(sizes))], sizes).astype(object)
    images = np.random.default_rng(0).integers(256, size=(len(labels), 4, 4), dtype=np.uint8)
    sightings = np.array([Sighting(camera) for camera in cameras or [""] * len(labels)])
    return Split(images, labels, annotations=sightings)


def divided(split, record=frozenset()):
    return set_aside_individuals(identified({"train": split}, record))


@settings(max_examples=10, deadline=None)
@given(st.lists(st.integers(1, 4), max_size=40), st.randoms(use_true_random=True))
def test_validation_is_whole_individuals_whatever_the_order(sizes, random):
    sizes = [*sizes, 2, 3, 1, 1]
    whole = herd(sizes)
    splits = divided(whole)
    counts = Counter(splits["validation"].labels)
    assert len(counts) == max(2, round(0.15 * sum(size > 1 for size in sizes))) and min(counts.values()) > 1
    assert counts.keys().isdisjoint(splits["train"].labels)
    assert len(splits["train"]) + counts.total() == len(whole)
    shuffled = whole[np.array(random.sample(range(len(whole)), len(whole)))]
    assert Counter(divided(shuffled)["validation"].labels) == counts


def test_validation_prefers_individuals_that_two_cameras_have_seen():
    whole = herd([2] * 10, cameras=["1"] * 16 + ["1", "2"] * 2)
    assert divided(whole)["validation"].classes() == ["cow 8", "cow 9"]


def test_validation_has_no_individual_of_which_one_photo_was_learned():
    whole = identified({"train": herd([2] * 10)}, frozenset())["train"]
    assert divided(whole, record_of(whole[:16:2]))["validation"].classes() == ["cow 8", "cow 9"]
    with pytest.raises(ValueError, match="the model has learned from these individuals"):
        divided(whole, record_of(whole[:18:2]))


def test_copies_are_one_photo_and_tie_their_individuals_together():
    whole = herd([2, 2, 1, 1])
    assert divided(whole)["validation"].classes() == ["cow 0", "cow 1"]
    for rows in ([0, 0, 2, 3, 4, 5], [0, 1, 2, 3, 4, 0]):
        with pytest.raises(ValueError, match="Validation needs two such individuals"):
            divided(replace(whole, images=whole.images[rows]))


def test_too_few_individuals_are_counted():
    with pytest.raises(ValueError, match="there are 3 individuals, 3 of them with two different photos"):
        divided(herd([5, 5, 5]))
    with pytest.raises(ValueError, match="fewer than two validation individuals"):
        set_aside_individuals({"train": herd([2, 2]), "validation": herd([2, 1])})


def test_a_cameras_name_and_a_role_are_part_of_the_data(tmp_path):
    changes = ["1,query", "2,query", "1,gallery"]
    texts = [f"path,identity,camera,split 1.png,a,{cells} 2.png,a,2,gallery" for cells in changes]
    found = [fingerprints(opened(table(tmp_path, text), only_scored=True)[0])["test"] for text in texts]
    assert len(set(found)) == len(texts)
