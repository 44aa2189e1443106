# %% [markdown]
# # 28. Detection: a box for every object
#
# ![The map of the ViT, with the head marked](figures/28-map.svg)
#
# **You will build** a detector, which draws a box round every shape in a picture, and train it in two ways. The first
# teaches it many guesses for each shape, which must be thinned out afterwards, and the second only one. This lesson
# follows [lesson 27](27_segmentation.ipynb). Allow about 120 minutes.
#
# ## Boxes
#
# In a mask, two cars that touch are one area of "car" pixels, so we cannot count them.
# **Object detection** gives a list instead, with a class and a **bounding box** for each object. That is the smallest
# upright rectangle that holds it.
#
# We write a box as its corners, (left, top, right, bottom), with y running downwards. Files of labels often use one
# of two other forms. COCO, the best-known data set, gives a corner and the size. The YOLO detectors, which we meet
# below, give the centre and the size, divided by the image's width or height: in the drawing, the centre (5, 3)
# becomes (5/10, 3/8). All three forms are four numbers, so mixing them up raises no error. Always draw a few labels
# before you train.
#
# ![One oval's box as corners, in COCO's form and in YOLO's](figures/28-boxes.svg)
#
# Our scenes are made up, so there is nothing to download. Each has 48×48 pixels and three shapes, which are blue
# bricks (class 0) or orange ovals (class 1). Their colours give the classes away, so the hard part is the boxes.

# %%
import torch
import torch.nn.functional as F
from einops import rearrange
from scipy.optimize import linear_sum_assignment
from torch import nn

import vit
from vit.course import box_plots, check, plots
from vit.course.scenes import CLASSES, scenes
from vit.course.tools import DEVICE, SHORT, shapes
from vit.data.examples import Examples
from vit.tasks.detect.boxes import ciou, giou, iou, siou
from vit.tasks.detect.finding import best_boxes
from vit.tasks.detect.metrics import mean_average_precision
from vit.tasks.detect.models.assignment import assign
from vit.tasks.detect.truth import padded
from vit.training.loop import Trainer
from vit.training.objective import Objective
from vit.training.recipe import Recipe

torch.set_printoptions(precision=2, sci_mode=False)
train_images, train_objects = scenes(32 if SHORT else 2048, seed=0, device=DEVICE)
images, objects = scenes(8 if SHORT else 64, seed=1, device=DEVICE)  # the validation set
shapes(images=images, objects=objects)
print(objects[0].cpu())
box_plots.on_images({f"scene {n}": (images[n], objects[n]) for n in range(5)})

