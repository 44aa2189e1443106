import numpy as np
import pytest

from vit.data.dataset import Split
from vit.training.plan import new_plan
from vit.training.request import Request


@pytest.mark.parametrize(
    "on_gpu, settings, compiles",
    [
        (True, {}, True),
        (True, {"epochs": 1}, False),
        (True, {"model": "somebody/model"}, False),
        (True, {"model": "somebody/model", "epochs": 100}, True),
        (True, {"compile": False}, False),
        (False, {"recipe": "mnist-gpu"}, False),
        (False, {"epochs": 1, "compile": True}, True),
    ],
)
def test_compiling_follows_the_epochs_that_were_asked_for(on_gpu, settings, compiles):
    train = Split.of_arrays(np.zeros((55_000, 2, 2), np.uint8), [0] * 55_000)
    assert new_plan(Request.of(**settings), train, on_gpu).recipe.compile == compiles
