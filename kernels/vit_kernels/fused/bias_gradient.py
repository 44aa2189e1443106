"""The gradient of a learned bias, for any length. The bias is added to the scores, so its gradient is dS."""

import triton.language as tl

from vit_kernels.fused.masks import mask_of
from vit_kernels.fused.memory import head_of, store_tile
from vit_kernels.fused.online_backward import score_gradient
from vit_kernels.fused.stats import entries_of, load_records
from vit_kernels.fused.strips import load_rows, strip_columns
from vit_kernels.fused.tiles import kernel, my_tile


@kernel
def bias_gradient(
    Q, K, V, Bias, GradOut, GradBias, Records,
    scale, heads, queries, keys,
    batch, image_groups, head_groups, query_groups,
    DIM: tl.constexpr, FIRST_STRIP: tl.constexpr, SECOND_STRIP: tl.constexpr,
    QUERY_TILE: tl.constexpr, KEY_TILE: tl.constexpr, PRECISION: tl.constexpr,
):  # fmt: skip
    """dS, summed over the images, heads and queries that share a bias, so that it is never stored whole.

    A program takes every `image_groups`-th image, and likewise for heads and tiles of queries.
    Along an axis where nothing is shared there are as many groups as items, and the loop runs once.
    """
    group, query_group, columns = my_tile(query_groups, keys, KEY_TILE)
    image_group, head_group = group // head_groups, group % head_groups
    dims = strip_columns(FIRST_STRIP, SECOND_STRIP)

    total = tl.zeros([QUERY_TILE, KEY_TILE], tl.float32)
    for image in range(image_group, batch, image_groups):
        for head in range(head_group, heads, head_groups):
            Keys, Values = head_of(K, image, head, keys, DIM), head_of(V, image, head, keys, DIM)
            HeadBias = mask_of(Bias, image, head, queries, keys)
            HeadRecords = entries_of(Records, image, head, heads, queries, 4)
            for first in range(query_group * QUERY_TILE, queries, query_groups * QUERY_TILE):
                rows = first + tl.arange(0, QUERY_TILE)
                q = load_rows(head_of(Q, image, head, queries, DIM), rows, dims)
                grad_out = load_rows(head_of(GradOut, image, head, queries, DIM), rows, dims)
                record = load_records(HeadRecords, rows, queries, True)
                grad_scores, _ = score_gradient(
                    q, grad_out, record, Keys, Values, HeadBias, rows, columns, dims, scale, True, PRECISION
                )
                total += grad_scores

    own_rows = query_group * QUERY_TILE + tl.arange(0, QUERY_TILE)
    store_tile(head_of(GradBias, image_group, head_group, queries, keys), own_rows, columns, total)
