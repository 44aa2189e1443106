"""The exercises of lessons 1 to 8."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn, randn

from vit.course.exercise import Exercise
from vit.explain.look import rollout
from vit.model.config import Grid
from vit.model.patches import to_image, to_tokens
from vit.model.positions import resize_positions

sdpa = F.scaled_dot_product_attention

WRONG_AXIS = "The softmax runs over the wrong axis: each query's weights, a row, must sum to 1."
NO_SCALE = "The scale is missing: divide the scores by √dim before the softmax."
HEADS_SPLIT_WRONGLY = (
    "The heads are split wrongly: a reshape alone deals whole tokens out to the heads. "
    "Cut the last axis into (heads, dim) first, then move the heads in front of the tokens."
)
OVERFLOW = "exp(1000) overflows. Subtract each row's maximum first, which leaves the softmax as it is."


def attention_mistakes(wrap: Callable[..., Any] = lambda attend: attend) -> dict[str, Callable[..., Any]]:
    """The usual ways to get softmax(QKᵀ/√d)·V wrong. `wrap` puts one into the exercise's own form."""
    return {
        NO_SCALE: wrap(partial(sdpa, scale=1.0)),
        WRONG_AXIS: wrap(lambda q, k, v: (q @ k.mT / q.shape[-1] ** 0.5).softmax(-2) @ v),
        "The scores are divided by 8, which is √dim only when dim is 64.": wrap(partial(sdpa, scale=1 / 8)),
        "The scores are divided by dim. It should be its square root.": wrap(
            lambda q, k, v: sdpa(q, k, v, scale=1 / q.shape[-1])
        ),
    }


