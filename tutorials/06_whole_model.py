# %% [markdown]
# # 6. Blocks and the whole model
#
# **You will build** a complete ViT in about 50 lines, load Google's weights into it, and classify photos.
#
# Two small parts are still missing: LayerNorm and the residual connection.

# %%
import matplotlib.pyplot as plt
import torch
from einops import rearrange
from torch import nn

import vit
from vit.course.tools import DEVICE, PRETRAINED, sample_image, shapes, show
from vit.model.positions import resize_positions  # as in lesson 2

google = vit.load(PRETRAINED).to(DEVICE).requires_grad_(False)
image = sample_image(224)
steps = vit.trace(google, image)

# %% [markdown]
# ## The residual connection
#
# A layer does not replace the tokens. Its result is added to them: `x = x + layer(x)`. This is a
# **residual connection**, and `layer(x)` is called the **branch**. Each layer only has to learn a
# correction, and what the first layer wrote can reach the last unchanged. Without it, deep models hardly train.
#
# ## LayerNorm
#
# With all that adding, the tokens grow. **LayerNorm** shifts and scales each token so that its 768
# numbers have mean 0 and spread (standard deviation) 1, then applies a learned scale and shift for each channel.
# It stands at the start of each branch, which is called **pre-norm**. So every layer gets input of a steady size.

# %%
incoming = [steps["positioned"]] + [steps[f"blocks.{index}.after_mlp"] for index in range(11)]
normalised = [(x - x.mean(-1, keepdim=True)) / x.std(-1, keepdim=True, correction=0) for x in incoming]

_, axes = plt.subplots(figsize=(6, 3), layout="constrained")
axes.plot([x.std(dim=-1).median().item() for x in incoming], "o-", label="the tokens")
axes.plot([x.std(dim=-1).median().item() for x in normalised], "o-", label="normalised")
axes.set(xlabel="block", ylabel="spread of a typical token", ylim=0)
axes.legend()
plt.show()

# %% [markdown]
# ## The model
#
# A **block** is attention and an MLP, each as a normalised branch. A ViT is the embedding of lessons
# 1 and 2, twelve blocks, one more LayerNorm, and a linear layer from the class token to the logits.
# That last layer is called the model's **head**, which has nothing to do with attention heads.
#
# An `nn.Module` holds layers, and calling it runs its `forward`. `nn.Parameter` marks a tensor as
# learned. `nn.Sequential` runs layers in turn, and `nn.ModuleDict` only gives them names.


# %%
class Attention(nn.Module):  # lessons 3 and 4
    def __init__(self):
        super().__init__()
        self.qkv, self.proj = nn.Linear(768, 3 * 768), nn.Linear(768, 768)

    def forward(self, x):
        q, k, v = rearrange(self.qkv(x), "b n (three h d) -> three b h n d", three=3, h=12)
        weights = (q @ k.mT / 64**0.5).softmax(dim=-1)
        return self.proj(rearrange(weights @ v, "b h n d -> b n (h d)"))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        # eps keeps LayerNorm from dividing by 0. It must be what the weights were trained with.
        self.norm1, self.attn = nn.LayerNorm(768, eps=1e-12), Attention()
        self.norm2 = nn.LayerNorm(768, eps=1e-12)
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(768, 3072), "fc2": nn.Linear(3072, 768)})  # lesson 5

    def forward(self, x):
        x = x + self.attn(self.norm1(x))
        return x + self.mlp.fc2(nn.functional.gelu(self.mlp.fc1(self.norm2(x))))


class MyViT(nn.Module):
    def __init__(self):
        super().__init__()
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, 768, kernel_size=16, stride=16)})  # lesson 1
        self.cls_token = nn.Parameter(torch.zeros(1, 1, 768))  # lesson 2
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + 14 * 14, 768))
        self.blocks = nn.Sequential(*(Block() for _ in range(12)))
        self.norm, self.head = nn.LayerNorm(768, eps=1e-12), nn.Linear(768, 1000)

    def forward(self, images):
        maps = self.patch_embed.proj(images)
        x = rearrange(maps, "b d rows cols -> b (rows cols) d")
        x = torch.cat([self.cls_token.expand(len(x), -1, -1), x], dim=1)
        x = x + resize_positions(self.pos_embed, (14, 14), maps.shape[2:], antialias=False)
        return self.head(self.norm(self.blocks(x))[:, 0])


# %% [markdown]
# ## Google's weights
#
# A model's learned numbers are its **parameters**, or loosely its weights. `state_dict()` lists them
# by name. We named our layers as the library does, so they load directly.

# %%
mine = MyViT().to(DEVICE).requires_grad_(False)
print(mine.load_state_dict(google.state_dict()))
print(f"{sum(parameter.numel() for parameter in mine.parameters()):,} parameters")
shapes(image=image, tokens=steps["positioned"], last_block=steps["blocks.11.after_mlp"], logits=mine(image))


# %%
def classify(size):
    pictures = {}
    for name in ("portrait", "flower", "china"):
        image = sample_image(size, name)
        probability, best = mine(image)[0].softmax(dim=0).max(dim=0)
        pictures[f"{size} px: {google.labels[best].split(',')[0]}, {probability:.0%}"] = image[0]
    show(pictures, size=3)


classify(224)

# %% [markdown]
# The model can only answer with one of ImageNet's 1,000 classes, which have no dahlia, so it
# picks another spiral.
#
# ## Why 112 px needs more training
#
# At 112×112 there are a quarter as many tokens, so a quarter of the work. The positions resize, and
# everything runs. But look at the answers.

# %%
classify(112)

# %% [markdown]
# The uniform is lost, and the model is less sure of everything. You can still tell what these are,
# so the information is there. The trouble is that a patch is still
# 16 pixels, and now covers four times as much of the scene. Where the model expects an eye it
# gets half a face. Every layer was tuned to the other scale.
#
# The cure is **fine-tuning**: a little more training, starting from these weights, at the new size.
# Training is the next lesson, and afterwards this does it for your own photos:
#
#     vit train FOLDER --model google/vit-base-patch16-224 --set image_size=112 --out runs/small
#
# ## Check
#
# Now read `vit/model/vit.py` and `block.py`. They are this model, with the sizes taken from a config.

# %%
for size in (224, 112):
    torch.testing.assert_close(mine(sample_image(size)), google(sample_image(size)), rtol=1e-4, atol=1e-4)
print("Our ViT gives the library's logits at both sizes.")

# %% [markdown]
# **Your turn.** Fill in `exercises/06_whole_model.py`, then run `vit check 6`.
