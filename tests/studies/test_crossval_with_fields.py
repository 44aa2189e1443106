"""Cross-validation of images with a table, on the synthetic stand-in."""

import inspect
import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from PIL import Image

import vit
from tests.forking import run_forked, vit_command
from vit.cli import crossval as command
from vit.data.groups import join_groups
from vit.studies import study as module
from vit.training.folds import assign_folds

COLUMNS = {
    "label_column": "diagnosis",
    "group_column": "patient_id",
    "feature_columns": "age,region,smoke,diameter",
}


@pytest.fixture
def table(stand_in, tmp_path):
    shutil.copytree(stand_in.parent, tmp_path / "data")
    return tmp_path / "data" / stand_in.name


def options(table, **changes):
    return (
        {"images": table.parent / "images", "model": table.parent / "backbone", "freeze": True}
        | COLUMNS
        | changes
    )


def flags(table, **changes):
    given = {name: value for name, value in options(table, **changes).items() if value}
    names = {f"--{name.replace('_', '-')}": value for name, value in given.items()}
    return [name if value is True else f"{name}={value}" for name, value in names.items()]


@pytest.fixture
def predictions(table, tmp_path, monkeypatch):
    """Runs a short study without its plots, and gives its predictions."""
    monkeypatch.setattr("vit.studies.plots.save_figure", lambda path, figure: None)
    runs = iter(range(9))

    def run(**changes):
        out = tmp_path / f"run{next(runs)}"
        vit.crossval(
            table, out, **options(table, **{"fusions": ["concat"], "epochs": 2, "folds": 3} | changes)
        )
        return pd.read_csv(out / "predictions.csv")

    return run


def edit(table, change):
    rows = pd.read_csv(table, dtype=str, keep_default_na=False)
    change(rows)
    rows.to_csv(table, index=False)


@pytest.mark.slow
def test_the_report(table, run_vit, tmp_path):
    run = run_vit("crossval", table, "--out", tmp_path / "out", "--json", "--epochs", 4, *flags(table))
    report = {row["method"]: row for row in run.json()}
    assert list(report) == ["image", "metadata", "blanks", "concat", "metablock", "metanet", "mat"]
    assert report["concat"]["balanced_accuracy"]["mean"] > 0.55 and report["mat"]["auc"].keys() >= {
        "mean",
        "std",
    }
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert names >= {"report.json", "predictions.csv", "scores.png", "confusion.png", "roc.png"}

    rows = pd.read_csv(tmp_path / "out/predictions.csv").query("method == 'concat'")
    assert len(rows) == 90 == rows["image"].nunique() and rows.groupby("group")["fold"].nunique().max() == 1
    recalls = (rows["label"] == rows["predicted"]).groupby([rows["fold"], rows["label"]]).mean()
    assert list(recalls.groupby("fold").mean()) == pytest.approx(
        report["concat"]["balanced_accuracy"]["folds"]
    )
    assert "not empty" in run_vit("crossval", table, "--out", tmp_path / "out", *flags(table)).err


