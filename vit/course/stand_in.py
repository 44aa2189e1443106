"""A synthetic stand-in for a clinical data set. It is drawn by chance, and says nothing about skin.

It has a real one's traps: several photos of each patient, fields that are blank for one class more than
for others, and a column that was filled in after the diagnosis.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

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
            rows.append({"photo": f"P{patient}_{photo}.png"} | row)
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / "images" / rows[-1]["photo"])
    pd.DataFrame(rows).to_csv(folder / "synthetic.csv", index=False)
    return folder / "synthetic.csv"
