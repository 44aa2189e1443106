# %% [markdown]
# # 2. The class token and positions
#
# **You will build** the step from patch tokens to the tokens that enter the transformer, and
# see what a real model loses without it.
#
# From here on we borrow a **pretrained** model, one that is already trained: Google's ViT-B/16. It
# sorts photos into the 1,000 classes of the ImageNet data set. The first run downloads it (346 MB).
# It was trained at 224×224, so its grid is 14×14.

# %%
import matplotlib.pyplot as plt
import torch
import torch.nn.functional as F
from einops import rearrange

import vit
from vit.course.tools import DEVICE, PRETRAINED, sample_image, shapes, show, use_full_fp32
from vit.explain.figures import plot_positions

use_full_fp32()
torch.manual_seed(0)
google = vit.load(PRETRAINED).to(DEVICE).requires_grad_(False)  # we will not train it
image = sample_image(224)
patches = google.patch_embed(image)
shapes(image=image, patches=patches)

# %% [markdown]
# ## One more token, for the answer
#
# A transformer returns as many tokens as it gets, and we want one answer. So we put an extra token
# in front, the **class token**. It is a learned vector, the same for every image. Layer by layer it
# gathers from the patches, and at the end the class is read from it alone.

# %%
tokens = torch.cat([google.cls_token, patches], dim=1)
shapes(cls_token=google.cls_token, tokens=tokens)
show(
    {"the class token (top row), then 11 patches": tokens[0, :12, :40]},
    size=4,
    aspect="auto",
    vmin=-2,
    vmax=2,
)

# %% [markdown]
# ## A transformer does not know the order
#
# Every later layer treats all tokens alike, whatever their place in the list. To see what that
# means, shuffle the patches, and ask the model with its positions (which come next) switched off.
#
# The model gives one score for each class, called a **logit**. `softmax` turns those into probabilities.


# %%
def verdict(image):
    probability, best = google(image)[0].softmax(dim=0).max(dim=0)
    return f"{google.labels[best].split(',')[0]}, {probability:.1%}"


squares = rearrange(image, "b c (rows y) (cols x) -> b (rows cols) c y x", y=16, x=16)
shuffled = rearrange(squares[:, torch.randperm(196)], "b (rows cols) c y x -> b c (rows y) (cols x)", rows=14)

positions = google.pos_embed.clone()
google.pos_embed.zero_()
without = {
    f"no positions\n{verdict(image)}": image[0],
    f"no positions, shuffled\n{verdict(shuffled)}": shuffled[0],
}
torch.testing.assert_close(google(image), google(shuffled), rtol=0, atol=1e-3)
google.pos_embed.copy_(positions)

show(
    without
    | {f"positions\n{verdict(image)}": image[0], f"positions, shuffled\n{verdict(shuffled)}": shuffled[0]}
)

# %% [markdown]
# The two on the left get the very same logits. Without positions the model has a bag of patches: it
# can see cloth and skin, but not that the cap is on the head.
#
# ## Positions
#
# The cure is a table with one learned vector for each place, the **position embedding**. It is
# simply added to the tokens.

# %%
positioned = tokens + positions
shapes(positions=positions, positioned=positioned)

# %% [markdown]
# The table starts as random numbers. Nobody tells the model that place 15 lies below place 1. Did it
# find out? Compare every place's vector with every other's by their **cosine**, which is 1 for
# vectors that point the same way, 0 for unrelated ones and −1 for opposite ones.

# %%
directions = F.normalize(positions[0, 1:], dim=1)  # each row now has length 1
similarity = directions @ directions.T
shapes(similarity=similarity)

_, axes = plt.subplots(figsize=(7, 6))
plot_positions(axes, similarity.view(14, 14, 14, 14))
plt.show()

# %% [markdown]
# Each small tile belongs to one place, and is red where other places are like it. Every place is
# most like its neighbours, and its own row and column. The model has discovered the grid by itself.
#
# ## Other image sizes
#
# At 112×112 there are 49 patches, and the table has places for 196. Since it changes smoothly across the grid,
# we can resize it like a picture with 768 channels. The class token's row has no place, and stays.

# %%
picture = rearrange(positions[:, 1:], "1 (rows cols) d -> 1 d rows cols", rows=14)
smaller = F.interpolate(picture, size=(7, 7), mode="bicubic")
small_positions = torch.cat([positions[:, :1], rearrange(smaller, "1 d rows cols -> 1 (rows cols) d")], dim=1)

small_image = sample_image(112)
small_positioned = torch.cat([google.cls_token, google.patch_embed(small_image)], dim=1) + small_positions
shapes(positions=small_positions, positioned=small_positioned)

channel = picture[0].std(dim=(1, 2)).argmax()  # the one that varies most
show({"one channel, 14×14": picture[0, channel], "resized to 7×7": smaller[0, channel]})

# %% [markdown]
# ## Check
#
# `vit.trace` runs a model and returns every step by name. The library's code is `embed` in `vit/model/vit.py`.

# %%
torch.testing.assert_close(vit.trace(google, image)["positioned"], positioned)
torch.testing.assert_close(vit.trace(google, small_image)["positioned"], small_positioned)
print("Our tokens are the library's, at both sizes.")

# %% [markdown]
# **Your turn.** Fill in `exercises/02_positions.py`, then run `vit check 2`.