@pytest.mark.parametrize(
    "changes",
    [
        {},
        pytest.param({"patience": 1, "epochs": 4}, marks=pytest.mark.slow),
        pytest.param({"freeze": False, "epochs": 1}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_nothing_about_a_held_out_patient_reaches_the_model_that_scores_their_fold(
    changes, table, predictions
):
    before = predictions(**changes)
    patient = before["group"][0]

    def disturb(rows):
        rows.loc[rows["patient_id"] == patient, ["age", "region", "smoke"]] = "900", "moon", ""

    edit(table, disturb)
    for index, path in enumerate(before["image"][before["group"] == patient].unique()):
        Image.new("RGB", (32, 32), (index, 255, 0)).save(path)
    after = predictions(**changes)
    same_fold = before["fold"] == before["fold"][0]
    others = same_fold & (before["group"] != patient)
    pd.testing.assert_frame_equal(before[others], after[others], atol=2e-6)
    assert not before[~same_fold].equals(after[~same_fold])


def test_the_papers_protocol_parts_patients_and_says_that_it_is_optimistic(
    table, run_vit, tmp_path, monkeypatch
):
    chose_on, fit = [], module.Trainer.fit
    monkeypatch.setattr(
        module.Trainer, "fit", lambda self: chose_on.append(len(self.validation)) or fit(self)
    )
    arguments = flags(
        table, group_column=None, protocol="paper", fusion="concat", epochs=1, recipe="fusion-paper"
    )
    run = run_vit("crossval", table, "--out", tmp_path / "out", *arguments)
    assert "optimistic" in run.out and "optimistic" in (tmp_path / "out/report.json").read_text()
    assert set(chose_on) == {18}
    rows = pd.read_csv(tmp_path / "out/predictions.csv")
    assert rows.groupby(rows["image"].str.extract(r"(P\d+)_\d.png")[0])["fold"].nunique().max() == 2


def test_the_same_picture_under_another_patient_and_format_shares_a_fold(table, predictions):
    images = table.parent / "images"
    for patient in range(1, 7):
        Image.open(images / "P0_0.png").save(images / f"P{patient}_0.png", format="BMP")
    rows = predictions()
    assert rows[rows["group"].isin([f"P{n}" for n in range(7)])]["fold"].nunique() == 1


@pytest.mark.slow
def test_features_are_cached_until_an_image_changes(table, predictions, tmp_path, computed):
    first = predictions(cache=tmp_path / "cache")
    computed.clear()
    pd.testing.assert_frame_equal(first, predictions(cache=tmp_path / "cache"))
    assert not computed
    Image.new("RGB", (32, 32)).save(first["image"][0])
    predictions(cache=tmp_path / "cache")
    assert len(computed) == 1


@pytest.mark.parametrize(
    "cell, changes, cause",
    [
        (None, {"feature_columns": "age,height"}, "no column 'height'"),
        (None, {"preset": "pad-ufes-20"}, "no column 'img_id'"),
        (None, {"fusion": "sum"}, "unknown fusion"),
        (None, {"set": "mixup=0.5"}, "images alone"),
        (("photo", "gone.png"), {}, "row 5: no such file"),
        (("patient_id", ""), {}, "row 5: no patient_id"),
        (("diagnosis", "rare"), {}, "'rare' has 1 separate patients"),
        (("age", "old"), {}, "row 5: 'old' in the column age"),
    ],
)
def test_problems_are_named_before_any_training(cell, changes, cause, table, run_vit, tmp_path):
    if cell:
        edit(table, lambda rows: rows.loc.__setitem__((3, cell[0]), cell[1]))
    run = run_vit("crossval", table, "--out", tmp_path / "out", *flags(table, **changes))
    assert run.status == 1 and cause in run.err and not (tmp_path / "out").exists()


@given(
    st.lists(
        st.tuples(st.sampled_from("ab"), st.integers(0, 25), st.integers(0, 200)), min_size=20, max_size=60
    ),
    st.integers(0, 9),
)
def test_folds_part_no_patient_and_no_picture_and_hold_every_class(rows, seed):
    labels, patients, pictures = map(np.array, zip(*rows))
    groups = join_groups(patients, pictures)
    assume(all(len(set(groups[labels == label])) >= 4 for label in "ab"))
    fold = assign_folds(labels, groups, 3, seed)
    for key in (patients, pictures):
        assert len(set(zip(key, fold))) == len(set(key))
    assert len(set(zip(labels, fold))) == 6


def test_the_folds_keep_a_patient_whole_without_being_told(predictions):
    rows = predictions(group_column=None, fusions=[], epochs=1)
    patients = rows["image"].str.extract(r"(P\d+)_\d.png")[0]
    assert rows.groupby(patients)["fold"].nunique().max() == 1


def test_finished_methods_outlive_an_interruption(table, predictions, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("vit.tasks.fuse.fusions.Concat.forward", interrupt)
    with pytest.raises(KeyboardInterrupt):
        predictions()
    assert set(pd.read_csv(tmp_path / "run0/predictions.csv")["method"]) == {"image", "metadata", "blanks"}


def test_a_resumed_run_reads_its_table_as_it_did(table, tmp_path):
    first = vit.train(table, tmp_path / "run", epochs=1, accumulate=8, **options(table, group_column="none"))
    given = {name: options(table)[name] for name in ("images", "feature_columns")} | {
        "resume": True,
        "epochs": 2,
    }
    with pytest.raises(ValueError, match="group_column patient_id"):
        vit.train(table, tmp_path / "run", group_column="patient_id", **given)
    assert (
        vit.train(table, tmp_path / "run", **given)["validation"]["images"] == first["validation"]["images"]
    )


@pytest.mark.parametrize("fusion, freeze", [(None, True), ("mat", False)])
@pytest.mark.slow
def test_a_final_model_reads_new_rows_as_people_write_them(
    fusion, freeze, table, run_vit, tmp_path, no_plots
):
    run, images = tmp_path / "run", table.parent / "images"
    report = run_vit(
        "train", table, "--out", run, "--json", "--epochs", 3, *flags(table, fusion=fusion, freeze=freeze)
    ).json()
    scores = run_vit("evaluate", table, "--model", run, "--images", images, "--json").json()
    assert scores == {"split": "validation", **report["validation"]}

    new = tmp_path / "new.csv"
    new.write_text(
        "Smoke;AGE;diameter;region;file\nTRUE;70;2,5;ear;P0_0.png\n;;;;gone.png\nTRUE;70;2,5;;P0_0.png\n;20;;ARM;P0_0\n"
    )
    with pytest.warns(UserWarning, match="region: the model has not seen ear"):
        unseen, missing, _, young = vit.predict(vit.load(run), new, images=images)
    # The last bit of a matrix product depends on a row's place in the batch, so the blank takes the same one.
    blanked = tmp_path / "blanked.csv"
    blanked.write_text(new.read_text().replace(";ear;", ";;"))
    blank, *_ = vit.predict(vit.load(run), blanked, images=images)
    assert unseen.predictions == blank.predictions != young.predictions and "gone.png" in missing.error
    said = run_vit("predict", new, "--model", run, "--images", images, "--json")
    assert said.status == 1 and len(said.json()) == 3
    assert "not a table" in run_vit("predict", images / "P0_0.png", "--model", run).err
    new.write_text("file,age\nP0_0.png,3\n")
    assert "no column 'region'" in run_vit("predict", new, "--model", run).err


def test_the_function_has_the_commands_defaults():
    function, options = (inspect.signature(each).parameters for each in (vit.crossval, command.crossval))
    for name in ("model", "freeze", "resume", "seed", "folds", "protocol", "cache", "device", "precision"):
        assert function[name].default == options[name].default


@pytest.mark.slow
def test_the_last_line_trains_the_best_method_on_the_same_columns(table, run_vit, tmp_path, no_plots):
    given = flags(table, exclude_columns="smoke", fusion="concat", folds=2, epochs=8)
    said = run_vit("crossval", table, "--out", tmp_path / "out", *given).out
    assert "concat has the best" in said
    assert run_vit(*shlex.split(said.splitlines()[-1])[1:]).status == 0
    config = vit.load(tmp_path / "out-model").config
    assert (config.fusion, config.columns) == ("concat", ["age", "region", "diameter"])


def test_one_fusion_is_not_taken_for_all(table, tmp_path):
    with pytest.raises(ValueError, match="`fusions`"):
        vit.crossval(table, tmp_path / "out", fusion="mat", **options(table))


def test_images_alone_can_be_trained_with_a_fusions_recipe(table, tmp_path, no_plots):
    report = vit.train(
        table, tmp_path / "run", fusion="none", recipe="fusion-paper", epochs=1, **options(table)
    )
    assert report["recipe"] == "fusion-paper" and type(vit.load(tmp_path / "run")) is vit.ViT


@pytest.mark.slow
def test_a_killed_study_keeps_its_methods_and_resumes_to_the_same_report(table, run_vit, tmp_path, no_plots):
    command = ["crossval", table, *flags(table, fusion="concat", epochs=2, folds=3)]
    killed, whole = tmp_path / "killed", tmp_path / "whole"
    dies_in_concat = (
        "import os, vit.tasks.fuse.fusions as fusions;"
        "fusions.Concat.forward = lambda *_: os.kill(os.getpid(), 9);"
    )
    run_forked(dies_in_concat + vit_command([*command, "--out", killed]))
    report = json.loads((killed / "report.json").read_text())
    assert [row["method"] for row in report] == ["image", "metadata", "blanks"]
    assert "--resume" in run_vit(*command, "--out", killed).err

    resumed = run_vit(*command, "--out", killed, "--resume")
    assert "concat: balanced" in resumed.err and "image: balanced" not in resumed.err
    assert run_vit(*command, "--out", whole).status == 0
    for name in ("report.json", "predictions.csv"):
        assert (killed / name).read_bytes() == (whole / name).read_bytes()


@pytest.mark.slow
def test_a_study_resumes_only_as_it_started(table, tmp_path, no_plots):
    out = tmp_path / "out"

    def resume(**changes):
        return vit.crossval(
            table, out, resume=True, **options(table, fusions=[], epochs=1, folds=2) | changes
        )

    report = resume()
    (out / "report.json").unlink()
    assert resume() == report == json.loads((out / "report.json").read_text())
    for changes in [{"epochs": 2}, {"folds": 3}, {"seed": 1}, {"freeze": False}, {"feature_columns": "age"}]:
        with pytest.raises(ValueError, match="cannot resume"):
            resume(**changes)
    edit(table, lambda rows: rows.loc.__setitem__((3, "age"), "99"))
    with pytest.raises(ValueError, match="the data"):
        resume()
    (out / "finished-methods.safetensors").write_bytes(b"cut")
    with pytest.raises(ValueError, match="damaged"):
        resume()
    (out / "finished-methods.safetensors").unlink()
    with pytest.raises(FileExistsError, match="not empty"):
        resume()
    assert json.loads((out / "report.json").read_text()) == report
