# %% [markdown]
# # 16. Images with a table
#
# ![The map of the ViT, with the head marked, where a table joins the image](figures/16-map.svg)
#
# **You will build** a model that reads a photo together with a row of a spreadsheet, and measure three
# ways in which its score can look better than it is. It follows on from [lesson 9](09_fine_tuning.ipynb).
# Allow about 75 minutes.
#
# **This is not a medical device.** Nothing here may be used to diagnose anyone.
#
# ## The problem
#
# A doctor who looks at a spot on the skin also knows the patient's age, where the spot is, and whether it has
# grown. A model that gets only the photo has to do without all that. Many tasks are alike: a crop comes with
# its soil and weather, and a product with its price. Such facts about an image are called **metadata**.
#
# As it stands, the lesson runs on a **synthetic stand-in**, and the numbers in the text are about that. It
# has drawn spots and made-up rows, with the traps of a real data set built in on purpose. To run it on the
# real PAD-UFES-20 (Pacheco et al., 2020, CC BY 4.0), set the environment variable `PAD_UFES_20` to a folder
# that holds its `metadata.csv` and its photos.

# %%
import os
import tempfile
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import balanced_accuracy_score

from vit.course import check, plots
from vit.course.fold_plots import fold_scores
from vit.course.stand_in import load_study
from vit.course.tools import SHORT, shapes
from vit.data.examples import Examples
from vit.tasks.classify.objective import Classification
from vit.tasks.fuse import encoder, fusions
from vit.tasks.fuse.model import Adapter
from vit.tasks.fuse.recipes import RECIPES
from vit.training.folds import assign_folds
from vit.training.loop import Trainer
from vit.training.runner import compute_outputs

torch.manual_seed(0)
torch.set_printoptions(precision=2, sci_mode=False)
folder = os.environ.get("PAD_UFES_20")
source = "PAD-UFES-20" if folder else "synthetic stand-in"
with tempfile.TemporaryDirectory() as scratch:
    data, images, backbone = load_study(Path(folder) if folder else None, Path(scratch))
classes = data.classes()
table = dict(data.fields)  # each column's name and its cells
del table["biopsed"]  # We come back to this column below.

print(f"{source}: {len(data)} photos of {len(set(data.groups))} patients, in the classes {classes}")
print("first row:", {name: cells.item(0) for name, cells in table.items()})
pixels = next(images.batches([torch.arange(6)]))["pixels"] / 127.5 - 1
plots.photos({f"{Path(data.images[n]).stem}\n{data.labels[n]}": pixels[n] for n in range(6)}, size=1.5)

# %% [markdown]
# These are two patients, with three photos each. The coloured squares stand for a patient's own skin and
# lighting, and have nothing to do with the class. We made kind A's spots darker on average, and kind C's
# patients older. So the photo helps to find A, the row helps to find C, and a good model needs both.
#
# ## Both inputs become vectors
#
# A few hundred photos are too few to train a ViT, so we use a frozen backbone, and train only a small head.
# For the real photos it is DINOv2. For the stand-in, a small ViT with random weights is enough to pass on how
# dark a spot is. The library's `Adapter` keeps ten tokens of each photo: the class token, and the mean patch
# token in each of 3×3 regions. Our features f are the class token and the middle region side by side, since
# the spot is in the middle.
#
# The row must become numbers too. Take three training patients, aged 40, 50 and 60.
#
# - A number is **standardised**: we subtract its column's mean and divide by the standard deviation. With a
#   mean of 50 and a deviation of 10, the ages become −1, 0 and 1. Otherwise a column of large numbers would
#   drown the others.
# - A category is **one-hot** encoded: it gets a column for each value, with a 1 in the right one. Among arm,
#   back and face, "face" is (0, 0, 1). Numbering them 1, 2 and 3 would claim that a back lies between an arm
#   and a face.
# - A blank cell becomes zeros.
#
# So "age 60, face" becomes the vector m = (1, 0, 0, 1). `encoder.fit` finds the means and the categories, and
# `encoder.encode` applies them.

# %%
tokens = compute_outputs(Adapter(backbone), images, backbone.preprocessing)
features = fusions.summary(tokens)
rows = encoder.encode(encoder.fit(table), table)
shapes(tokens=tokens, features=features, rows=rows)
plots.heat_maps(
    {"the first 24 rows": rows[:24]}, down="photo", across="entry of m", scale="value", size=(4, 3)
)

