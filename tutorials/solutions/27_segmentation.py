"""Solutions to exercises/27_segmentation.py."""

import numpy as np
import torch
from einops import rearrange
from PIL import Image


def to_feature_map(tokens, rows, columns):
    patches = tokens[:, -rows * columns :]
    return rearrange(patches, "b (rows columns) dim -> b dim rows columns", rows=rows)


def mean_iou(truth, predicted, classes):
    counted = truth != 255
    pairs = classes * truth[counted] + predicted[counted]
    matrix = pairs.bincount(minlength=classes**2).view(classes, classes)
    both = matrix.diagonal()
    union = matrix.sum(dim=0) + matrix.sum(dim=1) - both
    return (both / union).nanmean()


def soft_dice(p, mask):
    p = p * (mask != 255)
    y = mask == 1
    return (2 * (p * y).sum() + 1) / (p.sum() + y.sum() + 1)


def shift_both(image, mask, pixels):
    image = image.roll(pixels, dims=-1)
    mask = mask.roll(pixels, dims=-1)
    image[:, :, :pixels] = 0
    mask[:, :pixels] = 255
    return image, mask


def resize_mask_bug(mask, height, width):
    picture = Image.fromarray(mask.byte().numpy())
    # Unless it is told otherwise, Pillow blends neighbouring pixels.
    return torch.tensor(np.array(picture.resize((width, height), Image.Resampling.NEAREST))).long()
