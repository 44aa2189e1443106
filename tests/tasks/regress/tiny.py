"""The redder an image is, the more it costs."""

import pytest

from tests.helpers import small_vit
from tests.tasks.tables import write_table
from tests.tasks.tiny import Tiny


def make(folder):
    reds = [index / 52 for index in range(53)]
    prices = [3e6 + 1e6 * red for red in reds]
    rows = [[price, "train" if index % 6 else "test"] for index, price in enumerate(prices)]
    shown = (6, 24, 48)
    expected = pytest.approx([prices[index] for index in shown], abs=1e5)
    return Tiny(
        data=write_table(folder, ["price", "split"], rows, [(red, 0.5, 0.5) for red in reds]),
        options={"recipe": "colour-cpu"},
        settings={"dim": 24, "depth": 1, "batch_size": 12, "learning_rate": 0.01},
        chance={"dropout": 0.1},
        body=lambda: small_vit(num_classes=0),
        score="r2",
        good=0.95,
        inputs=[folder / f"{index}.png" for index in shown],
        is_right=lambda results: [result.values["price"] for result in results] == expected,
        independent=True,
    )
