"""All that `vit.train`, `vit.evaluate`, `vit.predict`, `vit.explain` and `vit.export` know of a task in vit/tasks/."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import torch
from PIL import Image
from torch import nn

from vit.checkpoints.source import Description, Source
from vit.data.dataset import Split, Splits, with_validation
from vit.data.examples import Batch, Examples
from vit.data.glance import Glance
from vit.data.held_out import record_of
from vit.data.inputs import Inputs
from vit.data.medium import IMAGES, Medium
from vit.data.result_folder import Layout
from vit.data.tables.options import TableOptions
from vit.files import PathLike
from vit.model import Classifier
from vit.training.default_model import with_default_model
from vit.training.objective import Objective
from vit.training.plan import Plan
from vit.training.recipe import Recipe
from vit.training.request import Request
from vit.training.watcher import Watcher
from vit.variants import merge_tokens

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(Protocol):
    """What `vit.predict` gives for one image."""

    @property
    def path(self) -> str:
        """The image's name."""

    @property
    def error(self) -> str | None:
        """Why the file could not be used, if it could not."""

    def record(self) -> dict[str, Any]:
        """What `vit predict --json` prints."""

    def lines(self) -> list[str]:
        """What `vit predict` prints."""

    def columns(self) -> dict[str, Any]:
        """The answer as cells of a spreadsheet's row, by heading, without the path and the error.

        One model gives the same headings for every image. It is not called on a result with an error.
        A result that needs several rows also has `rows()`, a list of such cells, which is written instead.
        """


class Prepared(NamedTuple):
    """What a run trains, on what, and how it then scores the result."""

    learner: nn.Module  # the model, or the part of it that is not frozen
    objective: Objective
    train: Examples
    validation: Examples | None
    measure_split: Callable[[str], Batch]  # as `Task.measure_split`, for a held-out split's name
    conclude: Callable[[], None] = lambda: None  # It is called after training, before scoring and saving.


def random_images(model: Classifier, count: int, size: tuple[int, int]) -> torch.Tensor:
    channels = len(model.preprocessing.mean)
    tints = torch.randn(count, channels, 1, 1)  # Without them, all noise looks alike to a model.
    return tints + torch.randn(count, channels, *size)


