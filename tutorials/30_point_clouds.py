# %% [markdown]
# # 30. Point clouds: tokens without a grid
#
# ![The map of the ViT, with the patch embedding and the positions marked](figures/30-map.svg)
#
# **You will build** a transformer that recognises furniture from points in space. Its blocks are those of
# [lesson 6](06_whole_model.ipynb), unchanged, since they work on anything that can be cut into tokens. This lesson
# needs lessons 0 to 9. Allow about 75 minutes.
#
# ## No grid and no order
#
# A laser scanner measures where its beam meets a surface, many thousands of times. The result is a **point cloud**: a
# list of points, each with an x, a y and a z. Self-driving cars and robots see the world in this way.
#
# A cloud lacks two things that we relied on in a photo. It has no grid, so we cannot cut it into squares. We could
# lay a grid of little cubes over it, but a surface would leave most of them empty. It also has no order. Swap two
# rows of the list, and it is still the same chair, so a model should give the same answer. That is called
# **permutation invariance**.
#
# The blocks need neither a grid nor an order, as [lesson 2](02_positions.ipynb) showed. So we only have to find a new
# way to make tokens. We follow Point-BERT (Yu et al., 2022) and Point-MAE (Pang et al., 2022).
#
# ![A photo's patches and a cloud's groups both become tokens for the same kind of blocks](figures/30-tokens.svg)
#
# ## Normalising
#
# One scanner counts in metres and another in millimetres, and a chair may stand anywhere in the room. To remove both
# differences, we subtract the mean of the points, their **centroid**, and divide by the largest distance from it. The
# cloud then just fits in the **unit sphere**, whose radius is 1.
#
# In two dimensions, the points (13, 14), (7, 10) and (10, 6) have the centroid (10, 10). Subtracting it leaves (3, 4),
# (−3, 0) and (0, −4). The first is the farthest out, at a distance of 5, so we get (0.6, 0.8), (−0.6, 0) and
# (0, −0.8). The price is that the model cannot tell a doll's chair from a real one.
#
# Our furniture is made up, so there is nothing to download. Each piece has a random size, place and proportions, but
# all stand upright, along z, and face the same way.

# %%
import torch
import torch.nn.functional as F
from einops import rearrange
from torch import nn

import vit
from vit.course import check, cloud_plots, plots
from vit.course.furniture import CLASSES, furniture
from vit.course.tools import DEVICE, SHORT, shapes
from vit.data.examples import Examples
from vit.model.block import Block
from vit.tasks.points.sampling import farthest_points, nearest_neighbours
from vit.training.loop import Trainer
from vit.training.objective import Objective
from vit.training.recipe import Recipe


def normalise(clouds):
    centred = clouds - clouds.mean(dim=1, keepdim=True)
    radius = centred.norm(dim=2).amax(dim=1)  # one for each cloud
    return centred / radius[:, None, None]


train_scans, train_labels = furniture(16 if SHORT else 512, seed=0, device=DEVICE)
scans, labels = furniture(4 if SHORT else 200, seed=1, device=DEVICE)  # the validation set
train_clouds = normalise(train_scans)
clouds = normalise(scans)
shapes(clouds=clouds)
cloud_plots.clouds({name: clouds[n] for n, name in enumerate(CLASSES)})

# %% [markdown]
# Each cloud has 512 points, coloured here by their height. The table and the chair have thin legs, which get only a
# few. The bench stands on two side walls, and the shelf has three boards between four posts.
#
# ## Farthest-point sampling
#
# A single point says little, and a token for each would make attention costly. So we want something like a patch: a
# few points that lie together, round a **centre**. Centres that are picked at random would crowd on the table top,
# where most points are, and might miss a leg. **Farthest-point sampling** (FPS) spreads them out. It always takes the
# point that is farthest from its nearest centre so far.
#
# Take six points on a line, at 0, 1, 3, 6, 8 and 12. Their centroid is 5, and we start with the point that is farthest
# from it, at 12. Starting with the list's first row would be simpler, but then the order would matter.
#
# ![The centres are 12, 0 and 6, and each gathers its three nearest points](figures/30-sampling.svg)
#
# The distances from 12 are 12, 11, 9, 6, 4 and 0, so the point at 0 comes next. Now each point keeps the smaller of
# its old distance and its distance from the new centre. That gives 0, 1, 3, 6, 4 and 0, so the third centre is 6.
#
# ## Nearest neighbours
#
# A centre's **group** is the k points that are closest to it, its **k nearest neighbours**, among which it counts
# itself. With k = 3, the centre 6 gets 6, 8 and 3. Unlike patches, groups may overlap, and may leave a point out.
#
# The code works on a whole batch. `clouds[each, farthest]` pairs two lists of numbers, and so takes one point from
# each cloud. `topk` with `largest=False` finds the k smallest distances, and their `indices` say whose they are.


