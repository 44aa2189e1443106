"""The steps from PatchEmbedding to ViT: the sizes to try, the parameters to have, and the usual mistakes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from vit.course.checks.attention import (
    FUSED_ATTENTION,
    HEADS_INTERLEAVED,
    HEADS_MERGED_WRONGLY,
    HEADS_SPLIT_WRONGLY,
    UNSTABLE,
    attention_cases,
    attention_mistakes,
    merge_by_reshape,
    sdpa,
    split_by_reshape,
)
from vit.course.definitions import globals_of, swapped
from vit.course.exercise import Exercise, Mistake
from vit.course.steps import FILE, Step, formulas
from vit.course.steps.layer import Formula, Layer, Shapes, Sizes


def _inside(name: str, shapes: Shapes) -> Shapes:
    return {f"{name}.{key}": shape for key, shape in shapes.items()}


def _layer(name: str, *weight_shape: int) -> Shapes:
    return _inside(name, {"weight": weight_shape, "bias": weight_shape[:1]})


def _require_stride(module: Any, sizes: Sizes) -> None:
    if isinstance(module.proj, nn.Conv2d) and set(module.proj.stride) != {sizes["patch_size"]}:
        raise Mistake(f"The stride is {module.proj.stride}. To see each patch once, step by a whole patch.")


PATCH_EMBEDDING = Layer(
    "PatchEmbedding",
    [
        ({"channels": 1, "patch_size": 2, "dim": 3}, (1, 1, 4, 6)),
        ({"channels": 3, "patch_size": 4, "dim": 7}, (2, 3, 20, 24)),
    ],
    lambda channels, patch_size, dim: _layer("proj", dim, channels, patch_size, patch_size),
    formulas.patch_embedding,
    {
        "This is still a grid. Join its rows and columns into one axis, and put dim last.": formulas.patch_grid,
        "The last two axes are swapped: dim goes last.": lambda *given: formulas.patch_embedding(*given).mT,
        "A reshape alone mixes patches with channels. Move dim to the end, with rearrange or transpose.":
            lambda x, weights, sizes: formulas.patch_grid(x, weights, sizes).reshape(len(x), -1, sizes["dim"]),
        "The patches go column by column. They should go row by row.":
            lambda *given: formulas.patch_grid(*given).mT.flatten(2).mT,
    },
    _require_stride,
)  # fmt: skip


def _require_small_and_random(module: Any, sizes: Sizes) -> None:
    for name, parameter in module.named_parameters():
        if not parameter.square().mean().sqrt() < 0.25:
            raise Mistake(f"{name} starts so large that it would drown the patches. Scale it by about 0.02.")
    if module.pos_embed.std() == 0:
        raise Mistake("pos_embed starts the same everywhere. Start it random, so that the places differ.")


CLASS_AND_POSITIONS = Layer(
    "ClassAndPositions",
    [({"patches": 4, "dim": 3}, (2, 4, 3)), ({"patches": 6, "dim": 8}, (5, 6, 8))],
    lambda patches, dim: {"cls_token": (1, 1, dim), "pos_embed": (1, 1 + patches, dim)},
    formulas.class_and_positions,
    {"The class token goes first, not last.": partial(formulas.class_and_positions, order=-1)},
    _require_small_and_random,
)

ATTENTION = Exercise(
    FILE,
    "attention",
    lambda: [*attention_cases(), tuple(torch.randn(3, 2, 3, 5, 6)), tuple(torch.randn(3, 2, 5, 7))],
    sdpa,
    attention_mistakes()
    | {
        "The scale comes from the wrong axis. head_dim is the last one, however many there are.":
            lambda q, k, v: sdpa(q, k, v, scale=q.shape[1] ** -0.5),
        "The softmax runs over the wrong axis. The keys are the last one, however many there are.":
            lambda q, k, v: (q @ k.mT / q.shape[-1] ** 0.5).softmax(1) @ v,
    },
    if_not_finite=UNSTABLE,
    forbidden=FUSED_ATTENTION,
)  # fmt: skip


def _require_attention(module: Any, sizes: Sizes) -> None:
    """Lesson 26 puts a kernel in the place of `attention`, which has no effect unless it is called."""
    calls = []

    def noting(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        calls.append(q.shape)
        return sdpa(q, k, v)

    with swapped(globals_of(type(module)), {"attention": noting}):
        type(module)(*sizes.values())(
            torch.randn(2, 5, sizes["dim"])
        )  # It may keep the function that it met.
    if not calls:
        raise Mistake("It never calls `attention`. Let your function from lesson 3 do the heads' work.")


def _attention_with(**choices: Any) -> Formula:
    return partial(formulas.multi_head_attention, **choices)


MULTI_HEAD_ATTENTION = Layer(
    "MultiHeadAttention",
    [({"dim": 8, "heads": 2}, (1, 3, 8)), ({"dim": 24, "heads": 4}, (2, 5, 24))],
    lambda dim, heads: _layer("qkv", 3 * dim, dim) | _layer("proj", dim, dim),
    formulas.multi_head_attention,
    {
        HEADS_SPLIT_WRONGLY: _attention_with(split=split_by_reshape),
        HEADS_MERGED_WRONGLY: _attention_with(merge=merge_by_reshape),
        f"{HEADS_SPLIT_WRONGLY} Undo both steps to merge them.":
            _attention_with(split=split_by_reshape, merge=merge_by_reshape),
        HEADS_INTERLEAVED: _attention_with(split=lambda x, heads: rearrange(x, "b n (d h) -> b h n d", h=heads)),
        "Cut the output of qkv into Q, K and V first, and each of those into heads: (3, heads, head_dim).":
            _attention_with(
                thirds=lambda qkv, heads: rearrange(qkv, "b n (h t d) -> t b n (h d)", t=3, h=heads).unbind()
            ),
        "The heads attend to each other, within one token. Put the heads' axis in front of the tokens'.":
            _attention_with(attend=lambda *qkv: sdpa(*(x.transpose(1, 2) for x in qkv)).transpose(1, 2)),
        "This is one wide head. Split the queries, keys and values into `heads` parts.":
            _attention_with(split=lambda x, heads: x[:, None]),
        "Queries and keys are swapped: qkv gives Q first.": _attention_with(attend=lambda q, k, v: sdpa(k, q, v)),
        "The scores are scaled twice: `attention` already divides by √head_dim.":
            _attention_with(attend=lambda q, k, v: sdpa(q, k, v, scale=1 / q.shape[-1])),
    },
    _require_attention,
    FUSED_ATTENTION,
)  # fmt: skip

MLP = Layer(
    "MLP",
    [({"dim": 4, "hidden_dim": 7}, (1, 3, 4)), ({"dim": 6, "hidden_dim": 20}, (8, 50, 6))],
    lambda dim, hidden_dim: _layer("fc1", hidden_dim, dim) | _layer("fc2", dim, hidden_dim),
    formulas.mlp,
    {
        "The GELU is missing. Without it, two linear layers can do no more than one.":
            partial(formulas.mlp, activation=lambda x: x),
        "This is a ReLU. The ViT uses GELU.": partial(formulas.mlp, activation=F.relu),
        "This is GELU's tanh approximation. Google's weights expect the exact one.":
            partial(formulas.mlp, activation=partial(F.gelu, approximate="tanh")),
        "There is no GELU after fc2: it goes only between the two layers.":
            lambda *given: F.gelu(formulas.mlp(*given)),
        "Do not add x here: the residual connection belongs to the Block.":
            lambda x, *given: x + formulas.mlp(x, *given),
    },
)  # fmt: skip


def _block_shapes(dim: int, heads: int, hidden_dim: int, eps: float) -> Shapes:
    attention = _inside("attn", MULTI_HEAD_ATTENTION.shapes(dim, heads))
    return (
        _layer("norm1", dim) | attention | _layer("norm2", dim) | _inside("mlp", MLP.shapes(dim, hidden_dim))
    )


def _wired(wiring: Callable[..., Tensor]) -> Formula:
    return partial(formulas.block, wiring=wiring)


BLOCK = Layer(
    "Block",
    [
        ({"dim": 8, "heads": 2, "hidden_dim": 5, "eps": 0.1}, (1, 3, 8)),
        ({"dim": 12, "heads": 3, "hidden_dim": 20, "eps": 0.02}, (2, 5, 12)),
    ],
    _block_shapes,
    _wired(formulas.pre_norm),
    {
        "The residual connections are missing: add each branch to x.":
            _wired(lambda x, norm1, attn, norm2, mlp: mlp(norm2(attn(norm1(x))))),
        "This is post-norm. Normalise only what enters the branch.":
            _wired(lambda x, norm1, attn, norm2, mlp: norm2((y := norm1(x + attn(x))) + mlp(y))),
        "Add the branch to x as it was before the norm.":
            _wired(lambda x, norm1, attn, norm2, mlp: (y := norm2(norm1(x) + attn(norm1(x)))) + mlp(y)),
        "The MLP reads the block's input. It should read x after attention has been added.":
            _wired(lambda x, norm1, attn, norm2, mlp: x + attn(norm1(x)) + mlp(norm2(x))),
        "The MLP's result is added to the block's input. Add it to x after attention has been added.":
            _wired(lambda x, norm1, attn, norm2, mlp: x + mlp(norm2(x + attn(norm1(x))))),
    },
)  # fmt: skip


def _vit_shapes(**sizes: Any) -> Shapes:
    dim, patch_size = sizes["dim"], sizes["patch_size"]
    shapes = _inside("patch_embed", PATCH_EMBEDDING.shapes(sizes["channels"], patch_size, dim))
    shapes |= _inside("tokens", CLASS_AND_POSITIONS.shapes((sizes["image_size"] // patch_size) ** 2, dim))
    for index in range(sizes["depth"]):
        shapes |= _inside(
            f"blocks.{index}", BLOCK.shapes(dim, sizes["heads"], sizes["hidden_dim"], sizes["eps"])
        )
    return shapes | _layer("norm", dim) | _layer("head", sizes["num_classes"], dim)


_VIT_SIZES = (
    "image_size",
    "patch_size",
    "channels",
    "dim",
    "depth",
    "heads",
    "hidden_dim",
    "num_classes",
    "eps",
)
NOT_THE_MEAN = "The head reads a mean over the tokens. It should read the class token alone."
VIT = Layer(
    "ViT",
    [
        (dict(zip(_VIT_SIZES, (6, 3, 1, 20, 2, 4, 9, 7, 0.1))), (1, 1, 6, 6)),
        (dict(zip(_VIT_SIZES, (15, 5, 4, 12, 3, 2, 20, 8, 0.02))), (7, 4, 15, 15)),
    ],
    _vit_shapes,
    formulas.vit,
    {
        NOT_THE_MEAN: partial(formulas.vit, pool=lambda x: x.mean(dim=1)),
        f"{NOT_THE_MEAN} That is token 0.": partial(formulas.vit, pool=lambda x: x[:, 1:].mean(dim=1)),
        "The head reads the last token. The class token is the first.": partial(formulas.vit, pool=lambda x: x[:, -1]),
        "The head reads every token. Pick the class token first.": partial(formulas.vit, pool=lambda x: x),
        "The final norm is missing: self.norm goes between the last block and the head.":
            partial(formulas.vit, last_norm=lambda x, *_: x),
        "These are probabilities. Return the logits: the loss applies the softmax itself.":
            lambda *given: formulas.vit(*given).softmax(dim=-1),
    },
)  # fmt: skip

STEPS = [
    PATCH_EMBEDDING.step(lesson=1),
    CLASS_AND_POSITIONS.step(lesson=2),
    Step(3, "attention", ATTENTION.judge),
    MULTI_HEAD_ATTENTION.step(lesson=4, needs=("attention",)),
    MLP.step(lesson=5),
    BLOCK.step(lesson=6, needs=("MultiHeadAttention", "MLP")),
    VIT.step(lesson=6, needs=("PatchEmbedding", "ClassAndPositions", "Block")),
]
