import math

import pytest
import torch
from torch.testing import assert_close

import vit
from vit.tasks.classify.distillation import hard_loss, soft_loss


def test_the_two_losses_by_hand():
    student, teacher = torch.tensor([[1.0, 3]]).log(), torch.tensor([[9.0, 1]]).log()
    assert_close(hard_loss(student, teacher), torch.tensor([math.log(4)]))
    # At τ = 2 the odds are square roots: 1:√3 and 3:1.
    first = 1 / (1 + 3**0.5)
    divergence = 0.75 * math.log(0.75 / first) + 0.25 * math.log(0.25 / (1 - first))
    assert_close(soft_loss(student, teacher, 2), torch.tensor([4 * divergence / 2]))


@pytest.fixture
def liar(class_folders, tmp_path):
    """A teacher of another size that calls red blue and blue red, and knows a class more."""
    vit.train(
        class_folders(("blue", "green", "red"), root="lessons"), tmp_path / "cnn", model="cnn", epochs=10
    )
    teacher = vit.load(tmp_path / "cnn")
    teacher.labels = ["red", "green", "blue"]
    vit.save(teacher, tmp_path / "liar")
    return tmp_path / "liar"


@pytest.mark.parametrize("kind", ["hard", "soft"])
@pytest.mark.slow
def test_one_head_follows_the_labels_and_the_other_the_teacher(kind, liar, class_folders, run_vit, tmp_path):
    data = class_folders(("blue", "red"))
    options = ["--model", "deit_mini_28", "--teacher", liar, "--set", f"distillation={kind}", "--epochs", 20]
    assert run_vit("train", data, "--out", tmp_path / "run", "--set", "depth=1", *options).status == 0
    student = vit.load(tmp_path / "run")
    tokens = student.encode(student.preprocessing(vit.load_image(data / "red/0.png"))[None])
    said = [student.labels[student.head[index](tokens[:, index]).argmax()] for index in range(2)]
    assert said == ["red", "blue"]


def test_any_student_learns_from_a_teacher_who_must_know_the_classes(liar, class_folders, tmp_path):
    report = vit.train(
        class_folders(("blue", "red")), tmp_path / "run", teacher=liar, teacher_share=1, epochs=5
    )
    assert report["validation"]["accuracy"] == 0
    with pytest.raises(ValueError, match="does not know the class 'grey'"):
        vit.train(class_folders(("grey", "red"), root="other"), tmp_path / "other-run", teacher=liar)


def test_a_frozen_distilled_model_scores_as_it_is_saved(class_folders, tmp_path):
    vit.save(vit.create("deit_mini_28"), tmp_path / "deit")
    report = vit.train(data := class_folders(), tmp_path / "run", model=tmp_path / "deit", freeze=True)
    assert vit.evaluate(data, tmp_path / "run") == {"split": "validation", **report["validation"]}


def test_a_teacher_that_overflowed_gives_no_label():
    teacher = torch.tensor([[0.0, 1.0], [torch.nan, torch.nan], [torch.inf, torch.inf]])
    assert hard_loss(torch.zeros(3, 2), teacher).isnan().tolist() == [False, True, True]
