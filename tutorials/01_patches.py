# %% [markdown]
# # 1. An image becomes 49 patches
#
# **You will build** the first layer of a Vision Transformer (ViT), three times over, and see that
# all three are the same thing.
#
# A transformer was made for text. It takes a list of vectors, called **tokens**, one for each word.
# To give it a photo, we cut the photo into squares, called **patches**, and treat each as a word.
#
# You need Python and a little PyTorch: tensors, and `nn.Linear`. Throughout the course, watch the
# shapes. Most of understanding a ViT is knowing what each axis means.

# %%
import torch
from einops import rearrange
from torch import nn

import vit
from vit.course.tools import DEVICE, sample_image, shapes, show, use_full_fp32

use_full_fp32()
torch.manual_seed(0)
image = sample_image(112)
shapes(image=image)
show({"3 × 112 × 112": image[0]})

# %% [markdown]
# The axes are (batch, channels, height, width). A **batch** is a stack of images that are processed
# together; ours has one. The three **channels** are red, green and blue, scaled to run from −1 to 1.
#
# ## Cutting
#
# Why not one token for each pixel? A transformer compares every token with every other. 12,544
# pixels would make 157 million pairs. Patches of 16×16 make a 7×7 **grid**: 49 tokens and 2,401 pairs.
#
# `rearrange` moves axes by name. Brackets on the left split an axis: `(rows y)` reads the 112 lines
# of the image as 7 rows of patches, each `y=16` lines high. Brackets on the right join axes.

# %%
squares = rearrange(image, "b c (rows y) (cols x) -> b (rows cols) c y x", y=16, x=16)
shapes(squares=squares)
show({str(number): square for number, square in enumerate(squares[0])}, columns=7, size=0.62)

# %% [markdown]
# Now flatten each square into one row of 3·16·16 = 768 numbers. The picture below is the same photo
# as the transformer gets it. Each line is a patch: its red values, then its green, then its blue.

# %%
patches = rearrange(squares, "b n c y x -> b n (c y x)")
shapes(patches=patches)
show({"49 patches (down) of 768 values (across)": patches[0]}, size=4.5, aspect="auto", cmap="gray")

# %% [markdown]
# ## A linear layer makes tokens
#
# Raw pixels say little about what a patch shows. So one
# linear layer, the same for all patches, maps each to a vector that training can shape. This is
# the **patch embedding**. The token's width is called `dim`. That it is 768 too is a coincidence.
# A token's numbers are called its channels, like an image's.

# %%
linear = nn.Linear(3 * 16 * 16, 768).to(DEVICE)
tokens = linear(patches)  # nn.Linear works on the last axis and leaves the others alone
shapes(weight=linear.weight, tokens=tokens)

# %% [markdown]
# ## A convolution does both at once
#
# A **convolution** slides a small array of weights, a **filter**, over an image. At each stop it
# multiplies the pixels under the filter by the weights and adds them up. The **stride** is how far
# it moves between stops.
#
# Make the filter 16×16 and the stride 16, and the stops are exactly our patches. "Multiply and add
# up" is what one row of the linear layer does. So each of its 768 rows, folded back into a square,
# is a filter.

# %%
convolution = nn.Conv2d(3, 768, kernel_size=16, stride=16).to(DEVICE)
# load_state_dict copies weights in, by name.
convolution.load_state_dict({"weight": linear.weight.view(768, 3, 16, 16), "bias": linear.bias})

maps = convolution(image)
tokens_again = rearrange(maps, "b d rows cols -> b (rows cols) d")
shapes(maps=maps, tokens_again=tokens_again)
show({
    "filter 0 (random so far)": 25 * convolution.weight[0],
    "convolution: output 0": maps[0, 0],
    "linear layer: output 0": tokens[0, :, 0].view(7, 7),
})  # fmt: skip

# %% [markdown]
# ## Check
#
# The library uses the convolution: see `vit/model/patches.py`. With our weights, it must give our tokens.

# %%
library = vit.ViT(vit.ViTConfig(depth=1)).patch_embed.to(DEVICE)
library.proj.load_state_dict(convolution.state_dict())

torch.testing.assert_close(tokens_again, tokens)
torch.testing.assert_close(library(image), tokens)
print("Reshape and linear layer, convolution, and library all agree.")

# %% [markdown]
# **Your turn.** Fill in `exercises/01_patches.py`, then run `vit check 1`.
