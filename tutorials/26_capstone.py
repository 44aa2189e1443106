# %% [markdown]
# # 26. Your kernel in your model
#
# ![The map of the ViT, with every part marked](figures/26-map.svg)
#
# **You will build** `FlashAttention`, which joins your three kernels into one operation that PyTorch can train
# through. Then it goes into your own ViT, which names a photo and learns digits with it. Allow about two hours.
#
# ## The problem
#
# You have a model in `my_vit.py`, and three kernels in `my_kernel.py`: the forward pass from
# [lesson 21](21_online_softmax.ipynb), and the two for the gradients from [lesson 23](23_tiled_backward.ipynb).
# The model cannot train with them yet.
#
# `loss.backward()` works because autograd records each PyTorch operation as it runs, and knows a gradient rule
# for each. A kernel writes into its output's memory directly, so autograd records nothing. To autograd, the output
# is an empty tensor that never depended on Q, K or V. We must tell it that there was an operation, and give it the
# rule.

# %%
import copy

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits

import vit
from vit.course import check, interpreted, plots, score, yours
from vit.course.speeds import show_speeds
from vit.course.tools import HAS_TRITON, KERNEL_DEVICE, PRETRAINED, SHORT, photo, use_full_fp32

torch.manual_seed(0)
use_full_fp32()  # a GPU would otherwise round inside convolutions and tl.dot

# %% [markdown]
# ## An operation of your own
#
# Start with a toy, the long side of a right triangle: c = √(a² + b²). Since c² = a² + b², a small change in a gives
# 2c·Δc = 2a·Δa. So c changes a/c times as much as a does, and likewise b/c times as much as b.
#
# As in [lesson 22](22_backward.ipynb), dc stands for the gradient of the loss with respect to c. By the chain rule,
# da = dc · a/c and db = dc · b/c. Take a = 3 and b = 4, so that c = 5, and let the loss be 10·c. Then dc = 10,
# da = 6 and db = 8.
#
# ![Forward computes c and saves three numbers, from which backward computes da and db](figures/26-toy.svg)
#
# A subclass of **`torch.autograd.Function`** holds the two directions. Both are marked `@staticmethod`, which means
# that they have no `self`. They get `ctx` instead, a **context** that PyTorch makes anew for each call and hands from
# the one to the other.


# %%
class Hypotenuse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a, b):
        c = (a * a + b * b).sqrt()
        ctx.save_for_backward(a, b, c)
        return c

    @staticmethod
    def backward(ctx, grad_c):
        a, b, c = ctx.saved_tensors
        return grad_c * a / c, grad_c * b / c


a = torch.tensor(3.0, requires_grad=True)
b = torch.tensor(4.0, requires_grad=True)
c = Hypotenuse.apply(a, b)
loss = 10 * c
loss.backward()
print(c)
print(a.grad, b.grad)

# %% [markdown]
# The gradients are 6 and 8. The `grad_fn` that c carries is autograd's record: one step, `HypotenuseBackward`, in
# place of two products, a sum and a root. There are four rules.
#
# - Call `Hypotenuse.apply(a, b)`. It makes `ctx`, runs `forward` and records the step.
# - Autograd does not look inside `forward`, so anything may happen there, a kernel's launch included.
# - Save tensors with `ctx.save_for_backward`, so that PyTorch can free them after use, and can complain if one is
#   overwritten before. Anything else, such as a size, can be a plain attribute of `ctx`.
# - `backward` gets the gradient of the result. It returns one gradient for each argument of `forward`, in the same
#   order and of the same shape, with `None` for an argument that is not a tensor.
#
# PyTorch believes whatever `backward` returns, so test it. `gradcheck` nudges each input a little, and compares the
# change in the result with what your rule predicts. It needs float64, since the nudges are tiny.

# %%
sides = torch.rand(2, 5, dtype=torch.float64, requires_grad=True)
print(torch.autograd.gradcheck(Hypotenuse.apply, (sides[0], sides[1])))

