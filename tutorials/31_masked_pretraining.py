# %% [markdown]
# # 31. Masked pretraining: learning without labels
#
# ![The map of the ViT, with everything but the head marked](figures/31-map.svg)
#
# **You will build** a masked autoencoder, which learns from images that have no labels, and measure what that is
# worth. This lesson needs lessons 0 to 9. Allow about 90 minutes.
#
# ## Labels are dear, and pixels are free
#
# A camera takes thousands of photos in a day, but each label costs a person's time, and often an expert's. Suppose
# that we have lesson 7's 1,297 digits, and labels for only 50. Can the rest still teach us something?
#
# They can, if we make a task whose answer is in the image. We hide most of the patches, and train a model to paint
# them from the others. To continue a stroke, it must learn which shapes digits have. This is the **masked
# autoencoder**, or MAE (He et al., 2022), which [lesson 9](09_fine_tuning.ipynb) sketched. An **autoencoder** is a
# model that learns to give back its own input. Its **encoder** turns the input into features, and its **decoder**
# turns those back into pixels. We want only the encoder, which is an ordinary ViT.

# %%
import copy
from dataclasses import asdict, replace

import torch
import torch.nn.functional as F
from einops import rearrange
from sklearn.datasets import load_digits
from torch import nn

import vit
from vit.course import check, plots
from vit.course.tools import DEVICE, SHORT, shapes
from vit.data.examples import Examples
from vit.model.block import Block
from vit.tasks.mae.config import MAEConfig
from vit.tasks.mae.model import MaskedAutoencoder
from vit.training.loop import Trainer
from vit.training.objective import Objective
from vit.training.recipe import Recipe

torch.manual_seed(0)
torch.set_printoptions(precision=2, sci_mode=False)

digits = load_digits()
shuffled = torch.randperm(1797)
pixels = torch.tensor(digits.images, dtype=torch.float32) / 8 - 1  # from -1 to 1
train_images, images = pixels[shuffled, None].to(DEVICE).split([1297, 500])  # `images` is the validation set.
train_labels, labels = torch.tensor(digits.target)[shuffled].to(DEVICE).split([1297, 500])


def to_patches(images):
    return rearrange(images, "b 1 (rows h) (columns w) -> b (rows columns) (h w)", h=2, w=2)


def to_images(patches):
    return rearrange(patches, "b (rows columns) (h w) -> b 1 (rows h) (columns w)", rows=4, h=2)


shapes(images=images, patches=to_patches(images))

# %% [markdown]
# Each digit has 16 patches of 2×2 pixels.
#
# ## Hiding patches by sorting noise
#
# The share of the patches that we hide is the **mask ratio**. The paper hides 75%, because a small gap in a photo can
# be filled from the colours round it, with no idea of what the photo shows.
#
# We could toss a coin for each patch, but then the images would keep different numbers of patches, and would not fit
# in one tensor. Instead, each patch draws a random number, its noise, and those with the least noise stay visible.
#
# ![Six patches are sorted by their noise, and the first two stay visible](figures/31-sorting.svg)
#
# Here six patches drew (0.7, 0.9, 0.4, 0.8, 0.1, 0.6). The least noise is patch 4's, then comes patch 2's, and so on,
# which gives the order (4, 2, 5, 0, 3, 1). `argsort` returns just this: where each sorted value came from. If two
# may stay, they are 4 and 2. Every choice of two is equally likely, and one call serves a whole batch.
#
# Our `pick` then takes each image's own choice of tokens. It uses `take_along_dim`, which looks up a different list
# of numbers in each row of a batch.


# %%
def choose(noise, keep=4):
    """The numbers of each image's visible patches, and of its hidden ones."""
    order = noise.argsort(dim=1)
    return order[:, :keep], order[:, keep:]


def pick(tokens, numbers):
    """(batch, tokens, dim) and (batch, count) → (batch, count, dim)."""
    return tokens.take_along_dim(numbers[:, :, None], dim=1)


print(*choose(torch.tensor([[0.7, 0.9, 0.4, 0.8, 0.1, 0.6]]), keep=2))
noise = torch.rand(500, 16).to(DEVICE)  # drawn once, so that all our models sit the same test
visible, hidden = choose(noise)
shapes(visible=visible, hidden=hidden, picked=pick(to_patches(images), visible))