# %%
def choose_centres(clouds, count):
    """(batch, points, 3) → (batch, count, 3)"""
    each = torch.arange(len(clouds), device=clouds.device)
    farthest = (clouds - clouds.mean(dim=1, keepdim=True)).norm(dim=2).argmax(dim=1)
    gaps = torch.full_like(clouds[:, :, 0], torch.inf)  # from each point to its nearest centre
    centres = []
    for _ in range(count):
        centre = clouds[each, farthest]
        centres.append(centre)
        gaps = torch.minimum(gaps, (clouds - centre[:, None]).norm(dim=2))
        farthest = gaps.argmax(dim=1)
    return torch.stack(centres, dim=1)


def distances(centres, clouds):
    """From every centre to every point: (batch, centres, points)."""
    return (centres[:, :, None] - clouds[:, None]).norm(dim=3)


def gather_groups(centres, clouds, k):
    """(batch, centres, k, 3)"""
    each = torch.arange(len(clouds), device=clouds.device)
    nearest = distances(centres, clouds).topk(k, dim=2, largest=False).indices
    return clouds[each[:, None, None], nearest]


line = torch.tensor([0.0, 1, 3, 6, 8, 12]).reshape(1, 6, 1)
print(gather_groups(choose_centres(line, 3), line, k=3).squeeze())

centres = choose_centres(clouds[:4], 32)
groups = gather_groups(centres, clouds[:4], k=32)
shapes(centres=centres, groups=groups)
marked = {"32 centres": centres[1], "the first group": groups[1, 0], "the last group": groups[1, -1]}
cloud_plots.marked(clouds[1], marked)

# %% [markdown]
# The three rows are our pencil's groups, each with its centre first. On the chair, the 32 centres reach every part,
# the legs included. The first centre is the tip of a leg, where points are sparse, so its group stretches up to
# the seat. The last group lies where they are dense, and is more compact.
#
# ## A group becomes a token
#
# First we subtract the centre from its group. These **offsets** describe a small piece of surface, such as an edge or
# a corner, wherever it lies.
#
# [Lesson 1](01_patches.ipynb) laid a patch's pixels end to end for a linear layer. That worked because the first pixel
# is always the top left one. The points of a group have no such places. **PointNet** (Qi et al., 2017) solved this:
# send every point through the same MLP, and keep only the largest value of each feature. This is **max pooling**.
#
# Our group 6, 8, 3 has the offsets 0, 2 and −3. Let a tiny MLP turn an offset x into two features, max(x, 0) and
# max(−x, 0). We get (0, 0), (2, 0) and (0, 3), whose maximum is (2, 3). This token says that the group reaches 2 to
# the right and 3 to the left.
#
# ![In either order, the group's features have the maximum 2, 3](figures/30-maximum.svg)
#
# Another order only swaps the rows, and the largest number in a column is the same wherever it stands. A mean would
# forget the order too. The maximum asks "is there any point like this?", so one point at a sharp corner is not drowned
# out by the rest.
#
# ## The centre is the position
#
# The offsets no longer say where the group was. Lesson 2 looked up a position in a table, with a row for each patch.
# Here the seventh group lies somewhere else in every cloud, so its number says little. Instead, a second MLP computes
# the position embedding from the centre's coordinates. For a centre c whose group has the points p:
#
# $$\text{token} = \max_{p}\ \text{MLP}_\text{group}(p - c) + \text{MLP}_\text{position}(c)$$
#
# The rest is lesson 6: a class token, blocks, a LayerNorm and a head. We import the library's `Block`, the very class
# that runs Google's ViT. It takes its sizes from a `ViTConfig`, and never reads those of the image.

