"""`vit.audit`, on coloured noise that a tiny random model tells apart."""

import inspect
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import vit
from tests.helpers import randomize, small_vit
from vit.cli import audit as command
from vit.cli.audit import _print_labels
from vit.data.held_out import identified, record_of
from vit.files import is_our_picture
from vit.studies.audit.duplicates import sets_of_copies
from vit.studies.audit.labels import judge_labels
from vit.tasks.classify.sources import open_data


@pytest.fixture
def body(tmp_path):
    vit.save(randomize(small_vit(depth=1, num_classes=0)), tmp_path / "body")
    return tmp_path / "body"


@pytest.fixture
def audit(body, tmp_path, monkeypatch, no_plots):
    monkeypatch.chdir(tmp_path)
    return lambda data, out=None, **options: vit.audit(data, out, **{"model": body} | options)


def wrong(found):
    return {row["image"] for row in found["rows"] if row["likely_wrong"]}


def clusters(sizes, apart, seed):
    """Features around a centre for each class, and their classes."""
    chance = np.random.default_rng(seed)
    truth = np.repeat(np.arange(len(sizes)), sizes)
    return apart * chance.normal(size=(len(sizes), 32))[truth] + chance.normal(size=(len(truth), 32)), truth


def judged(features, labels):
    return judge_labels(features, labels, np.arange(len(labels)), 0, lambda: None)


@pytest.mark.parametrize("seed", range(2))
def test_most_flipped_labels_are_at_the_top(seed):
    features, truth = clusters([50] * 4, 0.8, seed)
    flipped = np.random.default_rng(seed).choice(200, 12, replace=False)
    labels = truth.copy()
    labels[flipped] = (truth[flipped] + 1 + flipped % 3) % 4
    verdicts = judged(features, labels)
    assert np.isin(flipped, verdicts.nlargest(16, "log_odds").index).mean() >= 0.8
    assert (verdicts["suggestion"][flipped] == truth[flipped]).mean() >= 0.8


@pytest.mark.parametrize(
    "sizes, apart", [([50] * 4, 0.8), ([50] * 4, 0.25), ([100, 100], 0), ([100, 80, 6, 5], 0.4)], ids=str
)
def test_a_clean_set_is_not_accused_however_hard_or_uneven_it_is(sizes, apart):
    assert (judged(*clusters(sizes, apart, 0))["p_wrong"] > 0.5).sum() <= 2


def test_copies_of_a_mislabelled_photo_do_not_vouch_for_each_other(audit, class_folders):
    data = class_folders(count=8)
    photo = Image.open(data / "red/0.png")
    copies = [data / f"blue/copy{number}.{suffix}" for number in range(6) for suffix in ("png", "bmp")]
    for copy in copies:
        photo.save(copy)
    found = audit(data)
    assert wrong(found) == set(map(str, copies)) and found["rows"][0]["suggestion"] == "red"
    (copies,) = found["duplicates"]
    assert copies["different_labels"] and not copies["different_splits"] and len(copies["images"]) == 13


def test_a_messy_table_is_audited_to_its_last_row(audit, class_folders):
    data = class_folders(["red", "blue", "grey"], count=11)
    (data / "red/cut.png").write_bytes((data / "red/0.png").read_bytes()[:60])
    rows = [(f"{name}/{number}.png", name, "train") for name in ("red", "blue") for number in range(10)]
    rows += [("red/10.png", "blue", "test"), ("blue/0.png", "blue", "test"), ("grey/0.png", "=1+1", "val")]
    rows += [("red/cut.png", "red", "train"), ("gone.png", "red", "test"), ("", "blue", "test")]
    pd.DataFrame(rows, columns=["file", "label", "split"]).to_csv(data / "table.csv", index=False)
    found = audit("data/table.csv")

    first = found["rows"][0]
    assert (first["row"], first["split"], first["suggestion"]) == (22, "test", "red")
    assert wrong(found) == {str(data / "red/10.png")}
    assert found["small_classes"] == ["=1+1"] and found["judged"] == 22
    assert all(
        name in text
        for name, text in zip(["cut.png", "gone.png", "row 27"], found["unreadable"], strict=True)
    )
    (leak,) = found["duplicates"]
    assert leak["different_splits"] and [copy["row"] for copy in leak["images"]] == [12, 23]
    written = pd.read_csv("audit/labels.csv")
    assert sorted(written["row"]) == list(range(2, 28)) and "'=1+1" in set(written["label"])
    assert written["not_judged"].notna().tolist() == [False] * 22 + [True] * 4
    json.dumps(found, allow_nan=False)


@pytest.mark.slow
def test_a_model_that_has_learned_the_labels_does_not_judge_them(audit, body, class_folders, tmp_path):
    data = class_folders(count=6)
    whole = identified(open_data(data), frozenset())["train"]
    model = vit.load(body)
    model.learned_from = record_of(whole[:1])
    vit.save(model, "few")
    assert "has learned" in audit(data, model="few")["rows"][-1]["not_judged"]
    model.learned_from = record_of(whole[:14])
    vit.save(model, "most")
    with pytest.raises(ValueError, match="learned from 14 of these 18"):
        audit(data, "refused", model="most")
    assert not (tmp_path / "refused").exists()


