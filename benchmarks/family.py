"""How do the architectures compare? Each small preset trained on one budget, and each full size beside timm's.

DATA needs a test split.
"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import timm
import torch
import typer

import vit
from benchmarks.report import DEVICE, DTYPE, ON_GPU, RESULTS, inference, save, take_turns, training_step
from vit.cli.output import say
from vit.data.examples import load_examples
from vit.explain.costs import walk
from vit.tasks.classify.objective import Classification
from vit.tasks.classify.recipes import ClassificationRecipe
from vit.tasks.classify.sources import open_data
from vit.training.loop import Trainer
from vit.training.runner import compute_outputs
from vit.variants import NAMED
from vit.variants.adaptable import POSITIONS

SMALL: list[tuple[str, dict[str, Any]]] = [
    ("vit_mini_32", {"positions": positions}) for positions in POSITIONS
]
# CLIP's and SigLIP's ideas lie in how they are pretrained, which training from scratch does not show.
LEFT_OUT = ("vit_mini_32", "clip_mini_32", "siglip_mini_32")
SMALL += [(name, {}) for name in NAMED if name.endswith("_mini_32") and name not in LEFT_OUT]
FULL = ["deit_tiny_distilled_patch16_224", "cait_xxs24_384", "crossvit_15_dagger_408", "pit_s_distilled_224"]
FULL += ["coat_lite_small", "coat_tiny", "swin_tiny_patch4_window7_224"]
FULL += ["localvit_tiny", "deepvit_32", "t2t_vit_t_14"]
RECIPE = ClassificationRecipe(batch_size=128, learning_rate=5e-3, warp=0.08, shift=0.04, light=0.1)

app = typer.Typer(add_completion=False)


@app.command()
def accuracy(data: str, epochs: int = 30 if ON_GPU else 2, out: Path = RESULTS) -> None:
    splits = open_data(data)
    classes = splits["train"].classes()
    examples = load_examples(splits, classes, vit.create("vit_mini_32").preprocessing, DEVICE)
    rows = []
    for name, changes in SMALL:
        torch.manual_seed(0)
        model = vit.create(name, num_classes=len(classes), **changes).to(DEVICE)
        objective = Classification(examples["train"], len(classes), RECIPE, model.preprocessing)
        history = Trainer(model, examples["train"], None, objective, replace(RECIPE, epochs=epochs)).fit()
        logits = compute_outputs(model, examples["test"], model.preprocessing)
        right = logits.argmax(dim=1) == examples["test"]["label"]
        steps = walk(model.config)
        row = {"model": name, **changes, "accuracy": right.float().mean().item()}
        row |= {
            "parameters": sum(step.parameters for step in steps),
            "flops": sum(step.flops for step in steps),
        }
        rows.append(row | {"seconds": sum(epoch["seconds"] for epoch in history)})
        say(str(rows[-1]))
    save("family-accuracy", {"images": len(examples["train"]), "epochs": epochs, "results": rows}, out)


@app.command()
def speed(
    model: Annotated[list[str] | None, typer.Option(help="May be repeated.")] = None,
    batch: int = 64 if ON_GPU else 4, rounds: int = 5, out: Path = RESULTS,
) -> None:  # fmt: skip
    """Images a second, eager: in half precision on a GPU and fp32 on a CPU."""
    rows = []
    for name in model or FULL:
        models: dict[str, Any] = {"ours": vit.accelerate(vit.create(name).to(DEVICE), compile=False)}
        if timm.is_model(name):
            models["timm"] = timm.create_model(name).to(DEVICE)
        images = torch.randn(batch, 3, *models["ours"].config.image_shape, device=DEVICE)
        seconds = {
            "training": take_turns({who: training_step(each, images) for who, each in models.items()}, rounds)
        }
        images = images.to(DTYPE)
        calls = {who: inference(each.to(images).eval(), images) for who, each in models.items()}
        seconds["inference"] = take_turns(calls, rounds)
        rates = {work: {who: batch / time for who, time in times.items()} for work, times in seconds.items()}
        rows.append({"model": name, **rates})
        say(str(rows[-1]))
    save("family-speed", {"batch": batch, "results": rows}, out)


if __name__ == "__main__":
    app()
