# %% [markdown]
# # 29. Re-identification: have we met before?
#
# ![The map of the ViT, with the head marked](figures/29-map.svg)
#
# **You will build** a model that recognises individual beetles, though it was trained only on others, and a score that
# the background cannot fool. This lesson needs lessons 0 to 9. Allow about 90 minutes.
#
# ## A classifier cannot name a stranger
#
# A biologist has put cameras in a meadow, and wants to know whether today's beetle is one that was photographed last
# week. That is **re-identification**, or re-ID. Which individual a photo shows is called its **identity**.
#
# We could train a classifier with a class for each identity. But its head has one output for each beetle in the
# training set, and the softmax shares all the probability among those. A newcomer must get somebody else's name, and
# we would have to train again whenever one arrived.
#
# So we drop the head, and compare photos by their features, which this field calls their **embedding**. The new photo
# is the **query**, a word that has nothing to do with attention here. The photos on file are the **gallery**. We sort
# the gallery by its distance from the query, and hope that the same beetle comes first. To add a newcomer, we just
# put its photo into the gallery.
#
# ![A classifier must choose a name that it knows, but an embedding is compared with a gallery](figures/29-gallery.svg)
#
# Our beetles are drawn, so there is nothing to download. Each visits two of six cameras, and each of those takes four
# photos. We train on 300 beetles and validate on 100 *others*, since strangers are what the model will meet. Each
# stranger's first photo is a query, and its other seven go into the gallery.

# %%
import torch
import torch.nn.functional as F
from torch import nn

import vit
from vit.course import check, plots
from vit.course.beetles import beetles
from vit.course.tools import DEVICE, SHORT, shapes
from vit.tasks.reid import metrics
from vit.tasks.reid.ranking import GALLERY, QUERY
from vit.tasks.reid.training.losses import batch_hard_triplet

BEETLES = 20 if SHORT else 300
training_set = beetles(BEETLES, seed=0, device=DEVICE)
strangers = beetles(20 if SHORT else 100, seed=1, device=DEVICE)
is_query = torch.arange(len(strangers.images), device=DEVICE) % 8 == 0
queries = strangers.only(is_query)
gallery = strangers.only(~is_query)
shapes(training=training_set.images, queries=queries.images, gallery=gallery.images)

pictures = {}
for n in range(16):
    title = f"beetle {strangers.identities[n]}, photo {n % 8}\ncamera {strangers.cameras[n]}"
    pictures[title] = strangers.images[n]
plots.photos(pictures, columns=8, size=1.4)

# %% [markdown]
# Each row is one beetle. It keeps its colours and its spots, while the ground and the light change between visits.
# Within a visit, hardly anything changes.
#
# ## Scoring a ranking
#
# A gallery photo of the query's own beetle is a **match**. A match from the query's own camera is too easy, because
# it was probably taken a moment later, on the same ground. So the rule is to remove the photos that share *both* the
# query's identity and its camera. Other beetles at that camera stay in, to tempt the model. In the drawing, "A2" means
# beetle A at camera 2.
#
# ![Three queries with their sorted galleries, the removed photos and the matches' ranks](figures/29-ranking.svg)
#
# **Rank-k** is the share of the queries that have a match among the first k photos. Query C2 has no match left, so
# it is skipped. Of the other two, only B1 has a match in first place, so rank-1 is 0.5. Both have one among the first
# two, so rank-2 is 1.
#
# Rank-k looks only at the first match. The **average precision** (AP) looks at them all. At each match we take the
# **precision**, which is the share of the photos so far that are matches. For query A1, that is 1/2 at rank 2 and 2/4
# at rank 4, and the AP is their mean, 0.5. If the n matches have the ranks r₁, r₂ and so on, then
#
# $$\text{AP} = \frac{1}{n} \sum_{i=1}^{n} \frac{i}{r_i}$$
#
# The **mean average precision** (mAP) is the mean over the queries, here (0.5 + 1) / 2 = 0.75.
# [Lesson 28](28_detection.ipynb) scores a detector in much the same way. Had we removed nothing, all three queries
# would have had a match in first place, for a rank-1 of 1 and an mAP of 0.92.
#
# In the code, `torch.cdist` gives a table of the distances from each row of one matrix to each row of another. We
# first scale the embeddings to length 1, so the order is that of lesson 9's cosine similarity. `nonzero` lists the
# places where a tensor is true, which gives us the matches' ranks.


