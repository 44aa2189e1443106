import copy
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from tests.helpers import small_vit
from vit.data.examples import Examples
from vit.tasks.classify.objective import Classification
from vit.tasks.classify.recipes import ClassificationRecipe
from vit.training.accumulation import own_pieces
from vit.training.loop import Trainer, after_plateaus, schedule
from vit.training.objective import Objective
from vit.training.optimizers import Muon, make_optimizers, orthogonalize
from vit.training.recipe import Recipe
from vit.training.resume import restore_trainer, save_trainer


def images(count=24):
    pixels = torch.randint(256, (count, 3, 16, 16), dtype=torch.uint8)
    return Examples(pixels=pixels, label=torch.arange(count) % 5)


def classifier_trainer(model, examples, recipe):
    return Trainer(
        model, examples, examples, Classification(examples, 5, recipe, model.preprocessing), recipe
    )


class Regression(Objective):
    """The loop is tested with this too, since it must know nothing of classes."""

    def losses(self, forward, batch, dice):
        return (forward(batch["x"])[:, 0] - batch["y"]).square()

    def measure(self, forward, batch):
        return {"error": self.losses(forward, batch, None)}

    def score(self, measured):
        return {
            "loss": measured["error"].mean().item(),
            "close": (measured["error"] < 0.01).float().mean().item(),
        }


def test_any_objective_is_learned_and_names_its_scores():
    x = torch.randn(32, 3)
    examples = Examples(x=x, y=x @ torch.tensor([1.0, -2.0, 0.5]))
    recipe = Recipe(epochs=40, batch_size=8, accumulate=3, learning_rate=0.1, weight_decay=0)
    history = Trainer(nn.Linear(3, 1), examples, examples, Regression(), recipe).fit()
    assert list(history[-1]) == ["train_loss", "validation_loss", "validation_close", "seconds"]
    assert history[-1]["validation_close"] == 1


def test_what_the_loop_cannot_work_with_is_named():
    examples = Examples(x=torch.zeros(4, 3), y=torch.zeros(4))
    with pytest.raises(TypeError, match="is an Objective, not 10"):
        Trainer(nn.Linear(3, 1), examples, None, 10, Recipe())
    with pytest.raises(ValueError, match="need validation examples"):
        Trainer(nn.Linear(3, 1), examples, None, Regression(), Recipe(patience=1))
    with pytest.raises(ValueError, match="columns of one length"):
        examples.with_columns(z=torch.zeros(5))


def test_a_trainer_without_validation_is_saved_and_restored(tmp_path):
    examples = Examples(x=torch.randn(4, 3), y=torch.zeros(4))
    first, second = (
        Trainer(nn.Linear(3, 1), examples, None, Regression(), Recipe(epochs=1)) for _ in range(2)
    )
    first.fit()
    save_trainer(first, tmp_path / "file")
    restore_trainer(second, tmp_path / "file")
    assert second.history == first.history
    assert torch.equal(second.model.weight, first.model.weight)


def first_gradients(model, examples, recipe):
    trainer, gradients = classifier_trainer(copy.deepcopy(model), examples, recipe), []
    trainer.update = lambda step: gradients.append([x.grad.clone() for x in trainer.model.parameters()])
    trainer.train_epoch(0, lambda: None)
    return gradients[0]


def test_accumulation_gives_the_whole_batchs_gradient():
    model, examples = small_vit(mlp="depthwise"), images()
    recipe = ClassificationRecipe(batch_size=11, warp=0.1, cutmix=0.5, mixup=0.5, class_weights=True)
    whole = first_gradients(model, examples, recipe)
    for accumulate in (2, 4, 100):
        assert_close(first_gradients(model, examples, replace(recipe, accumulate=accumulate)), whole)


@pytest.mark.parametrize("together", [None, 8, 20])
def test_a_loss_that_needs_the_whole_batch_refuses_to_cut_it(together, monkeypatch):
    assert own_pieces(8, accumulate=1, together=together) == [slice(0, 8)]
    with pytest.raises(ValueError, match="accumulate must be 1"):
        own_pieces(8, accumulate=2, together=together)
    monkeypatch.setattr("vit.training.distributed.world_size", lambda: 2)
    with pytest.raises(ValueError, match="2 processes cannot share"):
        own_pieces(8, accumulate=1, together=together)


def test_a_single_pair_is_left_whole_and_runs_of_nothing_are_refused():
    assert own_pieces(3, accumulate=2, together=2) == [slice(0, 3)]
    with pytest.raises(ValueError, match="None for the whole batch"):
        own_pieces(8, accumulate=1, together=0)


