"""Cross-validation of images alone."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import vit
from tests.helpers import randomize, small_vit, write_class_folders
from vit.training.folds import assign_folds, assign_up_to

pytestmark = pytest.mark.usefixtures("no_plots")

ODD = 'Bob\'s "new" $HOME'


@pytest.fixture
def body(tmp_path):
    vit.save(randomize(small_vit(depth=1, num_classes=0)), tmp_path / "body")
    return tmp_path / "body"


@pytest.fixture
def study(body, tmp_path):
    """Runs a frozen study, and gives its predictions."""

    def run(data, out="study", **options):
        vit.crossval(data, tmp_path / out, **{"model": body, "freeze": True, "epochs": 2} | options)
        return pd.read_csv(tmp_path / out / "predictions.csv")

    return run


def write_table(folder, **columns):
    files = sorted(folder.glob("*/*.png"))
    table = {"file": files, "label": [file.parent.name for file in files]}
    table |= {name: list(map(cell, range(len(files)))) for name, cell in columns.items()}
    pd.DataFrame(table).to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"


@pytest.mark.slow
def test_class_folders_are_scored_by_class_and_the_last_line_trains_a_final_model(body, run_vit, tmp_path):
    data = write_class_folders(tmp_path / ODD, ["red", "blue"], 6)
    out = tmp_path / f"{ODD} study"
    settings = ["--set", "learning_rate=0.03", "--epochs", 12, "--seed", 3]
    run = run_vit("crossval", data, "--out", out, "--model", body, "--freeze", "--folds", 2, *settings)
    (report,) = json.loads((out / "report.json").read_text())
    assert report["accuracy"]["mean"] == 1 and report["classes"]["red"]["images"] == 6
    assert "precision" in run.out and "blanks" not in run.out

    program, *words = shlex.split(run.out.splitlines()[-1])
    assert program == "vit" and run_vit(*words).status == 0
    final = json.loads((tmp_path / f"{ODD} study-model/run.json").read_text())
    scored = json.loads((out / "settings.json").read_text())
    assert all(final[name] == scored[name] for name in ("task", "model", "freeze", "seed", "recipe_name"))
    assert final["recipe"]["learning_rate"] == 0.03 and final["all_data"]


def test_copies_share_a_fold_and_the_test_split_is_left_out(study, class_folders):
    splits = [f"{split}/{name}" for split in ("train", "val", "test") for name in ("red", "blue")]
    data = class_folders(splits, count=3)
    for number in range(3):
        Image.open(data / "train/red/0.png").save(data / f"val/red/copy{number}.bmp")
    rows = study(data, folds=3)
    assert len(rows) == 15 and not rows["image"].str.contains("data/test").any()
    assert rows[rows["image"].str.contains("copy|train/red/0")]["fold"].nunique() == 1


@pytest.mark.parametrize("freeze", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_held_out_image_does_not_reach_the_model_that_scores_its_fold(freeze, study, class_folders):
    data = class_folders(count=4)
    before = study(data, "before", folds=2, freeze=freeze)
    Image.new("RGB", (8, 8), "white").save(before["image"][0])
    after = study(data, "after", folds=2, freeze=freeze)
    same_fold = before["fold"] == before["fold"][0]
    pd.testing.assert_frame_equal(before[same_fold][1:], after[same_fold][1:], atol=2e-6)
    assert not before[~same_fold].equals(after[~same_fold])


@pytest.mark.parametrize(
    "fields, options", [({}, {}), ({"age": lambda row: row % 7}, {"feature_columns": "none"})]
)
def test_a_table_without_features_keeps_its_patients_together(fields, options, study, class_folders):
    table = write_table(class_folders(count=4), patient=lambda row: row // 2, **fields)
    rows = study(table, **options)
    assert set(rows["method"]) == {"image"} and rows.groupby("group")["fold"].nunique().max() == 1
    assert rows["fold"].nunique() == 2  # Each class has two patients.


def test_what_cannot_work_is_refused_before_anything_is_written(study, class_folders, tmp_path):
    data = class_folders(count=3)
    for options, cause in [
        ({"folds": 5}, "too few for 5 folds, as with 'green', 'red': give --folds 3"),
        ({"fusions": ["mat"]}, "--fusion needs a table's fields"),
        ({"feature_columns": "age"}, "not a table"),
        ({"out": "data/study"}, "mistaken for"),
    ]:
        with pytest.raises(ValueError, match=cause):
            study(data, **options)
    assert not list(tmp_path.rglob("study"))


@pytest.mark.slow
@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 9)), min_size=12, max_size=30))
def test_the_number_of_folds_that_is_advised_does(rows):
    labels, groups = map(np.array, zip(*rows))
    try:
        possible = assign_up_to(labels, groups, 3, 0).max() + 1
    except ValueError as error:
        assert "--folds" not in str(error)
        return
    fold = assign_folds(labels, groups, possible, 0)
    assert len(set(zip(labels, fold))) == len(set(labels)) * possible
    if possible < 3:
        with pytest.raises(ValueError, match="give --folds 2"):
            assign_folds(labels, groups, 3, 0)


@pytest.mark.slow
def test_a_built_in_set_is_learned_from_scratch(tmp_path):
    (report,) = vit.crossval("digits", tmp_path / "study", folds=2, epochs=3)
    assert report["accuracy"]["mean"] > 0.5 and "--recipe" in report["train_arguments"]
    assert list(pd.read_csv(tmp_path / "study/predictions.csv")["image"][:2]) == ["train[0]", "train[1]"]


@pytest.mark.slow
@pytest.mark.parametrize("fields", [{}, {"age": lambda row: row % 7}], ids=["alone", "with fields"])
def test_the_default_model_is_frozen_unless_the_study_began_otherwise(
    fields, body, class_folders, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(body, "facebook/dinov2-small")  # A folder wins over a name on the hub.
    monkeypatch.setattr("vit.training.default_model.load", vit.load)
    table = write_table(write_class_folders(tmp_path / "data", ["red", "blue"], 4, side=64), **fields)
    options = {"epochs": 1, "folds": 2, "fusions": [], "device": "cpu"}
    assert "--freeze" in vit.crossval(table, "frozen", **options)[0]["train_arguments"]
    tuned = vit.crossval(table, "tuned", freeze=False, **options)
    assert "--freeze" not in tuned[0]["train_arguments"]
    assert vit.crossval(table, "tuned", resume=True, **options) == tuned


@pytest.mark.slow
def test_a_study_from_an_earlier_version_resumes(tmp_path, monkeypatch):
    stored = Path(__file__).parents[1] / "stored"
    study = shutil.copytree(stored / "study", tmp_path / "study")
    before = json.loads((study / "report.json").read_text())
    monkeypatch.chdir(stored / "format_1")
    options = {"model": "backbone", "freeze": True, "folds": 2, "epochs": 1, "fusions": ["concat", "metanet"]}
    *kept, added = vit.crossval(
        "cases.csv", study, resume=True, images="photos", label_column="colour", **options
    )
    assert added["method"] == "metanet" and not list(study.glob("*-2.*"))
    assert [row["confusion"] for row in kept] == [row["confusion"] for row in before]
