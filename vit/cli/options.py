"""Options that several commands share."""

from typing import Annotated

import typer

DEFAULT_MODEL = "google/vit-base-patch16-224"

Model = Annotated[str, typer.Option(help="A name on the Hugging Face hub, or a folder.")]
BackendName = Annotated[str, typer.Option(help="How attention is computed: auto, reference, sdpa or triton.")]
Json = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]
