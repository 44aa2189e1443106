# %% [markdown]
# # 9. Fine-tuning on your own photos
#
# ![The map of the ViT, with the head marked](figures/09-map.svg)
#
# **You will build** a classifier for a folder of your own photos, on top of a ViT that someone else has
# trained. You need only lessons 1 to 7. Allow about 90 minutes.
#
# ## The problem
#
# [Lesson 7](07_training.ipynb) showed that a ViT needs many images, and you may have twenty of each class.
# But most of what a model must learn, such as edges, textures and shapes, is the same for every task. So we
# borrow it. **Pretraining** is a long first training on a large data set, and **transfer learning** reuses
# its result for another task. We keep the **backbone**, which is the model without its head. The class token
# that comes out of it is a vector that describes the image, and the numbers in it are the image's
# **features**.
#
# Set `FOLDER` to a folder with one sub-folder for each class, such as `pets/cat` and `pets/dog`. Twenty to a
# hundred photos of each are enough, in any size and shape. A few hundred photos take several minutes without
# a GPU.

# %%
import copy
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

import vit
from vit.course import check, photo_folder, plots
from vit.course.tools import DEVICE, SHORT, shapes
from vit.data.images import sample_photo

FOLDER = ""  # such as "~/Pictures/pets"

# %%
torch.manual_seed(0)
scratch = tempfile.TemporaryDirectory()  # It is deleted when Python ends.
folder = FOLDER or photo_folder.write_digits(Path(scratch.name, "digits"), each=4 if SHORT else 24)
size = 224 if FOLDER else 84  # a multiple of the backbone's patch size, 14

backbone = vit.load("facebook/dinov2-small").to(DEVICE).eval()
preprocessing = backbone.preprocessing.at_size((size, size))
if FOLDER:
    preprocessing = preprocessing.uncropped()
classes, (images, labels), (val_images, val_labels) = photo_folder.read_folder(folder, preprocessing)
shapes(images=images, val_images=val_images)
samples = torch.randperm(len(images))[:12].tolist()
pictures = {f"{n}: {classes[labels[n]]}": photo_folder.viewable(images[n], preprocessing) for n in samples}
plots.photos(pictures, size=1.4)

# %% [markdown]
# If you left `FOLDER` empty, you see a stand-in, and the numbers in the text are about it. **These are not
# photos.** They are 240 of scikit-learn's handwritten digits from 0 to 4, each used once and given a random
# size, place and colours. Half are for training and half for validation. Of your own folder, a fifth is set
# aside for validation.
#
# A backbone must get its input as it did in pretraining. Its `preprocessing` resizes a photo, cuts out the
# middle square and rescales the colours. That would cost a wide photo its sides, so your own photos are
# squeezed whole into the square instead, as `vit train` does.
#
# ## Where features come from
#
# **From labels.** Google's ViT learned to classify 14 million labelled photos, and its features are what that
# task needed. But labels are costly. In **self-supervised learning**, the task is made from the photo itself.
#
# **From two views.** **DINO** (Caron et al., 2021) shows different crops of one photo to two ViTs. The
# student learns to give the teacher's output, so it must recognise a thing from a part of it. The teacher is
# only a running average of the student's own weights. The output is a softmax over many made-up classes,
# which have no names.
#
# The two could agree by giving every photo the same output, a failure called collapse. So the teacher's
# logits have their recent mean subtracted, which stops one class from always winning. They are then enlarged,
# which stops all classes from being equally likely. Our backbone is the smallest DINOv2 (Oquab et al., 2023),
# from a family that was pretrained on 142 million photos with an extension of this method. It has 12 blocks
# of width 384.
#
# ![A student ViT learns to give a teacher's output for another crop of the same photo](figures/09-dino.svg)
#
# **From hidden patches.** A **masked autoencoder**, or MAE (He et al., 2022), hides three quarters of the
# patches. The ViT reads the rest, and a small second transformer, the decoder, must paint what is missing. To
# complete a roof, it helps to know what a house is. Pretraining is quick, since the ViT gets only a quarter
# of the tokens.
#
# ![A ViT reads four of sixteen patches, and a decoder paints the other twelve](figures/09-mae.svg)
#
# **From captions.** **CLIP** (Radford et al., 2021) learned from 400 million photos with the text that stood
# beside them on the web. A ViT makes a vector of each photo in a batch, and a text transformer makes one of
# each caption. The loss pulls each photo towards its own caption and away from the others, which is called
# **contrastive learning**.
#
# ![A table of three photos against three captions, whose diagonal is raised](figures/09-clip.svg)
#
# Such a ViT is also how many language models see. In LLaVA (Liu et al., 2023), a linear layer brings the patch
# tokens of CLIP's ViT to the width of the language model, which then reads them as if they were words.
#
# ![Patch tokens and the tokens of a question go into one language model](figures/09-eyes.svg)
#
# ## Nearest neighbours
#
# If features are good, similar images have similar features. Then we can classify with no training at all, by
# giving a new image the label of its **nearest neighbour**, the training image that is most like it. We
# compare by cosine similarity, as in lesson 2: scale both vectors to length 1, and take their dot product.
#
# Say that a new photo has the features (3, 4). Its length is 5, so it becomes (0.6, 0.8).
#
# | Training photo | Features | At length 1 | Dot product with (0.6, 0.8) |
# |---|---|---|---|
# | a cat | (0, 2) | (0, 1) | 0.8 |
# | another cat | (4, 3) | (0.8, 0.6) | **0.96** |
# | a dog | (10, 0) | (1, 0) | 0.6 |
#
# The answer is "cat". Without the scaling, the dog would have won merely because its vector is long.
# Now we try it on the real features, and on the raw pixels for comparison.


