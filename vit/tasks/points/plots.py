"""Drawing a cloud: as dots, seen from one side, with z up and the nearer dots on top."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PathCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from PIL import Image

# Where the eye is, in degrees: around the z axis from the front, and above the horizon.
VIEWS = {
    "from a corner": (35, 25),
    "from the front": (0, 0),
    "from the right": (90, 0),
    "from above": (0, 90),
}
REACH = 1.08  # from the middle of a panel to its edge, where the cloud's radius is 1


def directions(around: float, above: float) -> np.ndarray:
    """The rows point to the viewer's right, to the viewer's up, and at the viewer."""
    turn, tilt = np.radians([around, above])
    right = np.array([np.cos(turn), np.sin(turn), 0])
    towards = np.array([np.sin(turn) * np.cos(tilt), -np.cos(turn) * np.cos(tilt), np.sin(tilt)])
    return np.stack([right, np.cross(towards, right), towards])


def draw_cloud(
    axes: Axes, points: np.ndarray, values: np.ndarray, view: str, **style: object
) -> PathCollection:
    """`values` colour the points, and `style` goes to `scatter`."""
    right, up, nearness = directions(*VIEWS[view]) @ points.T
    order = nearness.argsort()
    side = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi * 72  # in points of type
    area = 0.4 * side**2 / len(points) * (1 + 0.4 * nearness[order])
    axes.set(xlim=(-REACH, REACH), ylim=(-REACH, REACH), aspect="equal", xticks=[], yticks=[])
    return axes.scatter(right[order], up[order], area, values[order], linewidths=0, **style)  # type: ignore[arg-type]


def thumbnail(points: np.ndarray) -> Image.Image:
    """From a corner. Farther points are paler."""
    figure = Figure(figsize=(2, 2), dpi=128)
    axes = figure.add_axes((0, 0, 1, 1), frameon=False)
    nearness = points @ directions(*VIEWS["from a corner"])[2]
    draw_cloud(axes, points, nearness, "from a corner", cmap=colormaps["Blues"], norm=Normalize(-1.3, 0.8))
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def attention_figure(points: np.ndarray, weights: np.ndarray, title: str) -> Figure:
    """The cloud from four sides. The scale is in multiples of the mean weight."""
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    panels = figure.subplots(1, len(VIEWS))
    relative = weights / weights.mean()
    # The scale has a least range, so that nearly even attention looks even.
    scale = Normalize(min(relative.min(), 0.9), max(relative.max(), 1.1))
    for axes, view in zip(panels, VIEWS):
        dots = draw_cloud(axes, points, relative, view, cmap="viridis", norm=scale)
        axes.set_title(view, size=10)
        axes.spines[:].set_color("0.8")
        _draw_axes(axes, view)
    figure.colorbar(dots, ax=panels, label="attention (1 is the mean)", shrink=0.8, pad=0.01)
    figure.suptitle(title, parse_math=False)
    return figure


def _draw_axes(axes: Axes, view: str) -> None:
    """Small arrows in a corner for the file's x, y and z, since files disagree about which is up."""
    origin = np.array([-0.95, -0.92])
    for name, along in zip("xyz", directions(*VIEWS[view])[:2].T):
        if np.linalg.norm(along) > 0.1:  # Otherwise it points at the viewer.
            axes.plot(*np.stack([origin, origin + 0.16 * along]).T, color="0.45", linewidth=0.8)
            x, y = origin + 0.23 * along
            axes.text(x, y, name, color="0.45", size=8, ha="center", va="center")
