# %% [markdown]
# # 7. Train it, beside a CNN
#
# **You will build** a training loop, teach a small ViT to read handwritten digits, and find out when
# a convolutional network (CNN) is the better choice.
#
# The data comes with scikit-learn: 1,797 digits of 8×8 pixels. We train on four fifths of them. The
# rest are the **validation** set, which the model never learns from, so it shows whether the model
# has learned digits or only memorised its examples.

# %%
import copy
from dataclasses import replace

import matplotlib.pyplot as plt
import torch
import torch.nn.functional as F

import vit
from vit.course.tools import DEVICE, SHORT, results, shapes, show
from vit.data.augment import DICE, augment
from vit.data.dataset import with_validation
from vit.data.examples import load_examples
from vit.preprocessing import Preprocessing
from vit.tasks.classify.objective import Classification
from vit.tasks.classify.recipes import ClassificationRecipe
from vit.tasks.classify.sources import open_data
from vit.training.loop import Trainer

splits = with_validation(open_data("digits"))
preprocessing = Preprocessing.plain((8, 8), channels=1)
data = load_examples(splits, splits["train"].classes(), preprocessing, DEVICE)
train, validation = data["train"], data["validation"]
pixels, labels = train["pixels"], train["label"]
shapes(train=pixels, labels=labels, validation=validation["pixels"])
show({f"#{n}: {labels[n]}": pixels[n, 0] for n in range(10)}, columns=10, size=0.9, cmap="gray")

# %% [markdown]
# The model is lesson 6's, made small: patches of 2×2, so 16 of them, and 3 blocks of width 48.

# %%
config = vit.ViTConfig(
    image_size=8, patch_size=2, channels=1, dim=48, depth=3, heads=3, mlp_ratio=2, num_classes=10
)


def new_vit(**changes):
    torch.manual_seed(0)
    return vit.ViT(replace(config, **changes)).to(DEVICE)


images = preprocessing.normalize(pixels.float())
shapes(**{name: step for name, step in vit.trace(new_vit(), images[:64]).items() if "." not in name})

# %% [markdown]
# ## One step
#
# The **loss** is one number that says how wrong the model is. Ours is the **cross-entropy**: minus
# the logarithm of the probability that the model gave to the right class. It is 0 for a sure and
# right answer, and ln 10 = 2.3 for a guess among ten.
#
# `loss.backward()` finds the gradient of the loss for every parameter. The **optimiser** then moves
# each parameter a little against its gradient; the **learning rate** says how far. We use AdamW,
# which evens out the step sizes between parameters.


# %%
def training_step(model, optimizer, images, labels):
    loss = F.cross_entropy(model(images), labels)
    optimizer.zero_grad()  # PyTorch adds new gradients to the old ones
    loss.backward()
    optimizer.step()
    return loss.item()


# %% [markdown]
# ## The loop
#
# An **epoch** is one pass over the training set, in shuffled batches. The learning rate first rises
# (the **warm-up**), because a new model's gradients are erratic. Then it falls to 0, so that the model settles.

