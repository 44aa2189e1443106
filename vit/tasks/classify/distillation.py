"""Learning from a teacher as well as from the labels, as DeiT does (Touvron et al., 2021)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit.data.examples import Batch, Examples
from vit.model import Classifier
from vit.speed.precision import autocast, precision_for
from vit.tasks.classify.objective import Classification, compute_logits
from vit.tasks.classify.recipes import ClassificationRecipe
from vit.training.objective import Forward
from vit.variants.deit import DeiT, TwoHeads
from vit.variants.pit import PiT


def hard_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """The teacher's first choice is a second label. One loss for each image."""
    losses = F.cross_entropy(student, teacher.argmax(dim=1), reduction="none")
    # A teacher that overflowed has no first choice, though argmax names one. NaN stops the run.
    return torch.where(teacher.isfinite().all(dim=1), losses, torch.nan)


def soft_loss(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """τ²·KL(teacher ‖ student) at temperature τ. As in DeiT's code, it is divided by the number of classes."""
    student = (student / temperature).log_softmax(dim=1)
    teacher = (teacher / temperature).log_softmax(dim=1)
    return temperature**2 * F.kl_div(student, teacher, reduction="none", log_target=True).mean(dim=1)


class TwoAnswers(nn.Module):
    """A student's logits for the labels and for the teacher: (batch, 2, classes).

    A student with a distillation token has a head for each. Any other gives both its one answer.
    """

    def __init__(self, student: Classifier) -> None:
        super().__init__()
        self.student = student

    def forward(self, images: Tensor) -> Tensor:
        student = self.student
        # CrossViT has two heads as well, but they are equals.
        if isinstance(student, DeiT | PiT) and isinstance(student.head, TwoHeads):
            return student.head.each(student.head_input(images))
        logits = student(images).float()
        return torch.stack([logits, logits], dim=1)


class Distillation(Classification):
    """The loss is part cross-entropy with the labels, and part agreement with the teacher."""

    def __init__(
        self, train: Examples, student: Classifier, teacher: Classifier, recipe: ClassificationRecipe
    ) -> None:
        if teacher.task != student.task:
            raise ValueError(
                f"the teacher is a model of the task {teacher.task}, and only a classifier can teach"
            )
        if unknown := [name for name in student.labels if name not in teacher.labels]:
            raise ValueError(
                f"the teacher does not know the class {unknown[0]!r}: train it on this data first"
            )
        super().__init__(train, len(student.labels), recipe, student.preprocessing)
        self.teacher = teacher.to(train.device, torch.float32).eval()
        self.dtype = precision_for(self.teacher, recipe.precision)
        # Where the student's classes are among the teacher's. A list would be copied to the GPU in every step.
        places = [teacher.labels.index(name) for name in student.labels]
        self.places = torch.tensor(places, device=train.device)

    def training_module(self, model: Any) -> nn.Module:
        return TwoAnswers(model)

    def losses(self, forward: Forward, batch: Batch, dice: Tensor) -> Tensor:
        batch, targets = self.augmented(batch, dice)
        for_labels, for_teacher = compute_logits(forward, batch, self.preprocessing).unbind(dim=1)
        answers = self.ask_teacher(batch["pixels"])
        if self.recipe.distillation == "hard":
            agreement = hard_loss(for_teacher, answers)
        else:
            agreement = soft_loss(for_teacher, answers, self.recipe.temperature)
        share = float(self.recipe.teacher_share)
        losses = torch.lerp(self.cross_entropy(for_labels, targets), agreement, share)
        return self.weighted(losses, targets)

    @torch.no_grad()
    def ask_teacher(self, pixels: Tensor) -> Tensor:
        """It sees the student's augmented images, in its own size, colours and scale."""
        wanted = self.teacher.preprocessing
        if pixels.shape[2:] != wanted.size:
            pixels = F.interpolate(pixels, wanted.size, mode="bilinear", antialias=True)
        if pixels.shape[1] == 3 and len(wanted.mean) == 1:
            red, green, blue = pixels.split(1, dim=1)
            pixels = 0.299 * red + 0.587 * green + 0.114 * blue
        with autocast(self.teacher, self.dtype):
            return self.teacher(wanted.normalize(pixels))[:, self.places].float()
