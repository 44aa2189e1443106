"""An image as the encoder sees it, as the decoder completes it, and as it is."""

import math
from typing import TYPE_CHECKING

import torch
from einops import rearrange
from PIL import Image, ImageDraw
from torch import Tensor

from vit.data.examples import Batch
from vit.model import Classifier
from vit.model.patches import patch_grid
from vit.tasks.mae.masking import fixed_noise, from_patches, put, take, to_patches, visible_and_hidden
from vit.tasks.mae.model import mean_and_spread
from vit.training.objective import Forward
from vit.training.runner import Runner

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GREY = 128
TITLES = {"masked": "what the model sees", "painted": "its reconstruction", "original": "the original"}
PASTED = "The visible patches are pasted in, and the model paints the others."
BORROWED = (
    "It predicts only their pattern: each one's brightness and contrast are borrowed from the original."
)
SMALLEST_PANEL = 224  # pixels across, so that the words fit
LINE = 18  # pixels for a line of words


def paint(model: Classifier, runner: Runner, pixels: Tensor) -> Batch:
    """From bytes (batch, channels, height, width), a batch like it on the CPU for each of `TITLES`."""
    config = model.config
    pixels = pixels.to(next(model.parameters()).device).float()
    images = model.preprocessing.normalize(pixels)
    grid = patch_grid(images, config)
    noise = fixed_noise(images, config.patch_size)
    _, hidden = visible_and_hidden(noise, config.mask_ratio)

    def reconstruct(forward: Forward) -> Batch:
        return {"predicted": forward(images, noise).float()}

    predicted = runner.run(reconstruct)["predicted"]
    patches = to_patches(images, config.patch_size)
    if config.norm_pix_loss:
        mean, spread = mean_and_spread(take(patches, hidden))
        predicted = predicted * spread + mean
    painted = from_patches(put(patches, hidden, predicted), config.patch_size, grid)
    masked = put(to_patches(pixels, config.patch_size), hidden, torch.full_like(predicted, GREY))
    panels = {
        "masked": from_patches(masked, config.patch_size, grid),
        "painted": model.preprocessing.denormalize(painted),
        "original": pixels,
    }
    return {name: panel.round().clamp(0, 255).byte().cpu() for name, panel in panels.items()}


def caption(model: Classifier) -> list[str]:
    """What in the reconstruction is not the model's own work."""
    return [PASTED, BORROWED] if model.config.norm_pix_loss else [PASTED]


def figure(model: Classifier, panels: Batch) -> "Figure":
    """Three panels, each with all of the batch's images."""
    from matplotlib.figure import Figure  # matplotlib is slow to import.

    pictures = {name: _mosaic(batch) for name, batch in panels.items()}
    width, height = pictures["original"].size
    result = Figure(figsize=(10, 3.2 * min(2, height / width) + 0.9), layout="constrained")
    for axes, (name, picture) in zip(result.subplots(1, 3), pictures.items()):
        axes.imshow(picture)
        axes.set(title=TITLES[name], xticks=[], yticks=[])
    result.supxlabel("\n".join(caption(model)), size=9)
    return result


def strip(model: Classifier, panels: Batch) -> Image.Image:
    """As `figure`, without matplotlib, which would take longer than the model over a folder of photos."""
    pictures = {name: _mosaic(batch) for name, batch in panels.items()}
    zoom = math.ceil(SMALLEST_PANEL / pictures["original"].width)
    width, height = (zoom * side for side in pictures["original"].size)
    lines = caption(model)
    result = Image.new("RGB", (3 * width, height + LINE * (1 + len(lines))), "white")
    draw = ImageDraw.Draw(result)
    for place, (name, picture) in enumerate(pictures.items()):
        draw.text((place * width + 4, 2), TITLES[name], "black", font_size=12)
        result.paste(picture.resize((width, height), Image.Resampling.NEAREST), (place * width, LINE))
    draw.text((4, LINE + height + 2), "\n".join(lines), "black", font_size=12)
    return result


def _mosaic(batch: Tensor) -> Image.Image:
    """The images in a square, with white lines between them."""
    across = math.ceil(math.sqrt(len(batch)))
    missing = -len(batch) % across
    cells = torch.nn.functional.pad(batch, (0, 1, 0, 1, 0, 0, 0, missing), value=255)
    whole = rearrange(cells, "(rows cols) c y x -> (rows y) (cols x) c", cols=across)[:-1, :-1]
    return Image.fromarray(whole.expand(-1, -1, 3).numpy())
