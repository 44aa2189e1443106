"""Balls, discs and rods."""

from tests.tasks.points.clouds import SIDES, class_folders
from tests.tasks.tiny import Tiny

SMALL = {"points": 32, "groups": 4, "neighbours": 8, "width": 8, "dim": 16, "depth": 1, "heads": 1}


def make(folder):
    class_folders(folder, 11, "train/{label}/{index}.npy")
    class_folders(folder, 3, "test/{label}/{index}.xyz", first_seed=100)
    return Tiny(
        data=folder,
        settings=SMALL | {"batch_size": 9, "learning_rate": 0.01, "dropout": 0.0, "drop_path": 0.0},
        chance={"dropout": 0.1},
        score="accuracy",
        good=1.0,
        epochs=20,  # BatchNorm needs some steps to learn its means.
        inputs=[folder / "test" / label / "0.xyz" for label in SIDES],
        is_right=lambda results: [result.predictions[0].label for result in results] == list(SIDES),
        independent=False,  # BatchNorm
    )