# %%
config = vit.ViTConfig(dim=48, heads=3, mlp_ratio=2)


def point_mlp():
    return nn.Sequential(nn.Linear(3, 32), nn.GELU(), nn.Linear(32, config.dim))


class CloudTransformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.group_mlp = point_mlp()
        self.position_mlp = point_mlp()
        self.cls_token = nn.Parameter(torch.zeros(1, 1, config.dim))
        self.blocks = nn.Sequential(Block(config), Block(config))
        self.norm = nn.LayerNorm(config.dim)
        self.head = nn.Linear(config.dim, len(CLASSES))

    def embed(self, centres, offsets):
        return self.group_mlp(offsets).amax(dim=2) + self.position_mlp(centres)

    def tokens(self, clouds):
        centres = choose_centres(clouds, 32)  # (batch, 32, 3)
        offsets = gather_groups(centres, clouds, k=32) - centres[:, :, None]  # (batch, 32, 32, 3)
        cls_token = self.cls_token.expand(len(clouds), -1, -1)
        return torch.cat([cls_token, self.embed(centres, offsets)], dim=1)  # (batch, 33, 48)

    def forward(self, clouds):
        x = self.blocks(self.tokens(clouds))
        return self.head(self.norm(x[:, 0]))


# %% [markdown]
# The library's `Trainer` runs a loop like [lesson 7](07_training.ipynb)'s. It takes the examples as named columns, a
# validation set (we give none), an `Objective` that gives each example's loss, and a `Recipe` of settings. The
# objective's `forward` runs the model, and its `random_numbers` are for augmentation, which we do without for now.


# %%
class CrossEntropy(Objective):
    def losses(self, forward, batch, random_numbers):
        return F.cross_entropy(forward(batch["cloud"]).float(), batch["label"], reduction="none")


def train(clouds, kind=CloudTransformer, seed=0):
    torch.manual_seed(seed)
    model = kind().to(DEVICE)
    examples = Examples(cloud=clouds, label=train_labels)
    recipe = Recipe(epochs=1 if SHORT else 6, batch_size=16, learning_rate=0.005)
    Trainer(model, examples, None, CrossEntropy(), recipe, seed=seed).fit()
    return model.requires_grad_(False)


def accuracy(model, clouds):
    return (model(clouds).argmax(dim=1) == labels).float().mean().item()


model = train(train_clouds)
print(f"accuracy: {accuracy(model, clouds):.0%}")

shuffled = clouds[:, torch.randperm(512)]
print(f"shuffling changes a logit by at most {(model(shuffled) - model(clouds)).abs().max():.1g}")

# %% [markdown]
# The model gets about 100% right, where a guess would get 25%. Our four classes are easy, though.
#
# Shuffling the points changes nothing. The model did not have to learn this, for no step looks at a point's place in
# the list. The one exception would be an exact tie between two distances, which `argmax` settles by the order. Random
# points hardly ever tie, but those of a machined part do, so the library sorts a cloud's points first.
#
# ## Turning does matter
#
# A chair that is turned round is still a chair, but its centres and offsets are all new numbers. A turn by the angle θ
# about the upright axis keeps z, and takes (x, y) to (x cos θ − y sin θ, x sin θ + y cos θ). At 90°, (1, 0) becomes
# (0, 1).
#
# We measure the accuracy at each angle. We also try lesson 7's remedy, data augmentation, in its simplest form: a
# second model learns from the same clouds, each turned once by a random angle.


# %%
def turn(clouds, degrees):
    """By one angle for all clouds, or by a tensor with an angle for each."""
    angle = torch.as_tensor(degrees, device=clouds.device).deg2rad().reshape(-1, 1)
    x, y, z = clouds.unbind(dim=2)
    return torch.stack([x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos(), z], dim=2)


augmented = train(turn(train_clouds, 360 * torch.rand(len(train_clouds))))

