"""Fused attention in Triton. In reading order:

tiles.py            loading a tile, and the scores and weights of one
one_tile.py         short sequences: the whole forward and backward pass on one page
online_forward.py   longer sequences: softmax, a tile of keys at a time
online_backward.py  their gradients
tuning.py           which kernel runs, with which tile sizes
launch.py           buffers, grids and arguments
autograd.py         the bridge to autograd and torch.compile

The depthwise MLP's kernels are in depthwise.py, and are launched by depthwise_autograd.py.
"""
