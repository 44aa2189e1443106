import pytest
import torch
from sklearn import metrics

from vit.tasks.one_label.metrics import score


def test_scores_are_scikit_learns():
    logits, labels = torch.randn(200, 4), torch.multinomial(torch.tensor([8.0, 4, 2, 1]), 200, True)
    predicted = logits.argmax(dim=1)
    scores = score(logits, labels, "abcd")
    expected = metrics.classification_report(labels, predicted, target_names=list("abcd"), output_dict=True)
    for index, (name, own) in enumerate(scores.pop("classes").items()):
        assert list(own.values()) == pytest.approx(
            [*expected[name].values(), int((predicted == index).sum())]
        )
    assert scores == pytest.approx(
        {
            "images": 200,
            "accuracy": metrics.accuracy_score(labels, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
            "precision": metrics.precision_score(labels, predicted, average="macro"),
            "recall": metrics.recall_score(labels, predicted, average="macro"),
            "f1": metrics.f1_score(labels, predicted, average="macro"),
            "auc": metrics.roc_auc_score(labels, logits.softmax(dim=1), multi_class="ovr"),
        }
    )


def test_scores_when_classes_are_absent():
    scores = score(torch.tensor([[1.0, 0, 0], [0, 1, 0]]), torch.tensor([0, 0]))
    assert (scores["balanced_accuracy"], scores["recall"], scores["auc"]) == (0.5, 0.25, None)


def test_a_class_that_neither_occurs_nor_is_predicted_shifts_no_name():
    each = score(torch.eye(4)[[1, 3, 3]], torch.tensor([1, 1, 3]), "abcd")["classes"]
    assert {name: own["recall"] for name, own in each.items()} == {"b": 0.5, "d": 1}