def _as_weights(attend: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda q, k: attend(q, k, torch.eye(len(k)))


def _split(x: Tensor, heads: int) -> Tensor:
    return torch.stack(x.chunk(heads, dim=-1), dim=1)


def _split_by_reshape(x: Tensor, heads: int) -> Tensor:
    return x.reshape(len(x), heads, x.shape[1], -1)


def _merge(x: Tensor) -> Tensor:
    return torch.cat(x.unbind(1), dim=-1)


def _multi_head(
    attend: Callable[..., Tensor], split: Callable[..., Tensor] = _split
) -> Callable[..., Tensor]:
    return lambda qkv, heads: _merge(attend(*(split(part, heads) for part in qkv.chunk(3, dim=-1))))


def _depthwise(x: Tensor, grid: Grid, weight: Tensor) -> Tensor:
    return torch.cat(
        [x[:, :1], to_tokens(F.conv2d(to_image(x[:, 1:], grid), weight, padding=1, groups=4))], dim=1
    )


def _depthwise_by_reshape(x: Tensor, grid: Grid, weight: Tensor) -> Tensor:
    image = F.conv2d(x[:, 1:].reshape(len(x), -1, *grid), weight, padding=1, groups=4)
    return torch.cat([x[:, :1], image.reshape(x[:, 1:].shape)], dim=1)


def _block(join: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, norm1, attention, norm2, mlp: join(join(x, norm1, attention), norm2, mlp)


def _two_steps(step: Callable[..., Any], model: nn.Linear, images: Tensor, labels: Tensor) -> Tensor:
    """The weights after two calls: a gradient that was never cleared shows only in the second."""
    model = copy.deepcopy(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(2):
        step(model, optimizer, images, labels)
    return model.weight


def _step(model: nn.Module, optimizer: Any, images: Tensor, labels: Tensor, clear: bool = True) -> None:
    if clear:
        model.zero_grad()
    F.cross_entropy(model(images), labels).backward()
    optimizer.step()


def _distance(weights: Tensor, grid: Grid, size: int, p: int = 2) -> Tensor:
    places = torch.cartesian_prod(*(torch.arange(float(side)) for side in grid)) * size
    return (weights * torch.cdist(places, places, p)).sum() / len(weights)


EXERCISES = [
    Exercise(
        "01_patches", "count_patches", lambda: [(112, 112, 16), (64, 224, 8)],
        lambda height, width, size: height * width // size**2,
        {"That is one side of the grid. Multiply its rows by its columns.": lambda height, _, size: height // size},
    ),
    Exercise(
        "01_patches", "patchify", lambda: [(randn(2, 3, 8, 12), 4)],
        lambda images, size: F.unfold(images, size, stride=size).mT,
        {
            "A reshape alone cuts strips, not squares: split height and width, then move the axes.":
                lambda images, size: images.reshape(2, -1, 3 * size * size),
            "The squares are right, but inside a patch the order should be channel, row, column.":
                lambda images, size: rearrange(images, "b c (r y) (s x) -> b (r s) (y x c)", y=size, x=size),
        },
    ),
    Exercise(
        "01_patches", "embed", lambda: [(randn(2, 6, 48), randn(5, 3, 4, 4), randn(5))],
        lambda patches, weight, bias: F.linear(patches, weight.flatten(1), bias),
        {"The bias is missing.": lambda patches, weight, _: F.linear(patches, weight.flatten(1))},
    ),
    Exercise(
        "02_positions", "make_tokens", lambda: [(randn(2, 6, 4), randn(1, 1, 4), randn(1, 7, 4))],
        lambda patches, cls, positions: torch.cat([cls.repeat(2, 1, 1), patches], 1) + positions,
        {
            "The class token goes first, not last.":
                lambda patches, cls, positions: torch.cat([patches, cls.repeat(2, 1, 1)], 1) + positions,
            "The positions are missing.": lambda patches, cls, _: torch.cat([cls.repeat(2, 1, 1), patches], 1),
        },
    ),
    Exercise(
        "02_positions", "cosine_similarities", lambda: [(randn(6, 4),)],
        lambda table: F.cosine_similarity(table[:, None], table, dim=-1),
        {"These are dot products. Divide each row by its length first.": lambda table: table @ table.T},
    ),
    Exercise(
        "02_positions", "resize_positions", lambda: [(randn(1, 13, 4), (3, 4), (5, 2))],
        partial(resize_positions, antialias=False),
        {
            "The class token's row is missing: set it aside, and put it back in front.":
                lambda table, old, new: resize_positions(table, old, new, antialias=False)[:, 1:],
        },
    ),
    Exercise(
        "03_one_head", "softmax", lambda: [(randn(3, 5),), (randn(3, 5) + 1000,)], lambda x: x.softmax(-1),
        {WRONG_AXIS: lambda x: x.softmax(0)}, if_not_finite=OVERFLOW,
    ),
    Exercise(
        "03_one_head", "attention_weights", lambda: [(randn(5, 9), randn(5, 9)), (randn(3, 4), randn(6, 4))],
        _as_weights(sdpa),
        attention_mistakes(_as_weights)
        | {"Queries and keys are swapped: rows are queries.": lambda q, k: _as_weights(sdpa)(k, q)},
    ),
    Exercise("03_one_head", "attend", lambda: [tuple(randn(3, 5, 9))], sdpa, attention_mistakes()),
    Exercise(
        "04_twelve_heads", "split_heads", lambda: [(randn(2, 5, 12), 3)], _split,
        {
            HEADS_SPLIT_WRONGLY: _split_by_reshape,
            "The heads are interleaved: a head owns neighbouring channels, so cut as (heads, dim).":
                lambda x, heads: rearrange(x, "b n (d h) -> b h n d", h=heads),
        },
    ),
    Exercise(
        "04_twelve_heads", "merge_heads", lambda: [(randn(2, 3, 5, 4),)], _merge,
        {"Move the tokens back in front of the heads before you reshape.": lambda x: x.reshape(2, 5, 12)},
    ),
    Exercise(
        "04_twelve_heads", "multi_head_attention", lambda: [(randn(2, 5, 36), 3)], _multi_head(sdpa),
        attention_mistakes(_multi_head) | {
            HEADS_SPLIT_WRONGLY: _multi_head(sdpa, _split_by_reshape),
            "Scale by the width of one head, not of the whole token.": _multi_head(partial(sdpa, scale=12**-0.5)),
        },
    ),
    Exercise(
        "05_mlp", "gelu", lambda: [(torch.linspace(-3, 3, 25),)], F.gelu,
        {"Divide x by √2 inside erf.": lambda x: x * (1 + x.erf()) / 2},
    ),
    Exercise(
        "05_mlp", "depthwise", lambda: [(randn(2, 7, 4), (2, 3), randn(4, 1, 3, 3))], _depthwise,
        {
            "A reshape alone mixes tokens with channels. Move the channels in front first.": _depthwise_by_reshape,
            "The class token is missing: put it back in front.": lambda x, grid, w: _depthwise(x, grid, w)[:, 1:],
            "Rows and columns are swapped.": lambda x, grid, weight: _depthwise(x, grid[::-1], weight),
        },
    ),
    Exercise(
        "06_whole_model", "layer_norm", lambda: [(randn(2, 5, 4), randn(4), randn(4), 0.01)],
        lambda x, weight, bias, eps: F.layer_norm(x, (4,), weight, bias, eps),
        {
            "The variance is divided by n - 1. Pass correction=0.":
                lambda x, w, b, eps: (x - x.mean(-1, True)) / (x.var(-1, keepdim=True) + eps).sqrt() * w + b,
        },
    ),
    Exercise(
        "06_whole_model", "block",
        lambda: [(randn(2, 5, 4), nn.LayerNorm(4), nn.Linear(4, 4), nn.LayerNorm(4), nn.Linear(4, 4))],
        _block(lambda x, norm, layer: x + layer(norm(x))),
        {
            "The residual connections are missing: add each branch to x.": _block(lambda x, n, layer: layer(n(x))),
            "This is post-norm. Normalise only what enters the branch.": _block(lambda x, n, layer: n(x + layer(x))),
            "Add the branch to x as it was before the norm.": _block(lambda x, n, layer: n(x) + layer(n(x))),
        },
    ),
    Exercise(
        "07_training", "cross_entropy", lambda: [(randn(4, 3), torch.tensor([0, 2, 1, 2]))], F.cross_entropy,
        {
            "Take the mean over the batch, not the sum.": partial(F.cross_entropy, reduction="sum"),
            "The sign is wrong: the loss is minus the log of the probability.": lambda x, y: -F.cross_entropy(x, y),
        },
    ),
    Exercise(
        "07_training", "training_step", lambda: [(nn.Linear(4, 3), randn(4, 4), torch.tensor([0, 2, 1, 2]))],
        partial(_two_steps, _step),
        {
            "Gradients add up from step to step: clear them with optimizer.zero_grad().":
                partial(_two_steps, partial(_step, clear=False)),
            "The weights did not change: call loss.backward(), then optimizer.step().": lambda model, *_: model.weight,
        },
        call=_two_steps,
    ),
    Exercise(
        "08_look_inside", "rollout", lambda: [(randn(3, 5, 5).softmax(-1),)], rollout,
        {
            "The layers are in the wrong order: a later layer multiplies from the left.": lambda x: rollout(x.flip(0)),
            "The residual connection is missing: average each layer with the identity.": lambda x: x[2] @ x[1] @ x[0],
        },
    ),
    Exercise(
        "08_look_inside", "mean_distance", lambda: [(randn(6, 6).softmax(-1), (2, 3), 16)], _distance,
        {
            "That is in patches. Multiply by the patch size.": lambda weights, grid, _: _distance(weights, grid, 1),
            "Use the straight-line distance, not rows plus columns.": partial(_distance, p=1),
        },
    ),
]  # fmt: skip
