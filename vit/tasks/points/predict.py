"""The likeliest labels of cloud files, a batch at a time."""

from collections.abc import Iterable, Iterator
from itertools import batched

import numpy as np
import torch
from torch import Tensor

from vit.data.decoding import Item
from vit.model import Classifier
from vit.tasks.one_label.ranking import Result, rank
from vit.tasks.points.data.formats import CloudError
from vit.tasks.points.data.reading import read_clouds
from vit.tasks.points.training.objective import AT_ONCE
from vit.training.runner import Runner


def classify_clouds(
    model: Classifier, items: Iterable[Item], top_k: int, batch_size: int | None, precision: str
) -> Iterator[Result]:
    runner = Runner(model, precision)

    # The generator is a function of its own, so that a wrong precision is refused before it is iterated.
    def results() -> Iterator[Result]:
        for some in batched(items, batch_size or AT_ONCE):
            clouds = read_clouds(some, model.config.points)
            readable = [cloud for cloud in clouds if isinstance(cloud, np.ndarray)]
            rankings = iter(rank(model.labels, top_k, logits_of(runner, readable)) if readable else [])
            for item, cloud in zip(some, clouds):
                if isinstance(cloud, CloudError):
                    yield Result(str(item), [], str(cloud))
                else:
                    yield Result(str(item), next(rankings))

    return results()


def logits_of(runner: Runner, clouds: list[np.ndarray]) -> Tensor:
    points = torch.from_numpy(np.stack(clouds)).to(next(runner.model.parameters()).device)
    return runner.run(lambda forward: {"logits": forward(points).float()})["logits"]
