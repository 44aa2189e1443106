"""`vit explain`: a cloud, coloured by the attention that its points get."""

from pathlib import Path

import torch
from matplotlib.figure import Figure

from vit.files import PathLike
from vit.speed.precision import autocast, finite, precision_for, redoing_overflow, with_weights_for
from vit.tasks.one_label.ranking import rank
from vit.tasks.points.data.reading import read_cloud
from vit.tasks.points.models.base import PointClassifier
from vit.tasks.points.plots import attention_figure
from vit.text import plain, shortened


@torch.no_grad()
def explain_cloud(model: PointClassifier, file: PathLike, precision: str) -> Figure:
    cloud = read_cloud(Path(file).expanduser(), model.config.points)

    def look(dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
        cast = with_weights_for(model.eval(), dtype)
        points = torch.from_numpy(cloud)[None].to(next(cast.parameters()))
        with autocast(cast, dtype):
            return finite(cast(points).float()), finite(cast.point_attention(points).float())

    logits, weights = redoing_overflow(look, precision_for(model, precision))
    title = plain(Path(file).name)
    if model.labels:
        [[(label, probability)]] = rank(model.labels, 1, logits)
        title += f": {shortened(label)} ({probability:.0%})"
    return attention_figure(cloud, weights[0].cpu().numpy(), title)
