"""`vit predict` with a model of masks, and its folder of results."""

import gc
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import vit
from tests.helpers import small_vit
from tests.tasks.segment.painters import brightest_channel, painted
from vit.data.result_folder import Names
from vit.tasks.segment.data.opening import open_segmentation
from vit.tasks.segment.legend import Legend

MASK = np.zeros((30, 50), int)
MASK[:10, :20] = 2


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos/sub").mkdir(parents=True)
    for name in ("a.png", "a.bmp", "b.png", "sub/b.png"):
        painted(MASK).save(f"photos/{name}")
    return brightest_channel(legend=Legend("grey", (0, 100, 200)))


@pytest.fixture
def predict(model, run_vit, monkeypatch):
    monkeypatch.setattr(vit, "load", lambda name: model)
    return lambda *arguments: run_vit("predict", "--device", "cpu", *arguments)


def files_in(folder):
    return {path.as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_areas_are_printed(predict):
    assert predict("photos/a.png").out.splitlines() == [
        "photos/a.png (50×30, in tiles)",
        "   86.7%  1,300 px  red",
        "   13.3%    200 px  blue",
    ]
    [record] = predict("photos/a.png", "--json", "--view", "whole").json()
    assert (record["view"], record["width"], sum(record["areas"].values())) == ("whole", 50, 1500)


def test_a_table_of_areas_replaces_an_earlier_one(predict):
    assert [predict("photos", "--out", "r.csv").status for _ in range(2)] == [0, 0]
    assert pd.read_csv("r.csv")["predicted_blue"].tolist() == [200] * 4


def test_a_folder_gets_upright_pictures_and_a_table(predict):
    exif = Image.Exif()
    exif[0x0112] = 6  # The camera was held on its side.
    painted(np.rot90(MASK)).save("photos/turned.png", exif=exif)
    Path("photos/bad.png").write_text("not a picture")

    run = predict("photos", "--out", "new/results")
    assert run.status == 1 and "bad.png" in run.err
    table = pd.read_csv("new/results/areas.csv", index_col="path")
    assert table.pop("error").dropna().index.tolist() == ["photos/bad.png"]
    table = table.dropna()
    assert table["mask"].tolist() == [f"masks/{x}.png" for x in ("a.bmp", "a.png", "b", "sub/b", "turned")]
    for mask, overlay in zip(table["mask"], table["overlay"]):
        assert np.array_equal(Image.open(f"new/results/{mask}"), 100 * MASK)
        with Image.open(f"new/results/{overlay}") as picture:
            assert picture.size == (50, 30) and not picture.getexif()


@pytest.mark.parametrize(
    "labels", [["roof, flat", "land", "água"], ["0", "1", "2"], ["#000000", "#0000ff", "#ff0000"]]
)
@pytest.mark.parametrize(
    "legend",
    [
        None,
        Legend("grey", (0, 100, 255)),
        Legend("palette", (0, 3, 7), (0, 0x800000, 0x008000)),
        Legend("colour", (0x3C1098, 0x8429F6, 0x6EC1E4)),
    ],
)
def test_predicted_masks_are_read_back_with_the_models_classes(tmp_path, labels, legend):
    """Although one class occurs in none of them."""
    model = brightest_channel(legend=legend)
    model.labels = labels
    (tmp_path / "images").mkdir()
    painted(MASK).save(tmp_path / "images/a.png")
    vit.predict(model, tmp_path / "images", out=tmp_path, device="cpu")
    [truth] = open_segmentation(tmp_path, print)["train"].annotations
    assert list(truth.classes) == labels
    assert np.array_equal(truth.read(), MASK)


def test_a_second_job_does_not_take_the_firsts_pictures_for_photos(predict):
    predict("photos", "--out", "photos/results")
    first = files_in("photos")
    assert predict("photos", "--out", "photos/results").status == 0
    assert files_in("photos") == first
    assert "earlier results" in predict("photos/results/overlays", "--out", "photos/results").err


@pytest.mark.parametrize(
    "theirs", ["masks/b.png", "masks/other.tif", "overlays/sub/b.jpg", "areas.csv", "classes.csv"]
)
@pytest.mark.parametrize("after_a_job", [False, True])
def test_a_users_file_is_found_before_the_model_runs(predict, model, theirs, after_a_job):
    if after_a_job:
        predict("photos", "--out", "out")
    Path("out", theirs).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy("photos/a.png", Path("out", theirs))
    before = files_in("out")
    model.coarse_logits = None
    run = predict("photos", "--out", "out")
    assert run.status == 1 and f"{theirs} is not a result" in run.err and files_in("out") == before


def test_a_mask_that_is_drawn_during_the_job_is_kept(model):
    def photos():
        yield "photos/a.png"
        Path("out/masks/b.png").write_text("mine")
        yield "photos/b.png"

    with pytest.raises(FileExistsError), pytest.warns(UserWarning, match="Stopped after 1 row"):
        vit.predict(model, photos(), out="out")
    assert Path("out/masks/b.png").read_text() == "mine"
    Path("out/masks/b.png").unlink()
    assert vit.predict(model, "photos", out="out") == {"out": "out", "rows": 4, "errors": 0}


def test_a_tables_columns_and_pil_images_reach_the_folder(model):
    Path("t.csv").write_text("file,age\nphotos/b.png,3\nphotos/gone.png,4\n")
    assert vit.predict(model, "t.csv", out="out")["errors"] == 1
    assert pd.read_csv("out/areas.csv").loc[0, ["age", "mask"]].tolist() == [3, "masks/b.png"]
    vit.predict(model, [painted(MASK)], out="out")
    assert Path("out/overlays/image 0.jpg").is_file()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--out r.json", ".csv or .xlsx"),
        ("--out photos/a.png/below", "not a folder"),
        ("--merge 4", "unless it segments"),
        ("--view both", "auto, whole, tiles"),
    ],
)
def test_wrong_options_are_refused(predict, arguments, cause):
    run = predict("photos", *arguments.split())
    assert run.status == 1 and cause in run.err and not run.out


def test_a_classifier_has_no_folder_and_no_view(model):
    with pytest.raises(ValueError, match="classify has no pictures"):
        vit.predict(small_vit(), "photos", out="out")
    with pytest.raises(ValueError, match="for segmentation models"):
        vit.predict(small_vit(), "photos", view="tiles")
    assert not Path("out").exists()


def test_a_result_reads_its_photo_again_for_an_overlay(model):
    def photos_held():
        return sum(issubclass(type(each), Image.Image) for each in gc.get_objects(generation=0))

    gc.disable()
    try:
        before = photos_held()
        result, *_ = list(vit.predict(model, "photos"))
        assert photos_held() <= before
    finally:
        gc.enable()
    assert np.array_equal(result.mask, MASK) and result.areas == {"red": 1300, "green": 0, "blue": 200}
    assert result.overlay().size == (50, 30)
    painted(MASK.T).save(result.path)
    with pytest.raises(ValueError, match="has changed"):
        result.overlay()


PARTS = st.sampled_from(["a", "A", "a.png", "a.jpg", "a-2.png", "a.png.png", "é" * 120 + ".png"])


@given(st.lists(st.lists(PARTS, min_size=1, max_size=3).map("/".join), min_size=1, max_size=8))
def test_no_two_pictures_share_a_name_or_leave_the_folder(photos):
    names = Names(photos)
    files = [Path(f"{names.take(photo)}.png".casefold()) for photo in photos]
    assert len(set(files)) == len(photos)
    assert not set(files) & {folder for file in files for folder in file.parents}
    assert all(not file.is_absolute() and len(file.name.encode()) < 230 for file in files)
