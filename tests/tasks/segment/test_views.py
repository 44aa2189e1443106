import numpy as np
import pytest
import torch
from PIL import Image

import vit
from tests.tasks.segment.painters import PerPixel, noise, split_of
from vit.tasks.segment.scoring import measure_split
from vit.tasks.segment.views import choose_view, learn_look, with_view


@pytest.fixture
def model(tmp_path):
    """It has learned from photos of 16×16 pixels, whose grain is one pixel."""
    model = PerPixel().eval()
    photos = [noise(16, 16, seed) for seed in range(8)]
    learn_look(model, split_of(tmp_path, photos, [np.zeros((16, 16))] * 8))
    return model


def in_more_pixels():
    return noise(16, 16, seed=9).resize((96, 96), Image.Resampling.NEAREST)


def test_more_ground_goes_in_tiles_and_more_pixels_go_whole(model):
    assert choose_view(model, noise(96, 96)) == ("tiles", (96, 96))
    assert choose_view(model, in_more_pixels()) == ("whole", (16, 16))
    assert choose_view(model, noise(20, 20)) == ("whole", (16, 16))


def test_a_whole_view_gains_nothing_by_looking_average():
    model, photo = PerPixel(), noise(96, 96)
    shrunk = model.features(model.preprocessing(photo)[None])
    tile = model.features(model.preprocessing(noise(16, 16))[None])
    model.remember_look(shrunk + 2 * (tile - shrunk) * torch.tensor([[1], [-1], [1], [-1]]), [(16, 16)])
    assert choose_view(model, photo).name == "tiles"


def test_a_view_can_be_asked_for(model):
    assert choose_view(with_view(model, "whole"), noise(96, 96)) == ("whole", (16, 16))
    assert choose_view(with_view(model, "tiles"), in_more_pixels()) == ("tiles", (96, 96))
    assert choose_view(with_view(PerPixel(scale=0), "tiles"), noise(96, 96)) == ("tiles", (96, 96))
    assert model.view == "auto"
    with pytest.raises(ValueError, match="choose from auto, whole, tiles"):
        with_view(model, "both")


def test_whole_is_the_size_of_the_training_photos():
    model = PerPixel()
    model.remember_look(torch.rand(8, 2), [(40, 60), (40, 60), (4000, 6000)])
    assert choose_view(with_view(model, "whole"), noise(200, 300)) == ("whole", (40, 60))


@pytest.mark.parametrize("features", [None, torch.rand(1, 2), torch.ones(9, 2)])
def test_without_a_telling_look_the_scale_is_kept(features):
    model = PerPixel()
    if features is not None:
        model.remember_look(features, [(16, 16)])
    assert choose_view(model, in_more_pixels()).name == "tiles"


def test_scores_are_of_the_view_that_prediction_takes(model, tmp_path):
    split = split_of(tmp_path, [in_more_pixels()], [np.zeros((96, 96))])
    auto, whole, tiles = (measure_split(with_view(model, x), split) for x in ("auto", "whole", "tiles"))
    assert auto["areas"].tolist() == whole["areas"].tolist() != tiles["areas"].tolist()


def test_the_look_is_saved(tmp_path):
    model = vit.create("skips_mini").eval()
    model.remember_look(torch.rand(5, 384), [(300, 400)])
    vit.save(model, tmp_path)
    copy = vit.load(tmp_path)
    assert copy.config == model.config and copy.config.photo_pixels == 120_000
    assert torch.equal(copy.look, model.look)
