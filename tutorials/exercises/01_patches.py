"""Lesson 1: an image becomes patches.

Replace each `raise NotImplementedError`, then run: vit check 1
"""

from einops import rearrange


def count_patches(height, width, size):
    """How many size×size patches an image of height×width has."""
    raise NotImplementedError


def patchify(images, size):
    """(batch, channels, height, width) -> (batch, patches, channels·size·size).

    Patches go row by row. Inside one, the order is channel, row, column. Images need not be square.
    """
    raise NotImplementedError


def embed(patches, weight, bias):
    """What a convolution with this weight, (dim, channels, size, size), makes of the patches.

    (batch, patches, channels·size·size) -> (batch, patches, dim). Use a matrix product.
    """
    raise NotImplementedError
