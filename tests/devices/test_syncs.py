"""A training step must not make Python wait for the GPU, which would then idle while the next is launched."""

import pytest
import torch

from tests.helpers import small_vit
from vit.data.examples import Examples, StreamedImages
from vit.tasks.classify.distillation import Distillation
from vit.tasks.classify.objective import Classification
from vit.tasks.classify.recipes import ClassificationRecipe
from vit.training.loop import Trainer

EVERYTHING = {"warp": 0.1, "flip": True, "light": 0.1, "cutmix": 0.5, "mixup": 0.5, "class_weights": True}
STEPS = 4
# The order and the dice are sent, and the loss is read after the first step and at the end.
SYNCS_IN_AN_EPOCH = 4


def make_trainer(streamed=False, teacher=False, **settings):
    model = small_vit(patch_size=8, depth=1, mlp="depthwise", drop_path=0.1).cuda()
    pixels = torch.randint(256, (4 * STEPS, 3, 16, 16), dtype=torch.uint8)
    labels = (torch.arange(len(pixels)) % 5).cuda()
    if streamed:
        pixels = StreamedImages(pixels.permute(0, 2, 3, 1).numpy(), model.preprocessing, labels.device)
    examples = Examples(pixels=pixels if streamed else pixels.cuda(), label=labels)
    recipe = ClassificationRecipe(batch_size=4, **settings)
    objective = Classification(examples, 5, recipe, model.preprocessing)
    if teacher:  # It sees grey images of another size.
        objective = Distillation(examples, model, small_vit(image_size=8, channels=1, depth=1), recipe)
    return Trainer(model, examples, None, objective, recipe)


@pytest.mark.parametrize(
    "settings",
    [
        EVERYTHING,
        {"optimizer": "adamw", "accumulate": 2},
        {"optimizer": "sgd"},
        {"teacher": True},
        {"teacher": True, "distillation": "soft"},
        {"streamed": True},
    ],
    ids=["muon, augmented", "adamw in pieces", "sgd", "hard teacher", "soft teacher", "streamed"],
)
def test_the_budget(settings, card):
    trainer, after_each_step = make_trainer(**settings), []
    card.syncs.clear()
    trainer.train_epoch(0, lambda: after_each_step.append(card.syncs.total()))
    assert after_each_step == after_each_step[:1] * STEPS, card.syncs
    assert card.syncs.total() == SYNCS_IN_AN_EPOCH + ("streamed" in settings), card.syncs  # its indices
