"""The checks of tutorials/exercises/27_segmentation.py."""

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, tensor

from vit.course.checks.cases import counting
from vit.course.exercise import Exercise
from vit.model.patches import to_image
from vit.tasks.segment import metrics
from vit.tasks.segment.legend import IGNORE


def _masks(*shape: int) -> Tensor:
    """Random masks of the classes 0 to 2, with some pixels ignored."""
    return tensor([0, 0, 1, 2, IGNORE])[torch.randint(5, shape)]


def _counts(truth: Tensor, predicted: Tensor, classes: int) -> Tensor:
    return metrics.overlaps(truth, predicted, classes).sum(dim=0)


def _soft_dice(p: Tensor, y: Tensor, counted: Tensor, added: int = 1) -> Tensor:
    return (2 * p[y & counted].sum() + added) / (p[counted].sum() + y.sum() + added)


def _shifted(image: Tensor, mask: Tensor, pixels: int, fill: int = IGNORE) -> tuple[Tensor, Tensor]:
    return F.pad(image, (pixels, -pixels)), F.pad(mask, (pixels, -pixels), value=fill)


def _resized(mask: Tensor, height: int, width: int, mode: str = "nearest-exact") -> Tensor:
    return F.interpolate(mask[None, None].float(), (height, width), mode=mode)[0, 0].round().long()


def _blended(mask: Tensor, height: int, width: int) -> Tensor:
    return tensor(np.array(Image.fromarray(mask.byte().numpy()).resize((width, height)))).long()


EXERCISES = [
    Exercise(
        "27_segmentation", "to_feature_map",
        lambda: [(counting(1, 7, 2), 2, 3), (counting(1, 9, 1), 2, 3), (torch.randn(2, 17, 5), 4, 3)],
        lambda tokens, rows, columns: to_image(tokens[:, -rows * columns :], (rows, columns)),
        {
            "The patch tokens come last.":
                lambda tokens, rows, columns: to_image(tokens[:, : rows * columns], (rows, columns)),
            "Registers may follow the class token, so count the patch tokens from the end.":
                lambda tokens, rows, columns: tokens[:, 1:].mT.unflatten(2, (rows, -1)),
            "The tokens run row by row, and this fills the grid column by column.":
                lambda tokens, rows, columns: to_image(tokens[:, -rows * columns :], (columns, rows)).mT,
            "A reshape alone mixes the tokens with the channels. Move the axis of dim, too.":
                lambda tokens, rows, columns: tokens[:, -rows * columns :].reshape(len(tokens), -1, rows, columns),
        },
    ),
    Exercise(
        "27_segmentation", "mean_iou",
        lambda: [
            (tensor([[[0, 0, 1, 1, 1, IGNORE]]]), tensor([[[0, 1, 1, 1, 0, 1]]]), 2),
            (tensor([[[0, 0, 1, 1]]]), tensor([[[0, 2, 1, 1]]]), 4),
            (_masks(3, 4, 5), torch.randint(3, (3, 4, 5)), 3),
            (_masks(2, 5, 4), torch.randint(4, (2, 5, 4)), 6),
        ],
        lambda *given: metrics.iou(_counts(*given)).nanmean(),
        {
            "This is Dice. The union counts the shared pixels once.":
                lambda *given: metrics.dice(_counts(*given)).nanmean(),
            "Count all the images' pixels together, and divide only then.":
                lambda *given: metrics.miou_of_each(metrics.overlaps(*given)).mean(),
            "A class that is in neither mask should not count as 0.":
                lambda *given: metrics.iou(_counts(*given)).nan_to_num().mean(),
            "A class that is only in the prediction has an IoU of 0, which counts.":
                lambda truth, *rest: metrics.iou(_counts(truth, *rest))[truth[truth != IGNORE].unique()].mean(),
        },
        if_not_finite="A class that is in neither mask has an IoU of 0 / 0: leave it out of the mean.",
    ),
    Exercise(
        "27_segmentation", "soft_dice",
        lambda: [
            (tensor([[0.8, 0.4, 0.2, 0.9]]), tensor([[1, 1, 0, IGNORE]])),
            (torch.rand(5, 6), _masks(5, 6)),
            (torch.zeros(2, 2), torch.zeros(2, 2).long()),
        ],
        lambda p, mask: _soft_dice(p, mask == 1, mask != IGNORE),
        {
            "The ignored pixels' probabilities are still in the sum.":
                lambda p, mask: _soft_dice(p, mask == 1, mask >= 0),
            "This is the loss. Return the Dice itself.":
                lambda p, mask: 1 - _soft_dice(p, mask == 1, mask != IGNORE),
            "Add 1 above the line and 1 below it.":
                lambda p, mask: _soft_dice(p, mask == 1, mask != IGNORE, added=0),
            "y is 1 only where the mask is 1, and not for another class or the ignore value.":
                lambda p, mask: _soft_dice(p, mask > 0, mask != IGNORE),
        },
    ),
    Exercise(
        "27_segmentation", "shift_both",
        lambda: [
            (1 + counting(1, 2, 3), tensor([[0, 1, 2], [1, 1, 0]]), 1),
            (torch.randn(3, 4, 6), _masks(4, 6), 4),
            (torch.randn(3, 2, 3), _masks(2, 3), 0),
        ],
        _shifted,
        {
            "Nobody has seen the new pixels, so they are not known to be background.":
                lambda image, mask, pixels: _shifted(image, mask, pixels, fill=0),
            "What leaves on the right has come back in on the left. Fill those columns.":
                lambda image, mask, pixels: (image.roll(pixels, dims=-1), mask.roll(pixels, dims=-1)),
        },
        names=("image", "mask"),
    ),
    Exercise(
        "27_segmentation", "resize_mask_bug",
        # With odd sides, no new pixel's centre lies exactly between two old ones.
        lambda: [(tensor([[0, 2, 0]]), 1, 8), (_masks(5, 7), 12, 9), (_masks(9, 11), 4, 5)],
        _resized,
        {
            'The mask has moved against its image. PyTorch\'s "nearest" does that, and "nearest-exact" does not.':
                lambda mask, height, width: _resized(mask, height, width, "nearest"),
        },
        shipped=_blended,
    ),
]  # fmt: skip