# %% [markdown]
# Each object is a row that holds its box and then its class. The sixth number is always 0 here. With it, the library
# marks objects that a detector may miss without blame, such as a crowd. A shape that is partly hidden still has its
# whole box.
#
# ## IoU, and where it gives no gradient
#
# Lesson 27's IoU works for boxes too: the area that two boxes share, divided by the area that they cover together.
# What they share is again a box. It has the larger of their two lefts and tops, and the smaller of their rights and
# bottoms. If its width or height comes out negative, they share nothing.
#
# ![A predicted box that overlaps the true one, one that is near it, and one that is far](figures/28-overlap.svg)
#
# On the left, the predicted box (3, 3, 5, 5) and the true box (4, 3, 8, 5) share (4, 3, 5, 5), whose area is 2. Their
# own areas are 4 and 8. Both include the shared part, so their union is 4 + 8 − 2 = 10, and the IoU is 0.2.
#
# Since the IoU changes smoothly as a box slides over another, 1 − IoU can serve as a loss. It also treats a small
# object like a large one, which a loss on the corners' errors in pixels would not. But the near box and the far box
# both have an IoU of 0, and a small step in any direction leaves it at 0. So the gradient is 0, and says nothing
# about where the true box lies.
#
# ## Three successors
#
# Each successor subtracts a penalty that goes on changing when the boxes are apart. Each uses their **enclosure**,
# the smallest box round both. We work them out for the far box, (0, 0, 2, 2), and the true one, (4, 3, 8, 5).
#
# ![What GIoU, CIoU and SIoU measure between the far box and the true one](figures/28-successors.svg)
#
# **GIoU**, the generalised IoU (Rezatofighi et al., 2019), subtracts the share of the enclosure that is empty. Our
# enclosure has an area of 8 · 5 = 40, of which the boxes cover 4 + 8 = 12. That gives 0 − 28/40 = −0.70.
#
# $$\text{GIoU} = \text{IoU} - \frac{\text{enclosure} - \text{union}}{\text{enclosure}}$$
#
# When one box lies inside the other, nothing is empty, and GIoU cannot tell the middle from a corner. **CIoU**, the
# complete IoU (Zheng et al., 2020), uses the distance ρ between the centres instead, relative to the enclosure's
# diagonal c. It also compares the proportions, through the angle of each box's diagonal.
#
# $$\text{CIoU} = \text{IoU} - \frac{\rho^2}{c^2} - \alpha v \qquad
# v = \frac{4}{\pi^2} \Big(\arctan\frac{w}{h} - \arctan\frac{w'}{h'}\Big)^2 \qquad
# \alpha = \frac{v}{1 - \text{IoU} + v}$$
#
# Here w and h are one box's sides, and w′ and h′ the other's. So v is 0 if the proportions are equal, and its weight
# α grows with the IoU: first get there, then mend the proportions. Our centres are 5 apart across and 3 down, so
# ρ²/c² = (25 + 9) / (64 + 25) = 0.382. With v = 0.042 and α = 0.040, the proportions add only 0.002, for a CIoU of
# −0.38.
#
# **SIoU**, the Scylla IoU (Gevorgyan, 2022), adds the idea that the direction matters too. It uses the angle φ of the
# line between the centres, through sin 2φ, which is 0 if they are in one row or column and 1 if the line runs at 45°.
# You need not remember its two penalties. Δ, for distance, is a sum over x and y, in which δ is the centres' offset
# and e the enclosure's side. Ω, for shape, is a sum over the widths and the heights, in which a and b are the two
# boxes' sides.
#
# $$\text{SIoU} = \text{IoU} - \frac{\Delta + \Omega}{2} \qquad
# \Delta = \sum \Big(1 - \exp\big(-(2 - \sin 2\varphi)\,(\delta / e)^2\big)\Big) \qquad
# \Omega = \sum \Big(1 - \exp\frac{-|a - b|}{\max(a, b)}\Big)^4$$
#
# For us, sin 2φ = 2 · sin φ · cos φ = 2 · (3/√34) · (5/√34) = 0.88. The two values of δ/e, 5/8 and 3/5, give Δ =
# 0.354 + 0.331. Only the widths differ, which gives Ω = 0.024, so the SIoU is −0.35.
#
# All four measures of agreement are 1 for a perfect box, and the loss is 1 minus the agreement. We take them from the
# library, and let gradient descent move the far box's four numbers by each.

# %%
far = torch.tensor([0.0, 0, 2, 2])
home = torch.tensor([4.0, 3, 8, 5])


def pull(box, agreement, steps=300):
    """The box at every step of gradient descent: (steps, 4)."""
    path = []
    for step in range(steps):
        box = box.detach().requires_grad_()
        path.append(box.detach())
        (1 - agreement(box, home)).backward()
        learning_rate = 1 - step / steps
        box = box - learning_rate * box.grad
    return torch.stack(path)


agreements = {"IoU": iou, "GIoU": giou, "CIoU": ciou, "SIoU": siou}
paths = {name: pull(far, agreement) for name, agreement in agreements.items()}
for name, agreement in agreements.items():
    print(f"{name} at the start: {agreement(far, home):.2f}")
box_plots.journeys(home, paths)
overlaps = {name: iou(path, home) for name, path in paths.items()}
plots.lines(range(300), {"IoU with the true box": overlaps}, across="step")

