"""For each family, how timm's weights become ours."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from einops import rearrange

from vit.checkpoints.weights import Weights, join, rename
from vit.model.patches import to_tokens

TWO_HEADS = {r"^head\.(weight|bias)": r"head.0.\1", r"^head_dist\.": "head.1."}


def _dinov2(weights: Weights, config: Any) -> Weights:
    if config.registers:  # here timm gives the class token no position
        positions = weights["pos_embed"]
        weights["pos_embed"] = torch.cat([torch.zeros_like(positions[:, :1]), positions], dim=1)
    return weights


def _deit(weights: Weights, config: Any) -> Weights:
    weights["cls_token"] = torch.cat([weights["cls_token"], weights.pop("dist_token")], dim=1)
    return rename(weights, TWO_HEADS)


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
    return rename(weights, names | (TWO_HEADS if config.distilled else {}))


def _coat(weights: Weights, config: Any) -> Weights:
    names = {"factoratt_crpe": "attn", "conv_list.": "", f"^norm{len(config.dims)}": "norm"}
    parts = {"cls_token": "cls_token", "patch_embed": "patch_embed", "serial_blocks": "blocks"}
    for theirs, ours in (parts | {"cpe": "positions", "crpe": "filters"}).items():
        names |= {rf"^{theirs}{index + 1}": f"stages.{index}.{ours}" for index in range(len(config.dims))}
    # timm lists a stage's convolutions again under each block, and older checkpoints have norms that nothing uses.
    weights = rename(weights, names)
    return {name: x for name, x in weights.items() if not re.search(r"\.cr?pe\.|^norm\d", name)}


def _swin(weights: Weights, config: Any) -> Weights:
    # Older checkpoints keep a stage's merge with the stage before, and store what can be computed.
    first = 0 if "layers.0.downsample.norm.weight" in weights else 1
    names: dict[str, Any] = {r"^layers\.(\d+)\.downsample": lambda match: f"merges.{int(match[1]) - first}"}
    names |= {r"^(merges\.\d+)\.norm": r"\1.0", r"^(merges\.\d+)\.reduction": r"\1.1", r"^head\.fc": "head"}
    names |= {r"^layers\.(\d+)\.blocks": r"stages.\1", "relative_position_bias_table": "relative.table"}
    weights = rename(weights, names)
    for name in [name for name in weights if ".qkv." in name]:
        heads = config.heads[int(name.split(".")[1])]
        weights[name] = rearrange(weights[name], "(three h d) ... -> (h three d) ...", three=3, h=heads)
    return {
        name: x for name, x in weights.items() if not name.endswith(("relative_position_index", "attn_mask"))
    }


CONVERTERS: dict[str, Callable[[Weights, Any], Weights]] = {
    "vit": lambda weights, config: weights,
    "cait": _cait,
    "coat": _coat,
    "crossvit": _crossvit,
    "deit": _deit,
    "dinov2": _dinov2,
    "pit": _pit,
    "swin": _swin,
}
