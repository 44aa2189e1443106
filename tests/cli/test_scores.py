import torch

from vit.cli.scores import MOST_ROWS, print_scores
from vit.tasks.one_label.metrics import score


def printed(capsys, **by_split):
    print_scores(by_split)
    return capsys.readouterr().out


def test_a_class_that_is_never_predicted_is_named_with_the_cure(capsys):
    scores = score(torch.eye(3)[[0, 0, 0, 1]], torch.tensor([0, 0, 2, 1]), ["nevus", "[b]\x1b", "melanoma"])
    text = printed(capsys, validation=scores)
    assert "Never predicted: melanoma." in text and "class_weights=true" in text
    assert ["nevus", "0.6667", "1.0000", "0.8000", "2", "3"] in [line.split() for line in text.splitlines()]
    assert r"[b]\x1b" in text


def test_of_a_thousand_classes_the_worst_are_shown(capsys):
    each = {f"class-{n}": {"f1": 0.5 if n == 777 else 1.0, "images": 2, "predicted": 2} for n in range(1000)}
    text = printed(capsys, test={"accuracy": 0.9, "classes": each})
    assert "class-777" in text and text.count("class-") == MOST_ROWS and "of 1,000" in text
    assert "Never" not in text


def test_measurements_and_scores_that_only_one_split_has_are_printed(capsys):
    text = printed(capsys, validation={"mae": 1234.5, "r2": None}, test={"mae": 2e-5, "r2": -3.0, "extra": 7})
    rows = [line.split() for line in text.splitlines()[2:-1]]
    assert rows == [["mae", "1,234.5000", "2.00e-05"], ["r2", "undefined", "-3.0000"], ["extra", "7"]]
    assert text.splitlines()[-1].startswith("Always answering the mean")


def test_class_weights_are_not_advised_for_classes_of_one_size(capsys):
    text = printed(capsys, test=score(torch.eye(2)[[0, 0, 0, 0]], torch.tensor([0, 0, 1, 1]), ["a", "b"]))
    assert "Never predicted: b." in text and "class_weights" not in text


def test_an_accuracy_that_one_answer_would_reach_is_pointed_out(capsys):
    labels = torch.tensor([0] * 9 + [1])
    no_gain = score(torch.eye(2)[[0] * 8 + [1, 1]], labels, ["nevus", "melanoma"])
    assert "Always answering nevus" in printed(capsys, test=no_gain)
    assert "Always" not in printed(capsys, test=score(torch.eye(2)[labels], labels, ["nevus", "melanoma"]))