# %% [markdown]
# It prints `True`, and would raise an error otherwise. Your kernels add up in fp32, so we will test them another
# way, against autograd's gradients of plain attention.
#
# ## Attention as one operation
#
# Like the toy, attention saves its inputs and its result. It also saves each query's log-sum-exp, from which the
# backward pass recomputes the attention weights. Here it is for one head, with your tiled PyTorch functions where
# the kernels will be. `tiled_attention` does not return the log-sum-exp, so we gather that in a loop of its own.
# e to the power of a tile's log-sum-exp is that tile's sum, so the log-sum-exp of all those is the whole row's.

# %%
tiled_attention = yours("tiled_attention")
tiled_query_gradient = yours("tiled_query_gradient")
tiled_key_value_gradient = yours("tiled_key_value_gradient")


class TiledHead(torch.autograd.Function):
    @staticmethod
    def forward(ctx, q, k, v):  # each is (tokens, head_dim)
        out = tiled_attention(q, k, v, 64)
        scale = q.shape[1] ** -0.5
        of_each_tile = [(q @ keys.T * scale).logsumexp(dim=1) for keys in k.split(64)]
        log_sum_exp = torch.stack(of_each_tile).logsumexp(dim=0)
        ctx.save_for_backward(q, k, v, out, log_sum_exp)
        return out

    @staticmethod
    def backward(ctx, grad_out):
        q, k, v, out, log_sum_exp = ctx.saved_tensors
        delta = (out * grad_out).sum(dim=1)
        grad_q = tiled_query_gradient(q, k, v, grad_out, log_sum_exp, delta, 64)
        grad_k, grad_v = tiled_key_value_gradient(q, k, v, grad_out, log_sum_exp, delta, 64)
        return grad_q, grad_k, grad_v


def tiled_heads(q, k, v):  # each is (batch, heads, tokens, head_dim)
    heads = zip(q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1))
    return torch.stack([TiledHead.apply(*head) for head in heads]).view(q.shape)


# %% [markdown]
# `tiled_heads` visits every head of every image in Python, which is the job that a kernel's grid does.
#
# ## Write FlashAttention
#
# Now write `FlashAttention` in `exercises/my_kernel.py`, below your kernels. Its `forward(ctx, q, k, v)` takes all
# heads at once, as three tensors of (batch, heads, tokens, head_dim).
#
# ![Forward launches one kernel, and backward computes delta and launches two](figures/26-three-kernels.svg)
#
# A kernel trusts its launch completely, so the new work is to keep the promises at the top of that file.
#
# 1. **Strides.** The kernels take one set of strides for Q, K and V, and assume that the last is 1. Views of the
#    packed QKV are like that, and must not be copied. Compare `q.stride()`, `k.stride()` and `v.stride()`, and call
#    `.contiguous()` on all three only if they do not fit.
# 2. **Outputs.** A kernel needs somewhere to write. `q.new_empty(shape)` makes a contiguous tensor with q's dtype
#    and device. Add `dtype=torch.float32` for the log-sum-exp. Avoid `torch.empty_like(q)`, which may copy the order
#    of q's axes in memory.
# 3. **The launch.** All three kernels have the grid `(triton.cdiv(tokens, 64), heads, batch)`. After their tensors
#    they take the first three strides, `heads`, `tokens` and the scale, 1/√d, and then `TILE=64` and `DIM=head_dim`.
#    For fp32, add `num_stages=1` as in lesson 23, so that the tiles fit a small card.
# 4. **The incoming gradient.** `grad_out` comes with whatever strides the next layer left it, so make it contiguous.
#    Compute δ from it in fp32, with `.float()` before the product.
#
# The next cell takes your class, or the solution until yours is right. **Without Triton** it takes `tiled_heads`, and
# every later step runs with that, except for the score. We compare the result and the gradient of a packed QKV with
# PyTorch's, at a length that needs two tiles.