# %% [markdown]
# The four values are those of our pencil. In the pictures, the box starts as the dashed square and ends as the thick
# outline. The faint boxes are some steps between, and the black line follows its centre.
#
# Under IoU the box never moves. The other three all bring it home, and in much the same way: the box swells until it
# covers the true one, and then shrinks to fit. GIoU, the oldest, touches it first and SIoU last. One box and one
# learning rate cannot rank them, though. Near home, each step overshoots a little, so the curves jitter until the
# falling learning rate calms them.
#
# ## Every cell proposes a box
#
# A network gives a fixed number of outputs, but a photo may hold any number of objects. The answer of **YOLO**, "you
# only look once" (Redmon et al., 2016), is to propose far too many. Each place on a feature map is called a **cell**,
# which has nothing to do with lesson 27's microscope. In a **dense head** every cell proposes a box. YOLO has grown
# into a family of CNNs, and we follow the one called YOLOv8: a cell gives four distances, from its centre to the
# box's sides. It also gives a **score** from 0 to 1 for each class.
#
# ![One cell's four distances make a box, and it has a score for each class](figures/28-cell.svg)
#
# Most cells see no object, so all their scores must be able to be low. Softmax would make them add up to 1. Each
# logit goes through the **sigmoid** instead, 1 / (1 + e⁻ˣ), which turns −2, 0 and 2 into 0.12, 0.5 and 0.88. The
# distances go through **softplus**, ln(1 + eˣ), which is always positive, so that no box is inside out.
#
# The backbone is lesson 27's small ViT, so there are 6×6 cells. Two 3×3 convolutions let each consult its neighbours.

# %%
config = vit.ViTConfig(image_size=48, patch_size=8, dim=48, depth=2, heads=3, mlp_ratio=2, num_classes=0)
along = torch.arange(4.0, 48, 8, device=DEVICE)  # 4, 12, ..., 44
centres = torch.cartesian_prod(along, along).flip(1)  # each cell's x and y, row by row: (36, 2)


class TinyDetector(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = vit.ViT(config)
        self.head = nn.Sequential(
            nn.Conv2d(config.dim, 32, kernel_size=3, padding=1),
            nn.GELU(),
            nn.Conv2d(32, 32, kernel_size=3, padding=1),
            nn.GELU(),
            nn.Conv2d(32, 4 + len(CLASSES), kernel_size=1),
        )

    def forward(self, images):
        feature_map = self.backbone.feature_maps(images)[0]  # (batch, dim, 6, 6)
        cells = rearrange(
            self.head(feature_map), "b numbers rows columns -> b (rows columns) numbers"
        ).float()
        distances = 8 * F.softplus(cells[..., :4])  # A cell is 8 pixels wide.
        boxes = torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], dim=-1)
        logits = cells[..., 4:] - 2  # The scores start low, since most cells see no object.
        return boxes, logits


boxes, logits = TinyDetector().to(DEVICE)(images)
shapes(boxes=boxes, logits=logits)

# %% [markdown]
# Each of the 64 scenes gets 36 boxes, and two logits for each box.
#
# ## Assignment: which cells learn which object?
#
# A scene has only three true boxes, and its labels do not say which proposals to compare with which. The rule that
# decides it is called **assignment**. YOLOv8's is **task-aligned assignment** (Feng et al., 2021), in which an object
# is learned by the cells that already find it best.
#
# 1. An object's candidates are the cells whose centres lie inside its box.
# 2. Let s be a candidate's score for the object's class, and u the CIoU of its box with the object's. Its alignment is
#    √s · u⁶, and the ten best are kept. A cell that two objects keep goes to the one with the larger u.
# 3. The alignments are scaled, so that the largest equals the largest u. We call the results the weights.
#
# ![Three cells inside an object, with their alignments and weights](figures/28-assignment.svg)
#
# Cell B's alignment is √0.64 · 0.9⁶ = 0.43. That is the largest, so it is scaled up to the largest u, 0.9, and the
# others grow by the same factor. Cell C is just as sure of the class, but the sixth power punishes its poor box, and
# its weight is only 0.08. A CIoU can be negative, so u counts as at least 0.01.
#
# A weight is used twice. It says how much that cell's box loss counts. It is also the **target**, the score that the
# cell should give that class, while all other scores should be 0. So a score comes to mean "there is an object here,
# and my box fits it". For a score s and a target t, the loss is the **binary cross-entropy**,
# −t · ln s − (1 − t) · ln(1 − s), which is smallest when s = t.
#
# We keep the weights in a table with a row for each object and a column for each cell. The library's `assign` gives
# each object's cell numbers and their weights, and `scatter_add` puts each weight in its cell's column. In the loss,
# a product with the objects' classes turns that table into a target for each cell and class. We add the two losses,
# and let the boxes count five times.


