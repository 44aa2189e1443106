"""Each of the three channels is lit or dark, and the label lists those that are lit."""

from itertools import product

from tests.helpers import small_vit
from tests.tasks.tables import write_table
from tests.tasks.tiny import Tiny

CHANNELS = ["red", "green", "blue"]


def make(folder):
    colours = (list(product([0, 1], repeat=3)) * 7)[:53]
    rows = [
        [";".join(name for name, lit in zip(CHANNELS, colour) if lit), "test" if index < 9 else "train"]
        for index, colour in enumerate(colours)
    ]
    expected = [[], ["blue", "green"], ["red"]]
    return Tiny(
        data=write_table(folder, ["labels", "split"], rows, colours),
        options={"recipe": "colour-cpu"},
        settings={"dim": 24, "depth": 1, "batch_size": 12, "learning_rate": 0.02},
        chance={"dropout": 0.1},
        body=lambda: small_vit(num_classes=0),
        score="f1",
        good=1.0,
        inputs=[folder / f"{index}.png" for index in (0, 3, 4)],
        is_right=lambda results: [result.labels for result in results] == expected,
        independent=True,
    )
