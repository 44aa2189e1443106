"""timm's arguments that are more than another name for one of our fields.

Each function takes those that it knows out of `arguments`, and returns the fields that they set.
"""

from collections.abc import Callable
from typing import Any

Fields = dict[str, Any]


def _ratios(ratio: Any, stages: int) -> tuple[int, ...]:
    """From one for all stages, or from one for each."""
    ratios = ratio if isinstance(ratio, list | tuple) else [ratio] * stages
    if any(each != int(each) for each in ratios):
        raise ValueError(f"unsupported mlp_ratio {ratio}: a stage's must be a whole number")
    return tuple(map(int, ratios))


def _cait(arguments: Fields, named: Any) -> Fields:
    arguments.pop("mlp_ratio_token_only", None)  # If it is not the other blocks', the weights do not fit.
    return {}


def _coat(arguments: Fields, named: Any) -> Fields:
    arguments.pop("attn_drop_rate", None)  # timm takes it, but has no attention weights to drop.
    return {
        "heads": [arguments.pop("num_heads", 8)] * len(named.dims),
        "dims": arguments.pop("embed_dims", named.dims),
        "depths": arguments.pop("serial_depths", named.depths),
        "mlp_ratios": _ratios(arguments.pop("mlp_ratios", named.mlp_ratios), len(named.dims)),
    }


def _coat_parallel(arguments: Fields, named: Any) -> Fields:
    fields = _coat(arguments, named)
    fields["parallel_depth"] = arguments.pop("parallel_depth", named.parallel_depth)
    if arguments.get("global_pool") == "avg":
        del arguments["global_pool"]
        fields["pool_patches"] = True
    return fields


def _crossvit(arguments: Fields, named: Any) -> Fields:
    fine, coarse = arguments.pop("patch_size", (named.patch_size, named.coarse_patch_size))
    first, *others = arguments.pop("depth", [[*named.depths, 0]] * named.rounds)
    if first[2] != 0 or any(other != first for other in others):
        raise ValueError("unsupported depth: a CrossViT's rounds must be alike, and end in 0")
    fields = {
        "patch_size": fine,
        "coarse_patch_size": coarse,
        "dims": arguments.pop("embed_dim", named.dims),
        "depths": first[:2],
        "rounds": 1 + len(others),
        "mlp_ratios": _ratios(arguments.pop("mlp_ratio", named.mlp_ratios)[:2], 2),
    }
    if "img_scale" in arguments:
        fine_scale, coarse_scale = arguments.pop("img_scale")
        if fine_scale != 1 or not isinstance(arguments["img_size"], int):
            raise ValueError(
                "unsupported img_scale: a CrossViT's fine branch must see a square image as it is"
            )
        fields["coarse_size"] = int(arguments["img_size"] * coarse_scale) // coarse * coarse
    return fields


def _pit(arguments: Fields, named: Any) -> Fields:
    stride = arguments.pop("stride", named.patch_size)
    if arguments.pop("patch_size", 2 * named.patch_size) != 2 * stride:
        raise ValueError("unsupported patch_size: a PiT's must be twice its stride")
    head_dims = arguments.pop("base_dims", [dim // heads for dim, heads in zip(named.dims, named.heads)])
    heads = arguments.pop("heads", named.heads)
    fields = {
        "patch_size": stride,
        "dims": [head_dim * count for head_dim, count in zip(head_dims, heads)],
        "depths": arguments.pop("depth", named.depths),
        "heads": heads,
    }
    return fields | _other_mlp_ratio(arguments, len(heads))


def _swin(arguments: Fields, named: Any) -> Fields:
    """Each stage is twice as wide as the one before."""
    first = arguments.pop("embed_dim", named.dims[0])
    stages = len(arguments.get("depths", named.depths))
    return {"dims": [first * 2**stage for stage in range(stages)]} | _other_mlp_ratio(arguments, stages)


def _other_mlp_ratio(arguments: Fields, stages: int) -> Fields:
    ratio = arguments.pop("mlp_ratio", 4)
    return {} if ratio == 4 else {"mlp_ratios": _ratios(ratio, stages)}


SIZES: dict[str, Callable[[Fields, Any], Fields]] = {
    "cait": _cait,
    "coat": _coat,
    "coat_parallel": _coat_parallel,
    "crossvit": _crossvit,
    "pit": _pit,
    "swin": _swin,
}
