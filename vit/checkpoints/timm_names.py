"""For each family, how timm names and arranges the weights."""

import re
from collections.abc import Callable
from typing import Any

import torch

from vit.checkpoints.layouts import Joined, Layout, SwinLayout
from vit.checkpoints.weights import Weights
from vit.model.patches import to_image, to_tokens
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


def cait_layout(config: Any) -> Layout:
    names: dict[str, str | Joined] = {
        "blocks.#.attn.mix_scores": "blocks.#.attn.proj_l",
        "blocks.#.attn.mix_weights": "blocks.#.attn.proj_w",
        "class_blocks.#.attn.kv": Joined(("blocks_token_only.#.attn.k", "blocks_token_only.#.attn.v")),
    }
    for ours, theirs in [("blocks", "blocks"), ("class_blocks", "blocks_token_only")]:
        names[f"{ours}.#.ls1.gamma"] = f"{theirs}.#.gamma_1"
        names[f"{ours}.#.ls2.gamma"] = f"{theirs}.#.gamma_2"
    return Layout(names | {"class_blocks": "blocks_token_only"})


def crossvit_layout(config: Any) -> Layout:
    names: dict[str, str | Joined] = {}
    for index, (branch, depth) in enumerate(zip(["fine", "coarse"], config.depths)):
        fusion = f"blocks.#.fusion.{index}"
        names |= {
            f"{branch}.pos_embed": f"pos_embed_{index}",
            f"{branch}.cls_token": f"cls_token_{index}",
            f"{branch}.patch_embed.{'stem' if config.conv_stem else 'proj'}": f"patch_embed.{index}.proj",
            f"{branch}.norm": f"norm.{index}",
            f"{branch}_visits.#.there": f"blocks.#.projs.{index}",
            f"{branch}_visits.#.back": f"blocks.#.revert_projs.{index}",
            f"{branch}_visits.#.attn.q": f"{fusion}.attn.wq",
            f"{branch}_visits.#.attn.kv": Joined((f"{fusion}.attn.wk", f"{fusion}.attn.wv")),
            f"{branch}_visits.#": fusion,
        }
        # timm counts a branch's blocks afresh in each round, and we count them through.
        for block in range(config.rounds * depth):
            turn, place = divmod(block, depth)
            names[f"{branch}.blocks.{block}"] = f"blocks.{turn}.blocks.{index}.{place}"
    return Layout(names)


class PiTLayout(Layout):
    """timm keeps the positions as a picture, and a pool with the stage after it."""

    def __init__(self, config: Any) -> None:
        names = {"patch_embed.proj": "patch_embed.conv", "stages.#": "transformers.#.blocks"}
        # Older checkpoints already name the pools as we do.
        names |= {f"pools.{pool}": f"transformers.{pool + 1}.pool" for pool in range(len(config.dims) - 1)}
        super().__init__({**names, **TWO_HEADS} if config.distilled else names)
        self.grid = config.grid_for(*config.image_shape)

    def to_ours(self, weights: Weights) -> Weights:
        return super().to_ours(weights | {"pos_embed": to_tokens(weights["pos_embed"]).contiguous()})

    def to_theirs(self, weights: Weights) -> Weights:
        return super().to_theirs(weights | {"pos_embed": to_image(weights["pos_embed"], self.grid)})


class CoaTLayout(Layout):
    """timm lists a stage's convolutions again under each of its blocks."""

    spare = r"\.cr?pe\.|^norm[123]\."  # Older checkpoints also have norms that nothing uses.

    def __init__(self, config: Any) -> None:
        self.config = config
        parts = {
            "cls_token": "cls_token{}",
            "patch_embed": "patch_embed{}",
            "positions": "cpe{}",
            "filters": "crpe{}.conv_list",
            "blocks.#.attn": "serial_blocks{}.#.factoratt_crpe",
            "blocks": "serial_blocks{}",
        }
        names = self.names_after_stages()
        for stage in range(len(config.dims)):
            names |= {f"stages.{stage}.{ours}": theirs.format(stage + 1) for ours, theirs in parts.items()}
        super().__init__(names)

    def names_after_stages(self) -> dict[str, str]:
        return {"norm": "norm4"}

    def to_ours(self, weights: Weights) -> Weights:
        spare = re.compile(self.spare)
        return super().to_ours({name: x for name, x in weights.items() if not spare.search(name)})

    def to_theirs(self, weights: Weights) -> Weights:
        weights = super().to_theirs(weights)
        for name, tensor in list(weights.items()):
            if match := re.fullmatch(r"(cpe|crpe)(\d)\.(.*)", name):
                kind, stage, rest = match.groups()
                owner = "cpe" if kind == "cpe" else "factoratt_crpe.crpe"
                for block in range(self.config.depths[int(stage) - 1]):
                    weights[f"serial_blocks{stage}.{block}.{owner}.{rest}"] = tensor
        return weights