# %%
attend = yours("FlashAttention").apply if HAS_TRITON else tiled_heads

qkv = torch.randn(2, 70, 3, 2, 16, device=KERNEL_DEVICE, requires_grad=True)
q, k, v = qkv.permute(2, 0, 3, 1, 4)
grad_out = torch.randn(2, 2, 70, 16, device=KERNEL_DEVICE)
with interpreted():
    out = attend(q, k, v)
    (gradient,) = torch.autograd.grad(out, qkv, grad_out)
expected = F.scaled_dot_product_attention(q, k, v)
(expected_gradient,) = torch.autograd.grad(expected, qkv, grad_out)
print(f"The results differ by at most {(out - expected).abs().max():.0e}.")
print(f"The gradients differ by at most {(gradient - expected_gradient).abs().max():.0e}.")

# %% [markdown]
# That is the size of fp32's rounding. `torch.autograd.grad` is like `backward`, but returns the gradient. On a CPU
# it must stand inside `interpreted()` too, since it launches kernels.
#
# ## Put it into your model
#
# Change two lines of `MultiHeadAttention` in `exercises/my_vit.py`. In `__init__`, add `self.attend = attention`. In
# `forward`, call `self.attend(q, k, v)` where you called `attention(q, k, v)`. The model behaves as before, but each
# layer's attention can now be replaced from outside. Attention has no weights, so nothing else has to change.

# %%
ViT = yours("ViT")


def with_your_attention(model):
    model = copy.deepcopy(model)
    for block in model.blocks:
        if not hasattr(block.attn, "attend"):
            raise ValueError("Add self.attend to MultiHeadAttention, and run again from yours('ViT').")
        block.attn.attend = attend
    return model


# %% [markdown]
# ### First milestone: it names the photo
#
# We load Google's weights into your ViT, as in [lesson 6](06_whole_model.ipynb). At 224 pixels there are 197 tokens,
# so each head takes four programs, and each of those goes through four tiles of keys. With 12 heads in 12 blocks,
# that makes 576 programs. The interpreter runs them one after another, so give it some seconds.

# %%
google = vit.load(PRETRAINED).to(KERNEL_DEVICE).requires_grad_(False)
plain = ViT(image_size=224, eps=1e-12).to(KERNEL_DEVICE).requires_grad_(False)
yours("load_weights")(plain, google.state_dict())
mine = with_your_attention(plain)


def name_photo(picture):
    image = google.preprocessing(picture)[None].to(KERNEL_DEVICE)  # resized and scaled as Google did
    with interpreted():
        logits = mine(image)
    probability, best = logits[0].softmax(dim=0).max(dim=0)
    plots.photos({f"{google.labels[best].split(',')[0]}, {probability:.0%}": image[0]}, size=3)
    return image, logits


image, logits = name_photo(photo("portrait"))
print(f"The logits differ from plain attention's by at most {(logits - plain(image)).abs().max():.0e}.")

# %% [markdown]
# It is a military uniform again. The logits differ only by rounding, although no 197×197 table of weights was ever
# made. FlashAttention is exact, so a model that was trained with plain attention needs no new training to use it.
#
# ### Second milestone: it learns
#
# The photo needed only the forward kernel. To try the other two, we train the small ViT of
# [lesson 7](07_training.ipynb) twice in your own `train`, once with each attention. Both runs start from the same
# weights and see the same batches. To spare the interpreter, they get only 20 digits. Even so, this is
# the slowest cell of the lesson.

# %%
train = yours("train")
digits = load_digits()
images = torch.tensor(digits.images[:20, None], dtype=torch.float32, device=KERNEL_DEVICE) / 8 - 1
labels = torch.tensor(digits.target[:20], device=KERNEL_DEVICE)