# %%
@torch.no_grad()
def distances_by(embed, gallery):
    """From each query to each gallery photo: (queries, gallery)."""
    return torch.cdist(F.normalize(embed(queries.images)), F.normalize(embed(gallery.images)))


def ranked(row, identity, camera, gallery, remove=True):
    """The gallery photos' numbers, with the nearest first, for one query's row of distances."""
    order = row.argsort()
    is_too_easy = (gallery.identities[order] == identity) & (gallery.cameras[order] == camera)
    return order[~is_too_easy] if remove else order


def scores(embed, gallery, remove=True):
    first_ranks = []
    precisions = []
    for row, identity, camera in zip(distances_by(embed, gallery), queries.identities, queries.cameras):
        order = ranked(row, identity, camera, gallery, remove)
        ranks = 1 + (gallery.identities[order] == identity).nonzero().flatten().cpu()
        if len(ranks) > 0:
            first_ranks.append(ranks[0])
            precisions.append((torch.arange(1, len(ranks) + 1) / ranks).mean())
    return {
        "rank_1": (torch.stack(first_ranks) <= 1).float().mean().item(),
        "rank_5": (torch.stack(first_ranks) <= 5).float().mean().item(),
        "map": torch.stack(precisions).mean().item(),
    }


def report(name, embed, gallery=gallery, remove=True):
    found = scores(embed, gallery, remove)
    print(f"{name}: rank-1 {found['rank_1']:.2f}, rank-5 {found['rank_5']:.2f}, mAP {found['map']:.2f}")


def show(embed):
    """Three queries, each beside its six nearest photos after the removal."""
    distances = distances_by(embed, gallery)
    pictures = {}
    for n in range(3):
        pictures[f"query {n}"] = queries.images[n]
        order = ranked(distances[n], queries.identities[n], queries.cameras[n], gallery)
        for rank, photo in enumerate(order[:6], start=1):
            verdict = "MATCH" if gallery.identities[photo] == queries.identities[n] else "wrong"
            pictures[f"query {n}, rank {rank}\n{verdict}"] = gallery.images[photo]
    plots.photos(pictures, columns=7, size=1.5)


pixels = nn.Flatten()  # This "embedding" is the photo's own 3,072 numbers.
report("pixels, nothing removed", pixels, remove=False)
report("pixels", pixels)
show(pixels)

# %% [markdown]
# This is the **same-camera trap**. With nothing removed, raw pixels get a rank-1 of 0.96, and the problem seems solved
# without any model. By the proper rule they get 0.03. The pictures show why: the nearest photos are of other beetles,
# on ground of a similar colour. A clue that works on the data at hand, but is not what we meant, is called a
# **shortcut** (Geirhos et al., 2020).
#
# ## Learning an embedding
#
# We need features that describe the beetle and ignore the ground. One way is to train the classifier after all, and
# throw its head away afterwards. Its cross-entropy is called the **identity loss**. To tell 300 beetles apart, the
# ViT should learn about colours and spots, and those will describe strangers too.
#
# But that loss never mentions the distances by which we rank. The **triplet loss** (Schroff et al., 2015) does. It
# takes a photo, called the **anchor**, a **positive** of the same identity, and a **negative** of another. The
# anchor's distance d⁺ to the positive should be less than its distance d⁻ to the negative, by a **margin** m:
#
# $$\text{loss} = \max(0,\; d^+ - d^- + m)$$
#
# Most triplets soon meet that demand, and then give no gradient. So **batch-hard mining** (Hermans et al., 2017) makes
# each photo of a batch an anchor, and picks its hardest triplet there: the farthest positive and the nearest negative.
# Take four photos whose embeddings are single numbers, with beetle A at 0 and 2, and beetle B at 3 and 7.
#
# ![Four photos on a line, and each one's farthest positive and nearest negative](figures/29-triplets.svg)
#
# | Anchor | d⁺ | d⁻ | Loss with m = 0.3 | Soft margin |
# |---|---|---|---|---|
# | A at 0 | 2 | 3 | 0 | 0.31 |
# | A at 2 | 2 | 1 | 1.3 | 1.31 |
# | B at 3 | 4 | 1 | 3.3 | 3.05 |
# | B at 7 | 4 | 5 | 0 | 0.31 |
#
# The last column is the same paper's **soft margin**, ln(1 + exp(d⁺ − d⁻)), which we will use. It has no m to choose,
# and never quite stops pulling. PyTorch calls ln(1 + eˣ) `softplus`. Our code searches each row of the drawing's table
# of distances. First `masked_fill` overwrites the entries that must not be chosen with a value that cannot win.