# %%
@torch.no_grad()
def in_batches(function, inputs):
    return torch.cat([function(batch) for batch in inputs.split(32)])


def nearest(new, known):
    """For each new vector, the index of the known one that is most like it."""
    similarities = F.normalize(new, dim=1) @ F.normalize(known, dim=1).T
    return similarities.argmax(dim=1)


def accuracy(predicted):
    return (predicted == val_labels).float().mean().item()


features = in_batches(backbone.features, images)
val_features = in_batches(backbone.features, val_images)
shapes(features=features)

scores = {}
scores["nearest pixels"] = accuracy(labels[nearest(val_images.flatten(1), images.flatten(1))])
scores["nearest features"] = accuracy(labels[nearest(val_features, features)])
print(f"pixels: {scores['nearest pixels']:.0%}, features: {scores['nearest features']:.0%}")

# %% [markdown]
# Guessing among five classes would get 20%. The features get about 64%, which is disappointing beside the
# pixels' 62%. DINOv2 does not know that we care about the digit, and its features also describe the ink and
# the paper. On photos of animals or objects, which are closer to what it learned from, expect a much wider
# gap.
#
# ## A linear probe
#
# Cosine similarity counts all 384 features alike. A **linear probe** learns which ones matter. It is a new
# head, one linear layer, on a **frozen** backbone, whose weights do not change. For features $f$ it gives the
# logits $Wf + b$. In the table above, say that the row of $W$ for "cat" is (−1, 2), with no bias. It gives
# the two cats the logits 4 and 2, the dog −10, and the new photo 5.
#
# ![What learns in a linear probe, in fine-tuning and in training from scratch](figures/09-what-learns.svg)
#
# A frozen backbone gives the same features in every epoch, so we train on those that we already have. The
# loop is lesson 7's, with `OneCycleLR` for the warm-up and decay. It takes **parameter groups**: a list of
# dictionaries, each with some parameters and their own learning rate. For now one group is enough.


# %%
def fit(model, groups, inputs, epochs):
    torch.manual_seed(0)
    batches = []
    for _ in range(1 if SHORT else epochs):
        batches += torch.randperm(len(inputs)).split(16)
    optimiser = torch.optim.AdamW(groups)
    rates = [group["lr"] for group in groups]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, total_steps=len(batches))
    for batch in batches:
        loss = F.cross_entropy(model(inputs[batch]), labels[batch])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()


def score(model, inputs):
    return accuracy(in_batches(model, inputs).argmax(dim=1))


probe = nn.Linear(384, len(classes)).to(DEVICE)
fit(probe, [{"params": probe.parameters(), "lr": 3e-3}], features, epochs=40)
scores["linear probe"] = score(probe, val_features)
print(f"linear probe: {scores['linear probe']:.0%}")

# %% [markdown]
# The same features now give about 82%. They held the information all along, and the head had only to pick it
# out.
#
# ## Unfreezing the last blocks
#
# A probe cannot use what the features leave out. **Fine-tuning** goes on training the pretrained weights
# themselves. We unfreeze only the last two blocks, since early blocks tend to find general patterns that suit
# any task. The first ten stay frozen, so we again compute their output once. The last two become a small
# model of their own.
#
# Two precautions protect what they know. They get a tenth of the head's learning rate, in a group of their
# own. And the head starts as our trained probe, because a random head would send them gradients that only
# reflect its own errors (Kumar et al., 2022).

# %%
first_blocks = copy.deepcopy(backbone)
first_blocks.blocks = first_blocks.blocks[:10]
first_blocks.norm = nn.Identity()  # The final LayerNorm belongs after the last block.
tokens = in_batches(first_blocks.encode, images)
val_tokens = in_batches(first_blocks.encode, val_images)
shapes(tokens=tokens)


