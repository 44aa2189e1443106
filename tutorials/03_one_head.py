# %% [markdown]
# # 3. One attention head by hand
#
# **You will build** attention, the step in which tokens take information from each other. It is
# one line, and by the end you will have a reason for each part of it:
#
# $$\text{attention}(Q, K, V) = \text{softmax}\!\left(\frac{QK^\top}{\sqrt{d}}\right) V$$
#
# So far each token knows only its own patch. A patch of dark blue could be a night sky or a
# uniform; it must ask the others. We take real tokens from the middle of Google's model, as they
# enter the attention of its layer 5. (The code calls a layer a block, and `norm1` is in lesson 6.)

# %%
import matplotlib.pyplot as plt
import torch
import torch.nn.functional as F

import vit
from vit.course.tools import DEVICE, PRETRAINED, sample_image, shapes, show
from vit_kernels import scaled_dot_product_attention

torch.manual_seed(0)
google = vit.load(PRETRAINED).to(DEVICE).requires_grad_(False)
image = sample_image(112)
steps = vit.trace(google, image)
x = steps["blocks.5.norm1"][0]
shapes(x=x)

# %% [markdown]
# ## Queries, keys and values
#
# Three linear layers make three short vectors from each token:
#
# - its **query**: what I am looking for;
# - its **key**: what I can be found by;
# - its **value**: what I pass on when I am found.
#
# One such set of three layers is a **head**. Its vectors have `d = 64` numbers. The model stores
# the layers of all its heads in one matrix, which the next lesson explains; here we cut out the first.

# %%
stored = google.blocks[5].attn.qkv
# F.linear(x, w, b) is x @ w.T + b. Q, K and V start at rows 0, 768 and 1536.
q, k, v = (F.linear(x, stored.weight[at : at + 64], stored.bias[at : at + 64]) for at in (0, 768, 1536))
shapes(q=q, k=k, v=v)
show({"Q: 50 queries": q, "K: 50 keys": k, "V: 50 values": v})

# %% [markdown]
# ## Scores, then weights
#
# How well a key fits a query is their **score**: their dot product, divided by √d for a reason that
# comes below. All 50×50 scores are one matrix product.
#
# **Softmax** turns each row of scores into **weights**, which are positive and add up to 1: raise
# e to each score, and divide by the row's sum. Subtracting the row's maximum first changes nothing,
# since it cancels in the division, but it keeps the powers from overflowing. These weights are computed
# for each image; they are not a layer's learned weights.


# %%
def softmax(scores):
    powers = (scores - scores.amax(dim=-1, keepdim=True)).exp()
    return powers / powers.sum(dim=-1, keepdim=True)


scores = q @ k.T / 64**0.5
weights = softmax(scores)
shapes(scores=scores, weights=weights)
show({"scores\nqueries down, keys across": scores, "weights\neach row adds up to 1": weights}, size=3.2)

# %% [markdown]
# One row says where one token looks. Fold its 49 patch weights back into the grid to see it:

# %%
pictures = {"the image": image[0]}
for row, column in [(1, 3), (3, 3), (6, 1)]:
    pictures[f"where the patch in\nrow {row}, column {column} looks"] = weights[
        1 + 7 * row + column, 1:
    ].view(7, 7)
show(pictures, cmap="inferno")

# %% [markdown]
# ## Mixing
#
# Each token's result is the mean of all values, weighted by its row. That is one more matrix product.

# %%
mixed = weights @ v
shapes(mixed=mixed)
show({"weights": weights, "times V": v, "is the result": mixed})

# %% [markdown]
# ## Why divide by √d?
#
# A score is a sum of d products. If the numbers are independent and about 1 in size, such a sum is
# about √d in size: 8, for d = 64. But e⁸ is 3,000, so the best key would take nearly all the weight.
#
# That stops learning. A model learns from **gradients**: how much its result changes when a number
# is nudged. When one weight is 1 and the rest are 0, nudging a score changes nothing. Dividing by
# √d keeps the scores about 1 in size, for any d.

# %%
widths = [4, 16, 64, 256, 1024]
products = {d: torch.randn(500, d) @ torch.randn(d, 50) for d in widths}

_, axes = plt.subplots(figsize=(6, 3.2), layout="constrained")
axes.plot(widths, [softmax(products[d]).amax(dim=1).mean() for d in widths], "o-", label="QKᵀ")
axes.plot(widths, [softmax(products[d] / d**0.5).amax(dim=1).mean() for d in widths], "o-", label="QKᵀ / √d")
axes.set(xscale="log", xlabel="d", ylabel="largest of a row's 50 weights", ylim=(0, 1))
axes.legend()
plt.show()

# %% [markdown]
# ## Check
#
# The library's version is `attend` in `vit/model/attention.py`.

# %%
torch.testing.assert_close(steps["blocks.5.attn.weights"][0, 0], weights)
torch.testing.assert_close(scaled_dot_product_attention(q, k, v, backend="reference"), mixed)
print("Our head is head 0 of the library's layer 5.")

# %% [markdown]
# **Your turn.** Fill in `exercises/03_one_head.py`, then run `vit check 3`.