# %% [markdown]
# The first line agrees with our pencil. Each digit keeps 4 patches and hides 12.
#
# ## An encoder that sees only the visible patches
#
# The encoder does not get the hidden patches as black squares. It does not get them at all. Attention works on any
# number of tokens, and each token has had its position added, so it still knows where it lay after the others are
# gone. A CNN, which needs its whole grid, cannot drop pixels so simply. In the drawing, each row is a token: the class
# token is yellow, and the visible patches are blue. We come to its right half in the next section.
#
# ![The encoder gets 5 of the 17 tokens, and the decoder gets 17 again](figures/31-autoencoder.svg)
#
# What does that save? Take a block with n tokens of width d. Each token meets 4d² weights in attention and 8d² in the
# MLP, and the two products inside attention add 2n²d multiplications. Here is the count for ViT-B/16 on 224×224
# pixels, where 49 of 196 patches stay, beside the class token. The paper's decoder has 8 blocks of width 512.


# %%
def multiplications(n, d, blocks):
    return blocks * (12 * n * d**2 + 2 * n**2 * d)


print(f"encoder, all 197 tokens: {multiplications(197, 768, blocks=12) / 1e9:4.1f} billion")
print(f"encoder, 50 tokens:      {multiplications(50, 768, blocks=12) / 1e9:4.1f} billion")
print(f"decoder, all 197 tokens: {multiplications(197, 512, blocks=8) / 1e9:4.1f} billion")

# %% [markdown]
# The encoder's work falls to a quarter. The decoder must handle every patch, and so costs more than the encoder does,
# which is a reason to keep it small. Together they still need little more than half the work of the plain ViT.
#
# ## Mask tokens, and putting the order back
#
# The decoder needs a token for each hidden patch, in which to collect its answer. It gets copies of the **mask
# token**, one learned vector that says "something is missing here". The copies are all alike, so the decoder adds
# positions of its own, which tell each copy what place to paint.
#
# For that, every token must be back in its patch's place. We append the mask tokens to the visible ones, which gives
# a row in the noise's order, (4, 2, 5, 0, 3, 1). Patch 0 stands in slot 3 of that row, patch 1 in slot 5, and so on.
# So picking the slots (3, 5, 1, 4, 0, 2) undoes the shuffle. That list is the **inverse permutation**, and it is the
# `argsort` of the order itself, since sorting the order finds where 0 stands, then where 1 stands.
#
# ![Each patch fetches its token from its slot, and then gets its position](figures/31-restoring.svg)
#
# Our decoder is one of lesson 6's blocks, with a width of 32. A linear layer before it narrows the encoder's tokens,
# and another after it turns each token into 4 pixels. The class token travels along, but paints nothing. The
# encoder's `embed` does the work of lessons 1 and 2, and its head lies idle for now.

# %%
config = vit.ViTConfig(
    image_size=8, patch_size=2, channels=1, dim=48, depth=2, heads=3, mlp_ratio=2, num_classes=10
)


