"""Resident data and a batch's pieces follow the card's free memory."""

import json
from contextlib import suppress

import pytest
import torch

import vit
from tests.helpers import StopAfter, small_vit
from tests.pretend import pretend_card
from vit.data.examples import StreamedImages, load_examples, resident_limit
from vit.preprocessing import Preprocessing
from vit.tasks.classify.sources import open_data

CUDA = torch.device("cuda")
SMALL = 8 * 2**20  # bytes: too few for the batch below in one piece


@pytest.fixture
def fine_tune(class_folders, tmp_path, no_plots):
    """Fine-tunes with this much free memory, and gives the pieces in run.json and the card."""
    vit.save(small_vit(image_size=64, depth=2, dropout=0.1), tmp_path / "model")
    data = class_folders(count=7)

    def run(out, free_memory=None, **settings):
        settings = {"model": tmp_path / "model", "epochs": 2, "batch_size": 16} | settings
        with pretend_card(free_memory=free_memory, interpret=False) as card, suppress(KeyboardInterrupt):
            vit.train(data, tmp_path / out, **settings)
        return json.loads((tmp_path / out / "run.json").read_text())["recipe"]["accumulate"], card

    return run


@pytest.mark.parametrize("kind, gibibytes", [("H100", 20), ("T4", 3.75)])
def test_a_quarter_of_the_card_is_for_data(kind, gibibytes):
    with pretend_card(kind):
        assert resident_limit(CUDA) == gibibytes * 2**30
        assert resident_limit(torch.device("cpu")) == 2**30


def test_what_does_not_fit_is_streamed_with_the_same_pixels(class_folders):
    splits, found = open_data(class_folders(count=4)), {}
    needed = 12 * 3 * 8 * 8
    for free_memory in (4 * needed, 4 * needed - 1):
        with pretend_card(free_memory=free_memory):
            examples = load_examples(splits, splits["train"].classes(), Preprocessing.plain((8, 8), 3), CUDA)[
                "train"
            ]
            (batch,) = examples.batches([torch.tensor([11, 0], device=CUDA)])
            assert batch["pixels"].is_cuda
            found[isinstance(examples.columns["pixels"], StreamedImages)] = batch["pixels"].cpu()
    assert torch.equal(found[True], found[False])


@pytest.mark.triton
def test_a_large_card_takes_the_batch_whole_and_replays_it(fine_tune):
    pieces, card = fine_tune("run", compile=True)
    assert pieces == 1 and card.compiled == [{"mode": "reduce-overhead", "dynamic": False}]


def test_a_small_card_takes_pieces_where_the_whole_batch_does_not_fit(fine_tune):
    with pytest.raises(torch.OutOfMemoryError):
        fine_tune("whole", SMALL, accumulate=1)
    assert fine_tune("pieces", SMALL)[0] > 1


@pytest.mark.slow
def test_gradient_checkpointing_needs_fewer_pieces(fine_tune, tmp_path):
    vit.save(small_vit(image_size=64, depth=6, dropout=0.1), tmp_path / "model")
    pieces, _ = fine_tune("checkpointed", 2 * SMALL, epochs=1, gradient_checkpointing=True)
    assert pieces < fine_tune("plain", 2 * SMALL, epochs=1)[0]


def test_a_batch_that_the_loss_needs_whole_is_not_cut_to_fit(fine_tune, monkeypatch):
    monkeypatch.setattr("vit.training.memory.USABLE_SHARE", 0)  # Not even one image seems to fit.
    monkeypatch.setattr("vit.tasks.classify.objective.Classification.together", None)
    assert fine_tune("run", epochs=1)[0] == 1


def test_a_resumed_run_keeps_its_pieces_whatever_is_free_now(fine_tune, tmp_path):
    pieces, _ = fine_tune("whole", SMALL)
    fine_tune("halves", SMALL, watcher=StopAfter(epochs=1))
    assert fine_tune("halves", resume=True)[0] == pieces
    weights = [vit.load(tmp_path / name).state_dict() for name in ("whole", "halves")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_a_run_can_move_to_a_smaller_card(fine_tune, tmp_path):
    assert fine_tune("run", watcher=StopAfter(epochs=1))[0] == 1
    assert fine_tune("run", SMALL, resume=True, accumulate=8)[0] == 8
    assert len(json.loads((tmp_path / "run/metrics.json").read_text())["history"]) == 2
