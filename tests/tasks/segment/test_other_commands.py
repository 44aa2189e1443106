"""The commands that are made for classifiers either work on masks or say that they do not."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import vit
from tests.tasks.segment.painters import noise
from tests.tasks.segment.tiny import write_set
from vit.cli.scores import MOST_ROWS, print_scores
from vit.explain.costs import walk
from vit.explain.pictures import explain
from vit.tasks.segment.metrics import score
from vit.variants import named_config, skeleton


@pytest.mark.slow
@pytest.mark.parametrize("name", ["skips_mini", "unetr_mini", "medt_mini"])
def test_shapes_counts_every_weight_and_product(name):
    config = named_config(name)
    model, steps = skeleton(config).eval(), walk(config)
    vit.set_backend(model, "reference")
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        model(torch.zeros(1, 3, *config.image_shape, device="meta"))
    assert sum(step.flops for step in steps) == counter.get_total_flops()
    assert sum(step.parameters for step in steps) == sum(x.numel() for x in model.parameters())


@pytest.mark.slow
def test_explain_draws_the_backbones_features():
    model = vit.create("skips_mini").eval()
    with pytest.raises(ValueError, match="--method pca"):
        explain(model, noise(20, 20))
    assert explain(model, noise(20, 20), method="pca").axes


@pytest.mark.parametrize("command", ["crossval", "audit"])
def test_images_and_masks_are_not_taken_for_two_classes(command, run_vit, tmp_path):
    run = run_vit(command, write_set(tmp_path / "data", {"train": 3}), "--out", tmp_path / "out")
    assert run.status == 1 and "is for the task segment" in run.err


def test_of_many_classes_the_worst_that_occur_are_printed(capsys):
    counts = [[0, 0, 0], *([right, 100, 100] for right in range(30, 0, -1))]
    print_scores({"test": score(torch.tensor([counts]), [f"c{index}" for index in range(31)])})
    printed = capsys.readouterr().out
    names = [line.split()[0] for line in printed.splitlines() if line.startswith(" c")]
    assert names == [f"c{30 - index}" for index in range(MOST_ROWS)] and "lowest IoU" in printed
