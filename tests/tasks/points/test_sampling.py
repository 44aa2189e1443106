"""Centres and neighbours, against worked values and plain loops."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.tasks.points.lattices import lattice_clouds
from vit.tasks.points.sampling import (
    canonical_order,
    centres_and_offsets,
    farthest_points,
    groups_of,
    nearest_neighbours,
    take,
)


def on_a_line(*places):
    return torch.tensor([[[place, 0.0, 0.0] for place in places]])


def test_sampling_starts_far_from_the_centroid_and_the_first_point_wins_a_tie():
    line = on_a_line(0, 1, 4, 6, 10, 2.5)  # 4 and 6 are both 4 away from the ends.
    assert take(line, farthest_points(line, 4))[0, :, 0].tolist() == [10, 0, 4, 6]


@given(lattice_clouds(points=9))
def test_each_centre_is_as_far_from_the_earlier_ones_as_any_point(cloud):
    centres = take(cloud, farthest_points(cloud, 6))[0]

    def gap(point, taken):
        return min((point - centre).square().sum() for centre in taken)

    for index in range(1, 6):
        assert gap(centres[index], centres[:index]) == max(gap(point, centres[:index]) for point in cloud[0])


@given(lattice_clouds(points=9), st.integers(1, 12))
def test_neighbours_are_the_nearest_in_order_and_no_more_than_there_are(cloud, k):
    found = nearest_neighbours(cloud[:, :2], cloud, k)[0]
    for centre, indices in zip(cloud[0], found):
        distances = (cloud[0] - centre).square().sum(dim=1)
        assert distances[indices].tolist() == sorted(distances.tolist())[:k]
        assert len(set(indices.tolist())) == min(k, 9)


@given(lattice_clouds(points=9))
def test_the_canonical_order_is_pythons_order_of_lists(cloud):
    assert take(cloud, canonical_order(cloud))[0].tolist() == sorted(cloud[0].tolist())


def test_a_group_begins_with_its_centre_even_far_from_the_origin_and_under_autocast():
    clouds = 100 + torch.rand(2, 50, 3) / 100
    with torch.autocast("cpu", torch.bfloat16):
        centres, offsets = centres_and_offsets(clouds, groups_of(clouds, 5, 4))
    assert torch.equal(centres, take(clouds, farthest_points(clouds, 5)))
    assert offsets[:, :, 0].eq(0).all() and offsets[:, :, 1:].ne(0).any(dim=-1).all()


def test_each_cloud_gives_its_own_rows_even_by_short_indices():
    values = torch.randn(3, 20_000, 2)
    indices = torch.randint(20_000, (3, 4, 5))
    expected = torch.stack([rows[own] for rows, own in zip(values, indices)])
    assert torch.equal(take(values, indices.short()), expected)
