"""Checks for the fields of a config and the input of a layer, so that a bad value is named where it is given."""

from collections.abc import Collection


def check_at_least(least: int, config: object, *names: str) -> None:
    for name in names:
        value = getattr(config, name)
        if not isinstance(value, int) or value < least:
            raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")


def check_fraction(config: object, *names: str) -> None:
    for name in names:
        value = getattr(config, name)
        if not isinstance(value, int | float) or not 0 <= value < 1:
            raise ValueError(f"{name} must be at least 0 and below 1, not {value!r}")


def check_number(config: object, *names: str) -> None:
    for name in names:
        value = getattr(config, name)
        if not isinstance(value, int | float) or not 0 <= value < float("inf"):
            raise ValueError(f"{name} must be a number, 0 or more, not {value!r}")


def check_choice(config: object, **choices: Collection[object]) -> None:
    for name, allowed in choices.items():
        value = getattr(config, name)
        if value not in allowed:
            raise ValueError(f"unknown {name} {value!r}: choose from {', '.join(map(str, allowed))}")


def check_size(config: object, name: str) -> None:
    match value := getattr(config, name):
        case int(side) if side > 0:
            return
        case (int(height), int(width)) if min(height, width) > 0:
            return
        case _:
            raise ValueError(f"{name} must be one side or (height, width), above 0, not {value!r}")


def check_counts(config: object, length: int, *names: str) -> None:
    for name in names:
        value = getattr(config, name)
        is_list = isinstance(value, tuple | list) and len(value) == length
        if not is_list or not all(isinstance(count, int) and count > 0 for count in value):
            raise ValueError(f"{name} must be {length} whole numbers above 0, not {value!r}")


def check_heads(dim: int, heads: int) -> None:
    if dim % heads:
        raise ValueError(f"dim {dim} does not split evenly into {heads} heads")


def check_whole_patches(size: int | tuple[int, int], patch_size: int) -> None:
    if any(side % patch_size for side in as_pair(size)):
        raise ValueError(f"image_size {size} is not a multiple of patch_size {patch_size}")


def check_images(shape: tuple[int, ...], channels: int, patch_size: int = 1) -> None:
    if len(shape) != 4 or shape[1] != channels:
        raise ValueError(f"images must be (batch, {channels}, height, width), not {tuple(shape)}")
    height, width = shape[2:]
    if height % patch_size or width % patch_size or not (height and width):
        raise ValueError(f"images of {height}×{width} are not a multiple of the patch size, {patch_size}")


def checked_grid(layer: object, grid: tuple[int, int] | None, tokens: int) -> tuple[int, int]:
    """The grid, for a layer that needs to know where each patch lies."""
    name = type(layer).__name__
    if grid is None:
        raise ValueError(f"{name} needs the grid on which the patches lie, and was given none")
    if not 0 < grid[0] * grid[1] <= tokens:
        raise ValueError(
            f"{name} needs every patch of its {grid[0]}×{grid[1]} grid, and was given {tokens} tokens"
        )
    return grid


def refuse_mask(layer: object, mask: object, reason: str) -> None:
    if mask is not None:
        raise ValueError(f"{type(layer).__name__} takes no mask: {reason}")


def as_pair(size: int | tuple[int, int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size
