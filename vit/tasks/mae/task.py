"""Masked pretraining as a task."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from PIL import Image

from vit.data.dataset import Split, Splits, describe_sizes
from vit.data.decoding import InMemory, as_image
from vit.data.examples import Batch, Examples, load_pixels
from vit.data.held_out import as_unlabelled, labelled_or_not, record_of
from vit.data.inputs import Inputs
from vit.data.tables.options import TableOptions
from vit.files import PathLike
from vit.model import Classifier
from vit.tasks.mae import from_transformers, opening, pictures, starting
from vit.tasks.mae.config import MAEConfig
from vit.tasks.mae.model import MaskedAutoencoder
from vit.tasks.mae.objective import Reconstruction, errors, scores
from vit.tasks.mae.predict import LAYOUT, reconstruct_files
from vit.tasks.mae.recipes import RECIPES, MAERecipe, choose_recipe
from vit.text import fp32_digits
from vit.training.objective import Forward, Objective
from vit.training.plan import Plan
from vit.training.recipe import Recipe
from vit.training.request import Request
from vit.training.runner import Runner
from vit.training.task import Result
from vit.training.whole_images import WholeImageTask

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN = 16  # images in a run's picture


class MaskedPretraining(WholeImageTask):
    recipe_type = MAERecipe
    recipes = RECIPES
    families: ClassVar[Mapping[str, tuple[type, type]]] = {"mae": (MAEConfig, MaskedAutoencoder)}
    model_settings = starting.OWN_SETTINGS
    transformers_readers: ClassVar[Mapping[str, Any]] = {"vit_mae": from_transformers.describe}
    result_layout = LAYOUT

    def open(self, data: PathLike, table: TableOptions, note: Callable[[str], None]) -> Splits:
        return opening.open_images(data, table, note)

    def choose_model(
        self, request: Request, train: Split, device: torch.device, note: Callable[[str], None]
    ) -> Request:
        """With no model named, it starts from scratch."""
        return request

    def record_of(self, train: Split) -> frozenset[str]:
        """It never meets a label, so a model that is fine-tuned from it may still be scored on these images."""
        return as_unlabelled(record_of(train))

    def barred_by(self, record: frozenset[str]) -> frozenset[str]:
        """Here the pixels are the answer, so an image that was seen in any way is not held out."""
        return labelled_or_not(record)

    def set_aside_validation(self, splits: Splits) -> Splits:
        return opening.set_aside_validation(splits)

    def choose_recipe(self, request: Request, train: Split, on_gpu: bool) -> tuple[str, Recipe]:
        return choose_recipe(request, train, on_gpu)

    def new_model(self, plan: Plan, train: Split, module: Classifier | None) -> Classifier:
        return starting.new_model(plan, train, module)

    def describe(self, plan: Plan, splits: Splits) -> str:
        return f"It learns to paint hidden patches, with no labels; {describe_sizes(splits)}."

    def examples(
        self, model: Classifier, splits: Splits, device: torch.device, advance: Callable[[int], None]
    ) -> dict[str, Examples]:
        images = {name: split.images for name, split in splits.items()}
        pixels = load_pixels(images, model.preprocessing, device, advance)
        return {name: Examples(pixels=pixels[name]) for name in splits}

    def objective(self, plan: Plan, model: Classifier, train: Examples) -> Objective:
        return Reconstruction(model, plan.recipe)

    def measure(self, model: Classifier, forward: Forward, batch: Batch) -> Batch:
        return errors(model, forward, batch)

    def metrics(self, model: Classifier, measured: Batch) -> dict[str, Any]:
        return scores(measured)

    def scored_columns(self, model: Classifier, measured: Batch) -> dict[str, list[Any]]:
        return {"reconstruction_error": [fp32_digits(error) for error in measured["error"].tolist()]}

    def figures(self, model: Classifier, name: str, split: Split, measured: Batch) -> "dict[str, Figure]":
        """Images from the best reconstructed to the worst, evenly spread."""
        ranks = np.linspace(0, len(split) - 1, min(SHOWN, len(split))).round().astype(int)
        chosen = split.images[measured["error"].cpu().numpy().argsort()[ranks]]
        view = model.preprocessing
        pixels = torch.stack([view.pixels(as_image(image, view)) for image in chosen])
        figure = pictures.figure(model, pictures.paint(model, Runner(model, "auto"), pixels))
        figure.suptitle(f"{name} images, from the lowest error to the highest")
        return {"reconstructions.png": figure}

    def open_to_score(self, model: Classifier, data: PathLike, table: TableOptions) -> Splits:
        return opening.open_images(data, table, warnings.warn, only_scored=True)

    def predict(
        self, model: Classifier, inputs: Inputs, top_k: int, batch_size: int | None, precision: str
    ) -> Iterator[Result]:
        return reconstruct_files(model, inputs.images, batch_size, precision)

    def with_merging(self, model: Classifier, pairs: int) -> Classifier:
        raise ValueError("a masked autoencoder needs every token to paint an image: leave out --merge")

    def explanation(
        self,
        model: Classifier,
        file: Image.Image | PathLike,
        method: str | None,
        target: int | str | None,
        layer: int | None,
        size: tuple[int, int] | None,
        precision: str,
    ) -> "Figure | None":
        """The reconstruction, unless one of the usual pictures is asked for. Those are the encoder's."""
        if method is not None:
            return None
        if target is not None or layer is not None:
            raise ValueError(
                "a reconstruction has no class and no layer: for a layer, add --method attention"
            )
        view = model.preprocessing.uncropped().at_size(size) if size else model.preprocessing
        item = InMemory("the image", file) if isinstance(file, Image.Image) else os.fspath(file)
        pixels = view.pixels(as_image(item, view))
        return pictures.figure(model, pictures.paint(model, Runner(model, precision), pixels[None]))


TASK = MaskedPretraining()
