"""The tables of names, read in both directions. The other libraries' own files say what is right."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from torch.testing import assert_close

import vit
from tests.checkpoints.test_foreign import from_timm, from_transformers
from tests.helpers import relative_error
from vit.checkpoints.from_transformers import MODEL_TYPES
from vit.checkpoints.layouts import Joined, Layout
from vit.checkpoints.timm_names import LAYOUTS
from vit.variants import family_of

SWIN = {"embed_dim": 8, "depths": (2, 2), "num_heads": (1, 2)}


@given(st.lists(st.tuples(st.integers(0, 120), st.integers(0, 12)), unique=True, max_size=4))
def test_there_and_back(numbers):
    layout = Layout({"s.#.#.qk": Joined(("l.#.b.#.q", "l.#.b.#.k")), "norm": "last"})
    ours = {f"s.{stage}.{block}.qk.weight": torch.randn(4, 3) for stage, block in numbers}
    ours |= {"norm.bias": torch.randn(2), "norm2.bias": torch.randn(2)}
    theirs = layout.to_theirs(ours)
    parts = {f"l.{stage}.b.{block}.{part}.weight" for stage, block in numbers for part in "qk"}
    assert theirs.keys() == parts | {"last.bias", "norm2.bias"}
    assert_close(layout.to_ours(theirs), ours, rtol=0, atol=0)


@pytest.mark.parametrize(
    "architecture, changes",
    [
        ("ViTForImageClassification", {}),
        ("DeiTForImageClassification", {}),
        ("DeiTForImageClassificationWithTeacher", {}),
        ("Dinov2Model", {}),
        ("Dinov2WithRegistersForImageClassification", {}),
        ("SwinForImageClassification", SWIN),
    ],
)
def test_writing_gives_transformers_own_file(architecture, changes, tmp_path):
    theirs, ours = from_transformers(tmp_path, architecture, **changes), vit.load(tmp_path)
    stored = load_file(tmp_path / "model.safetensors")
    written = MODEL_TYPES[theirs.config.model_type].their_weights(ours.state_dict(), ours.config)
    assert_close(written, {name: x for name, x in stored.items() if "mask_token" not in name}, rtol=0, atol=0)


@pytest.mark.parametrize(
    "name, changes",
    [
        ("deit_tiny_distilled_patch16_224", {}),
        ("vit_small_patch14_reg4_dinov2", {"img_size": 224}),
        ("swin_tiny_patch4_window7_224", SWIN | {"depth": None, "dynamic_img_size": None}),
    ],
)
@torch.no_grad()
def test_timm_computes_the_same_with_the_written_weights(name, changes, tmp_path):
    theirs, ours = from_timm(tmp_path, name, **changes), vit.load(tmp_path)
    for weight in ours.parameters():
        weight.add_(0.1 * torch.randn_like(weight))
    theirs.load_state_dict(LAYOUTS[family_of(ours.config)](ours.config).to_theirs(ours.state_dict()))
    images = torch.randn(1, 3, 224, 224)
    assert relative_error(ours(images), theirs(images)) < 1e-4
