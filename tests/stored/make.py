"""Make the runs in this folder, and note what the version that made them answers.

They stand for what users have stored, so they are never made again by a later version. Those in
format_1 are from commit 1290e35:

    git worktree add ../old 1290e35
    PYTHONPATH=../old:../old/kernels python tests/stored/make.py tests/stored/format_1
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import vit
from vit.variants.dinov2 import DINOv2, DINOv2Config

SIZES = {"image_size": 8, "patch_size": 4, "dim": 8, "depth": 2, "heads": 2}
COLUMNS = {"images": "photos", "label_column": "colour", "group_column": "patient"}
# Name -> the data, and the other arguments of vit.train.
RUNS = {
    "plain": ("photos", {"recipe": "colour-cpu", "dim": 8, "depth": 2, "heads": 2}),
    "frozen": ("photos", {"model": "./backbone", "freeze": True}),
    "fused": (
        "cases.csv",
        {"model": "./backbone", "fusion": "concat", "feature_columns": "age,site", **COLUMNS},
    ),
    "dinov2": ("photos", {"model": "./dinov2-backbone"}),
}
EPOCHS = 2


def predict(name):
    """Each photo's probability of being red."""
    model = vit.load(name)
    results = (
        vit.predict(model, "cases.csv", images="photos")
        if name == "fused"
        else vit.predict(model, sorted(Path("photos").rglob("*.png")))
    )
    return [dict(result.predictions)["red"] for result in results]


def evaluate(name):
    data, arguments = RUNS[name]
    report = vit.evaluate(data, name, **({"images": "photos"} if "images" in arguments else {}))
    return {key: report[key] for key in ("split", "images", "accuracy", "auc")}


def resume(name):
    """One more epoch. Its losses show the optimizer's state, and the answers after it the weights."""
    data, arguments = RUNS[name]
    report = vit.train(data, name, resume=True, epochs=EPOCHS + 1, **arguments)
    losses = [epoch[key] for epoch in report["history"] for key in ("train_loss", "validation_loss")]
    return {"losses": losses, "predictions": predict(name)}


def write_data():
    chance, rows = np.random.default_rng(0), ["file,colour,patient,age,site"]
    for channel, colour in [(0, "red"), (2, "blue")]:
        Path("photos", colour).mkdir(parents=True)
        for index in range(10):
            pixels = chance.integers(0, 200, (8, 8, 3), dtype=np.uint8)
            pixels[..., channel] += 50
            Image.fromarray(pixels).save(f"photos/{colour}/{index}.png")
            age, site = chance.integers(20, 80), chance.choice(["arm", "leg"])
            rows.append(f"{colour}/{index}.png,{colour},P{channel}{index // 2},{age},{site}")
    Path("cases.csv").write_text("\n".join(rows) + "\n")


@torch.no_grad()
def write_backbones():
    """Every weight is random, so that none can be lost or swapped unnoticed."""
    torch.manual_seed(0)
    backbones = {
        "backbone": vit.ViT(vit.ViTConfig(**SIZES, num_classes=0)),
        "dinov2-backbone": DINOv2(DINOv2Config(**SIZES, num_classes=0, registers=2)),
    }
    for name, model in backbones.items():
        for parameter in model.parameters():
            parameter.normal_(std=0.5)
        vit.save(model, name)


def main(folder):
    folder.mkdir()
    os.chdir(folder)
    write_data()
    write_backbones()
    for name, (data, arguments) in RUNS.items():
        vit.train(data, name, epochs=EPOCHS, **arguments)
        for unneeded in [*Path(name).glob("*.png"), *Path(name).glob(".lock")]:
            unneeded.unlink()

    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(shutil.copytree(folder, Path(scratch, "copy")))
        answers = {
            name: {"predict": predict(name), "evaluate": evaluate(name), "resume": resume(name)}
            for name in RUNS
        }
        os.chdir(folder)
    Path("answers.json").write_text(json.dumps(answers, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
