"""The maps, drawn."""

import math

import torch
from einops import rearrange
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor

from vit.explain.look import Look, find_sinks
from vit.text import caption

ROLLOUT = "rollout: what reaches"


def draw(method: str, look: Look, photo: Image.Image, target: int | None, layer: int) -> Figure:
    if method == "attention":
        return _heads(look, photo, layer)
    if method == "distance":
        figure = Figure(figsize=(6.5, 4), layout="constrained")
        plot_distance(figure.subplots(), look.distance())
        return figure
    if method == "positions":
        figure = Figure(figsize=(7, 6.4), layout="constrained")
        plot_positions(figure.subplots(), look.position_similarity())
        return figure

    maps = {}
    if method in ("overview", "rollout"):
        maps[f"{ROLLOUT}\n{look.reader}"] = look.rollout()
    if target is not None:
        label = caption(look.model.labels[target].split(", ")[0])
        maps[f"relevance for\n{label} ({look.probabilities()[target]:.0%})"] = look.relevance(target)
    return beside_photo(photo, maps, look.pca() if method == "overview" else None)


def beside_photo(photo: Image.Image, maps: dict[str, Tensor], colours: Tensor | None) -> Figure:
    figure, (first, *others) = _panels(1 + len(maps) + (colours is not None), 4, photo, width=3.2)
    first.imshow(photo)
    first.set_title("what the model sees")
    for axes, (title, values) in zip(others, maps.items()):
        draw_map = _overlay_without_sinks if title.startswith(ROLLOUT) else overlay
        draw_map(axes, photo, values, title)
    if colours is not None:
        others[-1].imshow(colours.numpy(), extent=(0, photo.width, photo.height, 0))
        others[-1].set_title("patch features: similar\ntokens, similar colours")
    return figure


def overlay(axes: Axes, photo: Image.Image, values: Tensor, title: str = "") -> None:
    """A map of (rows, columns) over the photo: dark at its smallest value and bright at its largest."""
    whole = (0, photo.width, photo.height, 0)
    axes.imshow(photo.convert("L"), cmap="gray", vmin=0, vmax=255, extent=whole)
    axes.imshow(values.numpy(force=True), cmap="inferno", alpha=0.7, extent=whole, interpolation="bicubic")
    axes.set(title=title, xticks=[], yticks=[])


def _overlay_without_sinks(axes: Axes, photo: Image.Image, values: Tensor, title: str) -> None:
    """A sink would be one bright dot on a black map. So it gets a ring, and the other patches get the colours."""
    sinks = find_sinks(values)
    overlay(axes, photo, values.masked_fill(sinks, values[~sinks].median()), title)
    if not sinks.any():
        return
    rows, columns = values.shape
    y, x = (sinks.nonzero().cpu().numpy() + 0.5).T
    axes.scatter(x * photo.width / columns, y * photo.height / rows, s=150, c="none", edgecolors="cyan")
    share = values[sinks].sum() / values.sum()
    axes.set_xlabel(
        f"Ringed and left out, with {share:.0%} of the total:\nlikely an attention sink, not an object",
        size=8,
    )


def plot_distance(axes: Axes, distance: Tensor) -> None:
    layers = torch.arange(len(distance))
    dots = axes.plot(layers, distance.cpu(), "o", color="C0", alpha=0.5)
    (line,) = axes.plot(layers, distance.mean(dim=1).cpu(), color="C1")
    axes.legend([dots[0], line], ["one head", "mean"])
    axes.set(title="how far each head looks", xlabel="layer", ylabel="mean distance in pixels", xticks=layers)
    axes.set_ylim(bottom=0)


def plot_positions(axes: Axes, similarity: Tensor) -> None:
    """A small map at each place, of how like that place's position vector every other is."""
    with_frames = colormaps["RdBu_r"].with_extremes(bad="black")
    framed = torch.nn.functional.pad(similarity.cpu(), (0, 1, 0, 1), value=torch.nan)
    picture = axes.imshow(
        rearrange(framed, "y x rows cols -> (y rows) (x cols)").numpy(), vmin=-1, vmax=1, cmap=with_frames
    )
    axes.figure.colorbar(picture, ax=axes, label="cosine similarity", shrink=0.7)
    axes.set_title("each tile: one position compared with all")
    axes.set_axis_off()


def _heads(look: Look, photo: Image.Image, layer: int) -> Figure:
    maps = look.attention()[layer]
    figure, panels = _panels(len(maps), 6, photo, width=2.2)
    figure.suptitle(f"where {look.reader} looks in layer {layer}")
    for head, axes in enumerate(panels):
        overlay(axes, photo, maps[head], f"head {head}")
    return figure


def _panels(count: int, most_columns: int, photo: Image.Image, width: float) -> tuple[Figure, list[Axes]]:
    columns = min(count, most_columns)
    rows, height = math.ceil(count / columns), width * min(2, photo.height / photo.width) + 0.8
    figure = Figure(figsize=(max(4.5, columns * width), rows * height), layout="constrained")
    return figure, [
        figure.add_subplot(rows, columns, place + 1, xticks=[], yticks=[]) for place in range(count)
    ]
