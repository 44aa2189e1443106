"""Rank-k, mAP, the threshold and the pictures, from embeddings that the tests make up."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score
from torch.nn.functional import normalize

from vit.cli.scores import print_scores
from vit.data.dataset import Split
from vit.tasks.reid import plots, ranking
from vit.tasks.reid.data.sighting import NOBODY, Sighting
from vit.tasks.reid.metrics import score
from vit.tasks.reid.naming import choose_threshold
from vit.tasks.reid.ranking import BOTH, GALLERY, QUERY, Ranking, Search, columns_of


def rows(embedding, identity, camera=None, role=None, picture=None):
    count = len(identity)
    return {
        "embedding": torch.as_tensor(embedding, dtype=torch.float32),
        "identity": torch.as_tensor(identity),
        "camera": torch.as_tensor([-1] * count if camera is None else camera),
        "role": torch.as_tensor([BOTH] * count if role is None else role),
        "picture": torch.as_tensor(range(count) if picture is None else picture),
    }


def at_angles(*degrees):
    radians = torch.tensor(degrees, dtype=torch.float32).deg2rad()
    return torch.stack([radians.cos(), radians.sin()], dim=1)


def worked_example(camera=(1, 1, 2, 1, 1, 2, 2, 3, 2)):
    """The queries A1, B1 and C2, and the gallery A1, B1, A2, C2, A3, B2."""
    distances = torch.tensor([[1, 2, 3, 4, 5, 6], [5, 2, 4, 3, 6, 1], [6, 5, 4, 1, 3, 2]]) / 10
    embedding = torch.cat([normalize(1 - distances), torch.eye(6)])
    return rows(embedding, [0, 1, 2, 0, 1, 0, 2, 0, 1], camera, [QUERY] * 3 + [GALLERY] * 6)


def test_the_worked_example():
    assert score(worked_example()) == {
        "map": 0.75,
        "rank_1": 0.5,
        "rank_5": 1.0,
        "rank_10": 1.0,
        "queries": 2,
        "skipped_queries": 1,
        "gallery": 6,
        "individuals": 3,
        "cameras": 3,
    }
    assert [each.first_match() for each in Search(worked_example()).rankings()] == [2, 1]


@pytest.mark.parametrize(
    "camera", [None, [4] * 9, [0, 1, 2, 0, 1, 0, 2, 0, 1]], ids=["none", "one for all", "one for each"]
)
def test_cameras_that_would_remove_every_match_remove_none(camera):
    scores = score(worked_example(camera))
    assert scores["map"] == pytest.approx(0.9185, abs=5e-5)
    assert (scores["rank_1"], scores["queries"], scores["cameras"]) == (1, 3, 0)


def test_two_unknown_cameras_are_not_one_camera():
    scores = score(rows(at_angles(0, 5, 90, 95), [0, 0, 1, 1], camera=[-1, -1, 0, 1]))
    assert (scores["queries"], scores["cameras"]) == (4, 2)


def test_a_query_does_not_find_itself_or_its_copy():
    measured = rows(at_angles(0, 0, 90, 30), [0, 0, 0, 1], picture=[0, 0, 1, 2])
    scores = score(measured)
    assert (scores["rank_1"], scores["queries"], scores["skipped_queries"]) == (0, 3, 1)


@pytest.mark.parametrize("value", [0.5, 0.0, float("nan")])
def test_a_collapsed_embedding_scores_no_more_than_chance(value):
    scores = score(rows(torch.full((24, 4), value), [0] * 12 + [1] * 12))
    assert (scores["map"], scores["rank_10"]) == (pytest.approx(11 / 23), 0)


@pytest.mark.parametrize("role", [QUERY, GALLERY, BOTH])
def test_without_a_match_to_find_there_is_no_score(role, capsys):
    scores = score(rows(at_angles(0, 90), [0, 1], role=[role] * 2))
    assert (scores["map"], scores["rank_1"], scores["queries"]) == (None, None, 0)
    print_scores({"test": scores})
    assert ("No test query is left" if role == GALLERY else "2 of 2 test queries") in capsys.readouterr().out


@settings(max_examples=10, deadline=None)
@given(st.integers(0, 2**32 - 1), st.integers(1, 100))
def test_the_scores_are_scikit_learns_with_ties_in_any_order_and_blocks(seed, at_once):
    random = np.random.default_rng(seed)
    embedding = random.choice([-0.5, 0.5], (14, 4))  # These tie often, and exactly.
    identity, camera, role = random.integers(3, size=(3, 14))
    identity[:2], camera[:2], role[:2] = 0, (0, 1), BOTH
    expected = []
    for query in np.flatnonzero(role != GALLERY):
        is_match = identity == identity[query]
        counts = (role != QUERY) & ~(is_match & (camera == camera[query]))
        if is_match[counts].any():
            expected.append(average_precision_score(is_match[counts], embedding[counts] @ embedding[query]))

    measured = rows(embedding, identity, camera, role)
    scores = score(measured)
    assert (scores["map"], scores["queries"]) == (pytest.approx(np.mean(expected)), len(expected))
    order = random.permutation(14)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranking, "SIMILARITIES_AT_ONCE", at_once)
        assert score({name: column[order] for name, column in measured.items()}) == pytest.approx(scores)


def test_the_summary_says_what_counts(capsys):
    print_scores({"test": score(worked_example())})
    said = capsys.readouterr().out
    assert "0.7500" in said and "own camera do not count," in said and "1 of 3 test queries" in said
    print_scores({"validation": score(worked_example(None)), "test": score(worked_example())})
    assert "own camera do not count in test" in capsys.readouterr().out
    print_scores({"test": score(rows(at_angles(0, 90), [0, 0]))})
    assert "has one individual" in capsys.readouterr().out


def cosine(degrees):
    return np.cos(np.radians(degrees))


def test_the_threshold_lies_midway_between_the_known_and_the_strangers():
    measured = rows(at_angles(-10, 10, 80, 100), [0, 0, 1, 1])
    assert choose_threshold(measured) == pytest.approx((cosine(20) + cosine(80)) / 2)
    assert choose_threshold(measured, others=at_angles(-50)) == pytest.approx((cosine(20) + cosine(40)) / 2)


def test_copies_and_distractors_do_not_raise_the_threshold():
    embedding = at_angles(-10, -10, 10, 10, 80, 100, 0)
    measured = rows(embedding, [0, 0, 0, 0, 1, 1, -1], picture=[0, 0, 1, 1, 2, 3, 4])
    assert choose_threshold(measured) == pytest.approx((cosine(20) + cosine(80)) / 2)


def test_an_individual_with_one_photo_is_only_a_stranger():
    measured = rows(at_angles(-10, 10, 60), [0, 0, 1])
    assert choose_threshold(measured) == pytest.approx((cosine(20) + cosine(50)) / 2)


@pytest.mark.parametrize("seed", range(5))
def test_no_threshold_does_better_than_the_chosen_one(seed):
    torch.manual_seed(seed)
    identity = torch.arange(24) % 6
    embedding = normalize(torch.randn(6, 5)[identity] + 0.7 * torch.randn(24, 5))
    own, rival = torch.zeros(2, 24)
    for row in range(24):
        means = [embedding[(identity == who) & (torch.arange(24) != row)].mean(dim=0) for who in range(6)]
        similarities = normalize(torch.stack(means)) @ embedding[row]
        own[row] = similarities[identity[row]]
        rival[row] = similarities[torch.arange(6) != identity[row]].max()

    def right_answers(threshold):
        return ((own > rival) & (own >= threshold)).sum() + (rival < threshold).sum()

    chosen = choose_threshold(rows(embedding, identity))
    assert right_answers(chosen) >= max(map(right_answers, torch.linspace(-1, 1, 101)))


def tiny_split():
    images = np.random.default_rng(0).integers(256, size=(4, 8, 8, 3), dtype=np.uint8)
    images[3] = images[2]
    labels = np.array(["$rex$", "$rex$", NOBODY, NOBODY], dtype=object)
    sightings = [Sighting("a", "query"), Sighting("b", "gallery"), *[Sighting("", "gallery")] * 2]
    return Split(images, labels, annotations=np.array(sightings))


def test_a_split_becomes_numbers():
    columns = {name: column.tolist() for name, column in columns_of(tiny_split()).items()}
    pictures = columns.pop("picture")
    assert columns == {"identity": [0, 0, -1, -1], "camera": [0, 1, -1, -1], "role": [QUERY] + [GALLERY] * 3}
    assert pictures[2] == pictures[3] and len(set(pictures)) == 3


def test_the_pictures_say_right_and_wrong_in_words():
    split = tiny_split()
    figures = plots.figures("test", split, columns_of(split) | {"embedding": at_angles(0, 60, 10, 10)})
    assert [axes.get_xlabel() for axes in figures["matches.png"].axes] == [
        "query: AP 0.33, 1 to find\n$rex$, camera a",
        "1. ✗ WRONG, 0.98\na distractor",
        "2. ✗ WRONG, 0.98\na distractor",
        "3. ✓ right, 0.50\n$rex$, camera b",
    ]
    model, chance = (line.get_ydata()[:4] for line in figures["cmc.png"].axes[0].lines)
    assert (list(model), list(chance)) == ([0, 0, 1, 1], pytest.approx([1 / 3, 2 / 3, 1, 1]))


def test_a_wrong_photo_that_ties_is_shown_first():
    tied = Ranking(0, np.arange(3), np.array([0.5, 0.5, 0.1]), np.array([True, False, False]))
    assert (tied.best_first().tolist(), tied.first_match()) == ([1, 0, 2], 2)
