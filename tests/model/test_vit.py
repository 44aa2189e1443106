import copy

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import vit
from tests.helpers import randomize, small_vit
from vit.model.block import StochasticDepth
from vit.model.mlp import DepthwiseMLP
from vit.model.positions import resize_positions

both_mlps = pytest.mark.parametrize("mlp", ["gelu", "depthwise"])
small = st.integers(1, 4)


@given(small, small, small, small, small, st.integers(0, 3), small, st.sampled_from(["gelu", "depthwise"]))
def test_any_config_takes_any_grid(rows, columns, new_rows, new_columns, patch, overlap, channels, mlp):
    size = (rows * patch, columns * patch)
    model = small_vit(image_size=size, patch_size=patch, patch_overlap=overlap, channels=channels, mlp=mlp)
    steps = vit.trace(model, torch.randn(2, channels, new_rows * patch, new_columns * patch))
    assert steps["patches"].shape == (2, new_rows * new_columns, channels * (patch + 2 * overlap) ** 2)
    assert steps["logits"].shape == (2, 5)
    steps["logits"].sum().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())


@both_mlps
def test_images_in_a_batch_do_not_meet(mlp):
    model, images = randomize(small_vit(mlp=mlp)), torch.randn(3, 3, 16, 24)
    assert_close(model(images)[1:2], model(images[1:2]))
    assert model(images[:0]).shape == (0, 5)


def test_overlapping_patches_see_their_neighbours_pixels():
    model, image = small_vit(patch_overlap=1), torch.zeros(1, 3, 16, 16)
    before = vit.trace(model, image)["patch_embed"]
    image[..., 0, 4] = 1  # the first pixel of the second patch
    assert (vit.trace(model, image)["patch_embed"] != before).any(dim=-1)[0].nonzero().flatten().tolist() == [
        0,
        1,
    ]


def test_prefix_tokens_skip_the_depthwise_convolution():
    mlp = DepthwiseMLP(vit.ViTConfig(dim=4, heads=1))
    x = torch.randn(1, 2 + 2 * 3, 4)
    assert_close(mlp(x, (2, 3))[:, :2], mlp.fc2(F.gelu(mlp.fc1(x[:, :2]))))

    reach = torch.autograd.functional.jacobian(lambda x: mlp(x, (2, 3)), x).abs().sum(dim=(0, 2, 3, 5)) > 0
    assert reach[2].tolist() == [0, 0, 1, 1, 0, 1, 1, 0]  # the top left patch hears its 2×2 corner


@pytest.mark.parametrize("antialias", [True, False])
def test_resizing_positions_keeps_the_prefix_and_every_row(antialias):
    table = torch.randn(1, 2 + 14 * 14, 4)
    resized = resize_positions(table, (14, 14), (61, 3), antialias)
    assert resized.shape == (1, 2 + 61 * 3, 4)
    assert torch.equal(resized[:, :2], table[:, :2])


def test_a_transposed_grid_is_another_grid():
    table = torch.tensor([9.0, 0, 0, 0, 1, 1, 1]).view(1, 7, 1)  # 2×3, changing only down the rows
    resized = resize_positions(table, (2, 3), (3, 2), antialias=True)[0, 1:].view(3, 2)
    assert_close(resized[:, 0], resized[:, 1])


@pytest.mark.parametrize("kind", ["dropout", "attention_dropout", "drop_path"])
def test_dropout_acts_only_in_training(kind):
    model, images = small_vit(**{kind: 0.5}), torch.randn(8, 3, 16, 16)
    assert not torch.equal(model(images), model(images))
    model.eval()
    assert torch.equal(model(images), model(images))


def test_stochastic_depth_drops_whole_images_and_keeps_the_mean():
    dropped = StochasticDepth(0.25)(torch.ones(4000, 3, 4))
    assert (dropped == dropped[:, :1, :1]).all()
    assert dropped.unique().tolist() == pytest.approx([0, 4 / 3])
    assert dropped.mean().item() == pytest.approx(1, abs=0.03)
    assert [block.drop[0].p for block in small_vit(depth=3, drop_path=0.2).blocks] == [0, 0.1, 0.2]


@pytest.mark.triton
@both_mlps
def test_training_on_the_kernel_follows_the_reference(mlp, device):
    start = small_vit(mlp=mlp).to(device)
    images, labels = torch.randn(2, 3, 16, 16, device=device), torch.tensor([1, 3], device=device)

    def train(backend):
        model, losses = copy.deepcopy(start), []
        vit.set_backend(model, backend)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
        for _ in range(4):
            losses.append(F.cross_entropy(model(images), labels))
            optimizer.zero_grad()
            losses[-1].backward()
            optimizer.step()
        return torch.stack(losses), model.state_dict()

    losses, weights = train("triton")
    assert losses[-1] < losses[0] / 2
    assert_close((losses, weights), train("reference"))


@pytest.mark.slow
@both_mlps
def test_the_model_compiles_to_one_graph(mlp, backend, device):
    model, images = small_vit(mlp=mlp, depth=1).to(device), torch.randn(1, 3, 16, 8, device=device)
    vit.set_backend(model, backend)
    torch.compiler.reset()
    assert_close(torch.compile(model, fullgraph=True, backend="aot_eager")(images), model(images))


def test_half_precision(backend, device):
    model, images = small_vit().to(device), torch.randn(1, 3, 16, 8, device=device)
    vit.set_backend(model, backend)
    exact = model(images)
    with torch.autocast(device.type, torch.bfloat16):
        mixed = model(images)
    for logits in (mixed, model.bfloat16()(images.bfloat16())):
        assert logits.dtype == torch.bfloat16
        assert_close(logits.float(), exact, rtol=0, atol=0.05)


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"image_size": 100}, "multiple of patch_size"),
        ({"image_size": 0}, "above 0"),
        ({"heads": 5}, "5 heads"),
        ({"depth": 0}, "depth"),
        ({"patch_size": 0}, "patch_size"),
        ({"mlp": "swiglu"}, "gelu, depthwise"),
        ({"activation": "relu"}, "activation 'relu'"),
        ({"dropout": 1.5}, "dropout"),
    ],
)
def test_a_bad_config_is_named(changes, cause):
    with pytest.raises(ValueError, match=cause):
        vit.ViTConfig(**changes)


@pytest.mark.parametrize(
    "shape, cause", [((3, 16, 16), "batch, 3"), ((1, 1, 16, 16), "batch, 3"), ((1, 3, 16, 18), "16×18")]
)
def test_bad_images_are_named(shape, cause):
    with pytest.raises(ValueError, match=cause):
        small_vit()(torch.zeros(shape))


def test_create_by_name():
    with torch.device("meta"):
        assert sum(x.numel() for x in vit.create("vit_base_patch16_224").parameters()) == 86_567_656
        assert vit.create("vit_tiny_patch16_224", num_classes=3).head.weight.shape == (3, 192)
    with pytest.raises(ValueError, match="no setting width"):
        vit.create("vit_tiny_patch16_224", width=3)
    with pytest.raises(ValueError, match="unknown backend"):
        vit.set_backend(small_vit(), "cuda")
