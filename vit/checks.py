"""Checks for the fields of a config, so that a bad value is named where it is given."""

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
            pass
        case (int(height), int(width)) if min(height, width) > 0:
            object.__setattr__(config, name, (height, width))  # JSON gives it back as a list
        case _:
            raise ValueError(f"{name} must be one side or (height, width), above 0, not {value!r}")


def check_counts(config: object, length: int, *names: str) -> None:
    for name in names:
        value = getattr(config, name)
        is_list = isinstance(value, tuple | list) and len(value) == length
        if not is_list or not all(isinstance(count, int) and count > 0 for count in value):
            raise ValueError(f"{name} must be {length} whole numbers above 0, not {value!r}")
        object.__setattr__(config, name, tuple(value))


def as_pair(size: int | tuple[int, int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size