# %% [markdown]
# Entries 0 and 1 are the age and the diameter. Entries 2 to 6 are the region of the body, and the last two
# say whether the patient smokes. Where both of those are white, the cell was blank. The rows come in equal
# threes, since a patient's photos share one row.
#
# ## Two ways to join them
#
# Joining two kinds of input is called **fusion**. The simplest is **concatenation**, which puts the vectors
# side by side: the features (2, −1) and our row make (2, −1, 1, 0, 0, 1). A real photo has hundreds of
# features, which would outvote the row. So a **reducer**, a learned layer with dropout, first shrinks them to
# 90. The library also multiplies the row by 3.
#
# ![The reduced features and the encoded row go side by side into the classifier](figures/16-concatenation.svg)
#
# The classifier is linear, so it adds the photo's evidence to the row's. It cannot learn that a dark spot
# means one thing at 20 and another at 80. **MetaBlock** (Pacheco and Krohling, 2021) can, because it lets the
# row change the features. Two linear layers, each followed by a batch normalisation, make a scale a and a
# shift b from the row m.
#
# ![The row scales and shifts the features before the reducer](figures/16-metablock.svg)
#
# $$\text{MetaBlock}(f, m) = \text{sigmoid}\big(\tanh(f \cdot a(m)) + b(m)\big)$$
#
# The function **tanh** squeezes any number into the range from −1 to 1, and the **sigmoid**, 1 / (1 + e⁻ˣ),
# into that from 0 to 1. Here is one feature, f = 1, for three different patients.
#
# | a | b | tanh(f·a) | plus b | sigmoid | The row says |
# |---|---|---|---|---|---|
# | 2 | 0 | 0.96 | 0.96 | 0.72 | "This feature counts." |
# | −1 | 0 | −0.76 | −0.76 | 0.32 | "It counts the other way." |
# | 0 | 1.5 | 0 | 1.5 | 0.82 | "Ignore it, and take my word." |
#
# In the library, each group of 32 neighbouring features shares one a and one b. We draw the same three
# patients for a whole group, whose features run from −3 to 3.


# %%
def metablock(features, scale, shift):
    groups = features.unflatten(1, (-1, 32))  # (batch, groups, 32)
    scaled = torch.tanh(groups * scale[..., None])
    return torch.sigmoid(scaled + shift[..., None]).flatten(1)


line = torch.linspace(-3, 3, 32)
curves = {}
for a, b in [(2, 0), (-1, 0), (0, 1.5)]:
    curves[f"a = {a}, b = {b}"] = metablock(line[None], torch.tensor([[a]]), torch.tensor([[b]]))[0]
plots.lines(line, {"after MetaBlock": curves}, across="feature f")

# %% [markdown]
# The scale sets a curve's direction and steepness, and the shift its height. Notice that the curves flatten
# at both ends: with a = 2, the features 1.5 and 3 come out almost the same.
#
# ## An honest score
#
# A small data set cannot spare a large validation set. **Cross-validation** cuts it into five parts, called
# **folds**. Each fold in turn is **held out**, and scored by a new model that was trained on the other four.
# Everything that is learned, even the encoder's means, must come from those four. And all photos of one
# patient go into the same fold.
#
# ![A split by photo puts one patient on both sides, and a split by patient does not](figures/16-split.svg)
#
# In real data some classes are rare. With 90 harmless spots and 10 cancers, always answering "harmless" has
# an accuracy of 0.9. So we use **balanced accuracy**, which takes each class's share of right answers, and
# averages those. That answer now earns (1 + 0) / 2 = 0.5, no more than guessing.
#
# Below, `Examples` holds tensors with one row for each photo, and `Trainer` is the library's version of
# lesson 7's loop. Its recipe holds the settings, such as the learning rate. We note the held-out score after
# every epoch, but use only the last.


# %%
def train_fold(method, cells, is_held_out):
    """Train on the other rows, and return the held-out rows' score after each epoch."""
    rest = ~is_held_out
    fields = encoder.fit({name: column[rest] for name, column in cells.items()})
    examples = Examples(features=tokens, row=encoder.encode(fields, cells), label=images["label"])
    train = examples.subset(torch.from_numpy(rest))
    held_out = examples.subset(torch.from_numpy(is_held_out))

    torch.manual_seed(0)
    head = fusions.Head(method, tokens.shape[2], [field.width for field in fields], len(classes))
    scores = []

    @torch.no_grad()
    def score():
        logits = head.eval()(held_out["features"], held_out["row"])
        scores.append(balanced_accuracy_score(held_out["label"], logits.argmax(dim=1)))

    recipe = RECIPES["fusion-freeze"].fitted(len(train))
    loss = Classification(train, len(classes), recipe)
    Trainer(head, train, None, loss, recipe).fit(after_epoch=score)
    return scores


