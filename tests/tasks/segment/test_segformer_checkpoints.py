"""transformers is the oracle, with random weights."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import vit
from vit.checkpoints.source import CheckpointError
from vit.tasks.segment.from_transformers import SEGFORMER, WHOLE

pytestmark = pytest.mark.slow

SMALL = {
    "hidden_sizes": [8, 16, 20, 24],
    "depths": [2, 1, 2, 1],
    "mlp_ratios": [4, 2, 2, 1],
    "decoder_hidden_size": 12,
    "drop_path_rate": 0.0,
    "classifier_dropout_prob": 0.0,
    "id2label": {0: "wall", 1: "sky", 2: "tree"},
}
# The processor of the first checkpoints on the hub, in transformers 4's words.
FIRST_PROCESSOR = {
    "feature_extractor_type": "SegformerFeatureExtractor",
    "do_normalize": True,
    "do_resize": True,
    "image_mean": [0.485, 0.456, 0.406],
    "image_std": [0.229, 0.224, 0.225],
    "reduce_labels": True,
    "resample": 2,
    "size": 512,
}


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture
def saved(transformers, tmp_path):
    def save(architecture=WHOLE, original_names=True, processor=None, **changes):
        theirs = getattr(transformers, architecture)(transformers.SegformerConfig(**SMALL | changes)).eval()
        for name, tensor in theirs.state_dict().items():
            if tensor.is_floating_point() and tensor.ndim == 1:  # Norms and biases all start alike.
                tensor.add_(0.3 * torch.rand_like(tensor))
            elif name.endswith("weight"):
                tensor.normal_(std=tensor[0].numel() ** -0.5)
        theirs.save_pretrained(tmp_path, save_original_format=original_names)
        transformers.SegformerImageProcessor(**processor or {}).save_pretrained(tmp_path)
        return theirs

    return save


def close(ours, theirs, **options):
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0, **options)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("shape", [(64, 64), (45, 83)])
def test_outputs_and_gradients_match(saved, tmp_path, training, shape):
    theirs, ours = saved().train(training), vit.load(tmp_path).train(training)
    ours.head.drop.p = 0.0
    images = torch.randn(2, 3, *shape, requires_grad=True)
    truth = torch.randint(3, (2, *shape))

    expected = theirs(images, labels=truth)
    expected.loss.backward()
    expected_for_images, images.grad = images.grad, None
    loss = torch.nn.functional.cross_entropy(ours(images), truth)
    loss.backward()
    close(loss, expected.loss)
    close(ours.head.norm.running_var, theirs.decode_head.batch_norm.running_var)
    close(ours.coarse_logits(images), expected.logits)
    close(images.grad / images.grad.std(), expected_for_images / images.grad.std())
    gradients = SEGFORMER.our_weights({name: x.grad for name, x in theirs.named_parameters()}, ours.config)
    close({name: x.grad for name, x in ours.named_parameters()}, gradients)


@pytest.mark.parametrize("original_names", [True, False])
@pytest.mark.parametrize("architecture", SEGFORMER.architectures)
def test_each_class_loads_in_both_spellings(saved, tmp_path, architecture, original_names):
    theirs, ours = saved(architecture, original_names), vit.load(tmp_path)
    names = load_file(tmp_path / "model.safetensors")
    assert any("encoder.block.0.0.attention.self.sr" in name for name in names) == original_names

    images = torch.randn(2, 3, 40, 70)
    if architecture == WHOLE:
        close(ours.coarse_logits(images), theirs(images).logits)
        assert (ours.task, ours.config.scale, ours.config.legend) == ("segment", 0, None)
        assert ours.head.norm.num_batches_tracked.dtype == torch.long
    elif ours.labels:
        close(ours(images), theirs(images).logits)
    else:
        close(ours.feature_maps(images)[0], theirs(images).last_hidden_state)
    assert ours.labels == ([] if architecture == "SegformerModel" else ["wall", "sky", "tree"])


def test_photos_and_reduced_masks_are_read_as_their_processor_does(saved, transformers, tmp_path):
    saved(processor={"size": {"height": 48, "width": 64}, "do_reduce_labels": True})
    ours, processor = vit.load(tmp_path), transformers.AutoImageProcessor.from_pretrained(tmp_path)
    photo = Image.fromarray(np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8))
    mask = np.resize(np.array([0, 1, 2, 3, 255], np.uint8), (48, 64))
    expected = processor(photo, Image.fromarray(mask), return_tensors="pt")

    close(ours.preprocessing(photo), expected.pixel_values[0])
    assert ours.config.image_shape == (48, 64)
    legend = ours.config.legend
    meaning = dict.fromkeys(legend.ignored, 255) | {value: index for index, value in enumerate(legend.values)}
    assert [meaning[value] for value in mask.flat] == expected.labels.flatten().tolist()


def test_the_first_checkpoints_processor_is_understood(saved, tmp_path):
    saved()
    usual = vit.load(tmp_path).preprocessing
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(FIRST_PROCESSOR))
    ours = vit.load(tmp_path)
    assert (ours.preprocessing, ours.config.legend.values) == (usual, (1, 2, 3))

    vit.save(ours, tmp_path / "ours")
    assert vit.load(tmp_path / "ours").config == ours.config


def test_one_logit_becomes_two_classes_with_the_same_probability(saved, tmp_path):
    theirs, ours = saved(id2label={0: "smoke"}), vit.load(tmp_path)
    images = torch.randn(1, 3, 32, 32)
    assert ours.labels == ["background", "smoke"]
    close(ours.coarse_logits(images).softmax(dim=1)[:, 1:], theirs(images).logits.sigmoid())


@pytest.mark.parametrize(
    "change", [{"strides": [4, 2, 2, 1]}, {"patch_sizes": [7, 5, 3, 3]}, {"hidden_act": "relu"}]
)
def test_another_design_is_refused(saved, tmp_path, change):
    saved(**change)
    with pytest.raises(CheckpointError, match=f"unsupported {next(iter(change))}"):
        vit.load(tmp_path)


@pytest.mark.parametrize(
    ("architecture", "reason"), [(WHOLE, "the task segment"), ("SegformerModel", "the family mit")]
)
def test_an_export_back_to_transformers_is_refused(saved, tmp_path, architecture, reason):
    saved(architecture)
    with pytest.raises(ValueError, match=reason):
        vit.export(vit.load(tmp_path), tmp_path / "out", format="transformers")
    assert not (tmp_path / "out").exists()