# %%
def triplet_loss(features, identities):
    """One loss for each anchor: (batch,)."""
    distances = torch.cdist(features, features)
    is_same = identities[:, None] == identities[None, :]
    farthest_positive = distances.masked_fill(~is_same, 0).amax(dim=1)
    nearest_negative = distances.masked_fill(is_same, torch.inf).amin(dim=1)
    return F.softplus(farthest_positive - nearest_negative)


print(triplet_loss(torch.tensor([[0.0], [2], [3], [7]]), torch.tensor([0, 0, 1, 1])))

# %% [markdown]
# Those are the four numbers in the column for the soft margin.
#
# Mining needs positives. If we drew 64 of our 2,400 photos at random, only about one in six would find another photo
# of its beetle in the batch. So a **P×K batch** draws P identities, and then K photos of each. We take 16 and 4.


# %%
def pk_batch(p=16, k=4):
    """The photos' numbers: (p * k,). Beetle b's photos are those from 8b to 8b + 7."""
    chosen = torch.randperm(BEETLES)[:p]
    return torch.cat([8 * beetle + torch.randperm(8)[:k] for beetle in chosen])


torch.manual_seed(0)
print(training_set.identities[pk_batch(p=3)].tolist())

# %% [markdown]
# Three beetles appear, four times each.
#
# ## The BNNeck: room for both losses
#
# The two losses are usually added, but they want different things. A head gives each identity a direction, and
# scores a photo by its dot product with that direction, so the identity loss cares mostly about angles. The triplet
# loss cares about distances. The **BNNeck** (Luo et al., 2019) gives each a vector of its own, with a layer of **batch
# normalisation**, or BatchNorm, between them.
#
# ![The triplet loss reads the features before BatchNorm, and the head reads them after it](figures/29-neck.svg)
#
# LayerNorm standardises the numbers of one token. BatchNorm standardises each feature over the photos of a batch.
# Say that two photos have the features (9, 1) and (11, −1). They point almost the same way, with a cosine similarity
# of 0.98. Subtract their mean, (10, 0), and they become (−1, 1) and (1, −1), which point in opposite directions. What
# all photos share is gone, and what sets them apart is left.
#
# BatchNorm then applies a learned scale and bias. We freeze that bias at 0 and give the head none, so that the
# embeddings stay spread round the origin. After `model.eval()`, the layer uses averages that it kept from training, so
# a photo's embedding does not depend on its batch. We rank by what comes out of the neck, as its authors do.
#
# The loop is lesson 7's, with P×K batches, and `fused=True` only makes AdamW quicker. `OneCycleLR` is a ready-made
# schedule that warms up and then decays. We train once as a plain classifier, and once with both losses and the neck.

# %%
config = vit.ViTConfig(image_size=32, patch_size=8, dim=48, depth=2, heads=3, mlp_ratio=2, num_classes=0)
STEPS = 3 if SHORT else 400


def train(photos, identity=1, triplet=1, with_neck=True, seed=0):
    """`identity` and `triplet` are the two losses' weights. The result turns images into embeddings."""
    torch.manual_seed(seed)
    backbone = vit.ViT(config)  # With no classes, it returns its features.
    batch_norm = nn.BatchNorm1d(config.dim)
    batch_norm.bias.requires_grad_(False)
    neck = batch_norm if with_neck else nn.Identity()
    head = nn.Linear(config.dim, BEETLES, bias=False)
    model = nn.Sequential(backbone, neck, head).to(DEVICE)

    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=6e-3, total_steps=STEPS)
    for _ in range(STEPS):
        batch = photos.only(pk_batch())
        features = backbone(batch.images)
        by_identity = F.cross_entropy(head(neck(features)), batch.identities)
        by_triplets = triplet_loss(features, batch.identities).mean()
        optimizer.zero_grad()
        (identity * by_identity + triplet * by_triplets).backward()
        optimizer.step()
        schedule.step()
    print(f"last batch: identity loss {by_identity:.2f}, triplet loss {by_triplets:.2f}")
    return nn.Sequential(backbone, neck).eval()  # The head is thrown away.


report("plain classifier", train(training_set, triplet=0, with_neck=False))
embed = train(training_set)
report("both losses and the neck", embed)
show(embed)