class Task(ABC):
    """The methods are in the order in which a run calls them.

    Prediction imports a task too, so its module leaves slow imports, such as matplotlib, to the methods.
    """

    recipe_type: ClassVar[type[Recipe]]  # Its fields are what `--set` can change, beside the model's.
    recipes: ClassVar[Mapping[str, Recipe]]  # by the name that `--recipe` takes
    # Its own arguments of `vit.train`, which are names or paths, with their defaults.
    default_options: ClassVar[Mapping[str, str | None]] = {}
    # Its own models: each stored name gives the types of a config and of a model.
    families: ClassVar[Mapping[str, tuple[type, type]]] = {}
    # What `--set` can change in those models, beside a backbone's fields.
    model_settings: ClassVar[Sequence[str]] = ()
    # The configs of its own architectures, by the name that `--model` and `vit.create` take.
    architectures: ClassVar[Mapping[str, Any]] = {}
    own_model: ClassVar[str] = "a ViT"  # what the user is told it trains from scratch, if they name no model
    # How `vit.load` reads transformers' checkpoints of its models, by the `model_type` in their config.json.
    transformers_readers: ClassVar[Mapping[str, Callable[[Source, dict[str, Any]], Description]]] = {}
    # What `vit predict --out FOLDER` writes, for a task whose results also have `pictures()`.
    result_layout: ClassVar[Layout | None] = None
    keeps_best: ClassVar[bool] = True  # whether its runs keep their best epoch by default, or their last
    medium: ClassVar[Medium] = IMAGES  # what its files hold
    no_export: ClassVar[str | None] = None  # why its models cannot be exported, if they cannot

    def is_implied_by(self, options: Mapping[str, str], table: TableOptions) -> bool:
        """Whether a user who names no task, and gives these options, means this one and not the default."""
        return False

    def evidence_in(self, data: Glance) -> str | None:
        """For a user who names no task: what shows that the data is meant for this one, if anything does."""
        return None

    @abstractmethod
    def open(self, data: PathLike, table: TableOptions, note: Callable[[str], None]) -> Splits:
        """The data to train on, in the splits that it comes with. `prepare` decodes the images later."""

    def choose_model(
        self, request: Request, train: Split, device: torch.device, note: Callable[[str], None]
    ) -> Request:
        """The request, with the model to start from if it names none and a pretrained one suits the data."""
        return with_default_model(request, train, device, note)

    def inherited_record(self, request: Request) -> frozenset[str]:
        """What the new model's ancestors learned from, as in `Classifier.learned_from`."""
        return request.inherited_record()

    def record_of(self, train: Split) -> frozenset[str]:
        """What the model's `learned_from` gains from these images."""
        return record_of(train)

    def barred_by(self, record: frozenset[str]) -> frozenset[str]:
        """The hashes of the images and groups that this task may not score, for a model with this `learned_from`."""
        return record

    def set_aside_validation(self, splits: Splits) -> Splits:
        """The splits, with "train" and "validation" among them. The same data must be divided the same way."""
        return with_validation(splits)

    @abstractmethod
    def choose_recipe(self, request: Request, train: Split, on_gpu: bool) -> tuple[str, Recipe]:
        """The name of the recipe that is asked for or that suits, and that recipe fitted to the data."""

    @abstractmethod
    def new_model(self, plan: Plan, train: Split, module: Classifier | None) -> Classifier:
        """The model before its first step, made from a copy of the user's `module` if there is one. The seed is set."""

    @abstractmethod
    def describe(self, plan: Plan, splits: Splits) -> str:
        """A sentence or two on what is to be learned, for the user."""

    @abstractmethod
    def prepare(
        self, plan: Plan, model: Classifier, splits: Splits, device: torch.device, watcher: Watcher
    ) -> Prepared:
        """Check and read every split, so that no file can fail in the middle of the run."""

    @abstractmethod
    def measure_split(
        self, model: Classifier, name: str, split: Split, precision: str, watcher: Watcher
    ) -> Batch:
        """For `vit.evaluate`: what `metrics` and `figures` need to know, with a row for each image."""

    @abstractmethod
    def metrics(self, model: Classifier, measured: Batch) -> dict[str, Any]:
        """One split's entry in metrics.json: numbers by name, and perhaps a dictionary of them for each class."""

    def given_columns(self, split: Split) -> dict[str, list[Any]]:
        """What `vit evaluate --out` repeats from the data itself, such as labels that are none of the model's."""
        return {}

    @abstractmethod
    def scored_columns(self, model: Classifier, measured: Batch) -> dict[str, list[Any]]:
        """What `vit evaluate --out` says of each example, by heading: its truth and the model's answer."""

    @abstractmethod
    def figures(self, model: Classifier, name: str, split: Split, measured: Batch) -> "dict[str, Figure]":
        """The pictures of one split in the run folder, by file name."""

    @abstractmethod
    def open_to_score(self, model: Classifier, data: PathLike, table: TableOptions) -> Splits:
        """As `open`, for a model that is already trained."""

    @abstractmethod
    def predict(
        self, model: Classifier, inputs: Inputs, top_k: int, batch_size: int | None, precision: str
    ) -> Iterator[Result]:
        """A result for each image, in order. Wrong arguments are refused at once, and not on iteration."""

    def with_merging(self, model: Classifier, pairs: int) -> Classifier:
        """The model as it is asked for by `--merge`. The one that is given stays as it is."""
        return merge_tokens(model, pairs)

    def with_view(self, model: Classifier, view: str) -> Classifier:
        """The model as it is asked for by `--view`, if that is not "auto"."""
        raise ValueError("--view is for segmentation models: any other always sees a photo in one piece")

    def with_threshold(self, model: Classifier, threshold: float) -> Classifier:
        """The model as it is asked for by `--threshold`. The one that is given stays as it is."""
        raise ValueError("--threshold is for detectors and re-identifiers: this model has none")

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
        """The task's own picture for `vit explain`, or None for the usual ones, which need a photo.

        The arguments are the user's, unchecked. `method` is None if they named none, or "attention" for a page.
        """
        return None

    def describe_input(self, model: Classifier) -> str:
        """How much of each example the model takes, for the user."""
        height, width = model.preprocessing.size
        return f"{height}×{width} px"

    def example_inputs(self, model: Classifier, count: int) -> Batch:
        """A random batch of the model's arguments, in their order, under the names that they get in an export."""
        return {"images": random_images(model, count, model.preprocessing.size)}

    def takes_any_size(self, model: Classifier) -> bool:
        """Whether an export leaves the images' height and width free, as it does the batch size."""
        return False

    def output_names(self, model: Classifier) -> list[str]:
        """In an export: one name for the tensor that the model returns, or one for each in its tuple."""
        return ["logits" if model.labels else "features"]

    def export_metadata(self, model: Classifier) -> dict[str, Any]:
        """What the reader of an export must know beside labels and preprocessing. Each value is stored as JSON."""
        return {}
