"""Lesson 30: point clouds. One cloud is (points, 3), and a batch of them is (batch, points, 3).

Replace each `raise NotImplementedError`, then run: vit check 30
"""

import torch


def chamfer_distance(first, second):
    """How unlike two clouds are, whatever their order: (n, 3) and (m, 3) → one number.

    Take each point's squared distance to the nearest point of the other cloud. Average these over the first
    cloud, and over the second, and add the two means. Point-MAE learns to rebuild hidden groups by this loss.
    """
    raise NotImplementedError


def vector_mix(scores, values):
    """The last step of vector attention. Both are (points, neighbours, channels), and it gives (points, channels).

    Turn the scores into weights, and mix each point's neighbours by them.
    """
    raise NotImplementedError


def normalise_bug(clouds):
    """A bug hunt. This should centre each cloud of a batch and scale it into the unit sphere.

    Every result does fit in the sphere, but a model that is trained on them cannot tell a tall table from a
    low one. Mend it.
    """
    centred = clouds - clouds.mean(dim=1, keepdim=True)
    boxed = centred / centred.abs().amax(dim=1, keepdim=True)
    radii = torch.linalg.vector_norm(boxed, dim=2, keepdim=True)
    return boxed / radii.amax(dim=1, keepdim=True)


def spread_out_bug(cloud, count):
    """A bug hunt. This should give the numbers of the `count` points that farthest-point sampling takes.

    Its first two are right, but later ones crowd at the rim, and leave the middle bare. Mend it.
    """
    distances = torch.cdist(cloud, cloud)  # from every point to every other
    taken = [(cloud - cloud.mean(dim=0)).norm(dim=1).argmax().item()]
    while len(taken) < count:
        remoteness = distances[taken].mean(dim=0)
        remoteness[taken] = -1  # No point is taken twice.
        taken.append(remoteness.argmax().item())
    return torch.tensor(taken)
