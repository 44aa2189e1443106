# %% [markdown]
# # 4. Twelve heads
#
# **You will build** the whole attention layer, 50×768 → 50×2304 → three of 12×50×64 → 50×768, and
# meet a mistake that runs without an error and ruins the model.
#
# One head gives each token one set of weights, so it can ask one question. Twelve heads ask twelve.
# Each is 64 wide, so together they are as wide as a token: 12·64 = 768.

# %%
import torch
from einops import rearrange

import vit
from vit.course.tools import DEVICE, PRETRAINED, sample_image, shapes, show

google = vit.load(PRETRAINED).to(DEVICE).requires_grad_(False)
layer = google.blocks[5].attn
x = vit.trace(google, sample_image(112))["blocks.5.norm1"]

# %% [markdown]
# ## One matrix for 36 layers
#
# Twelve heads with a query, a key and a value layer each are 36 small linear layers on the same
# input. Stacked, they are one layer with 3·12·64 = 2304 outputs, and one large product is much
# faster than 36 small ones. Its result is called the **packed QKV**.
#
# A token's 2304 numbers are laid out as [Q of head 0, …, Q of head 11, K of head 0, …, V of head 11].

# %%
qkv = layer.qkv(x)
thirds = rearrange(qkv, "b n (three width) -> b n three width", three=3)
q, k, v = rearrange(thirds, "b n three (h d) -> three b h n d", h=12)
shapes(x=x, qkv=qkv, thirds=thirds, q=q, k=k, v=v)

# %% [markdown]
# The heads now stand in front of the tokens. `@` multiplies over the last two axes and repeats
# over the rest, so last lesson's line runs all twelve at once. (`.mT` swaps the last two axes.)

# %%
weights = (q @ k.mT / 64**0.5).softmax(dim=-1)
heads = weights @ v
shapes(weights=weights, heads=heads)
show({f"head {h}": weights[0, h, 1 + 24, 1:].view(7, 7) for h in range(12)}, size=1.6, cmap="inferno")

# %% [markdown]
# These are the twelve views from the middle patch. Some heads look at its neighbours, and others
# across the image.
#
# ## Joining the heads
#
# Lay each token's twelve results side by side again. A last linear layer, the **output
# projection**, lets what the heads found be combined.

# %%
mixed = rearrange(heads, "b h n d -> b n (h d)")
out = layer.proj(mixed)
shapes(mixed=mixed, out=out)

# %% [markdown]
# ## The mistake that runs
#
# We went from 50×768 to 12×50×64. Why not just `reshape`? The shape comes out right.
#
# But `reshape` never moves a number. It reads them in order and starts new rows at other places. To
# see the effect, colour every number by the token that it belongs to.

# %%
owner = torch.arange(50.0)[:, None].expand(50, 768)
right = rearrange(owner, "n (h d) -> h n d", h=12)
wrong = owner.reshape(12, 50, 64)
show(
    {"rearrange: head 0": right[0], "rearrange: head 11": right[11],
     "reshape: head 0": wrong[0], "reshape: head 11": wrong[11]},
    vmin=0, vmax=49,
)  # fmt: skip

# %% [markdown]
# A head should get a slice of every token. After `reshape`, head 0 has the first four or five tokens
# chopped into 50 pieces, and head 11 the last. No token can see a distant one, nothing raises an
# error, and such a model even trains, badly. Only comparing values finds it:

# %%
bad_q, bad_k, bad_v = (part.reshape(1, 12, 50, 64) for part in qkv.chunk(3, dim=-1))
bad_out = layer.proj(((bad_q @ bad_k.mT / 8).softmax(dim=-1) @ bad_v).reshape(1, 50, 768))
shapes(bad_out=bad_out)
print(f"It is off by {(bad_out - out).norm() / out.norm():.0%} of the right result's size.")

# %% [markdown]
# ## Check
#
# The library's layer is in `vit/model/attention.py`.

# %%
torch.testing.assert_close(layer(x), out, rtol=1e-4, atol=1e-4)
print("Our twelve heads are the library's attention layer.")

# %% [markdown]
# **Your turn.** Fill in `exercises/04_twelve_heads.py`, then run `vit check 4`.
