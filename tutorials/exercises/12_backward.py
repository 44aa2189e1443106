"""Lesson 12: the backward pass, in PyTorch. Do not use autograd.

Here `dim` is one head's width, d. It is not always 64.
Replace each `raise NotImplementedError`, then run: vit check 12
"""

import torch


def softmax_backward(weights, grad_weights):
    """From P = softmax(S) and dP, both (queries, keys), to dS."""
    raise NotImplementedError


def attention_backward(q, k, v, grad_out):
    """One head: four of (tokens, dim) -> (dQ, dK, dV). Compute the weights again."""
    raise NotImplementedError
