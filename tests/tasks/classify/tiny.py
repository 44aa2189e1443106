"""Three colours."""

from tests.helpers import small_vit, write_class_folders
from tests.tasks.tiny import Tiny

COLOURS = ["red", "green", "blue"]


def make(folder):
    write_class_folders(folder, [f"{split}/{name}" for split in ("train", "test") for name in COLOURS], 11)
    return Tiny(
        data=folder,
        options={"recipe": "colour-cpu"},
        settings={"dim": 24, "depth": 2, "batch_size": 9, "cutmix": 0.5},
        chance={"dropout": 0.1, "drop_path": 0.1},
        body=lambda: small_vit(num_classes=0),
        score="accuracy",
        good=1.0,
        inputs=[folder / "test" / name / "0.png" for name in COLOURS],
        is_right=lambda results: [result.predictions[0].label for result in results] == COLOURS,
        independent=True,
    )
