from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.testing import assert_close

import vit
from tests.helpers import randomize, small_vit
from vit.explain import METHODS, Look, explain
from vit.explain.figures import ROLLOUT, beside_photo
from vit.explain.look import find_sinks, rollout
from vit.tasks.fuse.encoder import Field
from vit.tasks.fuse.model import Fused


def test_rollout_normalises_rows():
    assert_close(rollout([torch.tensor([[0, 0.6], [0, 1]])])[0], torch.tensor([0.625, 0.375]))


@given(st.integers(1, 5), st.integers(1, 9))
def test_rollout_conserves_each_tokens_total(layers, tokens):
    assert_close(rollout(torch.rand(layers, tokens, tokens)).sum(dim=1), torch.ones(tokens))


def test_weight_gradients_follow_from_mixed_being_weights_times_v():
    look = Look(randomize(small_vit()), torch.randn(3, 8, 12))
    for_mixed = torch.autograd.grad(
        look.steps["logits"][0, 3], look.each_block("attn.mixed"), retain_graph=True
    )
    per_head = torch.cat(for_mixed).unflatten(2, (2, -1)).transpose(1, 2)
    assert_close(look.weight_gradients(3), per_head @ torch.cat(look.each_block("attn.v")).mT)
    assert not torch.allclose(look.relevance(3), look.relevance(4))


def all_maps(look):
    return [look.attention(), look.rollout(), look.relevance(1), look.distance(), look.position_similarity()]


def test_maps_on_every_backend_on_a_non_square_grid_with_registers(backend, device):
    model = vit.create(
        "vit_small_patch14_reg4_dinov2", image_size=28, dim=12, heads=2, depth=2, num_classes=3
    )
    model, image = randomize(model).to(device).requires_grad_(False), torch.randn(3, 28, 42)
    vit.set_backend(model, "reference")
    expected = all_maps(Look(model, image))
    vit.set_backend(model, backend)
    with torch.inference_mode():
        look = Look(model, image.clone())
        found = all_maps(look)
    assert [x.shape for x in found] == [(2, 2, 2, 3), (2, 3), (2, 3), (2, 2), (2, 3, 2, 3)]
    assert_close(found, expected)
    assert look.pca().shape == (2, 3, 3)


def test_maps_point_at_the_patch_that_is_attended_to():
    look = Look(small_vit(), torch.zeros(3, 8, 12))
    everyone_looks_at_the_last = torch.eye(7)[6].expand(2, 2, 7, 7)
    look.weights = lambda: everyone_looks_at_the_last
    assert look.rollout().tolist() == [[0, 0, 0], [0, 0, 0.75]]
    assert_close(look.distance(), torch.full((2, 2), 4 * (5**0.5 + 2**0.5 + 1 + 2 + 1 + 0) / 6))


def test_pca_gives_equal_patches_equal_colours():
    model, image = small_vit(), torch.zeros(3, 8, 16)
    model.pos_embed.data.zero_()
    image[:, :, 8:] = 1
    first = Look(model, image).pca()[..., 0]
    assert_close(first, (first[0, 0] - torch.tensor([0.0, 0, 1, 1])).abs().expand(2, 4))


@pytest.fixture
def photo(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.radial_gradient("L").resize((60, 30)).save(tmp_path / "photo.png", exif=exif)
    return tmp_path / "photo.png"


@pytest.mark.parametrize("method", METHODS)
def test_every_method_draws_a_figure(method, run_vit, model_folder, photo, tmp_path):
    run = run_vit(
        "explain",
        photo,
        "--model",
        model_folder,
        "--method",
        method,
        "--size",
        "24x16",
        "--out",
        tmp_path / "a.png",
    )
    assert (run.status, run.err) == (0, "")
    assert len(Image.open(tmp_path / "a.png").convert("RGB").getcolors(10**6)) > 100


def test_the_figure_shows_the_upright_photo_and_the_class_as_text(photo, tmp_path):
    model = small_vit()
    model.labels = ["a", "tabby, tabby cat", "tiger cat", "$\\frac$", "4"]
    for target, title in [("Tabby", "tabby"), ("tiger", "tiger cat"), ("3", "frac"), (0, "a (")]:
        figure = explain(model, photo, tmp_path / "a.png", method="relevance", target=target)
        assert title in figure.axes[1].get_title()
    assert figure.axes[0].images[0].get_array().shape == (60, 30, 3)
    with pytest.raises(ValueError, match=r"fits 2 classes.*1 tabby"):
        explain(model, photo, target="cat")


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--out a.gif", ".png"),
        ("--out absent/a.png", "no folder"),
        ("--out photo.png", "the photo itself"),
        ("--out a.png --method gradcam", "rollout"),
        ("--out a.png --class wolf", "fits 0 classes"),
        ("--out a.png --class 3", "no class 3"),
        ("--out a.png --method rollout --class cat", "same for every class"),
        ("--out a.png --method attention --layer 1", "no layer 1"),
        ("--out a.html --method pca", "a page shows attention"),
        ("--out a.png --size 20", "multiple of the patch size"),
        ("--out a.png --size 2048", "too many"),
        ("--out a.png --size 80000", "too long"),
    ],
)
def test_bad_requests_get_one_line(options, cause, run_vit, model_folder, photo, monkeypatch):
    monkeypatch.chdir(photo.parent)
    run = run_vit("explain", photo, "--model", model_folder, *options.split())
    assert run.status == 1 and len(run.err.splitlines()) == 1 and cause in run.err
    assert not list(photo.parent.glob("a.*"))


def test_models_without_a_head_or_without_attention(photo):
    assert len(explain(small_vit(num_classes=0), photo).axes) == 3
    with pytest.raises(ValueError, match="no class to explain"):
        explain(small_vit(num_classes=0), photo, method="relevance")
    with pytest.raises(ValueError, match="CNN: it has no attention"):
        explain(vit.create("cnn"), photo)


def test_a_sink_is_ringed_and_leaves_the_colours_to_the_other_patches():
    values = 1 + torch.rand(16, 16)
    values[3:8, 3:8] *= 10  # an object, which is no sink however bright
    assert not find_sinks(values).any() and not find_sinks(torch.tensor([[1.0, 50.0]])).any()
    brightest = values.max()
    values[12, 1] = 200
    axes = beside_photo(Image.new("RGB", (160, 160)), {ROLLOUT: values}, None).axes[1]
    assert axes.images[1].get_clim()[1] == pytest.approx(brightest)
    assert axes.collections[0].get_offsets().tolist() == [[15, 125]] and "sink" in axes.get_xlabel()


def test_a_model_with_a_table_shows_its_backbone(tmp_path):
    backbone = randomize(small_vit(num_classes=0))
    backbone.preprocessing = replace(backbone.preprocessing, mean=(0.1, 0.2, 0.3))
    vit.save(Fused.around(backbone, "concat", (Field("age"),), ["a", "b"]), tmp_path / "model")
    fused = vit.load(tmp_path / "model")
    photo = Image.radial_gradient("L")
    with pytest.warns(UserWarning, match="backbone"):
        shown = explain(fused, photo, method="rollout").axes[1].images[1].get_array()
        explain(fused, photo, tmp_path / "page.html")
    assert_close(torch.tensor(shown.data), Look(backbone, backbone.preprocessing(photo)).rollout())
    with pytest.raises(ValueError, match="row too"):
        explain(fused, photo, method="relevance")
