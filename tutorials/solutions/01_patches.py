"""Solutions to exercises/01_patches.py."""

from einops import rearrange


def count_patches(height, width, size):
    return (height // size) * (width // size)


def patchify(images, size):
    return rearrange(images, "b c (rows y) (cols x) -> b (rows cols) (c y x)", y=size, x=size)


def embed(patches, weight, bias):
    return patches @ weight.flatten(1).T + bias
