"""The benchmarks at toy sizes. No test looks at a time."""

import json

import pytest
import torch

from benchmarks import attention, faithfulness, page, recipe, training_speed, vit_vs_cnn

SPLITS = [f"{split}/{colour}" for split in ("train", "test") for colour in ("red", "blue")]


def written(folder, question):
    """The results, after checking that they make a table for the docs."""
    (path,) = folder.glob(f"{question}-*.json")
    results = json.loads(path.read_text())
    headings, rows = page.TABLES[question](results)
    assert {len(row) for row in rows} == {len(headings)}
    return results


def test_the_docs_show_the_stored_results():
    text = page.PAGE.read_text(encoding="utf-8")
    assert page.updated(text) == text, "run `python -m benchmarks.page`"


@pytest.mark.triton
def test_attention(tmp_path):
    attention.main(shape=["2,20,2,16"], compiled=False, out=tmp_path)
    contenders = written(tmp_path, "attention")["results"][0]["contenders"]
    assert contenders["triton"]["correct"] and contenders["reference"]["correct"]
    assert ("forward" in contenders["triton"]) == attention.ON_GPU  # the interpreter is never timed


def test_vit_against_cnn_gives_every_run_its_share_of_the_data(class_folders, tmp_path):
    vit_vs_cnn.main([str(class_folders(SPLITS, count=25))], images=40, out=tmp_path)
    runs = written(tmp_path, "vit-vs-cnn")["results"]["data"]
    assert [run["train_images"] for run in runs if run["model"] == "CNN"] == [2, 4, 40]
    assert runs[-3]["parameters"] - runs[-2]["parameters"] == 17 * 64  # no positions


def test_recipe_and_training_speed(class_folders, tmp_path):
    data = str(class_folders(SPLITS, count=5))
    recipe.main(data, "mnist-cpu", seeds=1, out=tmp_path)
    assert written(tmp_path, "recipe-mnist")["accuracy"]["mean"] == 1
    training_speed.main(data, steps=1, rounds=1, out=tmp_path)
    assert len(written(tmp_path, "training-speed")["images_per_second"]) == 3


def test_faithfulness_hides_the_highest_patches(class_folders, model_folder, tmp_path):
    hidden = faithfulness.hide(torch.ones(1, 2, 4), torch.tensor([[1.0, 2]]), share=0.5)
    assert hidden.tolist() == [[[1, 1, 0, 0], [1, 1, 0, 0]]]
    faithfulness.main(class_folders(), str(model_folder), photos=3, out=tmp_path)
    assert written(tmp_path, "faithfulness")["photos"] == 3
