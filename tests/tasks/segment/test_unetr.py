import re

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import vit
from tests.helpers import relative_error, scramble
from tests.tasks.segment.decoding import decoder_and_inputs, size_of
from tests.tasks.segment.oracles import import_monai
from tests.tasks.segment.tiny import write_set
from vit.data.examples import Examples
from vit.tasks.segment.models.patch_vit import PatchViTConfig
from vit.training.loop import Trainer
from vit.training.objective import Objective
from vit.training.recipe import Recipe

SMALL_VOLUMES = {"image_size": (8, 16), "slices": 8, "patch_size": 4, "dim": 12, "depth": 1, "num_classes": 2}
# MONAI gives each of its 12 blocks a LayerNorm for cross-attention, and never calls it.
UNUSED_BY_MONAI = 12 * 2 * 768

# A part of one of our weights' names -> MONAI's, in the order in which they are replaced.
MONAI_NAMES = {
    r"^backbone\.": "",
    r"^patch_embed(\.proj)?": "vit.patch_embedding.patch_embeddings",
    r"^pos_embed": "vit.patch_embedding.position_embeddings",
    r"^(blocks|norm)": r"vit.\1",
    r"attn\.proj": "attn.out_proj",
    r"mlp\.fc": "mlp.linear",
    r"^head\.skips\.0": "encoder1.layer",
    r"^head\.skips\.(\d)\.0": lambda match: f"encoder{int(match[1]) + 1}.transp_conv_init.conv",
    r"^head\.skips\.(\d)\.([13])": lambda match: (
        f"encoder{int(match[1]) + 1}.blocks.{int(match[2]) // 2}.0.conv"
    ),
    r"^head\.skips\.(\d)\.([24])": lambda match: f"encoder{int(match[1]) + 1}.blocks.{int(match[2]) // 4}.1",
    r"^head\.steps\.(\d)": lambda match: f"decoder{5 - int(match[1])}",
    r"^head\.classify": "out.conv.conv",
    r"enlarge": "transp_conv.conv",
    r"join": "conv_block",
    r"first\.0": "conv1.conv",
    r"second\.0": "conv2.conv",
    r"shortcut\.0": "conv3.conv",
}


def monai_name(name):
    for ours, theirs in MONAI_NAMES.items():
        name = re.sub(ours, theirs, name)
    return name


def assert_matches(ours, theirs, images):
    """In fp64, where no rounding moves a value across the bend of a ReLU."""
    ours, theirs, images = scramble(ours).double().train(), theirs.double().train(), images.double()
    pairs = {
        name: (weight, theirs.get_parameter(monai_name(name))) for name, weight in ours.named_parameters()
    }
    with torch.no_grad():
        for weight, twin in pairs.values():
            twin.copy_(weight)

    found, expected = ours(images), theirs(images)
    assert relative_error(found, expected) < 1e-8
    direction = torch.randn_like(found)
    found.backward(direction)
    expected.backward(direction)
    assert sum(twin.grad is not None for twin in theirs.parameters()) == len(pairs)
    for name, (weight, twin) in pairs.items():
        assert relative_error(weight.grad, twin.grad) < 1e-8, name
    with torch.no_grad():
        assert (
            relative_error(ours.float().eval()(images.float()), theirs.float().eval()(images.float())) < 1e-4
        )


def monai_unetr(shape, **options):
    nets = import_monai().networks.nets
    return nets.UNETR(
        2, 3, shape, 4, hidden_size=16, mlp_dim=64, num_heads=2, spatial_dims=len(shape), **options
    )


@pytest.mark.slow
def test_images_match_monai():
    backbone = PatchViTConfig((32, 48), channels=2, dim=16, heads=2, qkv_bias=False, norm_eps=1e-5)
    ours = vit.create("unetr_base", backbone=backbone, channels=2, num_classes=3, width=4)
    theirs = monai_unetr((32, 48), norm_name=("batch", {"affine": False}))
    assert_matches(ours, theirs, torch.randn(2, 2, 32, 48))


