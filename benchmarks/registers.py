"""What does the compiler make of each kernel? Registers, spills and shared memory, with no GPU needed."""

from pathlib import Path

import torch
import typer

from benchmarks.offline import pretending, resources
from benchmarks.report import RESULTS, save
from vit.cli.output import table

SHAPES = [(50, 64), (65, 64), (197, 64), (1370, 64), (50, 80), (197, 80)]  # tokens, head dim


def main(arch: int = 90, out: Path = RESULTS) -> None:
    with pretending(arch) as card:
        steps = {
            f"attention, {n} tokens of {dim}": card.train_step(n, dim, torch.bfloat16) for n, dim in SHAPES
        }
        steps["depthwise, 3072 channels"] = card.depthwise_step((7, 7), 3072, torch.bfloat16)
    rows = [
        {"work": work, "kernel": kernel.name, **resources(kernel)} for work in steps for kernel in steps[work]
    ]
    table(list(rows[0]), [list(map(str, row.values())) for row in rows], text_columns=2)
    save("registers", {"arch": arch, "results": rows}, out)


if __name__ == "__main__":
    typer.run(main)
