# %% [markdown]
# # 5. The MLP
#
# **You will build** the other half of a transformer layer, first as the original ViT has it, then
# with a small convolution that helps when data is scarce.
#
# Attention moves information between tokens. The **MLP** (multi-layer perceptron) works on what
# each token now holds: a linear layer widens it from 768 to 3072, a curve bends each number, and a
# second linear layer narrows it again. Two thirds of a ViT's weights are here.

# %%
import matplotlib.pyplot as plt
import torch
from einops import rearrange
from torch import nn

import vit
from vit.course.tools import DEVICE, sample_image, shapes, show, use_full_fp32
from vit.model.mlp import MLP, DepthwiseMLP

use_full_fp32()
torch.manual_seed(0)
new_model = vit.ViT(vit.ViTConfig(depth=1)).to(DEVICE)
x = vit.trace(new_model, sample_image(112))["blocks.0.norm2"].detach()

# %% [markdown]
# ## GELU
#
# Two linear layers in a row are only one linear layer, since a product of matrices is a matrix.
# They need a bend between them, an **activation function**. The simplest, ReLU, sets negative
# numbers to 0. **GELU** is a smooth version: it multiplies x by Φ(x), the chance that a number from
# the standard bell curve is below x. With PyTorch's `erf`, Φ(x) = (1 + erf(x/√2)) / 2.


# %%
def gelu(x):
    return x * (1 + torch.erf(x / 2**0.5)) / 2


line = torch.linspace(-3, 3, 200)
_, axes = plt.subplots(figsize=(5, 3), layout="constrained")
axes.plot(line, line.relu(), "--", label="ReLU")
axes.plot(line, gelu(line), label="GELU")
axes.legend()
axes.grid()
plt.show()

# %%
fc1, fc2 = nn.Linear(768, 3072).to(DEVICE), nn.Linear(3072, 768).to(DEVICE)  # "fully connected"


def mlp(x):
    return fc2(gelu(fc1(x)))


shapes(x=x, hidden=gelu(fc1(x)), out=mlp(x))

# %% [markdown]
# Each of the 3072 **hidden** numbers is a small detector: its row of `fc1` says what to look for,
# GELU silences it when that is absent, and its column of `fc2` says what to write when it is there.
#
# ## The depthwise convolution
#
# A ViT must learn from examples that neighbouring patches belong together. With millions of images
# it does. With thousands it helps to build that in: put the hidden tokens back on their 7×7 grid,
# and let a 3×3 filter mix each with its eight neighbours.
#
# An ordinary convolution connects every channel to every other. A **depthwise** one gives each
# channel its own filter and no more, which PyTorch calls `groups`. `padding=1` puts a border of
# zeros round the grid, so that it stays 7×7.

# %%
depthwise = nn.Conv2d(3072, 3072, kernel_size=3, padding=1, groups=3072).to(DEVICE)
print(f"ordinary: {3072 * 3072 * 9:,} weights; depthwise: {depthwise.weight.numel():,}")

hidden = fc1(x)
grid = rearrange(hidden[:, 1:], "b (rows cols) c -> b c rows cols", rows=7)
shapes(hidden=hidden, grid=grid, filtered=depthwise(grid))
show(
    {
        "channel 0 on the grid": grid[0, 0],
        "its 3×3 filter": depthwise.weight[0, 0],
        "filtered": depthwise(grid)[0, 0],
    }
)

# %% [markdown]
# The class token has no place on the grid, so it goes round the convolution.


# %%
def depthwise_mlp(x):
    hidden = fc1(x)  # (batch, 50, 3072)
    grid = rearrange(hidden[:, 1:], "b (rows cols) c -> b c rows cols", rows=7)
    patches = rearrange(depthwise(grid), "b c rows cols -> b (rows cols) c")
    return fc2(gelu(torch.cat([hidden[:, :1], patches], dim=1)))


# %% [markdown]
# To see the difference, change the middle patch's token and look at which outputs change.

# %%
nudged = x.clone()
nudged[0, 1 + 24] += 1
changed = {
    name: (layer(nudged) - layer(x))[0, 1:].norm(dim=1).view(7, 7) > 1e-4
    for name, layer in {"GELU MLP": mlp, "depthwise MLP": depthwise_mlp}.items()
}
show(changed, cmap="Blues")

# %% [markdown]
# ## Check
#
# The library has both in `vit/model/mlp.py`. `ViTConfig(mlp="depthwise")` chooses the second.

# %%
for ours, library in [(mlp, MLP(vit.ViTConfig())), (depthwise_mlp, DepthwiseMLP(vit.ViTConfig()))]:
    library.fc1, library.fc2, library.depthwise = fc1, fc2, depthwise
    torch.testing.assert_close(library(x, (7, 7)), ours(x))
print("Both MLPs are the library's.")

# %% [markdown]
# **Your turn.** Fill in `exercises/05_mlp.py`, then run `vit check 5`.