# %% [markdown]
# The plain classifier disappoints, with an mAP of about 0.13. It can lower its loss by remembering each beetle on each
# of its two grounds, and nothing asks for those two embeddings to be close. Its triplet loss, which we print but do
# not train on, is still above 1. With both losses and the neck, the mAP is about 0.7, on beetles that the model has
# never seen. Each query has four matches to find, all on other ground than its own. In the picture, two queries find
# all four first, while the third confuses its beetle with another green one.
#
# So short a training depends on luck. With `seed` set to 0, 1 and 2, we got 0.72, 0.57 and 0.63, while the plain
# classifier never passed 0.16.
#
# ## When the shortcut works in training
#
# Our model could learn to ignore the ground because each training beetle appeared on two grounds. Suppose that each had
# visited only one camera, as pets do that are photographed on one afternoon. We train on the same beetles that way,
# and score both models with and without the removal.

# %%
stay_at_home = train(beetles(BEETLES, seed=0, device=DEVICE, visits=1))
models = {"pixels": pixels, "trained on one visit": stay_at_home, "trained on two visits": embed}
charts = {}
for title, remove in [("nothing removed", False), ("same-camera matches removed", True)]:
    charts[title] = {name: scores(model, gallery, remove)["rank_1"] for name, model in models.items()}
plots.bars(charts, across="rank-1", form="{:.2f}")

# %% [markdown]
# At first, the model that was trained on one visit looks excellent. Its triplet loss is nearly 0, and with nothing
# removed its rank-1 is about 0.98. Yet across cameras it gets about 0.02, which is no better than the pixels. The
# ground helped it to tell the training beetles apart, so it had no reason to ignore it. Only the right-hand chart
# reveals which model is of any use.
#
# ## TransReID
#
# **TransReID** (He et al., 2021) trains a pretrained ViT as we just did, and adds three things.
#
# ![Overlapping patches, a vector for the camera, and the jigsaw's four runs of tokens](figures/29-transreid.svg)
#
# - **Overlapping patches.** A patch's border may cut through the very spot that marks an individual. So the patches
#   are still 16 pixels wide, but one starts every 12. A photo of 256×128 then has 210 tokens instead of 128, which
#   takes more time.
# - **Side information** is what we know of a photo besides its pixels. Each camera gets a learned vector, which is
#   added to every token as a position embedding is. That helps the model to allow for the camera's light and angle. A
#   new camera has no such vector.
# - The **jigsaw** keeps the model from relying on one mark, which may be hidden next time. Before the last block, the
#   patch tokens are shifted, interleaved and cut into four runs. Each run goes through a second copy of that block
#   with the class token, and must identify the individual by itself, with its own neck and losses. These four **local
#   features**, one from each run, are joined to the usual one to make the embedding.
#
# On Market-1501, a data set of pedestrians, the authors report that the three together lift the mAP from about 0.87
# to about 0.89. So most of the score comes from pretraining, and from what you have already built.
#
# ## What it should not be used for
#
# Much of this field's research is about following people from one camera to the next. A model that needs only one
# photo of a stranger can track someone who never agreed to it, and can reveal where they live and whom they meet.
# Do not use it to identify or track people. Many countries also restrict that by law.
#
# A match is never proof, either. Some photo always comes first, even if the individual is not in the gallery at all,
# and errors may fall more often on groups that were rare in training. Use a ranking to suggest candidates, such as
# for a lost dog or in a count of wild animals, and let a person check them.
#
# ## Your own photos
#
# Make a folder for each individual, with photos from several days and places.
#
# ```
# vit train dogs/ --task reid --out runs/dogs
# vit predict new-photos/ --model runs/dogs
# ```
#
# The first command fine-tunes lesson 9's DINOv2, with overlap if the photos are small, and on a GPU with the jigsaw.
# It reports rank-k and mAP on individuals that it held out. The second compares each new photo with each individual's
# mean embedding, and gives the closest one's name, or "unknown" if none is similar enough.
# [The manual](../docs/reid.md) says how to name the cameras.
#
# The library's embedding differs from ours. It takes the features from before the neck, and adds two things that are
# not in the paper. **Textures** are the mean patch tokens of some early blocks, which still hold a coat's colour and
# pattern. **Whitening** then shrinks the directions in which one individual's photos differ, as they do with pose and
# light. [These settings](../docs/reid-models.md) can be changed, and side information is off unless you ask for it.
#
# Last, we check our loss and our scores against the library's.

# %%
batch = training_set.only(pk_batch())
with torch.no_grad():
    features = embed(batch.images)
    embeddings = F.normalize(torch.cat([embed(queries.images), embed(gallery.images)]))