# %%
def assignment(boxes, scores, objects):
    """The weights: (batch, 3 objects, 36 cells)."""
    # An object that is narrower than a cell counts as 8 pixels wide, so that it holds a cell's centre.
    cells, weights = assign(boxes, scores, centres, objects, least_side=8)
    return boxes.new_zeros(len(boxes), 3, 36).scatter_add(2, cells, weights)


class DetectionLoss(Objective):
    def __init__(self, rule, agreement):
        self.rule = rule
        self.agreement = agreement

    def losses(self, forward, batch, random_numbers):
        boxes, logits = forward(batch["image"])
        objects = batch["objects"]
        weights = self.rule(boxes.detach(), logits.detach().sigmoid(), objects)

        # Every cell's box against every object's: (batch, 3, 36)
        misfits = 1 - self.agreement(boxes[:, None, :], objects[:, :, None, :4])
        box_loss = (weights * misfits).sum(dim=(1, 2))

        classes = F.one_hot(objects[..., 4].long(), len(CLASSES)).float()  # (1, 0) or (0, 1) for each object
        targets = weights.mT @ classes  # (batch, 36, 2)
        class_loss = F.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(dim=(1, 2))
        return 5 * box_loss + class_loss


def train(rule, agreement=ciou, seed=0):
    """A new detector's boxes and scores for the validation set."""
    torch.manual_seed(seed)
    model = TinyDetector().to(DEVICE)
    examples = Examples(image=train_images, objects=train_objects)
    recipe = Recipe(epochs=1 if SHORT else 3, batch_size=16, learning_rate=0.01)
    Trainer(model, examples, None, DetectionLoss(rule, agreement), recipe, seed=seed).fit()
    boxes, logits = model(images)
    return boxes.detach().cpu(), logits.detach().sigmoid().cpu()


by_assignment = train(assignment)

# %% [markdown]
# Here are the weights that the trained detector would get for the three shapes of scene 1, with each row of 36 folded
# back into the 6×6 grid.

# %%
boxes, scores = by_assignment
weights = assignment(boxes.to(DEVICE), scores.to(DEVICE), objects)
grids = {f"object {n}": weights[1, n].reshape(6, 6) for n in range(3)}
plots.heat_maps(grids, across="column", down="row", scale="weight", size=(3.2, 2.8))

# %% [markdown]
# A shape of ours holds at most nine centres, so the limit of ten never matters here. The weights do the choosing:
# several cells count for much in a large shape, and perhaps only one in a small shape. All others learn low scores.
#
# ## NMS: one box for each object
#
# We taught several cells to find each object, so several will. **Non-maximum suppression** (NMS) removes the
# duplicates. It keeps the box with the best score, and drops every box of the same class whose IoU with it is above
# a limit, for us 0.5. Then it does the same with what is left.
#
# ![NMS keeps A, drops B, which overlaps it, and keeps C](figures/28-nms.svg)
#
# A and B are 6×6, and share 5×5, so their IoU is 25 / (36 + 36 − 25) = 0.53. A and C share only 1×4, for 0.06.
#
# In the code, a found object is a row of its box, its class and its score. `candidates` makes a row for each cell's
# likeliest class, if its score reaches a **threshold**, for us 0.25. No IoU is above 1, so `limit=1` turns NMS off.


