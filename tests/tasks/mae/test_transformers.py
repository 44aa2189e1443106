"""transformers' ViTMAEForPreTraining is the oracle."""

import json

import pytest
import torch

import vit
from tests.helpers import relative_error, scramble
from vit.checkpoints import DownloadError
from vit.data.images import sample_photo
from vit.tasks.mae.masking import take, visible_and_hidden

pytestmark = pytest.mark.slow

ENCODER = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
DECODER = {"hidden_size": 12, "num_hidden_layers": 3, "num_attention_heads": 3, "intermediate_size": 20}


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


def saved(transformers, folder, original_names=True, **changes):
    decoder = {f"decoder_{name}": value for name, value in DECODER.items()}
    config = transformers.ViTMAEConfig(image_size=40, patch_size=4, **ENCODER, **decoder, **changes)
    theirs = scramble(transformers.ViTMAEForPreTraining(config))
    theirs.save_pretrained(folder, save_original_format=original_names)
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": 40}))
    return theirs


@torch.no_grad()
def assert_same(ours, theirs, images):
    noise = torch.rand(len(images), ours.pos_embed.shape[1] - 1)
    expected = theirs(images, noise=noise)
    _, hidden = visible_and_hidden(noise, ours.config.mask_ratio)
    assert torch.equal(torch.zeros_like(noise).scatter(1, hidden, 1), expected.mask)
    assert relative_error(ours.reconstruct(images, noise), take(expected.logits, hidden)) < 1e-4
    assert ours.loss(images, noise).mean().item() == pytest.approx(expected.loss.item(), rel=1e-5)


@pytest.mark.parametrize(
    "changes",
    [
        {"norm_pix_loss": False},
        {"norm_pix_loss": True},
        {"mask_ratio": 0.9, "qkv_bias": False},  # 100 × (1 - 0.9) falls just short of 10.
        {"original_names": False, "hidden_act": "gelu_new"},
    ],
)
def test_outputs_and_loss(transformers, tmp_path, changes):
    theirs = saved(transformers, tmp_path, **changes)
    assert_same(vit.load(tmp_path), theirs, torch.randn(3, 3, 40, 40))


def test_gradients(transformers, tmp_path):
    theirs, ours = saved(transformers, tmp_path, norm_pix_loss=True), vit.load(tmp_path)
    images, noise = torch.randn(3, 3, 40, 40), torch.rand(3, 100)
    theirs(images, noise=noise).loss.backward()
    ours.loss(images, noise).mean().backward()
    assert relative_error(ours.decoder.mask_token.grad, theirs.decoder.mask_token.grad) < 1e-4
    patches = theirs.vit.embeddings.patch_embeddings.projection
    assert relative_error(ours.patch_embed.proj.weight.grad, patches.weight.grad) < 1e-4


def test_a_checkpoint_that_hides_nothing_gets_the_usual_ratio(transformers, tmp_path):
    saved(transformers, tmp_path, mask_ratio=0.0)
    assert vit.load(tmp_path).config.mask_ratio == 0.75


@pytest.mark.hub
def test_published_weights(transformers):
    name = "facebook/vit-mae-base"
    try:
        ours = vit.load(name)
    except DownloadError:
        pytest.skip("the hub does not answer")
    image = ours.preprocessing(vit.load_image(sample_photo()))[None]
    assert_same(ours, transformers.ViTMAEForPreTraining.from_pretrained(name), image)