angles = range(0, 361, 45)
curves = {
    "trained facing one way": [accuracy(model, turn(clouds, angle)) for angle in angles],
    "trained at random angles": [accuracy(augmented, turn(clouds, angle)) for angle in angles],
}
plots.lines(angles, {"accuracy": curves}, across="turn, in degrees", ylim=(0, 1.05), xticks=angles)

# %% [markdown]
# The first model does worse once the clouds are turned either way, and falls to about 60% at its worst angle. Where
# the dips lie depends on the seed. In our run, a turn of 90° makes it take most benches for tables. It has only ever
# met their walls on the left and on the right.
#
# The second model gets about 97% at every angle, so it pays a little on the clouds that do face the front. We built
# the indifference to order into the model, and it is exact. The indifference to turns had to be learned, and is only
# approximate.
#
# ## Where the model looks
#
# We compute the first block's attention weights as in [lesson 4](04_twelve_heads.ipynb), take the class token's row,
# and average the heads. That gives a weight for each group. Each point is then coloured by the weight of its nearest
# centre.

# %%
block = model.blocks[0]
x = block.norm1(model.tokens(clouds[:4]))
q, k, _ = rearrange(block.attn.qkv(x), "b n (three h d) -> three b h n d", three=3, h=config.heads)
weights = (q @ k.mT / config.head_dim**0.5).softmax(dim=-1)  # (4, heads, 33, 33)
of_groups = weights[:, :, 0, 1:].mean(dim=1)  # (4, 32)
nearest_centre = distances(centres, clouds[:4]).argmin(dim=1)  # (4, 512)
of_points = of_groups.gather(1, nearest_centre)  # Each point looks up its centre's weight.
cloud_plots.clouds({name: clouds[n] for n, name in enumerate(CLASSES)}, weights=of_points)

# %% [markdown]
# An even share would be 1/33, or 0.03. The class token gives several times that to some legs, and to parts of the
# bench's walls and the shelf's posts. Most of the table top gets next to nothing, which makes sense, since every
# class has a level board. The yellow dots among its points are the far leg, showing through. The four legs are not
# treated alike, though, and as [lesson 8](08_look_inside.ipynb) warned, a map does not prove what decided the answer.
# The second block's weights are much more even.
#
# ## Two other kinds of attention
#
# Two earlier models changed the attention itself to suit points.
#
# ![Two values, mixed by lesson 3's attention, by vector attention and by offset attention](figures/30-attentions.svg)
#
# In [lesson 3](03_one_head.ipynb), one weight multiplies a whole value. The weights 0.75 and 0.25 mix the values
# (4, 0) and (0, 8) into (3, 2). The **vector attention** of Point Transformer (Zhao et al., 2021) gives each channel,
# each number of the value, its own weights. In the drawing, the first channel prefers the first neighbour and the
# second channel the other, which gives (3, 6). Point i attends only to its 16 nearest neighbours j:
#
# $$y_i = \sum_j \text{softmax}_j\big(\text{MLP}(q_i - k_j + \delta_{ij})\big) \odot (v_j + \delta_{ij})$$
#
# Here q, k and v are lesson 3's query, key and value. A difference and an MLP replace the dot product, so the score is
# a vector. The sign ⊙ multiplies channel by channel, and δ is another MLP's embedding of the offset between the two
# points.
#
# The **offset attention** of PCT, the Point Cloud Transformer (Guo et al., 2021), subtracts the mix from the token.
# So this offset is one between features, and not in space. The token (4, 0) and the mix (3, 2) give (1, −2), which
# says how the token differs from those that it attends to. That goes through a layer, and is added to the token. PCT
# also normalises its weights a second time, along the other axis.
#
# ## Your own scans
#
# Put your files in a folder for each class. They may be clouds, or **meshes**, which are surfaces made of triangles.
# The library scatters points over a mesh, with more on the larger triangles.
#
# ```
# vit train parts/ --task points --out runs/parts
# vit predict scan.ply --model runs/parts
# vit explain scan.ply --model runs/parts --out scan.png
# ```
#
# The first command trains a model like ours, with a cheaper way to make a group's token. Add `--set turn=true` if your
# objects may face any way. The last command colours the cloud by attention. [The manual](../docs/points.md) lists the
# formats, and the models for all three kinds of attention.
#
# We end by checking our centres and groups against the library's, whose functions return the points' numbers.