# %%
def candidates(boxes, scores, threshold):
    """One image's boxes, (36, 4), and scores, (36, 2), as rows of six numbers, with the best score first."""
    best, classes = scores.max(dim=1)
    rows = torch.column_stack([boxes, classes, best])[best >= threshold]
    return rows[rows[:, 5].argsort(descending=True)]


def nms(rows, limit):
    kept = rows[:0]  # no rows yet
    while len(rows) > 0:
        best, rest = rows[:1], rows[1:]
        kept = torch.cat([kept, best])
        is_duplicate = (iou(rest[:, :4], best[:, :4]) > limit) & (rest[:, 4] == best[:, 4])
        rows = rest[~is_duplicate]
    return kept


def detect(proposals, limit, threshold=0.25):
    return [nms(candidates(boxes, scores, threshold), limit) for boxes, scores in zip(*proposals)]


def show(name, found):
    pictures = {f"scene {n}, {name}\n{len(found[n])} boxes": (images[n], found[n]) for n in range(5)}
    box_plots.on_images(pictures)


show("before NMS", detect(by_assignment, limit=1))
show("after NMS", detect(by_assignment, limit=0.5))

# %% [markdown]
# Before NMS, many shapes have a bundle of nearly equal boxes. After it, each has one, though not always a tight one.
#
# ## Precision, recall and mAP
#
# How good is a list of boxes? Take one class, and go through its found boxes from the best score down. A box is a
# **hit**, or true positive, if its IoU with a true box of that class is at least 0.5, and no earlier box has claimed
# that one. Any other box is a **false positive**, so a duplicate is one too. After each box we can ask two questions.
# The **precision** is the share of the boxes so far that are hits. The **recall** is the share of the true objects
# that have been hit so far. In the drawing, the four true objects are grey.
#
# ![Five boxes on four objects, their precision and recall, and the area under the curve](figures/28-precision.svg)
#
# Each row of the table is what one threshold would give, and is one dot of the curve. A lower threshold finds more
# objects, and usually gives more false positives. The **average precision** (AP) sums up all thresholds in one
# number. For each recall, take the best precision that comes with that recall or a higher one. This gives the blue
# steps, and the AP is their area: 0.25 · 1 + 0.5 · 0.75 = 0.625. The fourth object is never found, so the last
# quarter adds nothing.
#
# The rules of COCO (Lin et al., 2014), which nearly everyone follows, measure that area by averaging the steps'
# height at the 101 recalls 0, 0.01, …, 1. Of those, 26 have the height 1 and 50 have 0.75, which gives
# 63.5 / 101 = 0.629. Here is the drawing's example in code.

# %%
four_objects = torch.tensor([[left, 0.0, left + 10, 10, 0, 0] for left in (0, 20, 40, 60)])
five_found = torch.tensor(
    [
        [0, 0, 10, 10, 0, 0.9],
        [1, 1, 11, 11, 0, 0.8],
        [21, 0, 31, 10, 0, 0.7],
        [40, 2, 50, 12, 0, 0.6],
        [64, 4, 74, 14, 0, 0.5],
    ]
)


def average_precision(found, true, least_iou):
    """For one class in one image. `found` has the best score first."""
    is_claimed = torch.zeros(len(true), dtype=torch.bool)
    hits = []  # how many there are after each box
    for row in found:
        overlaps = iou(row[:4], true[:, :4]).masked_fill(is_claimed, 0)
        if overlaps.max() >= least_iou:
            is_claimed[overlaps.argmax()] = True
        hits.append(is_claimed.sum())
    precision = torch.stack(hits) / torch.arange(1, len(found) + 1)
    recall = torch.stack(hits) / len(true)
    heights = [(precision * (recall >= level)).max() for level in torch.arange(101) / 100]
    return torch.stack(heights).mean()


for least_iou in (0.5, 0.75):
    print(f"AP at an IoU of {least_iou}: {average_precision(five_found, four_objects, least_iou):.3f}")

