"""Pictures of clouds in the unit sphere, for the lesson on point clouds."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import ListedColormap
from torch import Tensor

from vit.course.plots import panels
from vit.tasks.points.plots import draw_cloud

GREY = ListedColormap(["#c9ced6"])
PINK = ListedColormap(["#ad3573"])  # of the centres in the lesson's diagrams


def clouds(named: Mapping[str, Tensor], weights: Tensor | None = None) -> None:
    """Each cloud is (points, 3). Its colours show its height, or its row of `weights`: (clouds, points)."""
    values = [cloud[:, 2] for cloud in named.values()] if weights is None else list(weights)
    least = min(row.min().item() for row in values)
    most = max(row.max().item() for row in values)
    figure, places = panels(list(named), 4, 2.6, 2.6, margin=1)
    for axes, cloud, row in zip(places, named.values(), values, strict=True):
        dots = _draw(axes, cloud, row, cmap="viridis", vmin=least, vmax=most)
    figure.colorbar(dots, ax=places, shrink=0.8, label="height, z" if weights is None else "attention weight")
    plt.show()


def marked(cloud: Tensor, subsets: Mapping[str, Tensor]) -> None:
    """The cloud in grey, once for each subset of its points, which is pink."""
    _, places = panels(list(subsets), 4, 3, 3)
    for axes, subset in zip(places, subsets.values()):
        _draw(axes, cloud, cloud[:, 2], cmap=GREY)
        _draw(axes, subset, subset[:, 2], cmap=PINK).set_sizes([20])
    plt.show()


def _draw(axes: Axes, cloud: Tensor, values: Tensor, **style: object) -> PathCollection:
    axes.set_axis_off()
    return draw_cloud(axes, cloud.cpu().numpy(), values.detach().cpu().numpy(), "from a corner", **style)