def cross_validate(method, cells, groups):
    """Scores of (folds, epochs). Rows with the same number in `groups` share a fold."""
    fold_of = assign_folds(data.labels, groups, folds=5, seed=0)
    return np.array([train_fold(method, cells, fold_of == fold) for fold in range(1 if SHORT else 5)])


_, patients = np.unique(data.groups, return_inverse=True)  # each photo's patient, as a number
runs = {}
for method in ["image", "metadata", "concat", "metablock"]:
    runs[method] = cross_validate(method, table, patients)
honest = {method: scores[:, -1] for method, scores in runs.items()}
chance = 1 / len(classes)
fold_scores(honest, title=f"Each input alone, and both ({source})", chance=chance)

# %% [markdown]
# The first two bars are **baselines**, simpler models that a fusion has to beat. The photo alone scores about
# 0.58 and the row alone about 0.68. Concatenation reaches about 0.80, so it does use both.
#
# **MetaBlock loses.** At about 0.70 it is hardly better than the row alone. There are two likely reasons.
# First, the stand-in has nothing for it to find: darkness means the same at every age, so adding the evidence
# is already right. Second, its scales and shifts start out random, and half of the scales are negative. So it
# begins by scrambling each patient's features in a different way, and has only 96 training patients from
# which to learn better. Question 2 below tests that reason.
#
# It also loses [on 686 real photos](../docs/benchmarks.md#skin-lesions), where it scores 0.64 and
# concatenation 0.74. De Lima and Krohling (2022) got their best result with MetaBlock, but they had more
# photos and trained the backbone too. So our result is no verdict on the idea. It is a good reason to try the
# simple method first.
#
# ## Three leaks
#
# A leak is a way for the answer to reach the model that will not exist when the model is used. None of these
# three causes an error message. We make each on purpose, with concatenation.
#
# 1. **One patient is in several folds.** Their photos look alike and their rows are equal, so the model can
#    recognise the patient instead of the disease. This is the left half of the drawing above.
# 2. **The held-out fold chooses the epoch.** Scores wobble, and the best of many is partly luck. If four
#    epochs of an equally good model score 0.78, 0.83, 0.79 and 0.80, then reporting 0.83 adds 0.03 that a new
#    patient will not get.
# 3. **A column was filled in afterwards.** The column `biopsed` says whether a sample was sent to a
#    laboratory. That follows from what the doctor already thought the spot was. When a new patient walks in,
#    nobody knows it yet.

# %%
each_alone = np.arange(len(data))  # as if every photo had a patient of its own
leaky = {
    "honest": honest["concat"],
    "patients in several folds": cross_validate("concat", table, each_alone)[:, -1],
    "the held-out fold picks the epoch": runs["concat"].max(axis=1),
    "with the column biopsed": cross_validate("concat", data.fields, patients)[:, -1],
    "all three": cross_validate("concat", data.fields, each_alone).max(axis=1),
}
fold_scores(leaky, title=f"One method, five scores ({source})", chance=chance)

# %% [markdown]
# The leaks add about 0.05, 0.02 and 0.11, and together they turn 0.80 into 0.95. That is more than the gap
# between the two fusions. Yet none of these models has become better at judging a new patient.
#
# The dots show how much a score depends on which patients were held out. The honest folds differ by more than
# 0.15, so one split alone could not have shown the two smaller leaks. Be wary of any difference that is small
# beside that spread.
#
# ## A leak in the gaps
#
# A fourth leak cannot be removed by dropping one column. In PAD-UFES-20 no cancer has a blank field, and most
# other rows have one, so the gaps themselves give a hint. In the stand-in, kind B often leaves the question
# about smoking blank. To measure this, we train a third baseline, on a table that says only which cells are
# empty.

# %%
blanks = cross_validate("blanks", encoder.blanks(table), patients)[:, -1].mean()
print(f"blanks alone: {blanks:.2f}, chance: {chance:.2f}")

# %% [markdown]
# The gaps alone score about 0.50, well above chance. Our other models can see the gaps too, as zeros, so part
# of even the honest score may come from them. That part would vanish in a clinic that fills in its forms
# differently.
#
# ## The same in one command
#
# ```
# vit crossval cases.csv --images photos/ --label-column diagnosis --group-column patient --freeze --out study
# ```
#
# This scores all three baselines and four fusions on your own table, with each patient in one fold. [The
# manual](../docs/tables.md) describes the other two fusions, one of which uses attention between the photo's
# regions and the row's fields. It cannot know which columns were filled in afterwards, so choose yours with
# `--feature-columns`.
#
# Last, we check our MetaBlock against the library's, with its reducer taken out.