# %% [markdown]
# When a hit needs an IoU of 0.75, the box with the score 0.6 no longer counts, since it has only 80/120 = 0.67.
#
# On a whole data set, one class's boxes from all the images go into one ranking. The mean of the classes' AP at an
# IoU of 0.5 is the **mAP50**. Plain **mAP**, the mean average precision, also averages over the ten IoUs 0.5, 0.55,
# …, 0.95, so it rewards boxes that fit tightly. Never compare one with the other. We take both from the library,
# and lower the threshold to 0.001, so that the curve is not cut short.


# %%
def report(name, proposals, limit, threshold=0.001):
    found = detect(proposals, limit, threshold)
    scores = mean_average_precision(padded(found), objects.cpu())  # `padded` stacks lists of unequal length.
    shown = sum((rows[:, 5] >= 0.25).sum() for rows in found) / len(found)
    print(f"{name}: mAP50 {scores['map50']:.2f}, mAP {scores['map']:.2f}, {shown:.1f} boxes shown in a scene")


report("assignment, no NMS", by_assignment, limit=1)
report("assignment and NMS", by_assignment, limit=0.5)

# %% [markdown]
# Without NMS, about eight boxes reach the score of 0.25 in a scene of three shapes, and the mAP50 is about 0.85. It
# is not lower because many duplicates have low scores, and rank behind the hits. NMS lifts it to about 0.97. The mAP
# is only about 0.70, since our boxes are often a pixel or so off, which is a lot for a small shape.
#
# ## Matching: one query for each object
#
# NMS mends a fault that our own training made. **DETR**, the detection transformer (Carion et al., 2020), teaches
# exactly one proposal for each object, so it has no duplicates to remove. Its proposals come from 100 learned tokens,
# called **object queries**, which gather from the image by attention. **YOLOS** (Fang et al., 2021) does the same with
# a plain ViT, in which the queries stand beside the patch tokens, as the class token does.
#
# Every pair of an object and a query has a **cost**, which is low if the query has a high score for that class and a
# box that fits. **Matching** gives each object a query of its own, so that the total cost is least. The queries that
# are left over learn to say "no object".
#
# ![Assignment gives an object many cells, and matching gives it one query](figures/28-matching.svg)
#
# Taking the cheapest pair first would give query 1 to the brick, and leave the oval with query 3, for 1 + 5 = 6. It
# is better to give the brick its second choice, for 2 + 2 = 4. The **Hungarian algorithm** finds the cheapest matching
# without trying them all, and SciPy's `linear_sum_assignment` solves the same problem.
#
# To see what the rule alone does, we keep our model and our loss, and let the 36 cells stand in for the queries. A
# matched cell gets the weight 1, and every other cell gets 0. Our cost is −s − 2 · GIoU, where s is again the score
# for the object's class. DETR's has a third term, for the differences between the boxes' four numbers.


# %%
def matching(boxes, scores, objects):
    """The weights: (batch, 3 objects, 36 cells), with a single 1 in each row."""
    classes = F.one_hot(objects[..., 4].long(), len(CLASSES)).float()
    own_scores = classes @ scores.mT  # each cell's score for each object's class
    costs = -own_scores - 2 * giou(boxes[:, None, :], objects[:, :, None, :4])
    weights = torch.zeros_like(costs)
    for image, table in enumerate(costs):
        rows, columns = linear_sum_assignment(table.cpu())
        weights[image, rows, columns] = 1
    return weights


by_matching = train(matching)
report("matching, no NMS", by_matching, limit=1)
report("matching and NMS", by_matching, limit=0.5)
show("by matching", detect(by_matching, limit=1))

