"""Clouds that are full of ties."""

import torch
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays


def lattice_clouds(points):
    """One cloud, (1, points, 3), with only a few values on each axis: equal distances and repeats abound."""
    values = st.sampled_from([-1.0, -0.5, 0.0, 0.5, 1.0])
    return arrays("float32", (1, points, 3), elements=values, fill=st.nothing()).map(torch.tensor)
