from dataclasses import dataclass

import numpy as np
import pytest

import vit
from vit.data.dataset import Split
from vit.training.plan import new_plan
from vit.training.request import Request


@pytest.mark.parametrize(
    "on_gpu, settings, compiles",
    [
        (True, {}, True),
        (True, {"epochs": 1}, False),
        (True, {"model": "a checkpoint"}, False),
        (True, {"model": "a checkpoint", "epochs": 100}, True),
        (True, {"compile": False}, False),
        (False, {"recipe": "mnist-gpu"}, False),
        (False, {"epochs": 1, "compile": True}, True),
    ],
)
def test_compiling_follows_the_epochs_that_were_asked_for(on_gpu, settings, compiles, model_folder):
    if "model" in settings:
        settings = settings | {"model": model_folder}
    train = Split.of_arrays(np.zeros((55_000, 2, 2), np.uint8), [0] * 55_000)
    assert new_plan(Request.of(**settings), train, on_gpu).recipe.compile == compiles


@dataclass(frozen=True)
class WarmConfig(vit.ViTConfig):
    temperature: float = 2.0


def test_a_name_that_the_recipe_and_the_model_share_must_say_whose_it_is(own_variants):
    vit.register("warm", WarmConfig, vit.ViT)
    train = Split.of_arrays(np.zeros((4, 2, 2), np.uint8), [0] * 4)

    def temperatures(settings):
        recipe = new_plan(Request.of(model="warm", **settings), train, on_gpu=False).recipe
        return recipe.temperature, recipe.architecture.get("temperature")

    assert temperatures({}) == (1, None)
    assert temperatures({"recipe.temperature": 3, "model.temperature": 5}) == (3, 5)
    with pytest.raises(ValueError, match=r"set recipe\.temperature or model\.temperature"):
        temperatures({"temperature": 5})