@pytest.mark.parametrize("cell, task", [("{}.25", "regress"), ("itch;grew", "multilabel")])
def test_measurements_and_several_labels_are_refused_by_name(cell, task, body, tmp_path):
    labels = [
        cell.format(row) if row % 2 or task == "regress" else ["itch", "grew"][row % 4 // 2]
        for row in range(30)
    ]
    pd.DataFrame({"file": [f"{row}.png" for row in range(30)], "label": labels}).to_csv(
        tmp_path / "t.csv", index=False
    )
    for study in (vit.audit, vit.crossval):
        with pytest.raises(ValueError, match=f"--task {task}"):
            study(tmp_path / "t.csv", tmp_path / "out", model=body)


@pytest.mark.slow
def test_after_a_file_is_moved_no_features_are_computed(audit, class_folders, feature_cache, computed):
    data = class_folders(count=2)
    audit(data)
    (data / "red/0.png").rename(data / "blue/moved.png")
    audit(data)
    assert len(computed) == 6


def test_a_folder_in_which_nothing_can_be_read(audit, class_folders):
    data = class_folders(count=1)
    for file in data.glob("*/*.png"):
        file.write_bytes(b"the same")
    found = audit(data)
    assert len(found["unreadable"]) == 3 and not found["duplicates"] and not found["judged"]


def test_no_file_is_changed(audit, class_folders, tmp_path):
    data = class_folders(count=2)
    assert audit(data)["judged"] == 0
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert audit(data)["out"] == "audit-2"
    for out, cause in [("audit", "not empty"), (data / "audit", "mistaken for")]:
        with pytest.raises((ValueError, FileExistsError), match=cause):
            audit(data, out)
    shutil.rmtree("audit-2")
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


@pytest.mark.slow
@given(st.lists(st.tuples(st.integers(0, 6), st.sampled_from("ab"), st.sampled_from("xy")), min_size=1))
def test_every_copy_is_in_one_set_and_harmful_sets_come_first(cells):
    rows = pd.DataFrame(cells, columns=["image", "label", "split"]).assign(row=None, suggestion=None)
    copies = sets_of_copies(rows, rows["image"])
    assert sorted(copies.index) == [
        row for row, count in rows["image"].map(rows["image"].value_counts()).items() if count > 1
    ]
    harm = [(own["label"].nunique() > 1, own["split"].nunique() > 1) for _, own in copies.groupby("set")]
    assert harm == sorted(harm, reverse=True) and len(harm) == copies["image"].nunique()


@pytest.mark.slow
def test_the_command_prints_a_summary_and_draws_both_sheets(body, class_folders, run_vit, tmp_path):
    data = class_folders(["train/red", "train/blue", "test/red", "test/blue"], count=5)
    shutil.copy(data / "train/red/0.png", data / "test/blue/$\\frac$\x1b.png")
    (data / "test/red/empty.png").touch()
    run = run_vit("audit", data, "--model", body, "--out", tmp_path / "out")
    assert run.status == 0 and "Likely wrong labels: 1 of 21" in run.out and "\x1b" not in run.out
    assert "different labels: 1. In different splits: 1" in run.out and "empty.png" in run.out
    assert is_our_picture(tmp_path / "out/labels.png") and is_our_picture(tmp_path / "out/duplicates.png")
    found = run_vit("audit", data, "--model", body, "--out", tmp_path / "again", "--json").json()
    assert found["likely_wrong"] == 1 and len(found["rows"]) == 22


@pytest.mark.slow
def test_a_set_without_files(body, tmp_path):
    found = vit.audit("digits", tmp_path / "out", model=body)
    assert found["judged"] == 1797 and found["likely_wrong"] < 18
    assert found["rows"][0]["image"].startswith("train[") and is_our_picture(tmp_path / "out/labels.png")


@pytest.mark.slow
def test_the_benchmark_finds_its_flips(body, class_folders, tmp_path, no_plots):
    from benchmarks import wrong_labels

    wrong_labels.main(class_folders(count=17), seeds=1, model=str(body), out=tmp_path)
    (stored,) = tmp_path.glob("wrong-labels-*.json")
    results = json.loads(stored.read_text())
    assert results["flipped"] == 3 and results["runs"][0]["vit audit"]["in_top"] == 1


def test_the_function_has_the_commands_defaults():
    function, options = (inspect.signature(each).parameters for each in (vit.audit, command.audit))
    for name in ("out", "model", "seed", "device", "precision"):
        assert function[name].default == options[name].default


def test_the_summary_counts_doubts_that_fall_short_of_likely(capsys):
    rows = [
        {"label": "cat", "suggestion": looks_like, "likely_wrong": False} for looks_like in ("dog", "cat")
    ]
    rows.append({"label": "cat", "suggestion": None, "likely_wrong": None})
    _print_labels({"rows": rows, "judged": 2, "likely_wrong": 0, "balanced_accuracy": 1, "small_classes": []})
    assert "less surely: 1." in capsys.readouterr().out
