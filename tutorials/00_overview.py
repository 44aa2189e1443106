# %% [markdown]
# # 0. The whole model at a glance
#
# A **Vision Transformer**, or **ViT**, is a neural network that looks at a photo and says what it shows.
# It was introduced by Dosovitskiy et al. (2021). Today it is also the part through which most large language
# models see pictures.
#
# In this course you write one yourself, from blank classes to a model that names photos and learns to read
# digits. **In this lesson you build nothing yet.** You run a finished ViT, follow one photo through it, and get
# the map that every later lesson points to. Allow about 30 minutes.
#
# You need Python and a little PyTorch: what a tensor is, and that `nn.Linear` multiplies by a matrix. If those
# are new, do PyTorch's [Learn the Basics](https://docs.pytorch.org/tutorials/beginner/basics/intro.html) first.
# You do not need to know transformers, and you do not need a GPU.
#
# ## Run it
#
# Training a good ViT takes millions of photos, so we borrow one that is already trained, or **pretrained**.
# It is the model that the paper's authors at Google released, called ViT-B/16: B for its "base" size, and 16
# for a reason that you will see in a moment. It sorts photos into the 1,000 classes of the **ImageNet** data
# set. The first run downloads it (346 MB). `.to(DEVICE)` moves it to your GPU if you have one.

# %%
import torch

import vit
from vit.course import check, plots
from vit.course.tools import DEVICE, PRETRAINED, sample_image, shapes

google = vit.load(PRETRAINED).to(DEVICE).requires_grad_(False)  # False, since we will not train it
names = [label.split(",")[0] for label in google.labels]  # one name for each class

image = sample_image(224)
logits = google(image)
shapes(image=image, logits=logits)
plots.photos({"Grace Hopper, a pioneer of computing": image[0]}, size=3.2)

# %% [markdown]
# Throughout the course, watch the shapes. Most of understanding a ViT is knowing what each axis means.
#
# The photo's axes are (batch, channels, height, width). A **batch** is a stack of images that go through the
# model together, and ours holds one. The three **channels** are red, green and blue. The model returns 1,000
# numbers for each image, one for each class. They are called **logits**, and a larger one means a likelier class.
#
# Logits can have any size and sign, which makes them hard to read. The **softmax** turns them into
# probabilities: it raises e to the power of each logit, and divides each result by the sum of all. With three
# classes and the logits 2, 1 and 0, the powers are 7.39, 2.72 and 1. Their sum is 11.11, so the probabilities
# are 67%, 24% and 9%.

# %%
best = logits[0].softmax(dim=0).topk(5)
likeliest = {names[number]: probability for number, probability in zip(best.indices, best.values)}
plots.bars({"The five likeliest classes": likeliest}, across="probability")

# %% [markdown]
# The model gives 85% to "military uniform", and less than 1% to anything else. It cannot answer "a woman" or
# "an admiral", because those are not among its classes. The runners-up are kinds of military headgear and
# clothing, so even its second thoughts make sense.
#
# ## The idea: read a photo like a sentence
#
# The **transformer** was invented for translating text (Vaswani et al., 2017). It takes a list of vectors,
# one for each word, and lets them exchange information until each vector reflects the whole sentence. These
# vectors are called **tokens**.
#
# Nothing in a transformer depends on the tokens being words. The ViT paper cut a photo into squares of 16×16
# pixels, called **patches**, made a token of each, and changed almost nothing else. That is the 16 in
# ViT-B/16, and it explains the paper's title: "An Image is Worth 16x16 Words".
#
# ![Words and patches both become tokens](figures/00-words-and-patches.svg)
#
# ## The map
#
# Here is the whole model. Read it from the top down. You are not meant to understand each part yet, only to
# see how few parts there are.
#
# ![The Vision Transformer, from a photo to its class](figures/00-map.svg)
#
# 1. The **patch embedding** turns each patch into a token of 768 numbers.
# 2. One extra token, the **class token**, is put in front. It will collect the answer. Then every token is
#    told where it lies, by adding a **position embedding** to it.
# 3. In **self-attention**, each token gathers information from the others. This is the only place where tokens meet.
# 4. In the **MLP**, a small neural network works on each token alone.
# 5. Self-attention and the MLP together make a **block**. There are twelve blocks in a row, each with its own weights.
# 6. The **head**, one linear layer, turns the class token into the logits. The twelve "heads" of self-attention
#    are something else, and only share the word.
#
# The map shows the size that this project uses by default: 112×112 pixels, which make 7×7 = 49 patches and 50
# tokens. Google's model was trained on 224×224 pixels, which make 14×14 = 196 patches and 197 tokens. All other
# sizes are the same, and you will meet both in the lessons.
#
# ## Follow the photo
#
# `vit.trace` runs a model and returns every intermediate result by name. We will use it whenever we want to look
# inside. These are the stations on the map, for Google's model.

# %%
steps = vit.trace(google, image)
shapes(
    image=image,
    patches=steps["patch_embed"],
    tokens=steps["positioned"],
    first_block=steps["blocks.0.after_mlp"],
    last_block=steps["blocks.11.after_mlp"],
    logits=steps["logits"],
)

# %% [markdown]
# After the first step the photo is gone, and there is only a list: (batch, tokens, numbers in a token). The
# class token makes it one longer. From then on the shape never changes, for a block returns as many tokens as it
# gets. It only rewrites what they hold. (Like Python, we count the blocks from 0.)
#
# We can watch that happen. The head is meant to read the class token after the last block, but nothing stops us
# from showing it the class token after an earlier one. (`norm` is a rescaling that comes just before the head.)

