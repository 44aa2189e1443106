# %% [markdown]
# # 8. Look inside
#
# **You will build** five ways to see what a trained ViT does with a photo, and test whether one of
# them tells the truth.
#
# All come from the steps that `vit.trace` returns, and most from the attention weights.

# %%
import matplotlib.pyplot as plt
import torch
from einops import rearrange

import vit
from vit.course.tools import DEVICE, PRETRAINED, sample_image, shapes, show
from vit.explain import Look
from vit.explain.figures import plot_distance

torch.manual_seed(0)
google = vit.load(PRETRAINED).to(DEVICE).requires_grad_(False)
image = sample_image(224)
steps = vit.trace(google, image.clone().requires_grad_())  # so that we can ask for gradients later
weights = torch.cat([steps[f"blocks.{layer}.attn.weights"] for layer in range(12)]).detach()
shapes(weights=weights)  # layers, heads, queries, keys


def on_grid(row):
    return row[1:].view(14, 14)


# %% [markdown]
# ## Where the class token looks
#
# Row 0 of each matrix belongs to the class token. Here it is in four layers, averaged over the heads.

# %%
layers = {f"layer {layer}": on_grid(weights[layer, :, 0].mean(dim=0)) for layer in (0, 4, 8, 11)}
show({"the image": image[0]} | layers, size=2.2, cmap="inferno")

# %% [markdown]
# In later layers a few background patches light up. Large ViTs use dull patches as scratch space
# for information about the whole image. So a late token is no longer "its" patch, and one layer's
# weights can mislead.
#
# ## Rollout
#
# **Rollout** follows the mixing from the start. If one layer mixes tokens by the matrix A and the
# next by B, both together mix by B·A. The residual connection also keeps each token itself, so we
# average each layer with the identity matrix.

# %%
flow = identity = torch.eye(197, device=DEVICE)
for layer in weights.mean(dim=1):
    flow = (layer + identity) / 2 @ flow
shapes(flow=flow)
show({"the image": image[0], "rollout": on_grid(flow[0])}, cmap="inferno")

# %% [markdown]
# ## Relevance for one class
#
# Rollout is the same whichever class we ask about. To get evidence for one class, keep only the
# attention that raises its logit: multiply each weight by the logit's gradient for that weight, and
# drop what is negative. Then chain the layers, as rollout does. This is **gradient-weighted relevance**.
#
# The model's fast attention does not keep its weights for us to differentiate by. But its result is
# `mixed = weights @ V`, so the gradient of the weights is the gradient of `mixed` times Vᵀ. Lesson 12 derives this.


# %%
def relevance(target):
    mixed = [steps[f"blocks.{layer}.attn.mixed"] for layer in range(12)]
    # Like backward(), but it returns the gradients.
    gradients = torch.autograd.grad(steps["logits"][0, target], mixed, retain_graph=True)
    total = identity
    for layer, gradient in enumerate(gradients):
        values = steps[f"blocks.{layer}.attn.v"][0].detach()
        weight_gradient = rearrange(gradient[0], "n (h d) -> h n d", h=12) @ values.mT
        helpful = (weights[layer] * weight_gradient).clamp(min=0).mean(dim=0)
        total = total + helpful @ total
    return on_grid(total[0])


uniform, tie = google.labels.index("military uniform"), google.labels.index("bow tie, bow-tie, bowtie")
show(
    {"the image": image[0], "military uniform": relevance(uniform), "bow tie": relevance(tie)}, cmap="inferno"
)

# %% [markdown]
# A map can look convincing and mean nothing, so test it. If the bright patches are the evidence,
# hiding them must hurt more than hiding as many random ones.


# %%
def hide(ranking, count):
    keep = torch.ones(196, device=DEVICE)
    keep[ranking.flatten().topk(count).indices] = 0
    return image * keep.view(14, 14).repeat_interleave(16, dim=0).repeat_interleave(16, dim=1)


pictures = {}
for name, ranking in {"most relevant": relevance(uniform), "random": torch.rand(196, device=DEVICE)}.items():
    for count in (30, 80):
        probability = google(hide(ranking, count))[0].softmax(dim=0)[uniform]
        pictures[f"{count} {name} hidden\nuniform: {probability:.0%}"] = hide(ranking, count)[0]
show(pictures)

# %% [markdown]
# One photo proves little. `docs/benchmarks.md` has the same test on a hundred.
#
# ## How far do heads look?
#
# Weigh the distance from each patch to each other by the attention between them.

# %%
places = 16 * torch.cartesian_prod(torch.arange(14.0), torch.arange(14.0)).to(DEVICE)
apart = (places[:, None] - places).norm(dim=-1)  # (196, 196), in pixels
among_patches = weights[:, :, 1:, 1:] / weights[:, :, 1:, 1:].sum(dim=-1, keepdim=True)
distance = (among_patches * apart).sum(dim=-1).mean(dim=-1)
shapes(distance=distance)

_, axes = plt.subplots(figsize=(6, 3.2), layout="constrained")
plot_distance(axes, distance)
plt.show()

# %% [markdown]
# Early layers have heads that look only next door, like a convolution, and others that already see
# the whole image. In late layers all heads look far.
#
# ## What do the patch tokens hold?
#
# We cannot draw 768 numbers for each patch. **Principal component analysis** (PCA) finds the
# directions in which the tokens differ most, and the first three can be shown as red, green and blue.

# %%
tokens = steps["norm"][0, 1:].detach()
# The singular value decomposition finds the directions, largest first.
left, sizes, _ = torch.linalg.svd(tokens - tokens.mean(dim=0), full_matrices=False)
components = (left * sizes)[:, :3]
shapes(tokens=tokens, components=components)
show(
    {
        "the image": image[0],
        "similar tokens, similar colours": (components / components.std(0) / 2).T.reshape(3, 14, 14),
    }
)

# %% [markdown]
# ## Check
#
# The library's versions are in `vit/explain/look.py`.

# %%
look = Look(google, image[0])
torch.testing.assert_close(look.rollout(), on_grid(flow[0]))
torch.testing.assert_close(look.relevance(uniform), relevance(uniform))
torch.testing.assert_close(look.distance(), distance, rtol=1e-4, atol=1e-3)
print("Our maps are the library's.")

# %% [markdown]
# **Your turn.** Fill in `exercises/08_look_inside.py`, then run `vit check 8`. Then explore a photo of
# your own, patch by patch, in a browser: `vit explain photo.jpg --out photo.html`.