# %%
epochs, batch_size = (2 if SHORT else 25), 64
all_steps = epochs * (len(images) // batch_size)

model = new_vit()
optimizer = torch.optim.AdamW(model.parameters())
rates, losses, accuracies = [], [], []
for _ in range(epochs):
    for batch in torch.randperm(len(images)).split(batch_size)[:-1]:  # the last batch is short
        done = (len(rates) + 0.5) / all_steps
        rates.append(3e-3 * min(done / 0.1, (1 - done) / 0.9))
        optimizer.param_groups[0]["lr"] = rates[-1]
        losses.append(training_step(model, optimizer, images[batch], labels[batch]))
    with torch.no_grad():
        guesses = model(preprocessing.normalize(validation["pixels"].float())).argmax(dim=1)
    accuracies.append((guesses == validation["label"]).float().mean().item())

_, panels = plt.subplots(1, 3, figsize=(11, 2.8), layout="constrained")
curves = [
    ("learning rate", "step", rates),
    ("training loss", "step", losses),
    ("validation accuracy", "epoch", accuracies),
]
for axes, (title, unit, values) in zip(panels, curves):
    axes.plot(range(1, len(values) + 1), values)
    axes.set(title=title, xlabel=unit)
plt.show()
print(f"training loss {losses[-1]:.3f}, validation accuracy {accuracies[-1]:.1%}")

# %% [markdown]
# The training loss is near 0 and yet some validation digits are wrong: the model has partly
# memorised. This is **overfitting**. The usual remedy is **augmentation**: change each image a little
# every time it is shown, in ways that keep its class.

# %%
recipe = ClassificationRecipe(batch_size=64, learning_rate=5e-3, warp=0.1, shift=0.05)
copies = pixels[3].float().expand(8, -1, -1, -1)
varied, _ = augment(copies, torch.ones(8, 1, device=DEVICE), torch.rand(8, DICE, device=DEVICE), recipe)
show({f"take {n}": picture[0] for n, picture in enumerate(varied)}, columns=8, size=1.1, cmap="gray")

# %% [markdown]
# ## Against a CNN
#
# A CNN is a stack of 3×3 convolutions. It is built on two facts about images: nearby pixels belong
# together, and a stroke is a stroke wherever it lies. A plain ViT must learn both from the data.
# We can hand them back, with lesson 5's depthwise MLP and with patches that **overlap** their neighbours.
#
# Each model gets the same number of steps, once on 10 images of each digit and once on all. The
# library's `Trainer` is our loop, with a faster-learning optimiser (Muon) and a few refinements, which
# `docs/training.md` lists. It takes the loss from an **objective**: `Classification` augments the
# images, and then computes the cross-entropy.

# %%
few = torch.cat([(labels == digit).nonzero()[:10, 0] for digit in range(10)])
subsets = {"100 images": train.subset(few), "all 1,438": train}
makers = {
    "plain ViT": new_vit,
    "ViT, depthwise, overlap": lambda: new_vit(mlp="depthwise", patch_overlap=1),
    "CNN": lambda: vit.create("cnn", image_size=8, channels=1, dim=32, depth=2).to(DEVICE),
}

_, panels = plt.subplots(1, 2, figsize=(10, 2.4), sharey=True, layout="constrained")
for axes, (amount, subset) in zip(panels, subsets.items()):
    passes = max(1, (4 if SHORT else 220) // (len(subset) // 64))
    objective = Classification(subset, 10, recipe, preprocessing)
    for name, make in makers.items():
        trainer = Trainer(make(), subset, validation, objective, replace(recipe, epochs=passes))
        for epoch in range(passes):
            trainer.train_epoch(epoch, after_step=lambda: None)
        axes.bar_label(axes.barh(name, 1 - trainer.validate()["accuracy"]), fmt="{:.1%}", label_type="center")
    axes.set(title=f"validation error, trained on {amount}", xticks=[])
plt.show()

# %% [markdown]
# With 359 validation images, one image is 0.3%, so small differences here are chance. These are the
# project's measurements on two larger sets, again with equal steps for both, and with the depthwise,
# overlapping ViT. MNIST is 28×28 digits, and CIFAR-10 is 32×32 colour photos.

# %%
benchmark = results("vit-vs-cnn-gpu", "vit-vs-cnn-cpu")
for name, runs in benchmark["results"].items():
    print(name)
    for share in (0.01, 0.1, 1):
        scores = [
            f"{r['model']} {r['accuracy']:.1%}" for r in runs if r["share"] == share and "," not in r["model"]
        ]
        print(f"  {share:4.0%} of the data:", ", ".join(scores))

# %% [markdown]
# On little data and a small budget, the CNN is the better model. A ViT assumes less, which costs it
# here and pays when there are millions of images. With a few thousand photos of your own, do not
# start from nothing: fine-tune a pretrained ViT.
#
# ## Check
#
# Without its refinements, the library's loop in `vit/training/loop.py` must take the step that ours takes.

# %%
ours = new_vit()
theirs = copy.deepcopy(ours)
one_batch = train.subset(torch.arange(64, device=DEVICE))
bare = ClassificationRecipe(
    epochs=1, optimizer="adamw", learning_rate=1e-3, weight_decay=0, label_smoothing=0, precision="fp32"
)

Trainer(theirs, one_batch, validation, Classification(one_batch, 10, bare, preprocessing), bare).fit()
training_step(ours, torch.optim.AdamW(ours.parameters(), 1e-3, weight_decay=0), images[:64], labels[:64])
torch.testing.assert_close(theirs(images), ours(images), rtol=1e-3, atol=1e-3)
print("One step of the library's loop is one step of ours.")

# %% [markdown]
# **Your turn.** Fill in `exercises/07_training.py`, then run `vit check 7`. For the real thing, run
# `vit train mnist --out runs/mnist`, or give it a folder with one folder of photos for each class.