# %% [markdown]
# The same network now shows three or four boxes in a scene instead of eight, and reaches an mAP50 of about 0.98 with
# no NMS. Adding NMS hardly changes that. A cell's neighbours were punished whenever they claimed its object, so they
# have learned to keep quiet. They are not perfect at it: some shapes still get two boxes, and a few get none.
#
# Matching has a price. After the same training its boxes fit less well, with an mAP of about 0.65 against 0.70. A
# likely reason is that each object now teaches one cell instead of several. DETR itself was trained for hundreds of
# epochs.
#
# ## Judging a claim
#
# A comparison of CNNs and transformers by Shan, Yang, Ding and co-authors reports that the SIoU loss lifts a detector
# from 0.494 to 0.540, on 250 photos of vehicles. Before you believe such a gain, ask three questions.
#
# - **What was measured?** The paper calls it accuracy, and does not define it.
# - **How much do runs differ anyway?** The seed sets the first weights and the order of the batches, and the paper
#   reports no repeated runs. Train each side with at least three seeds, and compare the gap between their means with
#   the **spread** among each side's own runs. If one loss gave 0.45, 0.49 and 0.54, a single 0.54 from the other
#   would show nothing.
# - **Was all else equal?** Both sides need the same split, the same time to train, and as much tuning.
#
# Our own claim about matching deserves the same doubt. With `seed` set to 0, 1 and 2, assignment and NMS gave us an
# mAP of 0.70, 0.71 and 0.70, and matching gave 0.65, 0.65 and 0.64. The gap is several times the spread, so we
# believe it, for this model and this short training.
#
# [The benchmarks](../docs/benchmarks.md#three-detectors-and-siou-against-ciou) have two such contests on real photos,
# with three seeds. One sets SIoU against CIoU. The other sets two small YOLOs, `yolov5n` and `yolov8n`, against the
# ViT.
#
# ## Your own photos
#
# Draw a box round *every* object of your classes, with a tool such as LabelMe. An object that you leave out teaches
# the model that it is background. [The manual](../docs/detection.md) lists the files of labels that the library
# reads, and all its settings.
#
# ```
# vit train photos/ --task detect --out runs/photos
# vit predict new-photos/ --model runs/photos --out found/
# ```
#
# The first command trains a larger version of our first detector on lesson 9's DINOv2, which stays frozen, and
# reports mAP50 and mAP. Then it chooses the threshold that gives the best **F1** on the validation photos. That is 2
# · precision · recall / (precision + recall), which is high only if both are. The second command draws the boxes, and
# lists them in each photo's own pixels. Add `--model yolov8n` to the first for a CNN, `--model
# facebook/detr-resnet-50` for DETR, or `--set box_loss=siou` for another loss.
#
# The library's detector adds a few things to ours. It turns the ViT's maps into a pyramid, as **ViTDet** does (Li et
# al., 2022), with cells at the strides 8, 16 and 32, so that small and large objects both find cells that suit them.
# A skip from the image, like lesson 27's, brings back sharp edges.
#
# It also does without softplus. For each side of a box, a softmax gives probabilities for the distances of 0 to 15
# cells, and the side lies at the mean of that distribution. The **distribution focal loss** (Li et al., 2020) trains
# them: for a true distance of 2.25, it asks for 0.75 on 2 and 0.25 on 3. The short distances start as the likelier
# ones, so that the first boxes are small, and small objects are learned too.
#
# Last, we check our NMS and our AP against the library's, which come from torchvision and from COCO's own tools.

# %%
for boxes, scores in zip(*by_assignment):
    ours = nms(candidates(boxes, scores, threshold=0.1), limit=0.5)
    torch.testing.assert_close(ours, best_boxes(boxes, scores, nms_iou=0.5, least_score=0.1, most=100))

at_each_iou = [average_precision(five_found, four_objects, percent / 100) for percent in range(50, 100, 5)]
ours = {"map50": at_each_iou[0].item(), "map": torch.stack(at_each_iou).mean().item()}
theirs = mean_average_precision(five_found[None], four_objects[None])
torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-6)
print("Our NMS and our average precision are the library's.")

