"""What every small preset in the catalogue must do, whichever paper it comes from."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import vit
from tests.helpers import relative_error, scramble
from vit.tasks.segment.models.catalogue import NAMED
from vit.variants import skeleton

MINIS = [name for name in NAMED if name.endswith("_mini")]
pytestmark = pytest.mark.parametrize("name", MINIS)


def model_and_images(name, shape=(32, 64)):
    model = vit.create(name, num_classes=3, image_size=shape)
    return model, torch.randn(2, 3, *shape)


def test_it_is_small(name):
    assert sum(parameter.numel() for parameter in skeleton(NAMED[name]).parameters()) < 1_100_000


def test_it_learns_with_every_weight_and_predicts_the_same_by_every_route(name, tmp_path):
    model, images = model_and_images(name)
    fast = vit.accelerate(model)
    logits = fast(images)
    assert logits.shape == (2, 3, 32, 64)
    F.cross_entropy(logits, torch.randint(3, (2, 32, 64))).backward()
    # DistributedDataParallel waits for a gradient of every parameter.
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []
    assert all(weight.grad.isfinite().all() for weight in model.parameters())

    vit.save(model.eval(), tmp_path)
    loaded = vit.load(tmp_path)
    assert (loaded.config, loaded.task) == (model.config, "segment")
    with torch.no_grad():
        expected = model(images)
        assert_close(loaded(images), expected, rtol=0, atol=0)
        assert relative_error(fast(images), expected) < 1e-4
        assert model.features(images).ndim == 2


@pytest.mark.slow
def test_it_trains_in_bf16(name):
    model, images = model_and_images(name)
    with torch.autocast("cpu", torch.bfloat16):
        logits = vit.accelerate(model)(images)
    logits.float().square().mean().backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())

    expected = model.eval()(images)  # with no dropout
    with torch.autocast("cpu", torch.bfloat16):
        found = model(images)
    assert F.cosine_similarity(found.float().flatten(), expected.flatten(), dim=0) > 0.99


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["sdpa", pytest.param("triton", marks=pytest.mark.triton)])
@torch.no_grad()
def test_backends_agree(name, backend):
    model, images = model_and_images(name, (32, 32))
    vit.set_backend(scramble(model), "reference")
    expected = model(images[:1])
    vit.set_backend(model, backend)
    assert relative_error(model(images[:1]), expected) < 1e-4
