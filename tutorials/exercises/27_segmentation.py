"""Lesson 27: segmentation. In a mask, 255 is the ignore value.

Replace each `raise NotImplementedError`, then run: vit check 27
"""

import numpy as np
import torch
from einops import rearrange
from PIL import Image


def to_feature_map(tokens, rows, columns):
    """(batch, tokens, dim) → (batch, dim, rows, columns). The grid need not be square.

    The patch tokens come last, row by row. Before them stand the class token and any number of registers,
    which are lesson 8's extra tokens that belong to no patch.
    """
    raise NotImplementedError


def mean_iou(truth, predicted, classes):
    """The mIoU of two batches of masks, (batch, height, width), from the counts of all their pixels together.

    `classes` says how many there are. One that is in neither mask, ignored pixels aside, is left out of the mean.
    """
    raise NotImplementedError


def soft_dice(p, mask):
    """The soft Dice of class 1, with the lesson's two 1s. `p` has each pixel's probability of that class.

    `p` and `mask` are (height, width), and the result is one number. The mask may hold other classes too.
    """
    raise NotImplementedError


def shift_both(image, mask, pixels):
    """Move an image, (channels, height, width), and its mask, (height, width), `pixels` to the right.

    Return both, at their old sizes. `pixels` is 0 or more. The image's new pixels are 0. What are the mask's?
    """
    raise NotImplementedError


def resize_mask_bug(mask, height, width):
    """A bug hunt. This should resize a mask, as a data loader does after it has resized the photo.

    Models that are trained on its masks draw a thin line of a wrong class round their objects. Mend it.
    `Image` comes from the Pillow library, and `help(Image.Image.resize)` prints the manual of its `resize`.
    """
    picture = Image.fromarray(mask.byte().numpy())
    return torch.tensor(np.array(picture.resize((width, height)))).long()
