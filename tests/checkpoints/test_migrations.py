"""The expected names and orders are those that format 1's models had."""

import json

import torch
from safetensors.torch import save_file
from torch.testing import assert_close

import vit
from tests.helpers import scramble
from vit.checkpoints.migrations import format_1_parameters, rename_weights
from vit.tasks.fuse.fusions import Head


def layers(*names):
    return [f"{name}.{kind}" for name in names for kind in ("weight", "bias")]


def inside(prefix, names):
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]


def test_names_change_under_any_prefix_and_only_once():
    names = {
        "blocks.0.attn.proj.gamma": "blocks.0.ls1.gamma",
        "backbone.class_blocks.1.mlp.fc2.gamma": "backbone.class_blocks.1.ls2.gamma",
        "head.fusion.image.cross.kv.bias": "head.fusion.image.across.attn.kv.bias",
        "fusion.table.cross.q.weight": "fusion.table.across.attn.q.weight",
        "backbone.net.blocks.0.gamma": "backbone.net.blocks.0.gamma",
        "blocks.0.attn.proj.weight": "blocks.0.attn.proj.weight",
    }
    renamed = rename_weights(dict.fromkeys(names))
    assert list(renamed) == list(rename_weights(renamed)) == list(names.values())


def test_a_cait_of_format_1_loads(tmp_path):
    model, images = scramble(vit.create("cait_mini_32")), torch.randn(1, 3, 32, 32)
    vit.save(model, tmp_path)
    settings = json.loads((tmp_path / "config.json").read_text())
    assert settings["format_version"] == 2

    weights = model.state_dict()
    old = {name.replace("ls1", "attn.proj").replace("ls2", "mlp.fc2"): x for name, x in weights.items()}
    save_file(old, tmp_path / settings["weights"])
    (tmp_path / "config.json").write_text(json.dumps(settings | {"format_version": 1}))
    assert_close(vit.load(tmp_path)(images), model(images), rtol=0, atol=0)


def test_layer_scale_came_straight_after_its_layer():
    names = format_1_parameters(vit.create("cait_mini_32", mlp="depthwise"))
    assert inside("blocks.1.", names) == [
        *layers("norm1", "attn.qkv", "attn.proj"),
        "ls1.gamma",
        *layers("attn.mix_scores", "attn.mix_weights", "norm2", "mlp.fc1", "mlp.fc2"),
        "ls2.gamma",
        *layers("mlp.depthwise"),
    ]
    assert inside("class_blocks.0.", names) == [
        *layers("norm1", "attn.proj"),
        "ls1.gamma",
        *layers("attn.q", "attn.kv", "norm2", "mlp.fc1", "mlp.fc2"),
        "ls2.gamma",
    ]


def test_cross_attention_came_after_the_rest_of_its_block():
    names = format_1_parameters(Head("mat", 8, [1, 2], 3))
    expected = layers("norm1", "norm2", "mlp.fc1", "mlp.fc2", "attn.proj", "attn.q", "attn.kv")
    assert inside("fusion.table.across.", names) == expected


def test_localvits_last_feed_forward_was_never_trained():
    model = vit.create("localvit_mini_32", num_classes=0)
    expected = [name for name, _ in model.named_parameters() if not name.startswith("blocks.3.local.")]
    assert format_1_parameters(model) == expected