class TinyMAE(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.encoder = vit.ViT(config)
        self.narrow = nn.Linear(48, 32)
        self.mask_token = nn.Parameter(torch.zeros(1, 1, 32))
        self.positions = nn.Parameter(0.02 * torch.randn(1, 17, 32))
        self.blocks = nn.Sequential(Block(replace(config, dim=32, heads=2)))  # `replace` edits a copy.
        self.norm = nn.LayerNorm(32, eps=config.norm_eps)
        self.paint = nn.Linear(32, 4)

    def forward(self, images, visible, hidden):
        class_token, patches = self.encoder.embed(images, grid=(4, 4)).split([1, 16], dim=1)
        x = torch.cat([class_token, pick(patches, visible)], dim=1)  # (batch, 5, 48)
        for block in self.encoder.blocks:
            x = block(x)
        x = self.narrow(self.encoder.norm(x))  # (batch, 5, 32)

        mask_tokens = self.mask_token.expand(*hidden.shape, 32)  # (batch, 12, 32)
        in_noise_order = torch.cat([x[:, 1:], mask_tokens], dim=1)
        slots = torch.cat([visible, hidden], dim=1).argsort(dim=1)
        x = torch.cat([x[:, :1], pick(in_noise_order, slots)], dim=1)  # (batch, 17, 32)
        x = self.blocks(x + self.positions)
        return self.paint(self.norm(x[:, 1:]))  # (batch, 16, 4)


# %% [markdown]
# ## The loss, and a baseline
#
# The loss is the **mean squared error** (MSE) of the guessed pixels. If a patch is (1, 1, −1, −1) and the guess is
# (0.5, 1, 0, −1), it is (0.25 + 0 + 1 + 0) / 4 = 0.31. Only the hidden patches count, since copying a visible one
# takes no knowledge of digits. With H for the set of hidden pixels, x for the truth and x̂ for the guess:
#
# $$\text{loss} = \frac{1}{|H|} \sum_{i \in H} (\hat{x}_i - x_i)^2$$
#
# Is 0.31 good? Such a number means nothing without a **baseline**, a simple rule to beat. Ours ignores the visible
# patches, and always guesses the mean of the training images. Among all fixed guesses, the mean has the least squared
# error. A model that does clearly better must be using what it sees.
#
# The library's `Trainer` runs lesson 7's loop. It takes the model, the `Examples`, a validation set (we give none), an
# `Objective` and a `Recipe` of settings. The objective gives each example's loss, and its `forward` runs the model.
# With `dice = 16`, it also gets 16 new random numbers for each image at each step. They are the noise, so a digit is a
# new puzzle in every epoch. No label enters this cell.


# %%
def error(guesses, images, numbers):
    """Each image's mean squared error in the patches that have these numbers."""
    return pick(guesses - to_patches(images), numbers).square().mean(dim=(1, 2))


class Painting(Objective):
    dice = 16

    def losses(self, forward, batch, noise):
        visible, hidden = choose(noise)
        return error(forward(batch["image"], visible, hidden), batch["image"], hidden)


def pretrain(config):
    torch.manual_seed(0)
    model = TinyMAE(config).to(DEVICE)
    examples = Examples(image=train_images[:128] if SHORT else train_images)
    recipe = Recipe(epochs=1 if SHORT else 30, batch_size=64, learning_rate=0.01)
    Trainer(model, examples, None, Painting(), recipe).fit()
    return model


mae = pretrain(config)
guesses = mae(images, visible, hidden)
mean_digit = to_patches(train_images).mean(dim=0)
print(f"the mean digit: {error(mean_digit, images, hidden).mean():.2f}")
print(f"our MAE:        {error(guesses, images, hidden).mean():.2f}")

# %% [markdown]
# On digits that it never trained on, our model's loss is about 0.21, against the baseline's 0.29. It cannot reach 0,
# since four patches often fit several digits.
#
# ## Reconstructions
#
# A **reconstruction** is the image with the model's guesses in place of the hidden patches. In the second row below,
# the hidden patches are flat grey. `scatter` is the opposite of `pick`: it writes at the given numbers.


# %%
def fill_hidden(filling):
    """The validation images, with their hidden patches taken from `filling`, of (500, 16, 4)."""
    is_hidden = torch.zeros_like(noise, dtype=torch.bool).scatter(1, hidden, True)
    return to_images(torch.where(is_hidden[:, :, None], filling, to_patches(images)))


rows = {"true": images, "input": fill_hidden(torch.zeros_like(guesses)), "painted": fill_hidden(guesses)}
pictures = {f"{name} #{n}": row[n] for name, row in rows.items() for n in range(8)}
plots.photos(pictures, columns=8, size=1.1)

# %% [markdown]
# The paintings are blurred, and several are no digit at all. Try to name the digits from the second row alone, and
# you will see why. When a pixel is as likely to be −1 as 1, a guess of either costs (0 + 4) / 2 = 2 on average, while
# a grey 0 costs only 1. So the squared error rewards a blend of all the digits that fit. Where the clues suffice, a
# shape appears: #1 gets the ring of a 0 from little more than its edges. The shape may be wrong, though, as for #0,
# whose 3 has become a 0.
#
# ## A leak, whose loss looks better
#
# Many ViTs let their patches overlap, so that an edge is not cut in two. With `patch_overlap=1`, each token is made
# from a window of 4×4 pixels instead of 2×2. We drop the hidden tokens only after the patch embedding, and by then
# their visible neighbours have read some of their pixels.
#
# ![With an overlap, the windows of four visible patches cover 32 of the 48 hidden pixels](figures/31-leak.svg)
#
# That is a **leak**: a part of the answer is in the question. The drawing's patches give away 32 of the 48 hidden
# pixels, and an average choice gives away about 22. No error is raised, so we need a test. We swap each digit's hidden
# patches for another digit's, which `roll` brings from one place earlier in the batch. A model that cannot see them
# must give the same guesses as before.

# %%
overlapping = replace(config, patch_overlap=1)
leaky = pretrain(overlapping)
swapped = fill_hidden(to_patches(images).roll(1, dims=0))
for name, model in {"no overlap": mae, "overlap": leaky}.items():
    before = model(images, visible, hidden)
    after = model(swapped, visible, hidden)
    print(
        f"{name:>10}: loss {error(before, images, hidden).mean():.2f}, "
        f"after the swap {error(after, images, hidden).mean():.2f}, "
        f"largest change of a guess {(after - before).abs().max():.2f}"
    )

# %% [markdown]
# The overlap halves the loss, to about 0.11, which looks like a discovery. But the swap leaves our first model's
# guesses exactly as they were, while the second one's change, and its loss rises to about 0.43, which is worse
# than the baseline. It has learned to copy pixels that we meant to hide. Two losses can be compared only if the
# models sat the same test.
#
# Any layer that mixes neighbouring patches before they are dropped leaks in this way, such as the convolutions that
# some ViTs have before their first block. The library refuses to pretrain such models.
#
# ## What does pretraining buy?
#
# We never wanted painted digits. The real test is to throw the decoder away, and to fine-tune the encoder with its
# head on 50 labels, five for each digit. It now sees all 16 patches. Its rival is the same ViT **from scratch**, which
# means from random weights. Each gets three runs, with another seed and another 50 labels in each. We tried the
# learning rates 0.003, 0.01 and 0.03 for the ViT with no overlap, and 0.01 was the best for both sides.


# %%
class Naming(Objective):
    def losses(self, forward, batch, random_numbers):
        return F.cross_entropy(forward(batch["image"]), batch["label"], reduction="none")


def accuracy(config, pretrained=None, seed=0, steps=40):
    """On the validation set, after training on 50 labels. They are one batch, so an epoch is one step."""
    torch.manual_seed(seed)
    model = copy.deepcopy(pretrained.encoder) if pretrained else vit.ViT(config).to(DEVICE)
    places = [torch.where(train_labels == digit)[0] for digit in range(10)]
    few = torch.cat([place[5 * seed : 5 * seed + 5] for place in places])
    examples = Examples(image=train_images[few], label=train_labels[few])
    recipe = Recipe(epochs=1 if SHORT else steps, batch_size=50, learning_rate=0.01)
    Trainer(model, examples, None, Naming(), recipe, seed=seed).fit()
    return (model(images).argmax(dim=1) == labels).float().mean().item()


contest = {
    "from scratch": (config, None),
    "pretrained": (config, mae),
    "overlap, from scratch": (overlapping, None),
    "overlap, pretrained": (overlapping, leaky),
}
for name, start in contest.items():
    scores = [accuracy(*start, seed=seed) for seed in range(1 if SHORT else 3)]
    print(f"{name:>21}:", *(f"{score:.0%}" for score in scores))

# %% [markdown]
# Pretraining lifts the accuracy from about 53% to about 71%, with no further label. The gap is several times the
# spread among the runs, though all three start from one pretrained encoder, so we have not measured how that varies.
#
# The leaky model does better still, at about 80%. But overlap helps without any pretraining too, where it gives about
# 65%. So pretraining adds about 15 points with the leak and 18 without, which three runs cannot tell apart. The leak
# did not ruin the encoder here, perhaps because over half of the hidden pixels still had to be guessed. It ruined the
# loss as a measure: half the loss brought no larger gain.
#
# The contest was also unfair in its time. The pretrained model had 600 steps of pretraining before its 40 of
# fine-tuning, and its rival had only the 40. Perhaps the rival just needs longer? A step of pretraining takes up to
# one and a half times as long as the other kind, so 1,000 steps make up for it.

# %%
print(f"from scratch, 1,000 steps: {accuracy(config, steps=1000):.0%}")

# %% [markdown]
# This one run reaches about 56%, which is still far below 71%. Its small gain may be chance, since another run, of 640
# steps, gave us 47%. Forty steps were enough to learn all 50 digits by heart. What the rival lacks is the other 1,247
# images.
#
# Do not carry these numbers over to your own data. We used no augmentation, which helped a ViT with few labels in
# lesson 7, and our digits are tiny and much alike. [The benchmarks](../docs/benchmarks.md#masked-pretraining) hold a
# larger contest, with 1% of the labels of MNIST, a set of 60,000 digits. There both sides get the same total time, and
# three seeds.
#
# ## Your own photos
#
# ```
# vit train unlabelled/ --task mae --out runs/mae
# vit explain photo.jpg --model runs/mae --out painted.png
# vit train labelled/ --model runs/mae --out runs/classifier
# ```
#
# The first command pretrains on a folder of images, the second draws a reconstruction, and the third fine-tunes the
# encoder. [The manual](../docs/mae.md) has the settings. For everyday photos, try lesson 9's DINOv2 first, which has
# seen far more than your folder holds. Pretraining of your own is most promising for many images of an unusual kind.
#
# Last, we put our trained parts into the library's model, and compare. That model needs no inverse permutation.
# Attention ignores the order of the tokens, so they stay shuffled, and the decoder's positions are shuffled to match.

# %%
sizes = asdict(replace(config, num_classes=0))
theirs = MaskedAutoencoder(
    MAEConfig(**sizes, decoder_dim=32, decoder_depth=1, decoder_heads=2, decoder_mlp_ratio=2)
).to(DEVICE)
theirs.load_state_dict(mae.encoder.state_dict(), strict=False)  # It has no head, and we give no decoder yet.
theirs.decoder.embed = mae.narrow
theirs.decoder.mask_token = mae.mask_token
theirs.decoder.pos_embed = mae.positions
theirs.decoder.blocks.load_state_dict(mae.blocks.state_dict())
theirs.decoder.norm = mae.norm
theirs.decoder.to_pixels = mae.paint

torch.testing.assert_close(pick(guesses, hidden), theirs.reconstruct(images, noise), rtol=1e-4, atol=1e-4)
torch.testing.assert_close(error(guesses, images, hidden), theirs.loss(images, noise), rtol=1e-4, atol=1e-4)
print("Our masked autoencoder is the library's.")

# %% [markdown]
# ## Recap
#
# - A masked autoencoder makes its task from the image, so it needs no labels.
# - Sorting noise hides the same number of patches in every image, and sorting the order undoes the shuffle.
# - The encoder sees only the visible tokens. A small decoder gets mask tokens for the rest, and is thrown away.
# - The loss counts only hidden patches. Compare it with a baseline, and test that they really are hidden.
# - Judge pretraining by the task that you care about, against a rival that has had the same time.
#
# ## Predict, then run
#
# Decide on your answer, try it in a new code cell, and only then open ours.
#
# **1.** This ablation takes away the decoder's positions. What does it paint in a digit's 12 hidden patches?
#
# ```python
# lost = copy.deepcopy(mae)
# nn.init.zeros_(lost.positions)
# print(pick(lost(images, visible, hidden), hidden)[0])
# ```
#
# <details><summary>Answer</summary>
#
# The same four pixels, 12 times. The mask tokens are now equal, so they ask the same query and get the same answer.
# No training could mend that. The encoder's positions do not help, since the mask tokens never pass through it.
#
# </details>
#
# **2.** The decoder also paints the visible patches, whose pixels the model was shown. How large is its error there?
#
# ```python
# print(error(guesses, images, visible).mean())
# ```
#
# <details><summary>Answer</summary>
#
# About 0.5, which is worse than in the hidden patches, and worse than the baseline. Those outputs never entered the
# loss, so nothing taught the model to copy. That is why a reconstruction takes its visible patches from the image.
#
# </details>
#
# **3.** Our model always trained with 4 visible patches. What happens to its loss with 1, 8 or 15?
#
# ```python
# for keep in (1, 8, 15):
#     shown, rest = choose(noise, keep)
#     print(keep, error(mae(images, shown, rest), images, rest).mean())
# ```
#
# <details><summary>Answer</summary>
#
# With 1 it is about 0.34, which is worse than the baseline. More clues ought to help, but 8 give about 0.21 again,
# and 15 give about 0.5. The model has only ever met 4 visible tokens among 12 mask tokens, and other mixtures mislead
# it. To judge another mask ratio, you must pretrain with it.
#
# </details>
#
# ## Your turn
#
# `exercises/31_masked_pretraining.py` has three functions to write: `noise_in_squares`, `normalise_patches` and
# `pixels_read`. There are also bugs to find in `restore_order_bug` and `hidden_loss_bug`. Run `vit check 31`, or the
# code below.

# %%
check(31)

# %% [markdown]
# ## Readings
#
# - He et al. (2022), [Masked Autoencoders Are Scalable Vision Learners](https://arxiv.org/abs/2111.06377). Its
#   ablations try other mask ratios, decoders and targets.
# - Xie et al. (2022), [SimMIM](https://arxiv.org/abs/2111.09886), which gives the mask tokens to the encoder, and
#   paints with one linear layer.
# - Gao et al. (2022), [ConvMAE](https://arxiv.org/abs/2205.03892), which uses convolutions without the leak.
# - In the library, read `vit/tasks/mae/masking.py` and then `vit/tasks/mae/model.py`.
#
# ## The end of the course
#
# You began by cutting a photo into patches. Since then, the same blocks have named photos, outlined and found objects,
# recognised individuals, read point clouds, and now learned with no labels. What changed each time was the tokens,
# the head and the loss. When you meet a new paper, look for those three, and then for its baseline.
#
# If you have not taken them yet, [lesson 10](10_few_images.ipynb) starts on the ViT's successors, and
# [lesson 17](17_why_slow.ipynb) on a kernel of your own. Otherwise, take a folder of your own images, and begin.
