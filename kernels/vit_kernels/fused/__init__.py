"""Fused attention in Triton. In reading order:

memory.py           loading and storing a tile
strips.py           rows of Q, K or V on the chip, and their products
tiles.py            a program's tile, and its scores
one_tile.py         short sequences: the whole forward and backward pass on one page
online_forward.py   longer sequences: softmax, a tile of keys at a time
stats.py            what that leaves for the backward pass
online_backward.py  their gradients
tuning.py           which kernel runs, with which tile sizes
launch.py           grids and arguments
replay.py           repeating a launch without working it out again
autograd.py         the results' memory, and the bridge to autograd and torch.compile

Masks and biases can wait for a second reading: masks.py, padding.py and bias_gradient.py.
The depthwise MLP's kernels are in depthwise.py, and are launched by depthwise_autograd.py.
"""