torch.manual_seed(0)
small = ViT(image_size=8, patch_size=2, channels=1, dim=32, depth=2, heads=2, hidden_dim=64, num_classes=10)
small = small.to(KERNEL_DEVICE)
models = {"plain attention": small, "your attention": with_your_attention(small)}
epochs = 1 if SHORT else 30  # SHORT is true only in the project's tests
losses = {}
for name, model in models.items():
    torch.manual_seed(0)
    with interpreted():
        losses[name] = torch.tensor(train(model, images, labels, epochs, batch_size=5, learning_rate=0.005))
plots.lines(range(1, epochs + 1), {"training loss": losses}, across="epoch")
gaps = losses["your attention"] - losses["plain attention"]
print(f"The losses differ by at most {gaps.abs().max():.0e}.")

# %% [markdown]
# You see one falling curve, because the second lies on top of the first. Twenty digits are too few to learn to read
# from, and the point is the agreement. Each step starts from the weights that all earlier gradients made, so a wrong
# gradient would soon part the curves.
#
# ## Its score
#
# Here is the forward kernel that just named the photo, on two of its heads, beside plain PyTorch and the library's
# kernel. As in [lesson 25](25_fast.ipynb), these are counts and not times.

# %%
if HAS_TRITON:
    score("flash_kernel")

# %% [markdown]
# The solution asks for 2.5 times the floor, since each of a head's four programs loads all of K and V. Without those
# repeats, which a cache can serve, it is at the floor, where PyTorch moves 4.5 times as much. In bytes, the library's
# kernel is no better than yours. It is ahead in padding, with about a fifth fewer multiply-adds, and it needs fewer
# registers and less shared memory. `score("query_gradient_kernel")` and `score("key_value_gradient_kernel")` tell
# much the same story about bytes and padding in the backward pass.
#
# ## Its time
#
# On an NVIDIA card from the Ampere generation on, the next cell times your kernels beside SDPA and the library's
# kernel, which it calls "triton". A T4 is too old for Triton's kernels, so there it times only PyTorch's.

# %%
show_speeds(kernels={"yours": attend} if HAS_TRITON else {})

# %% [markdown]
# Without a GPU you see stored times, and there is no bar for your kernel. They are those of a prototype of the
# library's kernel, on an H100. Neither the solution nor the library's present kernel has been timed.
#
# Forward and backward, the prototype took 78 µs, where plain attention took 576 and PyTorch's fastest way took 184.
# For the forward pass alone its lead is smaller, 29 µs against 42. It wins by being made for this case. At 50 tokens a
# head fits in one tile, so its backward pass is one kernel, which writes the packed gradient directly. Yours takes
# two kernels, leaves δ to PyTorch, and lets PyTorch copy three gradients into one. Your model also still copies
# the result to join its heads, where the library's kernel stores them joined. So expect yours to be slower.
#
# Remember also Amdahl's law from [lesson 17](17_why_slow.ipynb). Attention is a small part of a ViT's time, so the
# whole model gains much less than these bars do.
#
# ## Check against the library

# %%
torch.testing.assert_close(gradient, expected_gradient, rtol=1e-4, atol=1e-4)
torch.testing.assert_close(logits, google(image), rtol=1e-3, atol=1e-3)
torch.testing.assert_close(losses["your attention"], losses["plain attention"], rtol=1e-3, atol=1e-3)
print("Our ViT with our attention gives the library's logits, and learns as with plain attention.")

