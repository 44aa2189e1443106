# %% [markdown]
# # 12. Too many tokens: Swin and CoaT
#
# ![The map of the ViT, with self-attention marked](figures/12-map.svg)
#
# **You will build** two kinds of attention that can afford thousands of tokens: Swin's shifted windows, with
# their roll and their mask, and CoaT's factorised attention. Allow about 90 minutes.
#
# ## The problem
#
# To find a distant cyclist or to trace an outline, a model needs small patches. Patches of 4×4 pixels cut our photo
# into 3,136 tokens, 16 times as many as ViT-B has. The MLP's work grows 16-fold. But attention compares every token
# with every other, so its work grows 256-fold, to ten million scores for each head. We say that its cost is
# **quadratic** in the number of tokens. Both papers here make it **linear**: twice the tokens, twice the work.

# %%
import torch
import torch.nn.functional as F
from einops import rearrange

import vit
from vit.course import check, grids, plots
from vit.course.tools import DEVICE, PRETRAINED, sample_image
from vit.variants.swin import WindowAttention

torch.manual_seed(0)
torch.set_printoptions(precision=2, sci_mode=False)

# %% [markdown]
# ## Swin: attend inside windows
#
# Liu et al. (2021) cut the grid of tokens into **windows** of 7×7, and let each token attend only within its own.
# A token then has 49 scores, however large the photo is.
#
# With fixed windows, nothing would ever cross a border, and an eye in one window would never hear of the nose in
# the next. So every second block moves the borders by half a window, rounded down to 3 tokens. These **shifted
# windows** give Swin its name. Here are both sets on a grid of 14×14 tokens, each 16 pixels wide.

# %%
image = sample_image(224)
grids.over_photo(image[0], {"one block's windows": [7 * 16], "the next block's": [3 * 16, 10 * 16]})

# %% [markdown]
# The first borders split the face down the middle, and cut it off from the neck. In the next block, nearly all of it
# lies in the middle window.
#
# Our pencil example is a grid of 4×4 tokens with windows of 2×2, as on the left of the next drawing. Full attention
# has 16·16 = 256 scores, and four windows have 4·4·4 = 64. To compute them, we make each window a short sequence of
# its own, as if it were another image of the batch. Each token here holds just its own number.


# %%
def windows(grid, size):
    return rearrange(grid, "(rows y) (cols x) d -> (rows cols) (y x) d", y=size, x=size)


numbers = torch.arange(16).view(4, 4, 1)
print(windows(numbers, 2)[:, :, 0])

# %% [markdown]
# Each row is a window. The pattern splits a token's row into which window it is in (`rows`) and how far down that
# window it lies (`y`), and does the same for its column.
#
# ## The roll
#
# Shifting makes trouble. Move the borders by one token, and there are nine windows of unequal sizes, which do
# not fit in one tensor. Padding all nine to full size would more than double the work in this example.
#
# Swin moves the tokens instead. It takes the top row to the bottom, and the left column to the right. The paper calls
# this a **cyclic shift**, and PyTorch calls it `roll`. The small pieces now join up into whole windows.
#
# ![Plain windows, shifted windows, and the shifted windows after the roll](figures/12-roll.svg)

# %%
rolled = numbers.roll((-1, -1), dims=(0, 1))
print(windows(rolled, 2)[:, :, 0])

# %% [markdown]
# The first window holds 5, 6, 9 and 10, one token from each of the old windows, as we wanted. But the second holds
# 7 and 11 from the photo's right edge together with 4 and 8 from its left edge. They are not neighbours.
#
# ## The mask
#
# An **attention mask** forbids some pairs of tokens. It is a table that we add to the scores, with 0 for an allowed
# pair and −∞ for a forbidden one. Since e to the power −∞ is 0, the softmax gives that pair no weight.
#
# Say that token 7 has the scores (1, 3, 1, 2) for the keys 7, 4, 11 and 8. Adding (0, −∞, 0, −∞) leaves
# (1, −∞, 1, −∞), and the weights are (0.5, 0, 0.5, 0).
#
# ![The masks of the four rolled windows](figures/12-mask.svg)
#
# To make the mask, give each of the nine shifted windows a number, and write on every token the number of its
# window. Roll and cut these numbers just like the tokens. Two tokens may see each other if their numbers agree.


