"""Gradient accumulation: a batch is cut into pieces, whose gradients add up to the whole batch's."""

from itertools import pairwise

from vit.training import distributed


def own_pieces(batch_size: int, accumulate: int, together: int) -> list[slice]:
    """This process's pieces of a batch. The cuts fall between runs of `together` neighbouring examples."""
    runs = batch_size // together
    processes = distributed.world_size()
    if runs < processes:
        raise ValueError(f"a batch of {batch_size} is too small for {processes} processes")
    each = min(accumulate, runs // processes)
    count = each * processes
    cuts = [together * (runs * index // count) for index in range(count)]
    cuts.append(batch_size)  # An odd one out joins the last piece: BatchNorm cannot take one alone.

    pieces = [slice(start, end) for start, end in pairwise(cuts)]
    first = distributed.rank() * each
    return pieces[first : first + each]
