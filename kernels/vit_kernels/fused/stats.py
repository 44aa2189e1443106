"""The few numbers for each query from which the backward pass rebuilds any weight.

The forward pass leaves two in `Stats`: the row's largest score, and the base-2 logarithm of its sum.
A weight is then exp2((score - row_max) * to_base2 - log_sum). The two stay apart,
because adding the logarithm to a huge maximum would round it away.

The first backward kernel adds δ, and leaves all three in `Records`. A record is padded to four
numbers, a width that a tile can have, so that the later kernels get all three with a single load.
"""

import triton
import triton.language as tl


@triton.jit
def entries_of(Table, image, head, heads, queries, WIDTH: tl.constexpr):
    """Where one head's entries start in a table of (batch, heads, queries, WIDTH)."""
    return Table + tl.cast(image * heads + head, tl.int64) * queries * WIDTH


@triton.jit
def store_entries(Entries, rows, queries, numbers, WIDTH: tl.constexpr):
    """Write each of `numbers` to its own column."""
    for column in tl.static_range(len(numbers)):
        tl.store(Entries + WIDTH * rows + column, numbers[column], mask=rows < queries)


@triton.jit
def load_stats(Stats, rows, queries):
    """Each query's row_max and log_sum."""
    row_max = tl.load(Stats + 2 * rows, mask=rows < queries, other=0.0)
    log_sum = tl.load(Stats + 2 * rows + 1, mask=rows < queries, other=0.0)
    return row_max, log_sum


@triton.jit
def load_records(Records, rows, queries, OVERHANGS: tl.constexpr):
    """Each query's row_max, log_sum and delta."""
    addresses = Records + 4 * rows[:, None] + tl.arange(0, 4)[None, :]
    exists = rows[:, None] < queries if OVERHANGS else True
    records = tl.load(addresses, mask=exists, other=0.0)
    # Triton cannot index a tile, but it can split a last axis of two.
    first_and_third, second_and_fourth = tl.split(tl.reshape(records, rows.shape[0], 2, 2))
    row_max, delta = tl.split(first_and_third)
    log_sum, _ = tl.split(second_and_fourth)
    if OVERHANGS:
        # An infinite sum gives a padding query weights of 0. A large bias could make them overflow.
        log_sum = tl.where(rows < queries, log_sum, float("inf"))
    return row_max, log_sum, delta
