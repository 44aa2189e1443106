"""The triplet loss, P×K batches, and runs from every kind of start."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

import vit
from tests.helpers import flat, small_vit
from tests.tasks.reid.tiny import make, write_dogs
from vit.data.dataset import Split
from vit.tasks.reid.training.batches import pk_batches
from vit.tasks.reid.training.losses import batch_hard_triplet
from vit.tasks.reid.training.photos import erased
from vit.tasks.reid.training.sizing import choose_sizes
from vit.training.watcher import Watcher


def test_the_triplet_loss_has_the_worked_values():
    features = torch.tensor([[0.0], [2.0], [3.0], [7.0]])
    identities = torch.tensor([0, 0, 1, 1])
    assert batch_hard_triplet(features, identities).mean().item() == pytest.approx(1.2471, abs=5e-5)
    assert batch_hard_triplet(features, identities, margin=0.3).mean().item() == pytest.approx(1.15)


def test_the_triplet_loss_takes_unequal_counts_and_repeated_photos():
    features = torch.randn(3, 5)[[0, 0, 1, 2, 2, 2]].requires_grad_()
    identities = torch.tensor([4, 4, 9, 9, 1, 1])
    losses = batch_hard_triplet(features, identities)
    for row, own in enumerate(identities):
        distances = (features - features[row]).norm(dim=1)
        gap = distances[identities == own].max() - distances[identities != own].min()
        assert_close(losses[row], gap.exp().log1p())
    assert torch.autograd.grad(losses.sum(), features)[0].isfinite().all()


@settings(max_examples=30)
@given(st.lists(st.integers(1, 12), min_size=3, max_size=8), st.integers(2, 4), st.integers(0, 99))
def test_every_batch_has_p_individuals_with_k_photos_each(counts, k, seed):
    chance = torch.Generator().manual_seed(seed)
    identities = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    identities = identities[torch.randperm(len(identities), generator=chance)]
    for batch in pk_batches(identities, 5, 3, k, chance):
        assert list(Counter(identities[batch].tolist()).values()) == [k] * 3
        for hand in batch.split(k):
            assert len(hand.unique()) == min(k, counts[identities[hand[0]]])


def test_an_epoch_of_equal_individuals_shows_every_photo_once():
    identities = torch.arange(6).repeat(4)
    rows = pk_batches(identities, 3, 2, 4, torch.Generator().manual_seed(0))
    assert sorted(rows.flatten().tolist()) == list(range(24))


def test_erasing_greys_one_rectangle_in_its_share_of_the_images():
    dice = torch.tensor([[0.1, 0.5, 0.5, 1.0, 0.0], [0.9, 0.5, 0.5, 1.0, 0.0]])
    is_grey = erased(torch.zeros(2, 1, 40, 40), dice, share=0.5) > 0
    assert is_grey[0, 0, 8:32, 17:23].all() and is_grey.sum() == 24 * 6


@pytest.fixture(scope="module")
def dogs(tmp_path_factory):
    return write_dogs(tmp_path_factory.mktemp("dogs"))


def pretrained(**changes):
    model = small_vit(**{"image_size": 8, "patch_size": 4, "depth": 4} | changes)
    model.pretrained = True
    return model


def train(dogs, out, **options):
    report = vit.train(dogs, out, **{"epochs": 1, "device": "cpu"} | options)
    scores = vit.evaluate(dogs, out, device="cpu")
    assert flat(scores) == pytest.approx(flat({"split": "test", **report["test"]}))
    return vit.load(out)


def test_a_pretrained_vit_learns_only_in_its_last_blocks(dogs, tmp_path, no_plots):
    start = pretrained()
    model = train(dogs, tmp_path, model=start, image_size=8, learning_blocks=2, parts="jigsaw")
    changed = {
        name.split(".attn")[0].split(".mlp")[0].split(".norm")[0]
        for name, x in model.backbone.state_dict().items()
        if not torch.equal(x, start.state_dict()[name])
    }
    assert changed == {"blocks.2", "blocks.3", "norm.weight", "norm.bias"}
    # The jigsaw's block began as a copy of the last one.
    assert_close(model.jigsaw_blocks[0].state_dict(), start.blocks[3].state_dict(), atol=0.01, rtol=0)
    assert len(model.labels) == len(model.known) == 11


@pytest.mark.slow
def test_a_finished_run_goes_on_and_is_a_start_for_another(dogs, tmp_path, no_plots):
    first = train(dogs, tmp_path / "first", model=pretrained(), image_size=8)
    again = train(dogs, tmp_path / "first", resume=True)
    assert_close(again.state_dict(), first.state_dict(), rtol=0, atol=0)
    assert len(train(dogs, tmp_path / "first", resume=True, epochs=2).labels) == 11
    other = train(dogs, tmp_path / "other", model=tmp_path / "first", parts="rows", all_data=True)
    assert other.config.parts == "rows" and len(other.labels) == 11


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"model": "deit_mini_32", "stride": 3, "side_information": True},
        {"model": "siglip_mini_32", "positions": "learned"},
        {"model": "clip_mini_32", "parts": "rows"},
        {"model": "localvit_mini_32"},
        {"model": "t2t_vit_mini_32"},
        {"model": "deepvit_mini_32", "recipe": "reid-paper"},
        {"positions": "rope", "gradient_checkpointing": True},
        {"positions": "relative"},
        {"model": "swin_mini_32", "parts": "rows"},
        {"model": "cait_mini_32"},
        {"model": "pit_mini_32"},
        {"model": "cnn", "parts": "rows", "rows": 2},
    ],
    ids=str,
)
def test_any_backbone_trains(dogs, tmp_path, no_plots, options):
    model = train(dogs, tmp_path, **options)
    embeddings = model(torch.randn(2, 3, *model.config.image_shape))
    assert_close(embeddings.norm(dim=1), torch.ones(2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "swin_mini_32", "parts": "jigsaw"}, "jigsaw needs a plain ViT"),
        ({"model": "cnn", "stride": 2}, "stride is no setting of a cnn model"),
        ({"batch_size": 10}, "multiple of photos_each"),
        ({"identities": 3}, "identities"),
    ],
)
def test_a_setting_that_cannot_work_is_named(dogs, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        vit.train(dogs, tmp_path, device="cpu", **options)


@pytest.mark.parametrize(
    ("shape", "photos", "stride", "expected"),
    [
        ((112, 112), 900, None, {"image_size": (134, 134), "stride": 12}),
        ((112, 112), 900, 0, {"image_size": (140, 140)}),
        ((112, 112), 900, 7, {"image_size": (133, 133)}),
        ((600, 800), 100, None, {"image_size": (196, 252)}),
        ((128, 64), 13_000, None, {"image_size": (154, 84)}),
    ],
)
def test_patches_overlap_where_photos_are_small_and_there_is_time(shape, photos, stride, expected):
    images = np.broadcast_to(np.zeros(shape, dtype=np.uint8), (photos, *shape))
    train = Split.of_arrays(images, [0] * photos)
    assert choose_sizes(train, 14, stride, is_pretrained=True, on_gpu=False) == expected


def test_photos_are_not_enlarged_for_a_model_without_weights():
    train = Split.of_arrays(np.zeros((9, 112, 112), dtype=np.uint8), [0] * 9)
    assert choose_sizes(train, 14, 0, is_pretrained=False, on_gpu=False) == {"image_size": (112, 112)}


@pytest.mark.usefixtures("no_plots")
@pytest.mark.parametrize(("enough", "is_noted"), [(2, False), (3, True)])
def test_a_threshold_from_few_individuals_is_called_rough(enough, is_noted, tmp_path, monkeypatch):
    monkeypatch.setattr("vit.tasks.reid.training.preparing.ENOUGH_FOR_THRESHOLD", enough)
    notes, watcher = [], Watcher()
    watcher.note = notes.append
    tiny = make(tmp_path / "dogs")
    vit.train(tiny.data, tmp_path / "run", epochs=1, watcher=watcher, **tiny.settings)
    assert any("only 2 individuals, so it is rough" in note for note in notes) == is_noted
