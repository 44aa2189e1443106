"""How many images a second does our loop train on, beside timm's ViT in a usual DataLoader loop?

Both get the recipe's sizes with plain patches and the GELU MLP, which timm has, AdamW, and a
random affine map of each image. It also times our Muon against PyTorch's.
"""

import os
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torch.nn.functional as F
import typer
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from benchmarks.report import DEVICE, ON_GPU, RESULTS, autocast, save
from vit.cli.output import table
from vit.data.dataset import Split
from vit.data.decoding import as_image
from vit.data.examples import load_examples
from vit.model import Classifier
from vit.tasks.classify.models import new_model
from vit.tasks.classify.objective import Classification
from vit.tasks.classify.recipes import ClassificationRecipe
from vit.tasks.classify.sources import open_data
from vit.training.loop import Trainer
from vit.training.optimizers import Muon
from vit.training.plan import new_plan
from vit.training.request import Request
from vit_kernels.timing import wall_seconds


class Transformed(Dataset):
    """Decoded images in memory, as torchvision's MNIST and CIFAR keep them."""

    def __init__(self, split: Split, model: Classifier, recipe: ClassificationRecipe) -> None:
        mode = "L" if model.config.channels == 1 else "RGB"
        self.images = [as_image(item).convert(mode).resize(model.config.image_shape) for item in split.images]
        self.labels = [model.labels.index(label) for label in split.labels]
        degrees, zoom = 57 * recipe.warp, (1 - recipe.warp, 1 + recipe.warp)
        move = v2.RandomAffine(degrees, (recipe.shift,) * 2, zoom, degrees, Image.Resampling.BILINEAR)
        normalize = v2.Normalize(model.preprocessing.mean, model.preprocessing.std)
        self.transform = v2.Compose([move, v2.ToImage(), v2.ToDtype(torch.float32, scale=True), normalize])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(self.images[index]), self.labels[index]


def timm_epoch(
    dataset: Dataset, config: Any, recipe: ClassificationRecipe, workers: int
) -> Callable[[], object]:
    model = timm.models.VisionTransformer(
        config.image_size, config.patch_size, config.channels, config.num_classes,
        embed_dim=config.dim, depth=config.depth, num_heads=config.heads, mlp_ratio=config.mlp_ratio,
    ).to(DEVICE)  # fmt: skip
    optimizer = torch.optim.AdamW(model.parameters(), recipe.learning_rate, fused=True)
    loader = DataLoader(
        dataset, recipe.batch_size, shuffle=True, drop_last=True,
        num_workers=workers, persistent_workers=workers > 0, pin_memory=ON_GPU,
    )  # fmt: skip

    def epoch() -> float:
        for images, labels in loader:
            with autocast():
                logits = model(images.to(DEVICE, non_blocking=True))
                loss = F.cross_entropy(logits, labels.to(DEVICE, non_blocking=True), label_smoothing=0.1)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()

    return epoch


def muon_milliseconds(model: Classifier) -> dict[str, float]:
    matrices = [x for name, x in model.named_parameters() if name.startswith("blocks.") and x.ndim == 2]
    for matrix in matrices:
        matrix.grad = torch.randn_like(matrix)
    optimizers = {"ours": Muon(matrices, 1e-4, 0.0), "torch.optim.Muon": torch.optim.Muon(matrices, 1e-4)}
    return {name: 1e3 * wall_seconds(optimizer.step, DEVICE) for name, optimizer in optimizers.items()}


def main(data: str, steps: int = 100 if ON_GPU else 20, rounds: int = 5, out: Path = RESULTS) -> None:
    whole = open_data(data)["train"]
    shared: dict[str, Any] = {"family": "vit", "mlp": "gelu", "patch_overlap": 0, "light": 0.0, "cutmix": 0.0}
    plan = new_plan(Request.of(optimizer="adamw", learning_rate=1e-3, **shared), whole, ON_GPU)
    split = whole[np.linspace(0, len(whole) - 1, steps * plan.recipe.batch_size).astype(int)]
    torch.manual_seed(plan.seed)
    model = new_model(plan, whole.classes()).to(DEVICE)
    examples = load_examples({"train": split}, model.labels, model.preprocessing, DEVICE)["train"]
    objective = Classification(examples, len(model.labels), plan.recipe, model.preprocessing)
    trainer = Trainer(model, examples, examples, objective, replace(plan.recipe, epochs=1))

    dataset = Transformed(split, model, plan.recipe)
    epochs: dict[str, Callable[[], object]] = {"ours": lambda: trainer.train_epoch(0, lambda: None)}
    for workers in (0, os.cpu_count() or 1):
        epochs[f"timm, {workers} workers"] = timm_epoch(dataset, model.config, plan.recipe, workers)

    rates: dict[str, list[float]] = {name: [] for name in epochs}
    for _ in range(1 + rounds):  # in turns, so that a slow minute hits all alike; the first warms up
        for name, epoch in epochs.items():
            start = time.perf_counter()
            epoch()
            rates[name].append(len(split) / (time.perf_counter() - start))
    medians = {name: statistics.median(values[1:]) for name, values in rates.items()}
    muon = muon_milliseconds(model)

    table(["", "images a second"], [[name, f"{rate:,.0f}"] for name, rate in medians.items()])
    table(["Muon", "ms a step"], [[name, f"{value:.1f}"] for name, value in muon.items()])
    facts = {"data": Path(data).name, "recipe": plan.recipe_name}
    save("training-speed", facts | {"images_per_second": medians, "muon_ms": muon}, out)


if __name__ == "__main__":
    typer.run(main)
