"""How good a segmentation model do a few minutes give, beside a pretrained U-Net?

Each DATA needs a test split. Our times are those of the whole command, with its start, scoring and pictures.
The U-Net's are those of its training steps alone. It is segmentation-models-pytorch's, on a ResNet-18.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any

import torch
import typer
from torch import Tensor

import vit
from benchmarks.report import DEVICE, RESULTS, autocast, save
from vit.cli.output import say
from vit.data.dataset import with_validation
from vit.preprocessing import Preprocessing
from vit.tasks.segment.data.opening import open_segmentation
from vit.tasks.segment.metrics import score
from vit.tasks.segment.models.base import SegmentationConfig, SegmentationModel
from vit.tasks.segment.scoring import measure_split
from vit.tasks.segment.training.augment import CROPPING_DICE, Crops
from vit.tasks.segment.training.objective import segmentation_losses
from vit.tasks.segment.training.tile_set import read_tiles

Row = dict[str, Any]

SHORT_SHARE = 5  # The short run has a fifth of the default's epochs.
# A U-Net's name -> the side of its examples, and how many make a batch. The second learns as our decoder does.
U_NETS = {"U-Net": (0, 4), "U-Net on crops": (64, 16)}


class UNet(SegmentationModel):
    def __init__(self, labels: list[str]) -> None:
        import segmentation_models_pytorch as smp

        super().__init__(SegmentationConfig(num_classes=len(labels)))
        self.net = smp.Unet("tu-resnet18", encoder_weights=None, classes=len(labels))
        pretrained = vit.load("timm/resnet18.a1_in1k", num_classes=0).get_submodule("net")
        self.net.encoder.model.load_state_dict(pretrained.state_dict())
        self.labels = labels
        size = self.config.image_shape
        self.preprocessing = Preprocessing(size, size, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))

    def coarse_logits(self, images: Tensor) -> Tensor:
        return self.net(images)


def train_u_net(data: str, seconds: float, crop: int, batch_size: int, seed: int) -> Row:
    """With our loss and our schedule, on mirrored and turned examples."""
    torch.manual_seed(seed)
    splits = with_validation(open_segmentation(data, lambda text: None))
    model = UNet(list(splits["train"].annotated()[0].classes)).to(DEVICE)
    model.net.to(memory_format=torch.channels_last)
    tiles = read_tiles(model, splits["train"], lambda count: None)
    crops = Crops(tiles, crop)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)

    began = time.perf_counter()
    while (done := (time.perf_counter() - began) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = 1e-3 * min(done / 0.05, (1 - done) / 0.95)
        chosen = torch.randint(len(tiles), (batch_size,), device=DEVICE)
        pixels, masks = crops(chosen, torch.rand(batch_size, CROPPING_DICE, device=DEVICE))
        with autocast():
            logits = model(model.preprocessing.normalize(pixels.float()))
        segmentation_losses(logits, masks[:, 0]).mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    scores = score(measure_split(model, splits["test"])["overlaps"], model.labels)
    return {"seconds": seconds, "miou": scores["miou"], "dice": scores["dice"]}


def run_command(data: str, seed: int, *options: str) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "vit", "train", data, "--out", f"{folder}/run", "--seed", str(seed)]
        began = time.perf_counter()
        done = subprocess.run([*command, "--json", *options], stdout=subprocess.PIPE, check=True)
        seconds = time.perf_counter() - began
    report = json.loads(done.stdout)
    scores = {name: report["test"][name] for name in ("miou", "dice")}
    return {"seconds": seconds, "epochs": len(report["history"]), **scores}


def compare(data: str, seconds: float, seed: int) -> dict[str, Row]:
    rows = {"Ours, with no options": run_command(data, seed)}
    epochs = max(1, round(rows["Ours, with no options"]["epochs"] / SHORT_SHARE))
    rows["Ours, short"] = run_command(data, seed, "--epochs", str(epochs))
    rows["Ours, --decoder linear"] = run_command(data, seed, "--decoder", "linear")
    for name, (crop, batch_size) in U_NETS.items():
        rows[name] = train_u_net(data, seconds, crop, batch_size, seed)
    for name, row in rows.items():
        say(f"{name}: mIoU {row['miou']:.3f} and Dice {row['dice']:.3f} in {row['seconds']:.0f} s")
    return rows


def main(
    data: list[str],
    seconds: Annotated[float, typer.Option(help="How long each U-Net is trained.")] = 180,
    seed: int = 0,
    out: Path = RESULTS,
) -> None:
    save("segmentation", {"results": {Path(name).name: compare(name, seconds, seed) for name in data}}, out)


if __name__ == "__main__":
    typer.run(main)
