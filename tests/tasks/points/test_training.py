"""Augmentation, stored groups, recipes, and going on from an earlier run."""

from dataclasses import replace

import pytest
import torch

import vit
from tests.tasks.points.clouds import class_folders
from tests.tasks.points.test_models import POINTS, TINY, each_model, one_tiny, tiny
from vit.data.examples import Examples
from vit.tasks.points.training.augment import DICE, augment
from vit.tasks.points.training.objective import logits_and_labels, with_groups
from vit.tasks.points.training.recipes import PointsRecipe, choose_recipe
from vit.tasks.points.training.starting import new_model
from vit.training.plan import new_plan
from vit.training.request import Request

UNCHANGED = PointsRecipe(flip=False, stretch=0, shift=0)


def augmented(**changes):
    """One point, in 200 ways."""
    points = torch.tensor([0.6, 0.8, 1.0]).expand(200, 1, 3)
    return augment(points, torch.rand(200, DICE), replace(UNCHANGED, **changes))[:, 0], points[:, 0]


def test_a_flip_mirrors_only_x_in_about_half():
    changed, points = augmented(flip=True)
    assert torch.equal(changed.abs(), points) and (changed[:, 1:] > 0).all()
    assert 70 < (changed[:, 0] < 0).sum() < 130


def test_a_turn_goes_all_the_way_round_z():
    changed, points = augmented(turn=True)
    torch.testing.assert_close(changed[:, :2].norm(dim=1), torch.ones(200))
    assert torch.equal(changed[:, 2], points[:, 2]) and len(changed.sign().unique(dim=0)) == 4


def test_stretch_and_shift_fill_their_range_on_each_axis():
    for change in (torch.div(*augmented(stretch=0.2)) - 1, torch.sub(*augmented(shift=0.2))):
        assert change.abs().max() < 0.2001 and change.amin(0).max() < -0.18 < 0.18 < change.amax(0).min()


@each_model
def test_stored_groups_give_the_answer_that_prediction_gives(name):
    model, clouds = one_tiny(name), torch.randint(-2, 3, (35, POINTS, 3)) / 2
    examples = with_groups(Examples(points=clouds, label=torch.zeros(35)), model)
    assert torch.equal(logits_and_labels(model, examples.columns)["logits"], model(clouds))


def recipe_for(clouds, on_gpu=False, **asked):
    return choose_recipe(Request.of(task="points", **asked), range(clouds), on_gpu)


def test_a_larger_set_gets_fewer_epochs_down_to_a_floor():
    epochs = [recipe_for(clouds)[1].epochs for clouds in (100, 900, 4000, 100_000)]
    assert epochs == sorted(set(epochs), reverse=True) and epochs[-1] == 10
    assert recipe_for(1000, most_images=2000)[1].epochs == 2


def test_the_papers_sizes_get_a_recipe_of_their_own():
    assert recipe_for(900, model="pct_mini")[0] == "points-cpu"
    assert recipe_for(900, on_gpu=True)[0] == "points-gpu"
    assert recipe_for(900, model="pct")[0] == "points-large"


def going_on(start, classes, **settings):
    return new_model(
        new_plan(Request.of(task="points", model=start, **settings), range(9), False), classes, start
    )


def test_a_model_keeps_its_head_only_for_the_same_classes():
    start, clouds = tiny("pct"), torch.randn(2, POINTS, 3)
    assert torch.equal(going_on(start, start.labels).eval()(clouds), start(clouds))
    other = going_on(start, ["a", "b", "c"]).eval()
    assert torch.equal(other.features(clouds), start.features(clouds)) and other(clouds).eq(0).all()


def test_a_model_with_weights_changes_only_what_leaves_their_shapes_alone():
    start = tiny("point_transformer")
    assert going_on(start, ["a", "b"], points=40, neighbours=(2, 2, 2)).config.points == 40
    with pytest.raises(ValueError, match="width is not a setting that a model with weights can change"):
        going_on(start, ["a", "b"], width=16)
    with pytest.raises(ValueError, match="keeps its 3 stages"):
        going_on(start, ["a", "b"], neighbours=(4, 4))


@pytest.mark.slow
@pytest.mark.usefixtures("no_plots")
@pytest.mark.parametrize("name", ["point_vit", "pct", "point_transformer"])
def test_the_papers_models_learn_with_checkpointing(name, tmp_path):
    data = class_folders(tmp_path / "data", 10)
    settings = TINY[name] | {"points": POINTS, "dropout": 0.0, "gradient_checkpointing": True}
    report = vit.train(data, tmp_path / "run", model=name, recipe="points-cpu", epochs=20, **settings)
    assert report["validation"]["accuracy"] == 1


def test_the_default_model_is_announced_by_its_name():
    plan = new_plan(Request.of(task="points"), range(9), False)
    assert plan.describe_model() == "point_vit_mini from scratch"


@pytest.mark.usefixtures("no_plots")
@pytest.mark.parametrize(("settings", "chooses"), [({}, False), ({"keep_best": True}, True)])
def test_the_last_epoch_is_kept_unless_the_best_is_asked_for(settings, chooses, tmp_path):
    data = class_folders(tmp_path / "data", 5)
    report = vit.train(data, tmp_path / "run", epochs=2, points=POINTS, groups=4, neighbours=4, **settings)
    assert ("best_epoch" in report) == chooses
