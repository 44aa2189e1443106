"""Solutions to exercises/31_masked_pretraining.py."""

import torch


def noise_in_squares(coarse):
    fine = coarse.repeat_interleave(2, dim=1).repeat_interleave(2, dim=2)
    return fine.flatten(start_dim=1)


def normalise_patches(patches):
    mean = patches.mean(dim=2, keepdim=True)
    variance = patches.var(dim=2, keepdim=True)
    return (patches - mean) / (variance + 1e-6).sqrt()


def pixels_read(is_visible, size, overlap):
    rows, columns = is_visible.shape
    is_read = torch.zeros(rows * size, columns * size, dtype=torch.bool)
    for row, column in is_visible.nonzero().tolist():
        # A slice that started below 0 would count from the far edge.
        top = max(row * size - overlap, 0)
        left = max(column * size - overlap, 0)
        is_read[top : (row + 1) * size + overlap, left : (column + 1) * size + overlap] = True
    return is_read.sum() - is_visible.sum() * size**2


def restore_order_bug(tokens, noise):
    # Reading needs the inverse permutation, but writing needs the order itself: slot i holds patch order[i].
    order = noise.argsort()
    restored = torch.empty_like(tokens)
    restored[order] = tokens
    return restored


def hidden_loss_bug(guesses, patches, is_hidden):
    errors = (guesses - patches).square().mean(dim=2)
    # A mean over all patches would count each visible one as a perfect guess.
    return (errors * is_hidden).sum(dim=1) / is_hidden.sum(dim=1)
