"""Solutions to exercises/30_point_clouds.py."""

import torch


def chamfer_distance(first, second):
    squared = (first[:, None] - second[None]).square().sum(dim=2)  # (n, m)
    return squared.amin(dim=1).mean() + squared.amin(dim=0).mean()


def vector_mix(scores, values):
    weights = scores.softmax(dim=1)
    return (weights * values).sum(dim=1)


def normalise_bug(clouds):
    centred = clouds - clouds.mean(dim=1, keepdim=True)
    # All three axes are divided by one number. A number for each would stretch every cloud to fill a cube.
    radii = torch.linalg.vector_norm(centred, dim=2, keepdim=True)
    return centred / radii.amax(dim=1, keepdim=True)


def spread_out_bug(cloud, count):
    distances = torch.cdist(cloud, cloud)
    taken = [(cloud - cloud.mean(dim=0)).norm(dim=1).argmax().item()]
    while len(taken) < count:
        # Only the nearest centre counts. A point right beside one centre can be far from all on average.
        remoteness = distances[taken].amin(dim=0)
        taken.append(remoteness.argmax().item())
    return torch.tensor(taken)
