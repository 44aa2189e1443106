"""The whole Vision Transformer: patches → class token and positions → blocks → head."""

from collections.abc import Iterator, Sequence

from torch import Tensor, nn

from vit.classifier import Classifier, Grid, MapSize, linear_head
from vit.model.block import Block, drop_paths
from vit.model.config import ViTConfig
from vit.model.patches import PatchEmbedding, patch_grid
from vit.model.positions import learned_tokens, prepend, resize_positions
from vit.recording import record


class ViT(Classifier):
    """A variant passes in the parts that it changes. Every layer keeps PyTorch's default initialisation."""

    config: ViTConfig

    def __init__(
        self,
        config: ViTConfig | None = None,
        patch_embed: nn.Module | None = None,
        blocks: Sequence[nn.Module] | None = None,
        head: nn.Module | None = None,
    ) -> None:
        config = config or ViTConfig()
        super().__init__(config)
        rates = drop_paths(config.drop_path, config.depth)
        self.patch_embed = patch_embed or PatchEmbedding(config)
        self.drop = nn.Dropout(config.dropout)
        self.blocks = nn.ModuleList(blocks or [Block(config, rate) for rate in rates])
        self.norm = nn.LayerNorm(config.dim, eps=config.norm_eps)
        self.head = head or linear_head(config.dim, config.num_classes)
        self.add_learned_tokens()

    def add_learned_tokens(self) -> None:
        """A method of its own, since some variants have a second class token, or no table of positions."""
        rows, columns = self.config.grid
        # The class token belongs to no patch. It is where the blocks collect the answer.
        self.cls_token = learned_tokens(1, self.config.dim)  # (1, 1, 768)
        self.pos_embed = learned_tokens(1 + rows * columns, self.config.dim)  # (1, 50, 768)

    def forward(self, images: Tensor) -> Tensor:  # (batch, 3, 112, 112)
        return self.head(self.features(images))  # (batch, 1000)

    def features(self, images: Tensor) -> Tensor:
        return self.pool(self.encode(images))  # (batch, 768)

    def pool(self, tokens: Tensor) -> Tensor:  # (batch, 50, 768)
        return tokens[:, 0]  # the class token

    def encode(self, images: Tensor) -> Tensor:
        grid = patch_grid(images, self.config)  # (7, 7)
        x = self.embed(images, grid)  # (batch, 50, 768)
        for block in self.blocks:
            x = block(x, grid=grid)  # (batch, 50, 768)
        return self.norm(x)  # (batch, 50, 768)

    def embed(self, images: Tensor, grid: Grid) -> Tensor:
        patches = self.patch_embed(images)  # (batch, 49, 768)
        tokens = prepend(self.cls_token, patches)  # (batch, 50, 768)
        record(self, tokens=tokens)
        return self.drop(tokens + self.positions(grid))  # (batch, 50, 768)

    def positions(self, grid: Grid) -> Tensor:  # (1, 50, 768)
        return resize_positions(self.pos_embed, self.config.grid, grid, self.config.antialias_positions)

    def levels(self, images: Tensor) -> Iterator[tuple[Tensor, Grid]]:
        """`encode`, pausing after each block, for `feature_maps`."""
        grid = patch_grid(images, self.config)
        x = self.embed(images, grid)
        *earlier, last = self.blocks
        for block in earlier:
            x = block(x, grid=grid)
            yield x, grid
        yield self.norm(last(x, grid=grid)), grid

    @property
    def map_sizes(self) -> list[MapSize]:
        return [MapSize(self.config.dim, self.config.patch_size)] * len(self.blocks)
