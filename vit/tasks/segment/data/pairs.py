"""Which mask belongs to which image."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from vit.tasks.segment.data.roles import bare_stem, folder_roles, has_mask_affix, stem_of, without_role


class Pair(NamedTuple):
    image: Path
    mask: Path


class Pairing(NamedTuple):
    pairs: list[Pair]
    lone_images: list[Path]
    lone_masks: list[Path]
    doubts: list[str]  # where a file has several possible partners


def pair_files(root: Path, files: Sequence[Path]) -> Pairing:
    folders = {folder: folder.relative_to(root) for folder in {file.parent for file in files}}
    places = {folder: tuple(filter(None, map(without_role, path.parts))) for folder, path in folders.items()}
    roles = folder_roles(folders.values())
    images, masks = _images_and_masks(files, {folder: roles[path] for folder, path in folders.items()})

    pairs, doubts = [], []
    taken: set[Path] = set()
    # The closest likeness of names comes first, so that a looser one cannot steal a partner.
    likenesses: list[Callable[[Path, bool], str]] = [lambda path, is_mask: stem_of(path), bare_stem]
    for is_exact in (True, False):
        for name_of in likenesses:
            named: dict[object, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
            for is_mask, side in ((False, images), (True, masks)):
                for path in side:
                    if path not in taken:
                        named[name_of(path, is_mask), is_exact and places[path.parent]][is_mask].append(path)
            for alike_images, alike_masks in named.values():
                if not alike_images or not alike_masks:
                    continue
                if len(alike_images) == len(alike_masks) == 1:
                    if not _is_within(places[alike_images[0].parent], places[alike_masks[0].parent]):
                        continue
                    pairs.append(Pair(*alike_images, *alike_masks))
                elif is_exact or 1 in (len(alike_images), len(alike_masks)):
                    doubts.append(_doubt(alike_images, alike_masks))
                else:
                    continue
                taken.update(alike_images, alike_masks)
    return Pairing(sorted(pairs), _without(images, taken), _without(masks, taken), doubts)


def _images_and_masks(files: Sequence[Path], roles: dict[Path, str | None]) -> tuple[list[Path], list[Path]]:
    """x_mask.png is a mask if its folder has such a file beside its image. Alone, it may be a photo of a mask."""
    marked = {file for file in files if has_mask_affix(file)}
    plain = {(file.parent, bare_stem(file, False)) for file in files if file not in marked}
    mixed = {file.parent for file in marked if (file.parent, bare_stem(file, True)) in plain}
    has_mask_folders = any(role == "mask" and folder not in mixed for folder, role in roles.items())

    def is_mask(file: Path) -> bool:
        if file.parent in mixed and not (has_mask_folders and roles[file.parent] == "image"):
            return file in marked
        return roles[file.parent] == "mask"

    return [file for file in files if not is_mask(file)], [file for file in files if is_mask(file)]


def _is_within(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """raw/x.jpg may go with masks/x.png, but scene1/images/x.jpg not with scene2/masks/x.png."""
    return set(one) <= set(other) or set(other) <= set(one)


def _doubt(images: list[Path], masks: list[Path]) -> str:
    if len(masks) > 1:
        return f"{images[0]}: both {masks[0]} and {masks[1]} could be its mask. Keep one of them"
    return f"{masks[0]}: it could be the mask of both {images[0]} and {images[1]}. Keep one of them"


def _without(paths: Iterable[Path], taken: set[Path]) -> list[Path]:
    return [path for path in paths if path not in taken]