theirs = batch_hard_triplet(features, batch.identities)
torch.testing.assert_close(triplet_loss(features, batch.identities), theirs, rtol=0, atol=1e-4)

photos = {
    "embedding": embeddings,
    "identity": torch.cat([queries.identities, gallery.identities]),
    "camera": torch.cat([queries.cameras, gallery.cameras]),
    "role": torch.tensor([QUERY] * len(queries.images) + [GALLERY] * len(gallery.images)),
    "picture": torch.arange(len(embeddings)),  # No photo is a copy of another.
}
theirs = metrics.score(photos)
for name, ours in scores(embed, gallery).items():
    torch.testing.assert_close(ours, theirs[name], rtol=0, atol=1e-4)
print("Our triplet loss, rank-k and mAP are the library's.")

# %% [markdown]
# ## Recap
#
# - Re-identification ranks a gallery by the distance between embeddings, so it works for individuals that the model
#   has never met. Score it on such individuals.
# - Rank-k asks how early the first match comes, and mAP how early they all do. Remove the matches from the query's
#   own camera first.
# - The triplet loss pulls an anchor's farthest positive in, and pushes its nearest negative away. P×K batches supply
#   the positives.
# - The BNNeck stands between the triplet loss and the identity loss.
# - A model learns to ignore only what changes between one individual's photos.
#
# ## Predict, then run
#
# Decide on your answer, try it in a new code cell, and only then open ours.
#
# **1.** The triplet loss asks for just what we score. Does this ablation, with no identity loss, do as well?
#
# ```python
# report("triplets alone", train(training_set, identity=0))
# ```
#
# <details><summary>Answer</summary>
#
# No. Its mAP with the three seeds was 0.59, 0.32 and 0.33, each time well below that of both losses. In the two poor
# runs, the loss ended at about 0.69, which is ln 2, the soft margin's value when d⁺ = d⁻. While the hardest positives
# are farther than the hardest negatives, the easiest way to lower the loss is to draw *all* the embeddings together.
# This is called **collapse**. The identity loss resists it, since a head cannot tell equal embeddings apart.
#
# </details>
#
# **2.** We added the triplet loss and the neck at once. Which of them brought the gain?
#
# ```python
# report("no triplets", train(training_set, triplet=0))
# report("no neck", train(training_set, with_neck=False))
# ```
#
# <details><summary>Answer</summary>
#
# Mostly the triplet loss. Without it, the neck lifts the plain classifier's mAP from about 0.13 to about 0.34. Without
# the neck, the three seeds gave 0.73, 0.46 and 0.61, against 0.72, 0.57 and 0.63 with it. That gap is smaller than the
# differences among the seeds, so these runs do not show that the neck adds anything once we have triplets. It does let
# the identity loss fall much further.
#
# </details>
#
# **3.** The model stays the same, but the gallery keeps only 20 of its 100 beetles. What happens to the scores?
#
# ```python
# report("small gallery", embed, gallery.only(gallery.identities < 20))
# ```
#
# <details><summary>Answer</summary>
#
# The mAP rises from about 0.7 to about 0.9. The 80 queries without a match are skipped, and the other 20 have far
# fewer look-alikes to be confused with. So scores on galleries of different sizes cannot be compared, and a model does
# worse as its gallery grows.
#
# </details>
#
# ## Your turn
#
# `exercises/29_reidentification.py` has three functions to write: `mean_embeddings`, `name_or_unknown` and
# `jigsaw_order`. There are also bugs to find in `first_match_bug` and `nearest_negative_bug`. Run `vit check 29`, or
# the code below.

# %%
check(29)

# %% [markdown]
# ## Readings
#
# - Schroff et al. (2015), [FaceNet](https://arxiv.org/abs/1503.03832), which made the triplet loss popular.
# - Hermans et al. (2017), [In Defense of the Triplet Loss](https://arxiv.org/abs/1703.07737), for batch-hard mining,
#   P×K batches and the soft margin.
# - Luo et al. (2019), [Bag of Tricks and a Strong Baseline](https://arxiv.org/abs/1903.07071), for the BNNeck.
# - He et al. (2021), [TransReID](https://arxiv.org/abs/2102.04378).
# - Geirhos et al. (2020), [Shortcut Learning in Deep Neural Networks](https://arxiv.org/abs/2004.07780).
# - In the library, read `vit/tasks/reid/ranking.py`, then `vit/tasks/reid/training/losses.py` and
#   `vit/tasks/reid/models/jigsaw.py`.
#
# **Next:** [30. Point clouds](30_point_clouds.ipynb)