def test_the_loss_is_pytorchs_with_smoothing_and_class_weights():
    model, labels = nn.Linear(4, 3), torch.tensor([0, 0, 0, 0, 1, 2])
    examples = Examples(features=torch.randn(6, 4), label=labels)
    logits = model(examples["features"])
    for changes, options in [
        ({"label_smoothing": 0.2}, {"label_smoothing": 0.2}),
        ({"label_smoothing": 0, "class_weights": True}, {"weight": torch.tensor([0.25, 1, 1])}),
    ]:
        objective = Classification(examples, 3, ClassificationRecipe(**changes))
        losses = objective.losses(model, examples.columns, None)
        assert_close(losses.mean(), F.cross_entropy(logits, labels, **options))


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_it_learns(optimizer, precision):
    examples, model, dtypes = images(10), small_vit(depth=1), set()
    model.head.register_forward_hook(
        lambda head, _, logits: dtypes.add(logits.dtype) if head.training else None
    )
    recipe = ClassificationRecipe(epochs=30, learning_rate=0.01, optimizer=optimizer, precision=precision)
    assert classifier_trainer(model, examples, recipe).fit()[-1]["validation_accuracy"] == 1
    assert dtypes == {{"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[precision]}


def test_early_stopping_keeps_the_best_epoch():
    train = Examples(x=torch.ones(8, 1), y=torch.full((8,), 100.0))
    contrary = train.with_columns(y=-train["y"])  # so every epoch is worse than the one before
    recipe = Recipe(epochs=50, patience=3, learning_rate=0.1)
    trainer = Trainer(nn.Linear(1, 1), train, contrary, Regression(), recipe)
    history = trainer.fit()
    assert len(history) == 1 + 3
    assert trainer.validate()["loss"] == history[0]["validation_loss"] < history[-1]["validation_loss"]


@given(st.integers(1, 300), st.floats(0, 0.9))
def test_the_schedule_rises_to_the_full_rate_and_then_falls(steps, warmup):
    rates = [schedule(step, steps, warmup) for step in range(steps)]
    peak = rates.index(1)
    assert (
        min(rates) > 0
        and rates[: peak + 1] == sorted(rates[: peak + 1])
        and rates[peak:] == sorted(rates[peak:])[::-1]
    )


def test_the_rate_falls_on_a_plateau():
    losses = [3, 2, 2, 2, 2, 1, 1, 1, 1]
    assert [after_plateaus(losses[:n], patience=2) for n in (4, 5, 8, 9)] == [1, 0.1, 0.1, 0.01]


def test_muon_is_pytorchs_muon_also_when_a_gradient_is_missing():
    ours = [nn.Parameter(torch.randn(shape)) for shape in [(24, 8), (8, 16), (24, 8)]]
    start, theirs = copy.deepcopy(ours), copy.deepcopy(ours)
    optimizers = Muon(ours, 0.1, 0.3), torch.optim.Muon(theirs, 0.1, 0.3, adjust_lr_fn="match_rms_adamw")
    for without_gradient in [(), (0,), (1, 2), ()]:
        for index, (a, b) in enumerate(zip(ours, theirs)):
            a.grad = None if index in without_gradient else torch.randn_like(a)
            b.grad = copy.deepcopy(a.grad)
        for optimizer in optimizers:
            optimizer.step()
    for a, b, before in zip(ours, theirs, start):  # theirs works in bf16
        assert (a - b).norm() < 0.02 * (b - before).norm()
    values = torch.linalg.svdvals(orthogonalize(torch.randn(2, 30, 10)))
    assert values.min() > 0.6 and values.max() < 1.25


def test_one_matrix_is_enough_to_train_and_none_is_refused():
    model = small_vit().requires_grad_(False)
    with pytest.raises(ValueError, match="every parameter is frozen"):
        make_optimizers(model, Recipe())
    model.blocks[0].attn.qkv.weight.requires_grad_(True)
    assert [type(optimizer) for optimizer in make_optimizers(model, Recipe())] == [Muon]


def test_every_parameter_has_one_optimiser_and_only_weights_decay():
    model = small_vit(mlp="depthwise")
    names = {parameter: name for name, parameter in model.named_parameters()}
    groups = [
        group
        for optimizer in make_optimizers(model, Recipe(head_boost=9))
        for group in optimizer.param_groups
    ]
    found = [(names[x], group) for group in groups for x in group["params"]]
    assert sorted(name for name, _ in found) == sorted(names.values())
    for name, group in found:
        assert (group["weight_decay"] > 0) == (name.endswith("weight") and "norm" not in name)
        assert (group.get("boost") == 9) == name.startswith("head.")
        assert ("momentum" in group) == name.endswith(
            ("qkv.weight", "attn.proj.weight", "fc1.weight", "fc2.weight")
        )


@pytest.mark.parametrize("name", ["muon", "sgd"])
def test_a_step_that_overflows_leaves_no_trace(name, card):
    """Scaled steps, with the first and third overflowing, against the two good ones unscaled."""
    scaled, plain = (model := small_vit().cuda()), copy.deepcopy(model)
    images = torch.randn(2, 3, 16, 16).cuda()
    for model, scaler, factors in [
        (scaled, torch.amp.GradScaler("cuda"), [torch.inf, 1, torch.nan, 1]),
        (plain, torch.amp.GradScaler("cuda", enabled=False), [1, 1]),
    ]:
        optimizer = make_optimizers(model, Recipe(optimizer=name))[-1]
        for factor in factors:
            model.zero_grad()
            scaler.scale(factor * model(images).square().mean()).backward()
            scaler.step(optimizer)
            scaler.update()
    assert_close(scaled.cpu().state_dict(), plain.cpu().state_dict())
