"""Which kernel runs, and with which tile sizes.

This is a table and not an autotuner, so a first call times nothing and can be captured in a CUDA
graph. Tile sizes are powers of two, so all lengths together need only a few compilations. Every
entry fits the 99 KB of shared memory on consumer cards; tests/kernels/test_compile.py checks that.
"""

from math import inf
from typing import NamedTuple

# About this many programs fill the largest GPU.
ENOUGH_PROGRAMS = 1024


class Tiles(NamedTuple):
    queries: int
    keys: int
    warps: int
    stages: int  # how many loop steps are in flight, loading while an earlier one computes
    registers: int | None = None  # the most for a thread on an H100, so that one more program fits on an SM


class Plan(NamedTuple):
    forward: Tiles
    query_gradient: Tiles
    key_value_gradient: Tiles
    bias_gradient: Tiles


def tile_for(size: int) -> int:
    """The smallest tile that holds `size`: a power of two, and at least the 16 that tl.dot needs."""
    return max(16, 1 << (size - 1).bit_length())


def strips(dim: int) -> tuple[int, int]:
    """The widths of the two strips that cover a head: 64 and 16 for 80. The second is 0 if one is as good."""
    whole = tile_for(dim)
    first = whole // 2
    second = tile_for(dim - first)
    return (first, second) if second < first else (whole, 0)


def count_tiles(length: int, tile: int) -> int:
    return (length + tile - 1) // tile


def last_tile(length: int, tile: int) -> int:
    """The tile for what is left after the full ones, or 0 if nothing is."""
    return tile_for(length % tile) if length % tile else 0


def one_tile(queries: int, keys: int, dim: int, element_size: int, cramped: bool) -> Tiles | None:
    """The tile that holds a whole head, or None if no tile does.

    When the chip is `cramped`, a tile of 128 would spill. A mask makes it so. So does any card but an H100,
    because the others must hold a product's operands in registers.
    """
    query_tile, key_tile = tile_for(queries), tile_for(keys)
    longest = max(query_tile, key_tile)
    tile_bytes = longest * max(64, tile_for(dim)) * element_size
    if tile_bytes > 16 * 1024 or (cramped and longest > 64):
        return None
    warps = 8 if element_size == 4 else ONE_TILE_WARPS[longest]
    return Tiles(query_tile, key_tile, warps, stages=1)


# By the tile's longer side, in half precision.
ONE_TILE_WARPS = {16: 4, 32: 4, 64: 4, 128: 8}

# A row serves up to (bytes in an element, head dim, keys), and the first that fits is used. The first two
# were the fastest for a prototype on an H100. The others keep the compiler's register spills low.
ONLINE_PLANS = {
    (2, 64, 320): Plan(
        Tiles(64, 32, 4, 3), Tiles(64, 64, 4, 3), Tiles(32, 64, 4, 3, 168), Tiles(64, 64, 4, 1)
    ),
    (2, 64, inf): Plan(
        Tiles(64, 64, 4, 3), Tiles(64, 64, 4, 3), Tiles(32, 64, 4, 3, 168), Tiles(64, 64, 4, 1)
    ),
    (2, 96, inf): Plan(Tiles(64, 32, 4, 3), Tiles(64, 32, 4, 2), Tiles(32, 64, 4, 2), Tiles(64, 32, 4, 1)),
    (2, 128, inf): Plan(
        Tiles(128, 32, 8, 2), Tiles(128, 16, 8, 2), Tiles(16, 128, 8, 2), Tiles(64, 32, 4, 1)
    ),
    (2, 256, inf): Plan(Tiles(64, 16, 8, 2), Tiles(64, 16, 8, 1), Tiles(16, 64, 8, 1), Tiles(32, 32, 4, 1)),
    (4, 64, inf): Plan(Tiles(64, 16, 8, 2), Tiles(64, 16, 8, 2), Tiles(16, 64, 8, 2), Tiles(32, 32, 4, 1)),
    (4, 256, inf): Plan(*[Tiles(16, 16, 8, 1)] * 4),
}

# The numbers of keys at which `auto` leaves attention to SDPA. Empty until `make gpu` has measured them.
SDPA_IS_FASTER: dict[str, list[range]] = {"inference": [], "training": []}


def online(keys: int, dim: int, element_size: int) -> Plan:
    """The tiles of the kernels that loop."""
    return next(
        plan
        for (size, widest, most_keys), plan in ONLINE_PLANS.items()
        if element_size == size and dim <= widest and keys <= most_keys
    )