# %%
uniform = names.index("military uniform")
so_far = []
for block in range(12):
    class_token = steps[f"blocks.{block}.after_mlp"][0, 0]
    probabilities = google.head(google.norm(class_token)).softmax(dim=0)
    so_far.append(probabilities[uniform])
plots.lines(range(12), {'probability of "military uniform"': {"": so_far}}, across="after block", ylim=(0, 1))

# %% [markdown]
# The answer appears late. For ten blocks the head finds almost nothing in the class token, and then the
# probability leaps in the very last one. This does not mean that the early blocks are idle. They work on the
# patches' tokens, and the head was never trained to read their half-finished results.
#
# ## Why it matters
#
# Before the ViT, the best models for images were **convolutional networks** (CNNs). A CNN has knowledge about
# images built into its design, for instance that neighbouring pixels belong together. Such built-in knowledge is
# called an **inductive bias**. A ViT has very little of it, and must learn even that from examples.
#
# The paper's finding was that this is a good trade when there are enough examples. Trained on ImageNet's 1.3
# million photos, its large ViTs were worse than comparable CNNs. Trained on 300 million, they were better. You
# will see the first half of that for yourself in [lesson 7](07_training.ipynb), and in
# [lesson 9](09_fine_tuning.ipynb) you will see how a pretrained ViT lets you succeed with a few dozen photos.
#
# ## How the course works
#
# In lessons 1 to 7 you fill in one file, `exercises/my_vit.py`. Each lesson explains an idea with plain tensors,
# and then you write it as a part of your model. The file uses only PyTorch and einops, a small library for moving
# axes, so it is yours to keep.
#
# ![The parts of my_vit.py, lesson by lesson, and its three milestones](figures/00-your-model.svg)
#
# Each lesson also has a few short exercises in a file of its own, among them a bug to find. A checker marks all
# of these, and gives a hint when it recognises a mistake. You can work in an editor or in the notebook.
#
# | To | In an editor and a terminal | In a notebook's cell |
# |---|---|---|
# | see what to write | open `exercises/my_vit.py` | `starter("MLP")` |
# | have it marked | `vit check 5` | `check(MLP)` for a class in a cell, or `check(5)` for the files |
# | keep it | save the file | `check(MLP, save=True)` |
# | take one solution and go on | `vit check --take MLP` | `take("MLP")` |
#
# The notebook's functions come from `vit.course`, as in `from vit.course import check, starter, take`. When a
# lesson needs a part of your model, it asks for it with `yours("MLP")`. That gives it your part if it is right, and
# the solution if not, so every lesson runs whether or not you have done the exercises.
#
# Try the checker now. Lesson 1 asks for a function `count_patches`, and here is a wrong attempt at it.


# %%
def count_patches(height, width, size):
    return height // size


check(count_patches)

# %% [markdown]
# It shows the input that it tried, what it expected and what it got. Mend the function and run the cell again.
#
# After lesson 7 you can choose your way. [Lesson 8](08_look_inside.ipynb) looks inside a trained model. Lessons
# [9](09_fine_tuning.ipynb) to 16 use a ViT on your own photos and meet its successors. Lessons
# [17](17_why_slow.ipynb) to 26 make attention fast with a GPU kernel of your own. They need only lessons 0 to 7,
# and they too run without a GPU. Lessons [27](27_segmentation.ipynb) to 31 go beyond classification, and need
# lessons 0 to 9. The [glossary](glossary.md) has every term.
#
# Most lessons end by comparing their work with this project's library. Here we confirm that the class token is
# really all that the head reads.

# %%
last_class_token = steps["blocks.11.after_mlp"][:, 0]
torch.testing.assert_close(google.head(google.norm(last_class_token)), logits, rtol=1e-4, atol=1e-4)
print("The logits come from the class token alone.")

# %% [markdown]
# ## Recap
#
# - A ViT cuts a photo into patches, and treats them as a transformer treats words.
# - Twelve blocks rewrite the tokens without changing their shape. Self-attention moves information between
#   tokens, and the MLP works on each alone.
# - The head turns the class token into logits, and the softmax turns those into probabilities.
#
# ## Predict, then run
#
# Decide on your answer, try it in a new cell, and only then open ours.
#
# **1.** How many tokens does `sample_image(160)` become? Look at `vit.trace(google, sample_image(160))["positioned"]`.
#
# <details><summary>Answer</summary>
#
# It becomes 101 tokens: 160 / 16 = 10 patches on each side make 100, and the class token is one more.
#
# </details>
#
# **2.** `sample_image(224, "flower")` is a dahlia, and ImageNet has no class for dahlias. What will the model do?
#
# <details><summary>Answer</summary>
#
# It names something else. The probabilities of its 1,000 classes always add up to 1, so it has no way to say
# "none of these". It gives 32% to "chambered nautilus", a spiral shell, and 12% to "daisy".
#
# </details>
#
# **3.** Mirror the portrait with `image.flip(-1)`, and then turn it upside down with `image.flip(-2)`. Which of the
# two changes the answer more?
#
# <details><summary>Answer</summary>
#
# The mirror changes almost nothing, and the uniform keeps 84%. Upside down, the model says "mask". It was
# trained on upright photos and their mirror images, and nothing in its design says that a thing stays the same
# when it is turned over.
#
# </details>
#
# ## Readings
#
# - Dosovitskiy et al. (2021), [An Image is Worth 16x16 Words: Transformers for Image Recognition at
#   Scale](https://arxiv.org/abs/2010.11929). Look at its figure 1 now. After lesson 6 you can read all of section 3.
# - Vaswani et al. (2017), [Attention Is All You Need](https://arxiv.org/abs/1706.03762), the first transformer.
# - For the same walk on a photo of your own, run `vit explain photo.jpg --out look.html` and open that file.
#
# **Next:** [1. An image becomes patches](01_patches.ipynb)