# %% [markdown]
# ## Recap
#
# - A detector gives a list of boxes, each with a class and a score. Know which of the three forms a box is in.
# - IoU has no gradient for boxes that are apart. GIoU, CIoU and SIoU subtract penalties that have one.
# - A dense head proposes a box in every cell. Assignment teaches many cells for each object, and NMS removes the
#   duplicates.
# - Matching teaches one proposal for each object, so it can do without NMS.
# - AP is the area under the curve of precision against recall. mAP50 asks whether the objects are found, and mAP also
#   how tightly.
# - A gain means something only beside the spread among seeds.
#
# ## Predict, then run
#
# Decide on your answer, try it in a new code cell, and only then open ours.
#
# **1.** This ablation trains with plain IoU, which never moved the far box. Does the detector still learn?
#
# ```python
# report("plain IoU", train(assignment, agreement=iou), limit=0.5)
# ```
#
# <details><summary>Answer</summary>
#
# Yes, and no worse: its mAP50 is about 0.97, and its mAP about 0.73. An assigned cell's centre lies inside the true
# box, and the cell's own box always holds that centre. So the two always overlap, and IoU has a gradient. A query in
# DETR has no such guarantee. Whether plain IoU really beats CIoU here is a question for several values of `seed`.
#
# </details>
#
# **2.** If duplicates are bad, why not drop every box that so much as touches a better one of its class?
#
# ```python
# report("limit 0", by_assignment, limit=0)
# ```
#
# <details><summary>Answer</summary>
#
# The mAP50 falls from about 0.97 to about 0.85, and only about 2.5 boxes are left in a scene. NMS cannot tell a
# duplicate from a neighbour, so of two bricks that overlap it now keeps one. Any limit loses the objects that overlap
# by more, as people in a crowd do. The library's default detector has a limit of 0.6, and its YOLOs have 0.7.
#
# </details>
#
# **3.** Add twenty wild guesses with low scores to the five found boxes. What happens to the AP?
#
# ```python
# guesses = torch.tensor([[90, 90, 99, 99, 0, 0.01]]).repeat(20, 1)
# print(average_precision(torch.cat([five_found, guesses]), four_objects, 0.5))
# ```
#
# <details><summary>Answer</summary>
#
# Nothing: it stays at 0.63, although only 3 of the 25 boxes are now hits. False positives that rank below the last
# hit never lower the steps, and a lucky guess would even raise them. That is why mAP is measured with a very low
# threshold, and why a good mAP does not tell you which threshold to use.
#
# </details>
#
# ## Your turn
#
# `exercises/28_detection.py` has four functions to write: `from_yolo`, `mirror_boxes`, `distance_iou` and
# `best_threshold`. There are also bugs to find in `box_iou_bug` and `nms_bug`. Run `vit check 28`, or the code below.

# %%
check(28)

# %% [markdown]
# ## Readings
#
# - Redmon et al. (2016), [You Only Look Once](https://arxiv.org/abs/1506.02640), the first YOLO.
# - Rezatofighi et al. (2019), [Generalized Intersection over Union](https://arxiv.org/abs/1902.09630), Zheng et al.
#   (2020), [Distance-IoU Loss](https://arxiv.org/abs/1911.08287), which also introduces CIoU, and Gevorgyan (2022),
#   [SIoU Loss](https://arxiv.org/abs/2205.12740).
# - Feng et al. (2021), [TOOD](https://arxiv.org/abs/2108.07755), for task-aligned assignment, and Li et al. (2020),
#   [Generalized Focal Loss](https://arxiv.org/abs/2006.04388), for distances as distributions.
# - Carion et al. (2020), [End-to-End Object Detection with Transformers](https://arxiv.org/abs/2005.12872), and Fang
#   et al. (2021), [You Only Look at One Sequence](https://arxiv.org/abs/2106.00666), which are DETR and YOLOS.
# - Li et al. (2022), [Exploring Plain Vision Transformer Backbones for Object
#   Detection](https://arxiv.org/abs/2203.16527), which is ViTDet.
# - Lin et al. (2014), [Microsoft COCO](https://arxiv.org/abs/1405.0312), the data set on which detectors are compared.
# - In the library, read `vit/tasks/detect/boxes.py`, then `vit/tasks/detect/models/dense_head.py` and
#   `vit/tasks/detect/models/assignment.py`.
#
# **Next:** [29. Re-identification](29_reidentification.ipynb)
