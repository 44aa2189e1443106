"""Each page's Python and `vit` commands, run in order on tiny files with the names that the page uses.

A folder wins over a name on the hub or the name of a data set, so nothing is downloaded.
"""

import re
import shutil
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from PIL import Image

import vit
from tests.bench.small import shrink_measurements
from tests.docs.examples import PAGES, examples
from tests.pretend import pretend_card
from tests.tasks.detect import tiny as boxes
from tests.tasks.mae.tiny import small_mae
from tests.tasks.points import clouds
from tests.tasks.reid.tiny import write_dogs
from tests.tasks.segment.tiny import write_set
from vit.tasks.classify.recipes import RECIPES as CLASS_RECIPES
from vit.tasks.detect.training.recipes import RECIPES as DETECTION_RECIPES
from vit.tasks.mae.recipes import RECIPES as MAE_RECIPES
from vit.tasks.points.training.recipes import RECIPES as POINTS_RECIPES
from vit.tasks.reid.training.recipes import RECIPES as REID_RECIPES
from vit.tasks.segment.training.recipes import RECIPES

# Commands with these words are only parsed: a second GPU, a downloaded data set, and two synopses.
CANNOT_RUN = {"cuda:1", "pad-ufes-20", "PATH...", "FOLDER_OR_HUB_NAME"}
COLOURS = ("blue", "green", "red")


def is_run(example):
    return example.is_python or (example.words()[0] == "vit" and not CANNOT_RUN & set(example.words()))


@pytest.fixture
def users_folder(class_folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("photos", "other-photos", "holiday", "pets", "digits", "mnist"):
        class_folders(COLOURS, count=6 + (name == "other-photos"), root=name)
    for name in ("photo.jpg", "new.jpg", "a.jpg", "b.png"):
        Image.open("photos/red/0.png").resize((40, 30)).save(name)
    write_set(Path("cells"), {"train": 6, "val": 2})
    shutil.copytree("cells/val", "more-cells")
    shutil.copytree("cells/val/images", "new")
    boxes.write_set(Path("blood"), {"train": 6, "val": 2})
    shutil.copytree("blood/val", "more-blood")
    write_dogs(Path("dogs"))
    for name in ("parts", "new-parts"):
        clouds.class_folders(Path(name), count=3)
    clouds.write(Path("part.ply"), clouds.ellipsoid(99))

    sizes = {"dim": 16, "depth": 2, "heads": 2}
    classifier = vit.ViT(vit.ViTConfig(image_size=224, num_classes=5, **sizes))
    classifier.labels = ["bow tie", "cat", "dog", "fox", "owl"]
    vit.save(classifier, "google/vit-base-patch16-224")
    vit.save(vit.ViT(vit.ViTConfig(image_size=48, num_classes=0, **sizes)), "facebook/dinov2-small")
    vit.save(vit.create("detr_mini", image_size=64, num_classes=3), "facebook/detr-resnet-50")
    vit.save(small_mae(), "facebook/vit-mae-base")
    monkeypatch.setattr("vit.training.default_model.load", vit.load)  # It finds that folder.


def write_tables():
    rows = ["file,diagnosis,patient,age"]
    rows += [
        f"{name}/{index}.png,{name},{name}{index},{40 + index}" for name in COLOURS for index in range(6)
    ]
    for table in ("cases.csv", "new-cases.csv"):
        Path(table).write_text("\n".join(rows) + "\n")
    lesions = [
        f"photos/red/{index}.png,{index}.5,{['itch;grew', 'grew', ''][index % 3]}" for index in range(6)
    ]
    Path("lesions.csv").write_text("\n".join(["file,diameter,symptoms", *lesions]))


@pytest.fixture
def quickly(no_plots, monkeypatch):
    shrink_measurements(monkeypatch.setattr)
    monkeypatch.setattr("vit.benchmarking.measuring.MOST_INTERPRETED_TOKENS", 50)
    monkeypatch.setattr("vit.tasks.classify.pruning.MOST_IMAGES", 16)
    monkeypatch.setitem(POINTS_RECIPES, "points-cpu", replace(POINTS_RECIPES["points-cpu"], epochs=2))
    monkeypatch.setitem(REID_RECIPES, "reid-scratch", replace(REID_RECIPES["reid-scratch"], epochs=2))
    monkeypatch.setitem(RECIPES, "segment-cpu", replace(RECIPES["segment-cpu"], epochs=2))
    monkeypatch.setitem(MAE_RECIPES, "mae-small-cpu", replace(MAE_RECIPES["mae-small-cpu"], epochs=2))
    monkeypatch.setitem(CLASS_RECIPES, "finetune-small", replace(CLASS_RECIPES["finetune-small"], epochs=2))
    monkeypatch.setitem(DETECTION_RECIPES, "detect-cpu", replace(DETECTION_RECIPES["detect-cpu"], epochs=2))


@pytest.mark.slow
@pytest.mark.triton
@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(map(is_run, examples(page)))], ids=lambda page: page.name
)
def test_the_examples_run(page, users_folder, quickly, run_vit, own_variants, monkeypatch):
    write_tables()
    # One page replaces this function, and monkeypatch puts it back.
    monkeypatch.setattr(
        torch.nn.functional, "scaled_dot_product_attention", torch.nn.functional.scaled_dot_product_attention
    )

    names = {}
    for example in filter(is_run, examples(page)):
        if file := re.match(r"# (\w+\.py)\n", example.text):  # A block that opens with a name is that file.
            Path(file[1]).write_text(example.text, encoding="utf-8")
        elif example.is_python:
            with pretend_card("H100") if '.to("cuda"' in example.text else nullcontext():
                exec(compile(example.text, str(page), "exec"), names)
        else:
            run = run_vit(*example.words()[1:])
            assert run.status == 0, f"{example.text}\n{run.err}"
