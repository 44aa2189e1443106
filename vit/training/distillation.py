"""Learning from a teacher as well as from the labels, as DeiT does (Touvron et al., 2021)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from vit.model import Classifier
from vit.training.loop import Trainer
from vit.variants.deit import TwoHeads


def hard_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """The teacher's first choice is a second label. One loss for each image."""
    losses = F.cross_entropy(student, teacher.argmax(dim=1), reduction="none")
    # A teacher that overflowed has no first choice, though argmax names one. NaN stops the run.
    return torch.where(teacher.isfinite().all(dim=1), losses, torch.nan)


def soft_loss(student: Tensor, teacher: Tensor, temperature: float) -> Tensor:
    """τ²·KL(teacher ‖ student) at temperature τ. As in DeiT's code, it is divided by the number of classes."""
    student, teacher = ((logits / temperature).log_softmax(dim=1) for logits in (student, teacher))
    return temperature**2 * F.kl_div(student, teacher, reduction="none", log_target=True).mean(dim=1)


def check_teacher(teacher: Classifier, classes: list[str]) -> None:
    if unknown := [name for name in classes if name not in teacher.labels]:
        raise ValueError(f"the teacher does not know the class {unknown[0]!r}: train it on this data first")


class DistillingTrainer(Trainer):
    """A student with a distillation token gives each loss its own head. Any other gives both its one head."""

    def __init__(self, teacher: Classifier, student: Classifier, *arguments: Any) -> None:
        check_teacher(teacher, student.labels)
        super().__init__(student, *arguments)
        self.teacher, self.student = teacher.to(self.device, torch.float32).eval(), student
        columns = [teacher.labels.index(name) for name in student.labels]
        self.columns = torch.tensor(columns, device=self.device)  # A list would be copied over in every step.

    def train_epoch(self, *arguments: Any) -> float:
        head = self.student.head
        if isinstance(head, TwoHeads):  # CrossViT has two as well, but they are equals.
            head.apart = hasattr(self.student, "cls_token")
        try:
            return super().train_epoch(*arguments)
        finally:
            if isinstance(head, TwoHeads):
                head.apart = False

    def losses(self, logits: Tensor, targets: Tensor, pixels: Tensor) -> Tensor:
        for_labels, for_teacher = logits.unbind(dim=1) if logits.ndim == 3 else (logits, logits)
        answers, recipe = self.ask_teacher(pixels), self.recipe
        if recipe.distillation == "hard":
            agreement = hard_loss(for_teacher, answers)
        else:
            agreement = soft_loss(for_teacher, answers, recipe.temperature)
        return torch.lerp(super().losses(for_labels, targets, pixels), agreement, float(recipe.teacher_share))

    @torch.no_grad()
    def ask_teacher(self, pixels: Tensor) -> Tensor:
        """It sees the student's augmented images, in its own size, colours and scale."""
        wanted = self.teacher.preprocessing
        if pixels.shape[2:] != wanted.size:
            pixels = F.interpolate(pixels, wanted.size, mode="bilinear", antialias=True)
        if pixels.shape[1] == 3 and len(wanted.mean) == 1:
            red, green, blue = pixels.split(1, dim=1)
            pixels = 0.299 * red + 0.587 * green + 0.114 * blue
        with self.autocast():
            return self.teacher(wanted.normalize(pixels))[:, self.columns].float()
