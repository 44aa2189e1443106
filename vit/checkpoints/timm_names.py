"""For each family, how timm's weights become ours. Those with a `Layout` can also be written back."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from vit.checkpoints.layouts import Joined, Layout, SwinLayout
from vit.checkpoints.weights import Weights, join, rename
from vit.model.patches import to_tokens
from vit.variants import family_of

TWO_HEADS = {"head.0": "head", "head.1": "head_dist"}


class RegistersLayout(Layout):
    """In a DINOv2 with registers, timm gives the class token no position."""

    def to_ours(self, weights: Weights) -> Weights:
        positions = weights["pos_embed"]
        return weights | {"pos_embed": torch.cat([torch.zeros_like(positions[:, :1]), positions], dim=1)}

    def to_theirs(self, weights: Weights) -> Weights:
        own, patches = weights["pos_embed"][:, :1], weights["pos_embed"][:, 1:]
        return weights | {"cls_token": weights["cls_token"] + own, "pos_embed": patches.contiguous()}


def swin_layout(config: Any, merges_open_stages: bool = True) -> Layout:
    """timm keeps a merge with the stage after it. Older checkpoints keep it with the stage before."""
    names = {
        "stages.#.#.attn.relative.table": "layers.#.blocks.#.attn.relative_position_bias_table",
        "stages.#.#": "layers.#.blocks.#",
        "head": "head.fc",
    }
    for merge in range(len(config.dims) - 1):
        stage = merge + 1 if merges_open_stages else merge
        names[f"merges.{merge}.0"] = f"layers.{stage}.downsample.norm"
        names[f"merges.{merge}.1"] = f"layers.{stage}.downsample.reduction"
    return SwinLayout(names, config.heads)


LAYOUTS: dict[str, Callable[[Any], Layout]] = {
    "vit": lambda config: Layout({}),
    "deit": lambda config: Layout({"cls_token": Joined(("cls_token", "dist_token"), dim=1), **TWO_HEADS}),
    "dinov2": lambda config: RegistersLayout({}) if config.registers else Layout({}),
    "swin": swin_layout,
}


def _by_layout(weights: Weights, config: Any) -> Weights:
    return LAYOUTS[family_of(config)](config).to_ours(weights)


def _cait(weights: Weights, config: Any) -> Weights:
    names = {"blocks_token_only": "class_blocks", "proj_l": "mix_scores", "proj_w": "mix_weights"}
    names |= {"gamma_1": "ls1.gamma", "gamma_2": "ls2.gamma"}
    return join(rename(weights, names), ["k", "v"], "kv")


def _crossvit_block(branch: str, depth: int, match: re.Match) -> str:
    """timm counts a branch's blocks afresh in each round, and we count them through."""
    turn, block = map(int, match.groups())
    return f"{branch}.blocks.{turn * depth + block}"


def _crossvit(weights: Weights, config: Any) -> Weights:
    names: dict[str, Any] = {r"attn\.w([qkv])": r"attn.\1", r"(patch_embed\.\d)\.proj(\.\d)": r"\1.stem\2"}
    for index, (branch, depth) in enumerate(zip(["fine", "coarse"], config.depths)):
        names |= {
            rf"^(pos_embed|cls_token)_{index}": rf"{branch}.\1",
            rf"^(patch_embed|norm)\.{index}": rf"{branch}.\1",
            rf"^blocks\.(\d+)\.blocks\.{index}\.(\d+)": partial(_crossvit_block, branch, depth),
            rf"^blocks\.(\d+)\.projs\.{index}": rf"{branch}_visits.\1.there",
            rf"^blocks\.(\d+)\.fusion\.{index}": rf"{branch}_visits.\1",
            rf"^blocks\.(\d+)\.revert_projs\.{index}": rf"{branch}_visits.\1.back",
        }
    return join(rename(weights, names), ["k", "v"], "kv")


def _pit(weights: Weights, config: Any) -> Weights:
    weights["pos_embed"] = to_tokens(weights["pos_embed"]).contiguous()
    # Older checkpoints already count the pools as we do.
    names: dict[str, Any] = {r"^transformers\.(\d+)\.pool": lambda match: f"pools.{int(match[1]) - 1}"}
    names |= {r"^transformers\.(\d+)\.blocks": r"stages.\1", r"^patch_embed\.conv": "patch_embed.proj"}
    return Layout(TWO_HEADS if config.distilled else {}).to_ours(rename(weights, names))


def _coat(weights: Weights, config: Any) -> Weights:
    names = {"factoratt_crpe": "attn", "conv_list.": "", f"^norm{len(config.dims)}": "norm"}
    parts = {"cls_token": "cls_token", "patch_embed": "patch_embed", "serial_blocks": "blocks"}
    for theirs, ours in (parts | {"cpe": "positions", "crpe": "filters"}).items():
        names |= {rf"^{theirs}{index + 1}": f"stages.{index}.{ours}" for index in range(len(config.dims))}
    # timm lists a stage's convolutions again under each block, and older checkpoints have norms that nothing uses.
    weights = rename(weights, names)
    return {name: x for name, x in weights.items() if not re.search(r"\.cr?pe\.|^norm\d", name)}


def _swin(weights: Weights, config: Any) -> Weights:
    layout = swin_layout(config, merges_open_stages="layers.0.downsample.norm.weight" not in weights)
    computed = ("relative_position_index", "attn_mask")  # Older checkpoints store these.
    return layout.to_ours({name: x for name, x in weights.items() if not name.endswith(computed)})


CONVERTERS: dict[str, Callable[[Weights, Any], Weights]] = {
    "vit": _by_layout,
    "cait": _cait,
    "coat": _coat,
    "crossvit": _crossvit,
    "deit": _by_layout,
    "dinov2": _by_layout,
    "pit": _pit,
    "swin": _swin,
}