# %%
def shift_mask(side, size, shift):
    band = (torch.arange(side) + size - shift) // size  # for 4, 2 and 1, this is (0, 1, 1, 2)
    owner = band[:, None] * side + band[None, :]  # (side, side): a different number in each window
    owner = owner.roll((-shift, -shift), dims=(0, 1))
    owner = windows(owner[:, :, None], size)  # (windows, tokens, 1)
    return torch.where(owner == owner.mT, 0.0, -torch.inf)  # (windows, queries, keys)


print(shift_mask(4, 2, 1)[1])

# %% [markdown]
# That is the second mask of the drawing. Now we can put the steps together: roll, cut into windows, attend with the
# mask, join the windows, and roll back. In each window, this is the paper's equation 4 with the mask added.
#
# $$\text{softmax}\left(\frac{QK^\top}{\sqrt{d}} + B + \text{mask}\right) V$$
#
# B is a learned number for each offset between two tokens, and takes the place of the position embedding. We
# leave it out here, since [lesson 14](14_more_positions.ipynb) builds it.


# %%
def window_attention(q, k, v, size, shift):
    side = len(q)  # q, k and v are (side, side, d)
    q, k, v = [windows(each.roll((-shift, -shift), dims=(0, 1)), size) for each in (q, k, v)]
    scores = q @ k.mT / q.shape[-1] ** 0.5
    scores = scores + shift_mask(side, size, shift).to(scores.device)
    mixed = scores.softmax(dim=-1) @ v
    mixed = rearrange(mixed, "(rows cols) (y x) d -> (rows y) (cols x) d", rows=side // size, y=size)
    return mixed.roll((shift, shift), dims=(0, 1))


# %% [markdown]
# Let us try it on the real head of [lesson 3](03_one_head.ipynb), without the class token. To see the weights, we
# give each token a value of 196 numbers that is 1 at its own place and 0 elsewhere. A mix of such values is just the
# list of weights. One window of 14×14 is full attention.

# %%
google = vit.load(PRETRAINED).to(DEVICE).requires_grad_(False)
steps = vit.trace(google, image)
q = steps["blocks.5.attn.q"][0, 5, 1:].view(14, 14, 64)
k = steps["blocks.5.attn.k"][0, 5, 1:].view(14, 14, 64)
places = torch.eye(196, device=DEVICE).view(14, 14, 196)

looks = {}
for name, size, shift in [("full attention", 14, 0), ("windows", 7, 0), ("shifted windows", 7, 3)]:
    looks[name] = window_attention(q, k, places, size, shift)[6, 7].view(14, 14)
plots.over_photo(image[0], looks, query=(6, 7), size=2.8, shared=False)

# %% [markdown]
# With full attention, the mouth gathers from the whole face and the chin. But it lies in the corner of its first
# window, where it loses the chin and half of the face, and with them 60% of its former weight. The shifted window
# holds 87% of that weight, and its map looks almost like the first. This head was never trained for windows, and
# still most of what it wants is nearby.
#
# ## How far does news travel?
#
# We put a 1 in one token of a 28×28 grid, and 0 in the others. With queries and keys of zero, attention is a plain
# average over the window. After each block, we count the tokens that have received some of the 1.

# %%
zeros = torch.zeros(28, 28, 1)
reached = {}
for name, shifts in {"fixed windows": [0] * 8, "shifted in every second block": [0, 3] * 4}.items():
    news = torch.zeros(28, 28, 1)
    news[10, 10] = 1
    reached[name] = []
    for shift in shifts:
        news = window_attention(zeros, zeros, news, 7, shift)
        reached[name].append((news > 0).sum())
plots.lines(range(1, 9), {"tokens reached, of 784": reached}, across="blocks", ylim=(0, 820))

# %% [markdown]
# With fixed windows the news stays among 49 tokens for ever. With shifts it reaches 196 after two blocks, and all 784
# after five. Full attention would need one.
#
# Swin shortens the journey with stages, like PiT's in [lesson 11](11_scales.ipynb). Between stages, **patch merging**
# lays each 2×2 of tokens end to end, normalises that, and halves its width with a linear layer. In the last stage,
# one window covers the whole photo. There is no class token, and the head reads the mean of the tokens.
#
# ![Swin's four stages, and its pairs of blocks](figures/12-swin.svg)
#
# On ImageNet, Swin-T scores 81.3% for about the work of DeiT-S, which scores 79.8%. Without the shifts it falls to
# 80.2%. Its larger gain was in finding and outlining objects, where fine grids matter most. The cost is the
# bookkeeping that you have just written, and a grid that must be padded to whole windows.
#
# ## CoaT: move the brackets
#
# Xu et al. (2021) let every token hear from the whole photo, and save the work elsewhere. Forget the softmax for a
# moment. Attention is then (QKᵀ)V, and a product of matrices is the same wherever the brackets stand. But QKᵀ has a
# row and a column for each token, while KᵀV is only d×d, however many tokens there are.
#
# ![The same product in two orders, through a large square or a small one](figures/12-brackets.svg)
#
# Take lesson 3's roof, wall and sky. Their keys are (2, 0), (0, 2) and (−2, 0), and their values are (1, 1), (0,
# 2) and (−1, −1). The first row of KᵀV mixes the values by the keys' first numbers: 2·(1, 1) − 2·(−1, −1) = (4,
# 4). The second row is 2·(0, 2) = (0, 4). The roof's query, (0, 1), picks that second row.

# %%
q = torch.tensor([[0.0, 1.0], [1.0, 0.0], [0.0, -1.0]])
k = torch.tensor([[2.0, 0.0], [0.0, 2.0], [-2.0, 0.0]])
v = torch.tensor([[1.0, 1.0], [0.0, 2.0], [-1.0, -1.0]])
print("(QKᵀ)V:", ((q @ k.T) @ v).tolist())
print("Q(KᵀV):", (q @ (k.T @ v)).tolist())

# %% [markdown]
# Both orders agree. The softmax spoils this, because it needs the finished QKᵀ. So CoaT moves it onto the keys,
# and runs it down each column, over the tokens. This is **factorised attention**, one of a family called **linear
# attention**.
#
# $$\text{FactorAtt}(Q, K, V) = \frac{Q}{\sqrt{d}} \left(\text{softmax}(K)^\top V\right)$$
#
# The bracket is a summary of the photo: d weighted averages of the values. Each query then mixes those d
# averages. In our example the keys' second column, (0, 2, 0), becomes the weights (0.11, 0.79, 0.11). Their
# average of the values is (0, 1.57). The roof picks it, and divides by √2.


# %%
def factorised_attention(q, k, v):
    summary = k.softmax(dim=-2).mT @ v  # (d, d); dim=-2 is the axis of the tokens
    return q @ summary / q.shape[-1] ** 0.5


print(factorised_attention(q, k, v))

# %% [markdown]
# The roof gets (0, 1.11), where lesson 3 gave it (0, 1.35). The sky gets the opposite, which no weighted average of
# these values could give. So this is a different layer, and a model must be trained with it.
#
# ## What the summary loses
#
# With 3,136 tokens and d = 32, the two products take 98 times fewer multiplications than full attention. To see
# the price, we set a task. Each token has a random key and value, and each query is one of the keys, doubled. Can
# it fetch the value that goes with that key? A cosine similarity of 1 means that it can.

# %%
counts = [4, 16, 64, 256, 1024]
fetched = {"full attention": [], "factorised attention": []}
for count in counts:
    k, v = torch.randn(2, 8, count, 32)  # eight tries
    full = F.scaled_dot_product_attention(2 * k, k, v)
    factorised = factorised_attention(2 * k, k, v)
    fetched["full attention"].append(F.cosine_similarity(full, v, dim=-1).mean())
    fetched["factorised attention"].append(F.cosine_similarity(factorised, v, dim=-1).mean())
plots.lines(
    counts, {"similarity to the wanted value": fetched}, across="tokens", xscale="log", ylim=(0, 1.05)
)

# %% [markdown]
# Full attention finds the right value even among 1,024 tokens. Factorised attention falls from about 0.8 to 0.1.
# Nothing was trained here, and training would help with few tokens. But a summary of 32×32 numbers cannot hold a
# thousand values, whatever the weights are.
#
# CoaT gives the detail back with the depthwise convolution of [lesson 10](10_few_images.ipynb). It filters the
# values on the grid, and multiplies the result by the query, entry by entry (written ⊙). The paper calls the sum
# **conv-attention**.
#
# $$\text{FactorAtt}(Q, K, V) + Q \odot \text{depthwise}(V)$$
#
# ![CoaT adds a far path through the summary to a near path through a convolution](figures/12-coat.svg)
#
# The library has the paper's CoaT-Lite, which puts this attention into four stages like Swin's. CoaT-Lite Small
# scores 81.9% on ImageNet with 20 million parameters, against Swin-T's 28 million. Like Swin, it cannot pick out
# one distant token on a fine grid. Nor does it have attention maps to look at.
#
# In such a pyramid, information travels one way: a fine grid never learns what the coarse ones found. The full
# CoaT, `coat_tiny` in the library, therefore ends in six **parallel blocks**, which work on the grids of the last
# three stages at once: 28×28, 14×14 and 7×7. Each grid attends to its own tokens. Then it adds all three results
# to its tokens, with the other two resized to fit, as one would resize a picture. One MLP serves all three grids,
# and the head reads a weighted sum of their three class tokens.
#
# Neither design has replaced the plain ViT. FlashAttention, which you build from
# [lesson 21](21_online_softmax.ipynb) on, computes full attention without storing its table of scores, and
# many large models still attend over all their tokens.
#
# ## Check against the library
#
# First Swin's layer, with one head and with B set to zero. Then the first block of a small CoaT, which has four
# heads.

# %%
swin = WindowAttention(vit.ViTConfig(dim=32, heads=1), window=(7, 7), shifted=True).requires_grad_(False)
swin.relative.table.zero_()
x = torch.randn(14, 14, 32)
q, k, v = swin.qkv(x).chunk(3, dim=-1)
ours = swin.proj(window_attention(q, k, v, 7, 3))
torch.testing.assert_close(swin(x.view(1, 196, 32), grid=(14, 14)), ours.view(1, 196, 32))

coat = vit.trace(vit.create("coat_mini_32").to(DEVICE), sample_image(32))
q, k, v = rearrange(coat["stages.0.blocks.0.attn.qkv"], "b n (three h d) -> three b h n d", three=3, h=4)
filtered = rearrange(coat["stages.0.blocks.0.attn.nearby"], "b n (h d) -> b h n d", h=4)  # depthwise(V)
ours = rearrange(factorised_attention(q, k, v) + q * filtered, "b h n d -> b n (h d)")
torch.testing.assert_close(coat["stages.0.blocks.0.attn.mixed"], ours)
print("The shifted windows and the factorised attention are the library's.")

# %% [markdown]
# ## Recap
#
# - Full attention's cost is quadratic in the number of tokens.
# - Swin attends inside windows, and shifts them in every second block so that information crosses their borders.
# - A roll turns the shifted windows into whole ones, and a mask keeps opposite edges of the photo apart.
# - CoaT computes a d×d summary first. A convolution supplies the nearby detail that the summary loses.
#
# ## Predict, then run
#
# **1.** Swin's first stage has 56×56 tokens in 64 windows. How many of the masks in `shift_mask(56, 7, 3)` forbid
# anything?
#
# <details><summary>Answer</summary>
#
# Fifteen: the last row and the last column of windows, where the wrapped tokens arrive. Count them with
# `shift_mask(56, 7, 3).isinf().any(dim=(1, 2)).sum()`.
#
# </details>
#
# **2.** An ablation: take the mask out of `window_attention`, and run the news again. What changes, and why?
#
# <details><summary>Answer</summary>
#
# The news reaches all 784 tokens after four blocks and not five, because it leaves by one edge and comes in at the
# opposite one. That is faster, but the model would take the sky and the ground for neighbours.
#
# </details>
#
# **3.** In the fetching task, make the heads 256 wide in place of 32. Does factorised attention do better?
#
# <details><summary>Answer</summary>
#
# Yes. Among 64 tokens, the similarity rises from about 0.4 to 0.8, and among 1,024 from 0.1 to 0.3. The summary
# has more room. But with 256 tokens or fewer, it is now at least as large as the table of scores that it was
# meant to avoid.
#
# </details>
#
# ## Your turn
#
# `exercises/12_many_tokens.py` asks for `windows` on a batch, for `factorised_attention`, and for Swin's
# `merge_patches`. There is a bug to find in `masked_attention_bug`.

# %%
check(12)

# %% [markdown]
# ## Readings
#
# - Liu et al. (2021), [Swin Transformer: Hierarchical Vision Transformer using Shifted
#   Windows](https://arxiv.org/abs/2103.14030). Section 3.2 has the cyclic shift.
# - Xu et al. (2021), [Co-Scale Conv-Attentional Image Transformers](https://arxiv.org/abs/2104.06399).
# - The library's versions are `vit/variants/swin.py`, `vit/variants/coat.py` and `vit/variants/coat_parallel.py`.
#
# **Next:** [13. Going deeper](13_deeper.ipynb)
