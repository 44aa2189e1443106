"""A frozen run and a fusion take a model apart, so they must read what its own head reads."""

from dataclasses import dataclass

import pytest
import torch

import vit
from vit.data.examples import Examples
from vit.tasks.fuse.model import check_backbone
from vit.training.features import check_freezable, read_by_head
from vit.variants import NAMED, build
from vit.variants.dinov2 import DINOv2Config

pytestmark = pytest.mark.usefixtures("own_variants", "no_plots")


@dataclass(frozen=True)
class SmallConfig(vit.ViTConfig):
    image_size: int = 8
    patch_size: int = 4
    dim: int = 8
    depth: int = 1
    heads: int = 2


class PoolsInForward(vit.ViT):
    def forward(self, images):
        return self.head(self.encode(images).mean(dim=1))


class ScalesItsLogits(vit.ViT):
    def forward(self, images):
        return 10 * super().forward(images)


class PoolsInFeatures(vit.ViT):
    def features(self, images):
        return self.encode(images).mean(dim=1)


class PoolsInPool(vit.ViT):
    def pool(self, tokens):
        return tokens.mean(dim=1)


def registered(model_type):
    vit.register("mine", SmallConfig, model_type)
    return vit.create("mine")


@pytest.mark.parametrize("model_type", [PoolsInForward, ScalesItsLogits])
def test_a_forward_of_its_own_cannot_be_frozen(model_type, class_folders, tmp_path):
    with pytest.raises(ValueError, match="override `pool` or `features`"):
        vit.train(class_folders(count=2), tmp_path / "run", model=registered(model_type), freeze=True)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("model_type", [PoolsInFeatures, PoolsInPool])
def test_the_cure_scores_as_it_trained(model_type, class_folders, tmp_path):
    data, out = class_folders(count=5), tmp_path / "run"
    report = vit.train(data, out, model=registered(model_type), freeze=True, epochs=3)
    assert vit.evaluate(data, out) == {"split": "validation", **report["validation"]}


@pytest.mark.parametrize("model_type", [PoolsInForward, PoolsInFeatures])
def test_fusion_refuses_a_backbone_whose_pooling_it_would_miss(model_type, stand_in, tmp_path):
    table = {"images": stand_in.parent / "images", "label_column": "diagnosis", "feature_columns": "age"}
    with pytest.raises(ValueError, match="override `pool` in place"):
        vit.train(stand_in, tmp_path, model=registered(model_type), **table)


@pytest.mark.slow
def test_our_own_models_pass_both_checks():
    sizes = {"image_size": 8, "patch_size": 4, "dim": 8, "depth": 1, "heads": 2}
    names = [*(name for name in NAMED if name.endswith("_mini_32")), "cnn"]
    for classes in (0, 3):
        models = [vit.create(name, num_classes=classes) for name in names]
        models.append(vit.create("vit_mini_32", num_classes=classes, positions="rope"))
        models.append(build(DINOv2Config(**sizes, num_classes=classes, pool_patches=True)))
        for model in models:
            pixels = torch.randint(256, (1, 3, *model.preprocessing.size), dtype=torch.uint8)
            check_freezable(model, Examples(pixels=pixels))
            if not classes:
                check_backbone(model)
            images = model.preprocessing.normalize(pixels.float())
            torch.testing.assert_close(read_by_head(model, images), model.head_input(images))
