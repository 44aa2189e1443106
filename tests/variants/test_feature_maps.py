import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import vit
from tests.helpers import relative_error, scramble, small_vit
from tests.variants.families import every_family


@every_family
@torch.no_grad()
def test_every_backbone_has_the_maps_that_it_declares(name, changes):
    model = scramble(vit.create(name, **changes))
    images = torch.randn(2, 3, 32, 32 if name.startswith("crossvit") else 64)  # CrossViT resizes any image.
    sizes = model.map_sizes
    maps = model.feature_maps(images, at=range(len(sizes)))
    assert len(maps) >= 2
    for found, (dim, stride) in zip(maps, sizes, strict=True):
        rows, columns = (side // stride for side in images.shape[2:])
        if name.startswith("pit") and found is maps[0]:  # Its patches overlap and have no padding.
            rows, columns = rows - 1, columns - 1
        assert found.shape == (2, dim, rows, columns)

    patches = maps[-1].flatten(2).mT
    assert_close(patches, model.encode(images)[:, -patches.shape[1] :])
    assert_close(model.feature_maps(images), maps[-1:])
    assert_close(model.feature_maps(images, at=(-1, 0, 0)), [maps[-1], maps[0], maps[0]])


def test_a_map_is_that_blocks_output_and_later_blocks_do_not_run():
    model, images = small_vit(depth=3), torch.randn(2, 3, 8, 12)
    expected = vit.trace(model, images)["blocks.1.after_mlp"][:, 1:].unflatten(1, (2, 3)).permute(0, 3, 1, 2)
    model.blocks[2].register_forward_hook(lambda *_: pytest.fail("the last block ran"))
    (found,) = model.feature_maps(images, at=(1,))
    assert_close(found, expected)
    assert found.requires_grad


class Shapes(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        if isinstance(result, torch.Tensor):
            self.seen.add(tuple(result.shape))
        return result


@pytest.mark.parametrize("backend, written", [("auto", False), ("reference", True)])
def test_only_the_reference_writes_out_the_attention_weights(backend, written):
    model = small_vit()
    vit.set_backend(model, backend)
    with Shapes() as shapes:
        model.feature_maps(torch.randn(1, 3, 16, 16), at=(0, 1))
    assert ((1, 2, 17, 17) in shapes.seen) == written


@pytest.mark.parametrize("at", [(), (2,), (0, -3)])
def test_a_level_that_does_not_exist_is_named(at):
    with pytest.raises(ValueError, match="levels 0 to 1"):
        small_vit().feature_maps(torch.randn(1, 3, 16, 16), at)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["vit_mini_32", "swin_mini_32"])
def test_the_maps_compile_to_one_graph(name):
    model, images = vit.create(name).eval(), torch.randn(1, 3, 32, 32)
    torch.compiler.reset()
    compiled = torch.compile(model.feature_maps, fullgraph=True, backend="eager")
    assert_close(compiled(images, (0, -1)), model.feature_maps(images, (0, -1)))


@pytest.mark.parametrize("name", ["resnet10t", "convnext_atto"])
@torch.no_grad()
def test_timms_backbones_have_the_maps_of_its_feature_extractors(name):
    timm = pytest.importorskip("timm")
    backbone, images = vit.create(name).eval(), torch.randn(1, 3, 64, 96)
    maps = backbone.feature_maps(images, at=(-1, 1, 2))
    sizes = [backbone.map_sizes[index] for index in (-1, 1, 2)]
    assert [x.shape[1:] for x in maps] == [(dim, 64 // stride, 96 // stride) for dim, stride in sizes]

    theirs = timm.models.FeatureListNet(
        backbone.net, out_indices=(1, 2), flatten_sequential=name == "convnext_atto"
    )
    assert_close(maps[1:], theirs(images))


@torch.no_grad()
def test_swin_pads_an_image_to_whole_patches():
    model, images = scramble(vit.create("swin_mini_32")), torch.randn(2, 3, 37, 50)
    assert [x.shape[2:] for x in model.feature_maps(images, at=(0, 1))] == [(10, 13), (5, 7)]
    assert relative_error(model(images), model(torch.nn.functional.pad(images, (0, 2, 0, 3)))) < 1e-6
    assert model(images[..., :1, :1]).shape == (2, 10)


def test_a_bare_level_is_told_to_be_a_sequence():
    with pytest.raises(ValueError, match=r"such as \(0,\)"):
        vit.create("vit_mini_32").feature_maps(torch.zeros(1, 3, 32, 32), at=0)
