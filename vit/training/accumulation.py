"""Gradient accumulation: a batch is cut into pieces, whose gradients add up to the whole batch's."""

from itertools import pairwise

from vit.training import distributed


def run_length(batch_size: int, together: int | None) -> int | None:
    """How many neighbouring examples stay in one piece, or None if the objective needs the whole batch."""
    if together is None:
        return None
    if together < 1:
        raise ValueError(
            f"an objective's `together` is 1 or more, or None for the whole batch, not {together}"
        )
    # Pairs never count as the whole batch, so that a recipe that accumulates also runs on 2 or 3 examples.
    if together > 2 and batch_size < 2 * together:
        return None
    return together


def own_pieces(batch_size: int, accumulate: int, together: int | None) -> list[slice]:
    """This process's pieces of a batch. The cuts fall between runs of `together` neighbouring examples."""
    processes = distributed.world_size()
    together = run_length(batch_size, together)
    if together is None:
        cause = f"this loss needs its whole batch of {batch_size} at once"
        if processes > 1:
            raise ValueError(f"{cause}, so {processes} processes cannot share it: use one")
        if accumulate > 1:
            raise ValueError(f"{cause}, so accumulate must be 1, not {accumulate}")
        return [slice(0, batch_size)]

    runs = batch_size // together
    if runs < processes:
        raise ValueError(f"a batch of {batch_size} is too small for {processes} processes")
    each = min(accumulate, runs // processes)
    count = each * processes
    cuts = [together * (runs * index // count) for index in range(count)]
    cuts.append(batch_size)  # An odd one out joins the last piece: BatchNorm cannot take one alone.

    pieces = [slice(start, end) for start, end in pairwise(cuts)]
    first = distributed.rank() * each
    return pieces[first : first + each]