# %% [markdown]
# ## Recap
#
# - Autograd cannot see into a kernel. A `torch.autograd.Function` records it as one step, with your gradient rule.
# - FlashAttention saves Q, K, V, the output and one number for each query, and nothing of size tokens × tokens.
# - The code around a kernel keeps its promises: strides, dtypes, outputs and the grid.
# - The kernel computes the same function, so trained weights and training curves carry over.
#
# ## Predict, then run
#
# **1.** Swap the two gradients that `Hypotenuse.backward` returns. Does `loss.backward()` complain? Does `gradcheck`?
#
# <details><summary>Answer</summary>
#
# `loss.backward()` gives 8 and 6 without a word, since the shapes fit. `gradcheck` raises an error. dQ, dK and dV
# also have one shape, so the same slip in `FlashAttention` would be just as silent.
#
# </details>
#
# **2.** An ablation: cut off the gradients of Q and K, as if their rule returned zeros. Set
# `attend = lambda q, k, v: tiled_heads(q.detach(), k.detach(), v)` on a CPU, and run the training cell again. Does
# the loss still fall?
#
# <details><summary>Answer</summary>
#
# Yes, but only to about 1.2, where it reached about 0.2. The model still learns through V and the MLPs, but it can no
# longer learn where to look. So a falling loss does not show that the gradients are right. Equal curves are far
# better evidence.
#
# </details>
#
# **3.** Plain attention keeps its weights for the backward pass. How many numbers is that for one head of 197 tokens,
# and how many does FlashAttention keep in their place? Check with
# `[x.shape for x in TiledHead.apply(*torch.randn(3, 197, 64, requires_grad=True)).grad_fn.saved_tensors]`.
#
# <details><summary>Answer</summary>
#
# There are 197² = 38,809 weights, against 197 log-sum-exps. FlashAttention also keeps the output, 197·64 numbers,
# and both keep Q, K and V. With twice the tokens, the weights grow four times and all of these only twice.
#
# </details>
#
# ## Your turn
#
# Write `FlashAttention`, and give your `MultiHeadAttention` its `self.attend`. Run `vit check 26`, or this cell, which
# also tries both milestones with nothing but your own two files. These checks need Triton.

# %%
check(26)

# %% [markdown]
# ## Your photo
#
# One borrowed thing is left besides the weights, and that is the photo. Put one of your own beside this notebook, or
# upload it if you are on Colab, and write its name below. The model knows only ImageNet's 1,000 classes, so a dog, a
# bicycle or a cup of coffee will go better than a person.

# %%
my_photo = ""  # such as "my_dog.jpg"
if my_photo:
    name_photo(vit.load_image(my_photo))

# %% [markdown]
# That is your model, your kernel, Google's weights and your photo. If the cells above said "Using your", then you
# wrote every layer between the pixels and the name, and attention down to the addresses that it loads.
#
# ## Where to go from here
#
# This part of the course ends here. These projects have no solution file, and they grow harder as they go.
#
# - **Time it.** If you have a GPU, try lesson 25's settings on your three kernels, each by itself. How close do you
#   get to the library, and to the floor?
# - **Waste less padding.** Give queries and keys tile sizes of their own, and mask only the last tile of keys.
# - **Write the packed gradient in place.** Let your Function take the packed QKV, so that PyTorch has nothing to copy.
# - **Add a bias to the scores,** as Swin in [lesson 12](12_many_tokens.ipynb) needs. Its gradient is dS.
# - **Train through your depthwise kernel.** [Lesson 24](24_depthwise.ipynb) derived its gradients.
# - **Fuse something new,** such as a block's residual sum with the LayerNorm after it. Count its bytes first, to see
#   what there is to gain.
#
# If you came here straight from lesson 7, then [lesson 8](08_look_inside.ipynb) looks inside the model, and
# [lesson 9](09_fine_tuning.ipynb) teaches it your own classes.
#
# ## Readings
#
# - Dao et al. (2022), [FlashAttention](https://arxiv.org/abs/2205.14135), and Dao (2023),
#   [FlashAttention-2](https://arxiv.org/abs/2307.08691). You have now written the algorithms of the second.
# - PyTorch's notes on [extending autograd](https://pytorch.org/docs/stable/notes/extending.html).
# - The library's Function is in `kernels/vit_kernels/fused/autograd.py`, and its launches are in
#   `kernels/vit_kernels/fused/launch.py`.
#
# **Next:** [27. Segmentation](27_segmentation.ipynb), which also needs [lesson 9](09_fine_tuning.ipynb)