# %%
for cloud, our_centres, our_groups in zip(clouds, centres, groups):
    their_centres = cloud[farthest_points(cloud[None], 32)]
    their_groups = cloud[nearest_neighbours(their_centres, cloud[None], 32)]
    torch.testing.assert_close(our_centres, their_centres[0])
    # The order within a group does not matter, so we compare sorted coordinates.
    torch.testing.assert_close(our_groups.sort(dim=1).values, their_groups[0].sort(dim=1).values)
print("Our centres and our groups are the library's.")

# %% [markdown]
# ## Recap
#
# - The same blocks work on anything that can be cut into tokens. For a cloud, only the embedding is new.
# - Farthest-point sampling spreads out the centres, and each centre's nearest neighbours are its patch.
# - An MLP and a maximum make a group's token, in any order. Another MLP makes its position from the centre.
# - The design ignores a cloud's order, and normalising removes its place and size. Turns must be learned.
#
# ## Predict, then run
#
# Decide on your answer, try it in a new code cell, and only then open ours.
#
# **1.** Lesson 2 shuffled a photo's patches, and the model suffered. Shuffle our 32 group tokens. Does the answer
# change?
#
# ```python
# x = model.tokens(clouds)
# mixed_up = torch.cat([x[:, :1], x[:, 1 + torch.randperm(32)]], dim=1)
# print((model.blocks(mixed_up)[:, 0] - model.blocks(x)[:, 0]).abs().max())
# ```
#
# <details><summary>Answer</summary>
#
# Only by rounding. Each token takes its position along, whereas lesson 2's patches moved and their positions stayed.
#
# </details>
#
# **2.** Files disagree about which axis is up. Swap y and z, which lays each piece down. Does the augmented model cope?
#
# ```python
# print(accuracy(augmented, clouds[:, :, [0, 2, 1]]))
# ```
#
# <details><summary>Answer</summary>
#
# No, it gets only about 40%. It learned the turns that it was shown, which were all about z. Give your scans the same
# upright axis as the clouds that you trained on.
#
# </details>
#
# **3.** This ablation drops the groups, and keeps only the 32 centres. How much accuracy is left?
#
# ```python
# class CentresOnly(CloudTransformer):
#     def embed(self, centres, offsets):
#         return self.position_mlp(centres)
#
#
# print(accuracy(train(train_clouds, CentresOnly), clouds))
# ```
#
# <details><summary>Answer</summary>
#
# Nearly all of it, about 99%. Thirty-two well-spread points already outline a table or a chair, so our easy classes
# do not show what the groups are worth. They are there for detail that is finer than the gaps between centres, such
# as whether a leg is round or square.
#
# </details>
#
# ## Your turn
#
# `exercises/30_point_clouds.py` has two functions to write, `chamfer_distance` and `vector_mix`. There are also bugs
# to find in `normalise_bug` and `spread_out_bug`. Run `vit check 30`, or the code below.

# %%
check(30)

# %% [markdown]
# ## Readings
#
# - Qi et al. (2017), [PointNet](https://arxiv.org/abs/1612.00593), for the maximum, and
#   [PointNet++](https://arxiv.org/abs/1706.02413), which applies it to groups round farthest points.
# - Yu et al. (2022), [Point-BERT](https://arxiv.org/abs/2111.14819), and Pang et al. (2022), [Masked Autoencoders for
#   Point Cloud Self-supervised Learning](https://arxiv.org/abs/2203.06604), which is Point-MAE.
# - Zhao et al. (2021), [Point Transformer](https://arxiv.org/abs/2012.09164), and Guo et al. (2021),
#   [PCT](https://arxiv.org/abs/2012.09688).
# - In the library, read `vit/tasks/points/sampling.py`, then `vit/tasks/points/models/groups.py`.
#
# **Next:** [31. Masked pretraining](31_masked_pretraining.ipynb)
