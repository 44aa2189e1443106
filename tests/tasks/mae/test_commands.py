"""The other commands, given a masked autoencoder."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

import vit
from tests.helpers import scramble
from tests.tasks.mae.tiny import small_mae, stripes
from vit.explain import explain
from vit.tasks.mae import pictures
from vit.tasks.mae.masking import fixed_noise, take, to_patches, visible_and_hidden
from vit.training.runner import Runner


@pytest.fixture
def photo(tmp_path):
    return stripes(tmp_path / "photos" / "a.png", 200)


def patches_of(panel, places):
    return take(to_patches(panel, 2), places)


@pytest.mark.parametrize("norm_pix_loss", [False, True])
def test_a_picture_borrows_only_what_its_caption_says(norm_pix_loss):
    model = scramble(small_mae(norm_pix_loss=norm_pix_loss))
    for weight in model.decoder.to_pixels.parameters():
        torch.nn.init.zeros_(weight)
    pixels = torch.randint(256, (1, 3, 8, 8), dtype=torch.uint8)
    panels = pictures.paint(model, Runner(model, "auto"), pixels)
    visible, hidden = visible_and_hidden(fixed_noise(pixels, 2), 0.75)

    for panel in panels.values():
        assert torch.equal(patches_of(panel, visible), patches_of(pixels, visible))
    assert (patches_of(panels["masked"], hidden) == pictures.GREY).all()
    own_means = patches_of(pixels, hidden).float().mean(dim=2, keepdim=True)
    expected = own_means if norm_pix_loss else 127.5
    assert (patches_of(panels["painted"], hidden) - expected).abs().max() <= 0.501
    assert ("borrowed from the original" in pictures.figure(model, panels).get_supxlabel()) == norm_pix_loss


def test_explain_shows_the_reconstruction_at_any_size(photo):
    figure = explain(small_mae(), Image.open(photo), size=(8, 12))
    assert [axes.get_title() for axes in figure.axes] == list(pictures.TITLES.values())
    assert figure.axes[1].images[0].get_array().shape == (8, 12, 3)
    with pytest.raises(ValueError, match="no class and no layer"):
        explain(small_mae(), photo, layer=0)
    with pytest.raises(ValueError, match="multiple"):
        explain(small_mae(), photo, size=(9, 9))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [["x.png"], ["x.png", "--method", "overview"], ["x.png", "--method", "attention"], ["x.html"]]
)
def test_the_explain_command(photo, checkpoint, run_vit, tmp_path, options):
    out = tmp_path / options[0]
    run = run_vit("explain", photo, "--model", checkpoint, "--out", out, *options[1:])
    assert run.status == 0 and out.exists(), run.err


def test_predict_writes_pictures_and_names_a_bad_file(photo, checkpoint, tmp_path):
    photo.with_name("0-broken.png").write_text("no image")
    summary = vit.predict(checkpoint, photo.parent, out=tmp_path / "results")
    assert (summary["rows"], summary["errors"]) == (2, 1)
    row = pd.read_csv(tmp_path / "results" / "errors.csv").iloc[1]
    (alone,) = vit.predict(checkpoint, photo)
    assert row["reconstruction_error"] == alone.reconstruction_error
    assert np.array_equal(Image.open(tmp_path / "results" / row["picture"]), alone.pictures()["picture"])


@pytest.mark.slow
def test_it_serves_as_its_encoder(checkpoint, photo):
    whole = vit.load(checkpoint)
    encoder = whole.without_pretraining_parts()
    assert type(encoder) is vit.ViT and not any("decoder" in name for name in encoder.state_dict())
    images = torch.randn(2, 3, 8, 8)
    assert torch.equal(whole(images), encoder(images))
    assert vit.trace(whole, images).keys() == vit.trace(encoder, images).keys()
    assert_close(vit.load(checkpoint, num_classes=3).features(images), encoder(images))
    assert_close(vit.merge_tokens(whole, 2)(images), vit.merge_tokens(encoder, 2)(images))
    # So embeddings that were made with the encoder alone can still be searched.
    assert vit.embed(photo, model=whole).fingerprint == vit.embed(photo, model=encoder).fingerprint


@pytest.mark.slow
def test_shapes_and_prune_take_the_encoder(checkpoint, class_folders, run_vit, tmp_path):
    assert run_vit("shapes", "--model", checkpoint, "--positions", "rope").status == 0
    run = run_vit("prune", class_folders(), "--model", checkpoint, "--out", tmp_path / "smaller")
    assert run.status == 0 and vit.load(tmp_path / "smaller").config.kept_units, run.err


@pytest.mark.slow
def test_export_gives_the_encoder_and_says_so(checkpoint, tmp_path):
    pytest.importorskip("transformers")
    exported = vit.export(checkpoint, tmp_path / "exported", format="transformers")
    assert "encoder alone" in exported.notes[0]
    images = torch.randn(2, 3, 8, 8)
    assert_close(vit.load(tmp_path / "exported")(images), vit.load(checkpoint)(images))


@pytest.mark.slow
def test_a_table_of_errors_is_replaced_unless_the_user_has_added_to_it(checkpoint, photo, tmp_path):
    out = tmp_path / "errors.csv"
    vit.evaluate(photo.parent, checkpoint, out=out)
    list(vit.predict(checkpoint, photo, out=out))
    list(vit.predict(checkpoint, photo, out=out))
    assert list(pd.read_csv(out)) == ["path", "reconstruction_error", "error"]

    pd.read_csv(out).assign(verdict="cracked").to_csv(out, index=False)
    with pytest.raises(FileExistsError):
        vit.predict(checkpoint, photo, out=out)


@pytest.mark.slow
def test_merging_is_refused_for_a_reconstruction(checkpoint, photo):
    with pytest.raises(ValueError, match="leave out --merge"):
        vit.predict(checkpoint, photo, merge=2)
    with pytest.raises(ValueError, match="leave out --merge"):
        vit.evaluate(photo.parent, checkpoint, merge=2)
