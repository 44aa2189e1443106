"""How fast is the masked autoencoder beside transformers'? Both load one checkpoint, and get the same masks.

A GPU works in half precision and a CPU in fp32.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from torch import Tensor, nn

import vit
from benchmarks.cases import Row
from benchmarks.report import DEVICE, RESULTS, autocast, save, take_turns
from benchmarks.tables import beside_transformers
from vit.cli.output import table
from vit.tasks.mae.model import squared_error, targets

# The model of the recipe mae-small-cpu on MNIST, in transformers' words.
SMALL: dict[str, float] = {"image_size": 28, "patch_size": 7, "num_channels": 1}
SMALL |= {"hidden_size": 64, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 128}
SMALL |= {"decoder_hidden_size": 64, "decoder_num_hidden_layers": 1, "decoder_num_attention_heads": 2}
SMALL |= {"decoder_intermediate_size": 128, "mask_ratio": 0.5}
SMALL_BATCH = 256

Calls = dict[str, Callable[[], object]]


def training_step(model: nn.Module, loss: Callable[[], Tensor]) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-5, fused=True)

    def step() -> None:
        with autocast():
            value = loss()
        value.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def contenders(checkpoint: str, batch: int, training: bool) -> tuple[str, Calls]:
    """The size of the images, and each contender's work. Both kinds of work include the loss, as transformers' does."""
    import transformers

    ours: Any = vit.load(checkpoint).to(DEVICE)
    theirs = transformers.ViTMAEForPreTraining.from_pretrained(checkpoint).to(DEVICE)
    fast = vit.accelerate(ours)
    config = ours.config
    images = torch.randn(batch, config.channels, *config.image_shape, device=DEVICE)
    noise = torch.rand(batch, config.grid[0] * config.grid[1], device=DEVICE)

    def our_loss(model: nn.Module) -> Tensor:
        return squared_error(model(images, noise), targets(images, noise, config)).mean()

    losses = {
        "transformers": (theirs, lambda: theirs(images, noise=noise).loss),
        "ours": (ours, lambda: our_loss(ours)),
        "accelerated": (ours, lambda: our_loss(fast)),
    }
    calls: Calls = {
        name: training_step(model, loss) if training else torch.inference_mode()(autocast()(loss))
        for name, (model, loss) in losses.items()
    }
    return "×".join(map(str, config.image_shape)), calls


def measure(title: str, checkpoint: str, batch: int, rounds: int) -> list[Row]:
    rows = []
    for work, training in [("training step", True), ("reconstruction", False)]:
        size, calls = contenders(checkpoint, batch, training)
        times = {name: 1000 * seconds for name, seconds in take_turns(calls, rounds).items()}
        rows.append({"work": f"{title}, {work}", "size": size, "batch": batch, "ms": times})
    return rows


def save_small(folder: str) -> None:
    import transformers

    transformers.ViTMAEForPreTraining(transformers.ViTMAEConfig(**SMALL)).save_pretrained(folder)
    Path(folder, "preprocessor_config.json").write_text(f'{{"size": {SMALL["image_size"]}}}')


def speed(
    model: str = "facebook/vit-mae-base",
    batch: Annotated[int, typer.Option(help=f"For --model. The small one gets {SMALL_BATCH}.")] = 4,
    rounds: int = 5,
    out: Path = RESULTS,
) -> None:
    """A training step and a reconstruction beside transformers', in a small model and in a published one."""
    with tempfile.TemporaryDirectory() as folder:
        save_small(folder)
        rows = measure("Small", folder, SMALL_BATCH, rounds)
    results = {"results": [*rows, *measure(f"`{Path(model).name}`", model, batch, rounds)]}
    headings, cells = beside_transformers(results)
    table(headings, list(cells))
    save("mae-speed", results, out)