@pytest.mark.slow
def test_volumes_match_monai():
    sizes = {"slices": 16, "image_size": (32, 32), "channels": 2, "dim": 16, "heads": 2, "width": 4}
    ours = vit.create("unetr_3d_base", num_classes=3, **sizes)
    assert_matches(ours, monai_unetr((16, 32, 32)), torch.randn(1, 2, 16, 32, 32))


@pytest.mark.parametrize(("name", "monai"), [("unetr_3d_base", 92_802_478), ("unetr_base", 87_681_486)])
def test_sizes_are_monais_without_its_unused_norms(name, monai):
    assert size_of(name) == monai - UNUSED_BY_MONAI


@settings(max_examples=8)
@given(stride=st.sampled_from([4, 8, 14, 16, 32]), rows=st.integers(1, 2), columns=st.integers(1, 3))
@torch.no_grad()
def test_a_plain_backbone_of_any_stride_gives_a_logit_for_each_pixel(stride, rows, columns):
    decoder, maps, images = decoder_and_inputs("unetr", (stride,) * 4, (rows * stride, columns * stride))
    side = 16 if stride == 14 else stride
    assert decoder(maps, images).shape == (2, 3, rows * side, columns * side)


@torch.no_grad()
def test_the_middle_of_a_crop_gets_the_logits_that_it_has_in_the_whole_tile():
    """So what the decoder learns on crops holds for tiles. With InstanceNorm it would not."""
    decoder, maps, images = decoder_and_inputs("unetr", (8,) * 4, (8, 160))
    whole = scramble(decoder)(maps, images)
    crop = decoder([x[..., :12] for x in maps], images[..., :96])
    assert_close(crop[..., :48], whole[..., :48])


def test_a_pyramid_is_refused():
    with pytest.raises(ValueError, match="unetr needs four maps of one size"):
        vit.create("transunet_mini", decoder="unetr")


class VoxelLoss(Objective):
    def losses(self, forward, batch, dice):
        logits = forward(batch["volumes"]).float()
        return F.cross_entropy(logits, batch["masks"], reduction="none").mean(dim=(1, 2, 3))


@pytest.mark.slow
def test_trainer_teaches_it_volumes():
    model = vit.create("unetr_3d_tiny", **SMALL_VOLUMES)
    volumes = torch.randn(9, 1, 8, 8, 16)
    masks = (volumes[:, 0] > 0).long()
    recipe = Recipe(epochs=16, batch_size=2, learning_rate=3e-2)
    Trainer(model, Examples(volumes=volumes[1:], masks=masks[1:]), None, VoxelLoss(), recipe).fit()
    assert (model(volumes[:1]).argmax(dim=1) == masks[:1]).float().mean() > 0.9


@torch.no_grad()
def test_a_model_of_volumes_is_saved_and_loaded_and_takes_only_its_own_shape(tmp_path):
    model = vit.create("unetr_3d_tiny", **SMALL_VOLUMES).eval()
    volumes = torch.randn(1, 1, 8, 8, 16)
    vit.save(model, tmp_path)
    assert torch.equal(vit.load(tmp_path)(volumes), model(volumes))
    assert model.features(volumes).shape == (1, 12)
    with pytest.raises(ValueError, match=r"takes volumes of \(batch, 1, 8, 8, 16\)"):
        model(volumes.mT)


def test_the_commands_refuse_a_model_of_volumes_and_write_nothing(run_vit, tmp_path):
    data = write_set(tmp_path / "data", {"train": 6})
    vit.save(vit.create("unetr_3d_tiny", **SMALL_VOLUMES), tmp_path / "model")
    for arguments in (
        ("train", data, "--task", "segment", "--model", "unetr_3d_base", "--out", tmp_path / "run"),
        (
            "predict",
            data / "train" / "images",
            "--model",
            tmp_path / "model",
            "--out",
            tmp_path / "areas.csv",
        ),
        ("evaluate", data, "--model", tmp_path / "model"),
    ):
        run = run_vit(*arguments)
        assert run.status == 1
        assert "takes volumes, not photos" in run.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "model"]
