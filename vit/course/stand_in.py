"""A synthetic stand-in for a clinical data set. It is drawn by chance, and says nothing about skin.

It has a real one's traps: several photos of each patient, fields that are blank for one class more than
for others, and a column that was filled in after the diagnosis.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

import vit
from vit.data.dataset import Split
from vit.data.examples import Examples, load_examples
from vit.data.finding import find_images
from vit.data.tables.options import PAD_FIELDS, TableNeeds, TableOptions
from vit.data.tables.sheets import read_table
from vit.model import Classifier
from vit.tasks.classify.sources import open_data

CLASSES = ("kind A", "kind B", "kind C")


def write_stand_in(folder: Path, patients: int = 120, photos: int = 3, seed: int = 0) -> Path:
    """Write the images and their table, and return the table's path. The image tells A, and the age C."""
    chance, rows = np.random.default_rng(seed), []
    (folder / "images").mkdir(parents=True)
    y, x = np.mgrid[-1:1:32j, -1:1:32j]
    for patient in range(patients):
        kind = patient % 3
        darkness = np.clip(chance.normal(0.7 if kind == 0 else 0.4, 0.13), 0.05, 1)
        skin = np.kron(chance.uniform(150, 250, (4, 4, 3)), np.ones((8, 8, 1)))  # no two patients' are alike
        row = {
            "patient_id": f"P{patient}",
            "age": round(chance.normal(66 if kind == 2 else 46, 9)),
            "region": chance.choice(["arm", "back", "face", "hand", "leg"]),
            "smoke": "" if chance.random() < (0.6 if kind == 1 else 0.1) else chance.random() < 0.3,
            "diameter": round(chance.uniform(2, 12), 1),
            "biopsed": kind == 2,
            "diagnosis": CLASSES[kind],
        }
        for photo in range(photos):
            centre = chance.normal(0, 0.05, 2)
            spot = np.exp(-(((x - centre[0]) ** 2 + (y - centre[1]) ** 2) ** 2) / 0.05)[..., None]
            pixels = skin * (1 - darkness * spot) + chance.normal(0, 4, skin.shape)
            name = f"P{patient}_{photo}.png"
            rows.append({"photo": name} | row)
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / "images" / name)
    pd.DataFrame(rows).to_csv(folder / "synthetic.csv", index=False)
    return folder / "synthetic.csv"


def load_study(folder: Path | None, scratch: Path) -> tuple[Split, Examples, Classifier]:
    """The rows, the images and a backbone: PAD-UFES-20's if its folder is given, or else the stand-in's."""
    if folder is None:
        path, backbone = write_stand_in(scratch), vit.create("vit_mini_32", num_classes=0)
        options = TableOptions(scratch / "images", label_column="diagnosis")
    else:
        at_hand, table = {image.stem for image in find_images(folder)}, read_table(folder / "metadata.csv")
        path, backbone = scratch / "at-hand.csv", vit.load("facebook/dinov2-small")
        table[[Path(name).stem in at_hand for name in table["img_id"]]].to_csv(path, index=False)
        options = TableOptions.take(
            {"images": folder, "preset": "pad-ufes-20", "feature_columns": [*PAD_FIELDS, "biopsed"]}
        )
    data = open_data(path, options, needs=TableNeeds(features=True))["train"]
    return (
        data,
        load_examples({"all": data}, data.classes(), backbone.preprocessing, torch.device("cpu"))["all"],
        backbone,
    )
