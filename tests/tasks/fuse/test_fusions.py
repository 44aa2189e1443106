import numpy as np
import pytest
import torch
from torch.testing import assert_close

import vit
from tests.helpers import scramble, small_vit
from vit.tasks.fuse import encoder
from vit.tasks.fuse.fusions import FUSIONS, Head, summary
from vit.tasks.fuse.model import Fused, check_backbone, region_tokens
from vit.variants.catalogue import own_config

TABLE = {"age": np.array([10, 30, np.nan]), "site": np.array(["arm", "", "leg"], dtype=object)}


def count(*modules):
    return sum(x.numel() for module in modules for x in module.parameters())


def test_the_encoder_knows_only_what_it_was_fitted_on():
    fields = encoder.fit(TABLE)
    new = {"site": np.array(["leg", "ear", ""], dtype=object), "age": np.array([np.nan, 50, 1e9])}
    assert encoder.encode(fields, new).tolist() == [[0, 0, 1], [3, 0, 0], [10, 0, 0]]
    assert [column.tolist() for column in encoder.blanks(TABLE).values()] == [[0, 0, 1], [0, 1, 0]]
    all_blank = encoder.fit({name: column[index] for (name, column), index in zip(TABLE.items(), [[2], [1]])})
    assert encoder.encode(all_blank, new).tolist() == [[0, 0]] * 3


def test_the_papers_sizes_for_576_features_and_81_columns():
    block, net = (FUSIONS[name](576 // 2, [81]) for name in ("metablock", "metanet"))
    assert (count(block.scale, block.shift), count(net.gate)) == (3024, 5833)
    assert Head("concat", 576 // 2, [81], 6).classifier.in_features == 171


def test_metablock_and_metanet_work_on_groups_of_neighbours():
    tokens, row = torch.randn(4, 10, 64), torch.randn(4, 3)
    block, net = (scramble(FUSIONS[name](64, [1, 2])) for name in ("metablock", "metanet"))
    f, a, b = summary(tokens), block.scale(row)[..., None], block.shift(row)[..., None]
    assert_close(block(tokens, row), block.reducer(((f.view(4, 4, 32) * a).tanh() + b).sigmoid().flatten(1)))
    assert_close(net(tokens, row), net.reducer((f.view(4, 2, 64) * net.gate(row)[..., None]).flatten(1)))


@pytest.mark.parametrize("method", [*FUSIONS, "image", "metadata"])
def test_each_method_reads_what_it_claims_and_every_weight_learns(method):
    head = scramble(Head(method, 20, [1, 3], 3))
    inputs = [torch.randn(4, 10, 20, requires_grad=True), torch.randn(4, 4, requires_grad=True)]
    head(*inputs).square().sum().backward()
    assert [x.grad is not None and bool(x.grad.any()) for x in inputs] == [
        method != "metadata",
        method != "image",
    ]
    assert all(x.grad.abs().max() > 0 for x in head.parameters())  # mutual attention's queries and keys too
    if method == "mat":
        assert inputs[0].grad.abs().amax(dim=(0, 2)).min() > 0  # every region


@pytest.mark.parametrize(
    "name",
    [
        "swin_mini_32",
        "crossvit_mini_32",
        "clip_mini_32",
        "siglip_mini_32",
        "cnn",
        "resnet10t",
        "mobilenetv3_small_050",
        pytest.param("swin_s3_tiny_224", marks=pytest.mark.slow),
        "xcit_nano_12_p16_224",
    ],
)
def test_any_backbone_saves_and_loads_with_its_encoder(name, tmp_path):
    if own_config(name) is None:
        pytest.importorskip("timm")
    backbone = vit.create(name, num_classes=0)
    check_backbone(backbone)
    model = Fused.around(backbone, "metablock", encoder.fit(TABLE), ["a", "b"]).eval()
    vit.save(model, tmp_path)
    loaded, images = vit.load(tmp_path), torch.randn(3, 3, *model.preprocessing.size)
    assert loaded.config == model.config and region_tokens(backbone, images).shape == (
        3,
        10,
        model.config.dim,
    )
    rows = encoder.encode(loaded.config.fields, TABLE)
    assert_close(loaded(images, rows), model(images, rows))
    with pytest.raises(ValueError, match="table's row"):
        loaded(images)


@pytest.mark.parametrize("fusion", FUSIONS)
def test_trace_and_shapes_follow_a_fused_model(fusion, run_vit, tmp_path):
    model = scramble(Fused.around(small_vit(num_classes=0), fusion, encoder.fit(TABLE), ["a", "b"]))
    images, rows = torch.randn(3, 3, 16, 16), encoder.encode(model.config.fields, TABLE)
    steps = vit.trace(model, images, rows)
    assert steps["backbone.blocks.1.attn.weights"].shape == (3, 2, 17, 17)
    assert_close(steps["logits"], model(images, rows))
    assert_close(vit.trace(model, images)["logits"], model(images, torch.zeros_like(rows)))

    vit.save(model, tmp_path)
    shapes = run_vit("shapes", "--model", tmp_path, "--json").json()
    assert (shapes[-1]["name"], shapes[-1]["shape"]) == ("logits", [2])
    assert sum(step["parameters"] for step in shapes) == count(model)
