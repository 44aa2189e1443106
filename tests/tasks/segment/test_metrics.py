import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, confusion_matrix, f1_score, jaccard_score

from tests.tasks.segment.painters import brightest_channel, painted, split_of
from vit.tasks.segment import metrics
from vit.tasks.segment.legend import IGNORE
from vit.tasks.segment.metrics import confusion, overlaps, score
from vit.tasks.segment.scoring import measure_split, scored_columns


def scores_of(truth, predicted, classes):
    counts = overlaps(torch.tensor(truth).byte(), torch.tensor(predicted).byte(), classes)
    return score(counts, [str(index) for index in range(classes)])


@pytest.mark.filterwarnings("ignore:A single label")
@settings(max_examples=15, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([2, 3, 20, 255]), st.integers(1, 3))
def test_scores_are_scikit_learns(seed, classes, images):
    chance = np.random.default_rng(seed)
    truth, predicted = chance.integers(0, classes, (2, images, 9, 7))
    predicted = np.where(chance.random(truth.shape) < 0.5, truth, predicted)
    truth[chance.random(truth.shape) < 0.2] = IGNORE
    pair = truth[truth != IGNORE], predicted[truth != IGNORE]

    matrix = confusion(torch.tensor(truth).byte(), torch.tensor(predicted).byte(), classes)
    assert matrix.tolist() == confusion_matrix(*pair, labels=range(classes)).tolist()
    found = scores_of(truth, predicted, classes)
    assert found["miou"] == pytest.approx(jaccard_score(*pair, average="macro"))
    assert found["accuracy"] == pytest.approx(accuracy_score(*pair))
    present = [found["classes"][str(index)] for index in np.union1d(*pair)]
    assert [each["iou"] for each in present] == pytest.approx(jaccard_score(*pair, average=None))
    assert [each["dice"] for each in present] == pytest.approx(f1_score(*pair, average=None))
    assert [each["pixels"] for each in found["classes"].values()] == matrix.sum(dim=1).tolist()

    pairs = [(true[true != IGNORE], said[true != IGNORE]) for true, said in zip(truth, predicted)]
    each = [f1_score(*pair, labels=np.setdiff1d(pair, [0]), average="macro") for pair in pairs]
    assert found["dice"] == pytest.approx(np.mean(each))


def test_dice_rewards_an_empty_image_only_for_an_empty_prediction():
    assert scores_of([[0, 0]], [[0, 0]], 2)["dice"] == 1
    assert scores_of([[0, 0]], [[0, 1]], 2)["dice"] == 0
    assert scores_of([[0, 1, 1]], [[0, 1, 0]], 9)["dice"] == pytest.approx(2 / 3)


def test_what_is_ignored_or_absent_has_no_score():
    found = scores_of([[IGNORE, IGNORE], [0, 1]], [[1, 2], [0, 0]], 3)
    assert (found["dice"], found["miou"], found["images"]) == (0, 0.25, 2)
    assert found["classes"]["2"] == {"iou": None, "dice": None, "pixels": 0}
    assert "NaN" not in json.dumps(scores_of([[IGNORE]], [[0]], 2))


def test_large_counts_are_exact(monkeypatch):
    many = 2**40 + 1
    found = score(torch.tensor([[[many - 1, many, many - 1], [0, 0, 1]]] * 3), ["a", "b"])
    assert found["classes"]["a"]["pixels"] == 3 * many and found["accuracy"] == (many - 1) / many

    monkeypatch.setattr(metrics, "PIXELS_AT_ONCE", 100)
    mask = torch.full((30, 31), 254, dtype=torch.uint8)
    assert confusion(mask, mask, 255)[254, 254] == 930


def test_a_split_is_scored_at_its_masks_own_size(tmp_path):
    said = [np.zeros((40, 70), int), np.ones((9, 5), int)]
    truths = [said[0].copy(), said[1]]
    truths[0][:10], truths[0][10:20] = IGNORE, 2
    model = brightest_channel()
    measured = measure_split(model, split_of(tmp_path, list(map(painted, said)), truths))
    assert measured["overlaps"].tolist() == [
        [[1400, 1400, 2100], [0, 0, 0], [0, 700, 0]],
        [[0, 0, 0], [45, 45, 45], [0, 0, 0]],
    ]
    columns = scored_columns(model, measured)
    assert (columns["miou"], columns["dice"]) == ([0.333333, 1], [0.4, 1])  # Red is no background.
    assert (columns["label_red"], columns["predicted_red"]) == ([1400, 0], [2800, 0])


@pytest.mark.parametrize("first", ["background", "0", "#000000"])
def test_dice_leaves_out_the_background_however_the_masks_spell_it(first):
    counts = torch.tensor([[[90, 90, 95], [5, 10, 5], [0, 0, 0]]])
    assert score(counts, [first, "a", "b"])["dice"] == pytest.approx(2 / 3)
