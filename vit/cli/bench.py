"""`vit bench`: our attention kernel beside the reference and PyTorch's SDPA."""

import json
import shutil
import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

from vit.cli.options import Device, Json, Precision
from vit.cli.output import inform, say, table

PICTURE = Path("vit-bench.png")


def bench(
    tokens: Annotated[str, typer.Option(help="The lengths, with commas between.")] = "50,197",
    batch: Annotated[int | None, typer.Option(help="By default one that suits the device.")] = None,
    heads: Annotated[int, typer.Option(help="How many heads.")] = 12,
    dim: Annotated[int, typer.Option(help="The width of one head.")] = 64,
    device: Device = "auto",
    precision: Precision = "auto",
    out: Annotated[Path, typer.Option(help="Where to save the plot.")] = PICTURE,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the tables as Markdown.")] = False,
    as_json: Json = False,
) -> None:
    """Compare the attention kernel with the reference and SDPA: errors, times, memory and bytes moved.

    \b
    Examples:
      vit bench
      vit bench --tokens 50,197,577 --markdown
    """
    if markdown and as_json:
        raise ValueError("choose one of --markdown and --json")
    lengths = _parse_lengths(tokens)

    from vit.benchmarking import attention, tables

    report = attention.bench(
        lengths, batch, heads, dim, device=device, precision=precision, out=out, progress=inform
    )
    if as_json:
        print(json.dumps(report))
    elif markdown:
        print(tables.as_markdown(report))
    else:
        print_report(report)
    inform(f"Saved the plot as {out}")
    attention.require_correct_kernel(report)


def _parse_lengths(text: str) -> list[int]:
    try:
        return [int(length) for length in text.split(",")]
    except ValueError:
        raise ValueError(f"--tokens must look like 197 or 50,197, not {text!r}") from None


def print_report(report: dict[str, Any]) -> None:
    from vit.benchmarking import tables

    _say_wrapped(tables.heading(report))
    for section in tables.sections(report):
        say()
        _say_wrapped(section.title)
        table(section.headings, section.rows, text_columns=2)
        _say_wrapped(" ".join(section.notes))


def _say_wrapped(text: str) -> None:
    for line in textwrap.wrap(text, width=min(100, shutil.get_terminal_size().columns)):
        say(line)
