"""Made-up microscope slides with their masks, for the lesson on segmentation.

A cell is smaller than a patch, so its outline takes the pixels. The dye takes differently on every
slide, and a sick cell is only redder than its slide's healthy ones, so its class takes the whole image.
"""

from pathlib import Path

import torch
from einops import rearrange
from PIL import Image
from torch import Tensor

from vit.tasks.segment.legend import IGNORE

CLASSES = ("background", "healthy", "sick")
COLOURS = {0: (255, 255, 255), 1: (43, 99, 173), 2: (235, 125, 20), IGNORE: (170, 170, 170)}  # in pictures

SIDE = 48
PLACES = 4  # along each side. Each place holds at most one cell, so that no two overlap.
KINDS = torch.tensor([1] * 6 + [2] * 4)  # the cells of one slide
BLUE, RED = torch.tensor([-1.0, -0.6, 1.0]), torch.tensor([1.0, -0.6, -1.0])
SICKNESS = 0.25  # how much further from blue to red a sick cell is


def slides(count: int, seed: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Images of (count, 3, 48, 48) from -1 to 1, and masks of (count, 48, 48). A cell on the edge is IGNORE."""
    chance = torch.Generator().manual_seed(seed)
    images, masks = zip(*(_slide(chance) for _ in range(count)))
    return torch.stack(images).to(device), torch.stack(masks).to(device)


def _slide(chance: torch.Generator) -> tuple[Tensor, Tensor]:
    cells = _cells(chance)
    dye = (1 - SICKNESS) * torch.rand(1, generator=chance)
    colours = torch.lerp(BLUE, RED, (dye + SICKNESS * (KINDS == 2))[:, None])
    image = torch.einsum("nyx,nc->cyx", cells.float(), colours)  # on a background of 0, which is grey
    image += 0.05 * torch.randn(image.shape, generator=chance)

    is_on_edge = cells[:, [0, -1]].any(dim=(1, 2)) | cells[:, :, [0, -1]].any(dim=(1, 2))
    labels = torch.where(is_on_edge, IGNORE, KINDS)
    return image.clamp(-1, 1), (cells * labels[:, None, None]).sum(dim=0)


def _cells(chance: torch.Generator) -> Tensor:
    """Which pixels each cell covers: (cells, 48, 48). A cell is an ellipse, 4 to 7 pixels across."""
    count = len(KINDS)
    spacing = SIDE / PLACES
    places = torch.randperm(PLACES**2, generator=chance)[:count]
    centres = spacing * (torch.stack([places // PLACES, places % PLACES]) + 0.5)
    centres += 4 * torch.rand(2, count, generator=chance) - 2  # each cell within its place
    centres += 8 * torch.rand(2, 1, generator=chance) - 4  # all together, so that no pixel is always empty
    radii = 2 + 1.5 * torch.rand(2, count, generator=chance)
    down, across = ((torch.arange(SIDE) + 0.5 - centres[..., None]) / radii[..., None]) ** 2
    return down[:, :, None] + across[:, None, :] <= 1


def painted(mask: Tensor) -> Tensor:
    """A mask in its classes' colours, as a picture of (3, height, width) from -1 to 1."""
    palette = torch.full((256, 3), -1.0)  # A number that is no class is black.
    palette[list(COLOURS)] = torch.tensor(list(COLOURS.values())) / 127.5 - 1
    return rearrange(palette[mask.cpu().long()], "height width c -> c height width")


def save_slides(folder: Path, **splits: tuple[Tensor, Tensor]) -> None:
    """Each split's images and masks as `vit train` reads them: train/images/0.png beside train/masks/0.png."""
    for name, (images, masks) in splits.items():
        _save_split(folder / name, images, masks)
    (folder / "classes.txt").write_text("\n".join(CLASSES), encoding="utf-8")


def _save_split(folder: Path, images: Tensor, masks: Tensor) -> None:
    pixels = rearrange((images + 1) * 127.5, "n c height width -> n height width c").round()
    for name, pictures in {"images": pixels, "masks": masks}.items():
        (folder / name).mkdir(parents=True)
        for number, picture in enumerate(pictures.byte().cpu().numpy()):
            Image.fromarray(picture).save(folder / name / f"{number}.png")