class LastBlocks(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = copy.deepcopy(nn.Sequential(*backbone.blocks[10:], backbone.norm))
        self.head = copy.deepcopy(probe)

    def features(self, tokens):
        return self.body(tokens)[:, 0]

    def forward(self, tokens):
        return self.head(self.features(tokens))


def fine_tune(rate):
    model = LastBlocks()
    groups = [
        {"params": model.body.parameters(), "lr": rate},
        {"params": model.head.parameters(), "lr": 3e-3},
    ]
    fit(model, groups, tokens, epochs=5)
    return model


tuned = fine_tune(3e-4)
scores["fine-tuned"] = score(tuned, val_tokens)

# %% [markdown]
# To see what pretraining was worth, we also train a new ViT on the same images. It is a small one, as in
# lesson 7, and it gets 30 epochs.

# %%
config = vit.ViTConfig(
    image_size=size, patch_size=size // 7, dim=64, depth=4, heads=4, num_classes=len(classes)
)
new = vit.ViT(config).to(DEVICE)
fit(new, [{"params": new.parameters(), "lr": 1e-3}], images, epochs=30)
scores["from scratch"] = score(new, val_images)
plots.bars({f"{len(images)} training images": scores}, across="validation accuracy")

# %% [markdown]
# From scratch we get only about 53%, which is worse than comparing pixels. That model names every training
# image correctly, so it has overfitted. The pretrained backbone is worth nearly 30 points.
#
# Fine-tuning, at about 80%, has not beaten the probe. With 120 validation images, chance alone moves a score
# by about four points, so call it a tie. Two blocks have 3.5 million weights, and 120 images teach them
# little. Fine-tuning tends to pay off with more images, so always keep the probe to compare with.
#
# ## Forgetting
#
# Why such a small learning rate? AdamW moves each weight by up to about the learning rate in every step,
# whatever the size of its gradient. These blocks' weights are about 0.02 in size, so a few steps at
# 0.01 overwrite them. Losing an old skill while learning a new task is called **catastrophic forgetting**.
#
# To measure it we need an old skill. We cut the course's three sample photos into 27 tiles, and give each
# tile a twin that is mirrored and grey. DINOv2 was trained to see through such changes, so a twin's nearest
# neighbour should be its own tile.

# %%
tiles, twins = [in_batches(first_blocks.encode, each) for each in photo_folder.tiles_and_twins(preprocessing)]


def twins_matched(model):
    found = nearest(in_batches(model.features, twins), in_batches(model.features, tiles))
    return (found.cpu() == torch.arange(len(tiles))).float().mean().item()


models = {
    "frozen": LastBlocks(),
    "rate 0.00003": fine_tune(3e-5),
    "rate 0.0003": tuned,
    "rate 0.01": fine_tune(1e-2),
}
new_task = {name: score(model, val_tokens) for name, model in models.items()}
old_skill = {name: twins_matched(model) for name, model in models.items()}
plots.bars({"the new task": new_task, "the old skill: matching twins": old_skill}, across="share right")

# %% [markdown]
# At both small rates every twin is still matched, and the new task stays within a few points of the probe. At
# 0.01 most twins are lost, and the new task falls nearly to guessing. We destroyed the features, and had too
# few images to learn new ones. If your fine-tuned model is far worse than your probe, lower the rate first.
#
# ## A split that you can trust
#
# Real folders hold copies: a photo saved twice, or shrunk for a message. If one copy is trained on and the
# other is held out, the model is scored on what it has already seen. That is a **leak**. Here is the worst
# case. We score nearest neighbours on nothing but copies of training images, and we make the labels random,
# so that there is no rule to learn.

# %%
random_labels = torch.randint(len(classes), (len(features),), device=DEVICE)
copies = in_batches(backbone.features, 0.95 * images[:30])  # with a little less contrast
right = random_labels[nearest(copies, features)] == random_labels[:30]
print(f"accuracy on copies, with random labels: {right.float().mean():.0%}")

# %% [markdown]
# The score is perfect, and means nothing. `read_folder` and `vit train` look for copies, and keep them on one
# side of the split. But they cannot know that ten different photos show the same cat on the same sofa, and a
# model that recognises the sofa will score well on those too. If you have several photos of one subject, make
# the split yourself, with `train/cat` and `val/cat`, and put each subject wholly on one side. [Lesson
# 16](16_images_and_tables.ipynb) measures this leak.
#
# ## The same in two commands
#
# ```
# vit train FOLDER --freeze --out runs/mine
# vit predict new.jpg --model runs/mine
# ```
#
# The first trains a linear probe on the backbone that we used, and saves the model in `runs/mine`, with a
# picture of its worst mistakes. With `--no-freeze` it fine-tunes all blocks, at a fortieth of the head's rate.
# If you say neither, photos get a probe, unless you have a GPU and a thousand of them or more.
#
# The command keeps the epoch that did best on the validation images. The best of many tries is partly luck,
# so their score is a little optimistic, and the command says so. For a score that chose nothing, give it a
# `test` folder too. Here are the same two steps from Python, at our image size.

# %%
run = Path(tempfile.mkdtemp(dir=scratch.name))
report = vit.train(folder, run, freeze=True, image_size=size)
print(f"validation accuracy: {report['validation']['accuracy']:.0%}")

trained = vit.load(run).to(DEVICE)
(result,) = vit.predict(trained, sample_photo(), top_k=2)  # the portrait
for label, probability in result.predictions:
    print(f"{probability:.0%} {label}")

# %% [markdown]
# The library's probe has other settings, and scores about 80%, close to ours. We then showed it the portrait,
# which it takes for a digit. A classifier always shares its probability among the classes that it knows, so
# give it a class "other" if it will meet other things.
#
# Last, we check that our two halves together are the whole backbone, and that `--freeze` left it as it was.

# %%
ours = in_batches(LastBlocks().features, val_tokens[:8])
torch.testing.assert_close(ours, val_features[:8], atol=1e-3, rtol=1e-3)
torch.testing.assert_close(ours, in_batches(trained.features, val_images[:8]), atol=1e-3, rtol=1e-3)
print("Our frozen features are those of the library's model.")

# %% [markdown]
# ## Recap
#
# - A pretrained backbone turns an image into features. It can learn them from labels, from the photos alone,
#   or from captions.
# - Try the cheap methods first: nearest neighbours, then a linear probe, then fine-tuning.
# - Fine-tune with a trained head, a warm-up and a small learning rate. A large rate destroys what was learned.
# - Keep copies, and all photos of one subject, on one side of the split.
#
# ## Predict, then run
#
# Decide on your answer, try it in a new cell, and only then open ours.
#
# **1.** Leave out the scaling to length 1, with
# `accuracy(labels[(val_features @ features.T).argmax(dim=1)])`. Is that as harmful as in the pencil example?
#
# <details><summary>Answer</summary>
#
# No, the score only slips from about 64% to about 61%. The features come out of a LayerNorm, so their lengths
# are already alike: `features.norm(dim=1)` runs from about 43 to 49.
#
# </details>
#
# **2.** Is it the architecture that makes good features, or the pretraining? For this ablation, take a copy
# of the backbone, and call `reset_parameters()` on every `nn.Linear` among its `modules()`. How well do
# nearest neighbours do on its features?
#
# <details><summary>Answer</summary>
#
# They do about as well as guessing, and far worse than on pixels. The layers are all still there, but random
# blocks have no reason to keep a digit's shape rather than its colours. What we borrowed was in the weights.
#
# </details>
#
# **3.** We tried three learning rates, and the best gave about 84%. May you promise that accuracy on new
# images?
#
# <details><summary>Answer</summary>
#
# No. It is only two images ahead of the probe, and the best of several noisy scores is partly luck. Once the
# validation set has chosen something, a fair score needs a third set that has chosen nothing, the
# **test set**. If your folder has `test/` beside `train/`, then `vit train` scores it once, at the end.
#
# </details>
#
# ## Your turn
#
# `exercises/09_fine_tuning.py` has two functions to write. `vote` asks several neighbours instead of one, and
# `layer_rates` gives each block a learning rate of its own, smaller the earlier the block is. The bug hunt,
# `unfreeze_bug`, uses the usual way to freeze a layer: `layer.requires_grad_(False)` stops its gradients, so
# that the optimiser passes over it. Run `vit check 9`, or this cell.

# %%
check(9)

# %% [markdown]
# ## Readings
#
# - Caron et al. (2021), [Emerging Properties in Self-Supervised Vision
#   Transformers](https://arxiv.org/abs/2104.14294), and Oquab et al. (2023), [DINOv2: Learning Robust Visual
#   Features without Supervision](https://arxiv.org/abs/2304.07193).
# - He et al. (2022), [Masked Autoencoders Are Scalable Vision Learners](https://arxiv.org/abs/2111.06377).
# - Radford et al. (2021), [Learning Transferable Visual Models From Natural Language
#   Supervision](https://arxiv.org/abs/2103.00020).
# - Liu et al. (2023), [Visual Instruction Tuning](https://arxiv.org/abs/2304.08485).
# - Kumar et al. (2022), [Fine-Tuning can Distort Pretrained Features and Underperform
#   Out-of-Distribution](https://arxiv.org/abs/2202.10054).
# - [The manual](../docs/training.md) has all that `vit train` can do.
#
# **Next:** [10. Too few images](10_few_images.ipynb)