class ParallelCoaTLayout(CoaTLayout):
    """timm also lists a parallel block's MLP, and the convolutions, again for each of its scales."""

    spare = r"\.cr?pe\.|^norm1\.|\.mlp[34]\."
    stages = (2, 3, 4)  # timm's numbers for the scales

    def names_after_stages(self) -> dict[str, str]:
        block = "parallel_blocks.#"
        names = {f"{block}.mlp": f"{block}.mlp2"}
        for scale, stage in enumerate(self.stages):
            names |= {
                f"{block}.scales.{scale}.norm1": f"{block}.norm1{stage}",
                f"{block}.scales.{scale}.attn": f"{block}.factoratt_crpe{stage}",
                f"{block}.scales.{scale}.norm2": f"{block}.norm2{stage}",
                f"norms.{scale}": f"norm{stage}",
            }
        return names

    def to_ours(self, weights: Weights) -> Weights:
        """timm weighs the scales with a convolution of width 1."""
        return super().to_ours(weights | {"aggregate.weight": weights["aggregate.weight"].squeeze(-1)})

    def to_theirs(self, weights: Weights) -> Weights:
        weights = super().to_theirs(weights | {"aggregate.weight": weights["aggregate.weight"].unsqueeze(-1)})
        for name, tensor in list(weights.items()):
            if ".mlp2." in name:
                weights |= {name.replace(".mlp2.", f".mlp{stage}."): tensor for stage in self.stages}
            elif match := re.fullmatch(r"crpe([234])\.(.*)", name):
                stage, rest = match.groups()
                for block in range(self.config.parallel_depth):
                    weights[f"parallel_blocks.{block}.factoratt_crpe{stage}.crpe.{rest}"] = tensor
        return weights


SIGLIP_POOL = {
    "attention_pool.query": "attn_pool.latent",
    **{f"attention_pool.attn.{layer}": f"attn_pool.{layer}" for layer in ("q", "kv", "proj")},
    "attention_pool": "attn_pool",
}
LAYOUTS: dict[str, Callable[[Any], Layout]] = {
    "vit": lambda config: Layout({}),
    "cait": cait_layout,
    "coat": CoaTLayout,
    "coat_parallel": ParallelCoaTLayout,
    "crossvit": crossvit_layout,
    "deit": lambda config: Layout({"cls_token": Joined(("cls_token", "dist_token"), dim=1), **TWO_HEADS}),
    "dinov2": lambda config: RegistersLayout({}) if config.registers else Layout({}),
    "pit": PiTLayout,
    "swin": swin_layout,
    # These two are only written. timm's own are read as timm's networks.
    "clip": lambda config: Layout({"first_norm": "norm_pre"}),
    "siglip": lambda config: Layout(SIGLIP_POOL),
}


def _by_layout(weights: Weights, config: Any) -> Weights:
    return LAYOUTS[family_of(config)](config).to_ours(weights)


def _swin(weights: Weights, config: Any) -> Weights:
    layout = swin_layout(config, merges_open_stages="layers.0.downsample.norm.weight" not in weights)
    computed = ("relative_position_index", "attn_mask")  # Older checkpoints store these.
    return layout.to_ours({name: x for name, x in weights.items() if not name.endswith(computed)})


CONVERTERS: dict[str, Callable[[Weights, Any], Weights]] = {
    **dict.fromkeys(
        ["vit", "cait", "coat", "coat_parallel", "crossvit", "deit", "dinov2", "pit"], _by_layout
    ),
    "swin": _swin,
}
