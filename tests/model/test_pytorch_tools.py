"""The models are made of stock layers, so PyTorch's own tools give right answers on them."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import vit
from tests.helpers import relative_error, scramble, small_vit
from tests.variants.families import every_family
from vit.extras import import_extra


def small_dinov2():
    return scramble(vit.create("vit_small_patch14_dinov2", image_size=28, dim=32, heads=2, depth=2))


@every_family
def test_every_layer_is_stock_and_is_called(name, changes):
    model = vit.create(name, **changes).eval()
    layers = {module for module in model.modules() if isinstance(module, nn.Linear | nn.Conv2d)}
    assert {type(layer) for layer in layers} <= {nn.Linear, nn.Conv2d}

    called = set()
    for layer in layers:
        layer.register_forward_hook(lambda layer, *_: called.add(layer))
    with torch.no_grad():
        model(torch.randn(1, 3, 32, 32))
    assert called == layers


class LoRA(nn.Module):
    """A layer with a correction of low rank beside it."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer
        self.down = torch.randn(4, layer.in_features) / 4
        self.up = torch.randn(layer.out_features, 4) / 4

    def forward(self, x):
        return self.layer(x) + x @ self.down.T @ self.up.T

    def merged(self):
        self.layer.weight += self.up @ self.down
        return self.layer


@torch.no_grad()
def test_a_lora_merged_into_dinov2_gives_the_unmerged_result():
    model, images = small_dinov2(), torch.randn(2, 3, 28, 28)
    names = [name for name, module in model.named_modules() if isinstance(module, nn.Linear)]
    untouched = model(images)
    for name in names:
        model.set_submodule(name, LoRA(model.get_submodule(name)))
    unmerged = model(images)
    for name in names:
        model.set_submodule(name, model.get_submodule(name).merged())
    assert relative_error(unmerged, untouched) > 0.1
    assert relative_error(model(images), unmerged) < 1e-5


@pytest.mark.filterwarnings("ignore:.*(deprecated|quantiz)")
def test_dynamic_quantisation_converts_every_linear_layer():
    model, images = small_dinov2(), torch.randn(2, 3, 28, 28)
    quantised = torch.ao.quantization.quantize_dynamic(model, {nn.Linear})
    converted = [x for x in quantised.modules() if isinstance(x, torch.ao.nn.quantized.dynamic.Linear)]
    assert len(converted) == 2 * 4
    assert not any(isinstance(module, nn.Linear) for module in quantised.modules())
    assert torch.cosine_similarity(quantised(images), model(images)).min() > 0.99


def test_a_hook_on_the_last_block_sees_every_token():
    model, images, seen = small_vit(), torch.randn(2, 3, 16, 16), []
    model.blocks[-1].register_forward_hook(lambda block, inputs, output: seen.append(output))
    model(images)
    assert_close(model.norm(seen[0]), model.encode(images))
    assert seen[0].shape == (2, 17, 32)


@pytest.mark.parametrize("backend", ["auto", "reference"])
@torch.no_grad()
def test_the_flop_counter_counts_every_product(backend):
    tokens, dim = 50, 256
    model = vit.ViT(vit.ViTConfig(dim=dim, depth=2, heads=4, num_classes=10)).eval()
    vit.set_backend(model, backend)
    # On a CPU, the counter has no formula for PyTorch's own fused attention.
    with (
        torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH),
        FlopCounterMode(display=False) as counter,
    ):
        model(torch.randn(4, 3, 112, 112))
    block = 12 * tokens * dim**2 + 2 * tokens**2 * dim
    multiply_adds = 49 * 768 * dim + 2 * block + dim * 10
    assert counter.get_total_flops() == 4 * 2 * multiply_adds


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["auto", "reference"])
def test_the_model_exports_with_any_batch_size(backend):
    model, images = small_vit(mlp="depthwise").eval(), torch.randn(5, 3, 16, 16)
    vit.set_backend(model, backend)
    program = torch.export.export(model, (images[:2],), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    assert_close(program.module()(images), model(images))


@pytest.mark.slow
@pytest.mark.filterwarnings(
    "ignore"
)  # It is deprecated, and warns of every size that it takes for a constant.
@pytest.mark.parametrize("name", ["vit_mini_32", "cait_mini_32", "coat_mini_32", "t2t_vit_mini_32"])
def test_the_older_onnx_exporter(name, tmp_path):
    runtime = import_extra("onnxruntime", "this test")
    model, images, file = scramble(vit.create(name)), torch.randn(2, 3, 32, 32), tmp_path / "model.onnx"
    torch.onnx.export(model, (torch.randn_like(images),), file, input_names=["images"], dynamo=False)
    (logits,) = runtime.InferenceSession(file).run(None, {"images": images.numpy()})
    assert relative_error(torch.from_numpy(logits), model(images)) < 1e-4
