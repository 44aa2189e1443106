"""What every image classifier here has, so that saving, predicting and tracing work on all of them."""

from collections import deque
from collections.abc import Iterator, Sequence, Sized
from dataclasses import MISSING, fields
from typing import Any, NamedTuple

from torch import Tensor, nn

from vit.checks import as_pair
from vit.preprocessing import Preprocessing
from vit.registry import DEFAULT_TASK
from vit.units import InUnits, Units

Grid = tuple[int, int]  # rows and columns of patches


class Config:
    """What a classifier's config must have. Each is a frozen dataclass with these fields among its own."""

    image_size: int | tuple[int, int]  # one side, or (height, width)
    channels: int
    num_classes: int  # 0 for no head

    @property
    def image_shape(self) -> tuple[int, int]:
        return as_pair(self.image_size)

    def __post_init__(self: Any) -> None:
        """JSON has no tuples, so lists become tuples here. A field whose default is a list keeps its lists."""
        for field in fields(self):
            if field.default_factory is MISSING or not isinstance(field.default_factory(), list):
                object.__setattr__(self, field.name, _as_tuples(getattr(self, field.name)))


def downstream_config(config: Any) -> Any:
    """The config of what `Classifier.without_pretraining_parts` gives. A config that has such parts names it."""
    return getattr(config, "downstream", config)


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


class MapSize(NamedTuple):
    dim: int
    stride: int  # how many pixels of the image lie between two neighbours on the map


class Classifier(nn.Module):
    """images → `features` → `head` → logits, with the class names and the preprocessing it expects.

    A backbone also defines `levels` and `map_sizes`, from which it gets its feature maps.
    """

    head: nn.Module
    task = DEFAULT_TASK  # It says what the outputs mean: how they are learned, scored and shown.
    pretrained = False  # whether its weights come from a checkpoint, so that `vit.train` fine-tunes them
    # Hashes of the images and groups that it and its ancestors learned from. None is ever scored as held out.
    learned_from: frozenset[str] = frozenset()
    no_attention_maps: str | None = None  # why attention cannot be followed back to the patches, if it cannot
    # A method from images to one tensor, to which `vit.accelerate` may give a large batch a few at a time.
    in_pieces: str | None = None
    about_classes: tuple[str, ...] = ()  # the config's fields that a new head sets back to their defaults

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config
        self.labels = [str(index) for index in range(config.num_classes)]
        self.preprocessing = Preprocessing.plain(config.image_shape, config.channels)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.head_input(images))  # (batch, classes)

    def set_task(self, task: str, units: Units | None = None) -> None:
        """For a model that has just been built. With `units`, its head answers in them."""
        self.task = task
        if units is not None:
            self.head = InUnits(self.head, units)

    def without_pretraining_parts(self) -> "Classifier":
        """What is fine-tuned, exported or made smaller: a masked autoencoder's encoder, and all of any other model."""
        return self

    def input_shape(self, size: tuple[int, int] | None = None) -> tuple[str, tuple[int, ...]]:
        """What one example is called, and its shape. An image's `size` is by default the config's."""
        return "image", (self.config.channels, *(size or self.config.image_shape))

    def blank_inputs(self, images: Tensor) -> tuple[Tensor, ...]:
        """For a model that reads more than images: values for its further arguments that tell it nothing."""
        return ()

    def head_input(self, images: Tensor) -> Tensor:
        """What the head reads. That is the features, unless the model has a second token for a second head."""
        return self.features(images)

    def features(self, images: Tensor) -> Tensor:
        """One vector for each image: (batch, dim)."""
        return self.pool(self.encode(images))

    def features_in_head(self) -> list[nn.Module]:
        """The layers of the head through which `features` passes. In a classifier there are none."""
        return []

    def encode(self, images: Tensor) -> Tensor:
        """The last level's tokens: (batch, tokens, dim)."""
        tokens, _ = self.last_level(images)
        return tokens

    def pool(self, tokens: Tensor) -> Tensor:
        """From tokens to one vector for each image. Most models take the class token."""
        return tokens[:, 0]

    def levels(self, images: Tensor) -> Iterator[tuple[Tensor, Grid]]:
        """The tokens after each block or stage, and the grid on which their patches lie.

        The patches are the last tokens. The last level has been through the model's final norm.
        """
        raise ValueError(f"a {type(self).__name__} model has no maps of features")

    def last_level(self, images: Tensor) -> tuple[Tensor, Grid]:
        """The last of `levels`. The earlier ones are not kept."""
        return deque(self.levels(images), maxlen=1)[0]

    @property
    def map_sizes(self) -> list[MapSize]:
        """The width and the stride of each level's feature map."""
        raise ValueError(f"a {type(self).__name__} model has no maps of features")

    def feature_maps(self, images: Tensor, at: Sequence[int] = (-1,)) -> list[Tensor]:
        """The patches after these blocks or stages, each as (batch, dim, rows, columns)."""
        wanted = self.level_indices(at)
        maps = {}
        for index, (tokens, grid) in enumerate(self.levels(images)):
            if index in wanted:
                maps[index] = _as_map(tokens, grid)
            if index == max(wanted):
                break  # The later levels are never computed.
        return [maps[index] for index in wanted]

    def vector_and_map(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The pooled vector and the last feature map, from one pass."""
        tokens, grid = self.last_level(images)
        return self.pool(tokens), _as_map(tokens, grid)

    def level_indices(self, at: Sequence[int]) -> list[int]:
        """The same levels, all counted from the first."""
        count = len(self.map_sizes)
        if not isinstance(at, Sized):
            raise ValueError(f"at must be a sequence of levels, such as (0,) or (0, -1), not {at!r}")
        if len(at) == 0 or not all(-count <= index < count for index in at):
            raise ValueError(f"at must name one or more of the levels 0 to {count - 1}, not {tuple(at)}")
        return [index % count for index in at]


def _as_map(tokens: Tensor, grid: Grid) -> Tensor:
    patches = tokens[:, -grid[0] * grid[1] :]
    return patches.mT.unflatten(2, grid)


def linear_head(dim: int, num_classes: int) -> nn.Module:
    """With no classes, the model's output is its features."""
    return nn.Linear(dim, num_classes) if num_classes else nn.Identity()
