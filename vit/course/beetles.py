"""Made-up photos of beetles, for the lesson on re-identification.

A beetle is known by the colours of its head, its shell and its spots, and by where the spots lie. It pays visits to
cameras, each of which looks down on its own ground and takes a burst of photos. The light changes between visits.
"""

from typing import NamedTuple

import torch
from torch import Tensor

SIDE = 32
PHOTOS = 8  # of each beetle
SPOTS = 2  # on each half of the shell
ZOOM = 1.2  # pixels in one of the units in which a beetle is drawn

# Each camera's ground, from 0 to 1: grass, sand, water, clay, stone and moss.
GROUNDS = torch.tensor(
    [
        [0.45, 0.7, 0.35],
        [0.9, 0.8, 0.55],
        [0.45, 0.65, 0.85],
        [0.75, 0.45, 0.35],
        [0.7, 0.7, 0.7],
        [0.25, 0.4, 0.3],
    ]
)


class Photos(NamedTuple):
    """Beetle 0's eight photos come first, visit by visit, then beetle 1's, and so on."""

    images: Tensor  # (photos, 3, 32, 32), from -1 to 1
    identities: Tensor  # (photos,)
    cameras: Tensor  # (photos,)

    def only(self, chosen: Tensor) -> "Photos":
        return Photos(self.images[chosen], self.identities[chosen], self.cameras[chosen])


def beetles(count: int, seed: int, device: torch.device, visits: int = 2) -> Photos:
    """Eight photos of each beetle, shared among 1, 2 or 4 visits to different cameras."""
    chance = torch.Generator().manual_seed(seed)

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(*shape, generator=chance)

    identities = torch.arange(count).repeat_interleave(PHOTOS)
    colours = uniform(0, 1, count, 3, 3)[identities]  # of the head, the shell and the spots
    # How far each spot lies to the side of the beetle's middle, and behind it.
    spots = torch.stack([uniform(2, 5, count, SPOTS), uniform(-3, 8, count, SPOTS)], dim=2)[identities]

    visit = torch.arange(count * visits).repeat_interleave(PHOTOS // visits)  # of each photo
    cameras = uniform(0, 1, count, len(GROUNDS)).argsort(dim=1)[:, :visits].flatten()[visit]
    light = uniform(0.75, 1.1, count * visits, 1, 1, 1)[visit]
    # A beetle moves only a little during a visit.
    centres = uniform(14.5, 17.5, count * visits, 2)[visit] + uniform(-1, 1, len(visit), 2)
    angles = uniform(-0.3, 0.3, count * visits)[visit] + uniform(-0.1, 0.1, len(visit))

    images = light * _painted(GROUNDS[cameras], colours, spots, *_seen_from_the_beetle(centres, angles))
    images += uniform(-0.03, 0.03, *images.shape)
    return Photos((2 * images.clamp(0, 1) - 1).to(device), identities.to(device), cameras.to(device))


def _seen_from_the_beetle(centres: Tensor, angles: Tensor) -> tuple[Tensor, Tensor]:
    """How far each pixel lies to the side of the beetle's middle, and behind it. Both are (photos, 32, 32)."""
    along = torch.arange(SIDE) + 0.5
    x = along[None, None, :] - centres[:, 0, None, None]
    y = along[None, :, None] - centres[:, 1, None, None]
    cos = angles.cos()[:, None, None]
    sin = angles.sin()[:, None, None]
    return (cos * x + sin * y).abs() / ZOOM, (cos * y - sin * x) / ZOOM


def _painted(grounds: Tensor, colours: Tensor, spots: Tensor, aside: Tensor, behind: Tensor) -> Tensor:
    """(photos, 3, 32, 32), from 0 to 1. Each layer covers those before it."""
    head, shell, spot = colours.unbind(dim=1)
    black = torch.zeros_like(head)
    on_shell = torch.hypot(aside / 7, (behind - 2) / 9) < 1
    on_legs = (aside < 10) & ((behind - 2).abs() < 7) & ((behind - 1.5) % 5 < 1)
    spots_aside, spots_behind = spots[:, None, None].unbind(dim=4)
    on_spots = torch.hypot(aside[..., None] - spots_aside, behind[..., None] - spots_behind) < 2.2
    layers = [
        (on_legs, black),
        (torch.hypot(aside, behind + 8) < 4, head),
        (on_shell, shell),
        (on_shell & on_spots.any(dim=3), spot),
        (on_shell & (aside < 0.5), black),
    ]
    images = grounds[..., None, None]
    for is_covered, colour in layers:
        images = torch.where(is_covered[:, None], colour[..., None, None], images)
    return images