# %%
library = fusions.MetaBlock(tokens.shape[2], [rows.shape[1]]).eval()
library.reducer = torch.nn.Identity()
ours = metablock(features, library.scale(rows), library.shift(rows))
torch.testing.assert_close(ours, library(tokens, rows))
print("This MetaBlock is the library's.")

# %% [markdown]
# ## Recap
#
# - A row becomes a vector by standardising its numbers and one-hot encoding its categories.
# - Concatenation puts the row beside the features, and MetaBlock lets it change them. As we built them, the
#   simpler one wins.
# - Compare a fusion with each input alone, by cross-validation and balanced accuracy.
# - Keep each patient in one fold, let the held-out fold choose nothing, and use only columns that are known
#   in time.
#
# ## Predict, then run
#
# Decide on your answer, try it in a new cell, and only then open ours.
#
# **1.** The model `"image"` never sees a row. Can it still gain from having one patient in several folds? Try
# `cross_validate("image", table, each_alone)[:, -1].mean()`.
#
# <details><summary>Answer</summary>
#
# Yes, it rises from about 0.58 to about 0.67. The coloured background says nothing about the class, but it
# identifies the patient, whose class the model has seen in training. So this leak threatens any folder of
# photos, with or without a table.
#
# </details>
#
# **2.** This ablation takes away MetaBlock's random start, so that every row begins with a = 1 and b = 0.
# (`scale[1]` and `shift[1]` are the batch normalisations. With a weight of 0, such a layer returns just its
# bias.) Does it catch up with concatenation?
#
# ```python
# class NeutralStart(fusions.MetaBlock):
#     def __init__(self, dim, widths):
#         super().__init__(dim, widths)
#         torch.nn.init.zeros_(self.scale[1].weight)
#         torch.nn.init.ones_(self.scale[1].bias)
#         torch.nn.init.zeros_(self.shift[1].weight)
#
#
# fusions.FUSIONS["neutral"] = NeutralStart
# cross_validate("neutral", table, patients)[:, -1].mean()
# ```
#
# <details><summary>Answer</summary>
#
# On the stand-in it does, rising from about 0.70 to about 0.85. The photo now gets through from the first
# step, and the row changes it only as far as that lowers the loss. How a layer starts can matter more than
# its formula. But do not conclude that it beats concatenation. This was the best of three variants that we
# tried on these same folds, which is the second leak in another form. In one run on the 686 real photos, it
# rose only from 0.65 to 0.70, while concatenation scored 0.76.
#
# </details>
#
# **3.** The gaps in the column `smoke` give away kind B. How much of concatenation's 0.80 is lost if you
# cross-validate a copy of `table` without that column?
#
# <details><summary>Answer</summary>
#
# About nothing: the mean is still 0.80, though single folds move by up to 0.08. A spot that is neither A nor
# C is B, so the model hardly needs the hint. The baseline of blanks shows that a leak is there to be used. It
# takes an ablation to show whether a model depends on it.
#
# </details>
#
# ## Your turn
#
# `exercises/16_images_and_tables.py` has four functions to write: `standardise`, `metablock`,
# `balanced_accuracy` and `leaked_share`. There is also a bug to find in `hold_out_bug`. Run `vit check 16`,
# or this cell.

# %%
check(16)

# %% [markdown]
# ## Readings
#
# - Pacheco and Krohling (2021), [An Attention-Based Mechanism to Combine Images and Metadata in Deep Learning
#   Models Applied to Skin Cancer Classification](https://doi.org/10.1109/JBHI.2021.3062002), which introduces
#   MetaBlock.
# - de Lima and Krohling (2022), [Exploring Advances in Transformers and CNN for Skin Lesion Diagnosis on Small
#   Datasets](https://arxiv.org/abs/2205.15442), whose design this lesson follows.
# - Pacheco et al. (2020), [PAD-UFES-20](https://arxiv.org/abs/2007.00478), the real data set.
# - Kapoor and Narayanan (2022), [Leakage and the Reproducibility Crisis in ML-based
#   Science](https://arxiv.org/abs/2207.07048).
# - The library's fusions are in `vit/tasks/fuse/fusions.py`.
#
# To try an idea of your own, see [Your own variant](../docs/your-own-variant.md).
#
# **Next:** [17. The GPU, and why attention is slow](17_why_slow.ipynb), or skip the kernels and go on to
# [27. Segmentation](27_segmentation.ipynb)
