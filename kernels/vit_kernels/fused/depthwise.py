"""Depthwise 3×3 convolution, bias and GELU in one pass over (batch × tokens, channels).

A program holds a tile of tokens and channels, and loads it nine times, each time moved by one of the
filter's steps. The nine overlap, so main memory is read about once. Then it jumps ahead by a whole
number of images: its tokens keep their places on the grid, and its filters stay in registers.
"""

import triton
import triton.language as tl

kernel = triton.jit(do_not_specialize=["total", "tokens", "rows", "columns", "lanes"])


@triton.jit
def my_tile(lanes, TOKEN_TILE: tl.constexpr, CHANNEL_TILE: tl.constexpr):
    """This program's first tokens, as a column, and its channels, as a row."""
    lane, block = tl.program_id(0) % lanes, tl.program_id(0) // lanes
    token = lane * TOKEN_TILE + tl.arange(0, TOKEN_TILE)
    return lane, token[:, None], block * CHANNEL_TILE + tl.arange(0, CHANNEL_TILE)[None, :]


@triton.jit
def neighbourhood(token, tokens, rows, columns):
    """Whether each token is a patch, and for each of the nine steps, whether it lands on the grid."""
    patch = token % tokens - (tokens - rows * columns)
    row, column = patch // tl.maximum(columns, 1), patch % tl.maximum(columns, 1)
    lands = ()
    for step in tl.static_range(9):
        y, x = row + (step // 3 - 1), column + (step % 3 - 1)
        lands += ((patch >= 0) & (y >= 0) & (y < rows) & (x >= 0) & (x < columns),)
    return patch >= 0, lands


@triton.jit
def move(addresses, step: tl.constexpr, columns, CHANNELS: tl.constexpr):
    """With CHANNELS known to the compiler, a step sideways is a constant in the load, and costs nothing."""
    return addresses + (step // 3 - 1) * columns * CHANNELS + (step % 3 - 1) * CHANNELS


@triton.jit
def load(addresses, mask):
    return tl.load(addresses, mask=mask, other=0.0).to(tl.float32)


@triton.jit
def load_product(first, second, mask):
    """Multiplied as they are stored, which in half precision takes one instruction for two products."""
    product = tl.load(first, mask=mask, other=0.0) * tl.load(second, mask=mask, other=0.0)
    return product.to(tl.float32)


@triton.jit
def load_filters(Taps, channel, is_patch, CHANNELS: tl.constexpr):
    """Taps is (10, channels): the nine weights, row by row, then the bias.

    A prefix token has no neighbours. With a middle weight of 1 and no bias, it passes unchanged.
    """
    taps = ()
    for step in tl.static_range(10):
        tap = load(Taps + step * CHANNELS + channel, channel < CHANNELS)
        taps += (tl.where(is_patch, tap, 1.0 if step == 4 else 0.0),)
    return taps


@triton.jit
def gelu_and_slope(z, TANH: tl.constexpr):
    """z·Φ(z), and its derivative Φ(z) + z·Φ'(z). The constants in exp2 include the factor log₂e."""
    if TANH:  # Φ(z) ≈ (1 + tanh u)/2 = 1/(1 + e⁻²ᵘ), with 2u = 1.5958·z + 0.07135·z³
        share = 1.0 / (1.0 + tl.exp2(z * (-2.3022081981 - 0.1029432396 * z * z)))
        density = share * (1.0 - share) * (1.5957691216 + 3 * 0.0713548163 * z * z)
    else:
        share = 0.5 + 0.5 * tl.erf(z * 0.7071067812)
        density = 0.3989422804 * tl.exp2(-0.7213475204 * z * z)
    return z * share, share + z * density


@kernel
def forward(
    X, Taps, Out, Slope,
    total, tokens, rows, columns, lanes, CHANNELS: tl.constexpr,
    TOKEN_TILE: tl.constexpr, CHANNEL_TILE: tl.constexpr, TANH: tl.constexpr,
):  # fmt: skip
    """Out = GELU(z). Before a backward pass it also keeps GELU's slope, which is all that z is needed for."""
    _, token, channel = my_tile(lanes, TOKEN_TILE, CHANNEL_TILE)
    is_patch, lands = neighbourhood(token, tokens, rows, columns)
    taps = load_filters(Taps, channel, is_patch, CHANNELS)

    for jump in range(0, total, lanes * TOKEN_TILE):
        here = (jump + token).to(tl.int64) * CHANNELS + channel
        real = (jump + token < total) & (channel < CHANNELS)
        x = load(X + here, real)
        z = taps[9] + taps[4] * x
        for step in tl.static_range(9):
            if step != 4:
                z += taps[step] * load(move(X + here, step, columns, CHANNELS), real & lands[step])
        out, slope = gelu_and_slope(z, TANH)
        tl.store(Out + here, out.to(Out.dtype.element_ty), mask=real)
        if Slope is not None:
            tl.store(Slope + here, slope.to(Slope.dtype.element_ty), mask=real)


@kernel
def backward(
    X, Taps, Slope, GradOut, GradX, GradTaps,
    total, tokens, rows, columns, lanes, CHANNELS: tl.constexpr,
    TOKEN_TILE: tl.constexpr, CHANNEL_TILE: tl.constexpr,
):  # fmt: skip
    """With dz = dOut·slope: a token fed its neighbour at step s through the opposite weight, 8 - s.

    So that neighbour's dz, times the weight, adds to dx; and times x, it adds to the weight's gradient.
    Each lane writes its own sums to GradTaps, (lanes, 10, channels): no atomic adds, the same bits every run.
    """
    lane, token, channel = my_tile(lanes, TOKEN_TILE, CHANNEL_TILE)
    is_patch, lands = neighbourhood(token, tokens, rows, columns)
    taps = load_filters(Taps, channel, is_patch, CHANNELS)
    sums = ()
    for _ in tl.static_range(9):
        sums += (tl.zeros([TOKEN_TILE, CHANNEL_TILE], tl.float32),)
    bias_sum = tl.zeros([TOKEN_TILE, CHANNEL_TILE], tl.float32)

    for jump in range(0, total, lanes * TOKEN_TILE):
        here = (jump + token).to(tl.int64) * CHANNELS + channel
        real = (jump + token < total) & (channel < CHANNELS)
        x = load(X + here, real)
        grad_x = tl.zeros_like(x)
        added = ()
        for tap in tl.static_range(9):
            there = move(here, 8 - tap, columns, CHANNELS)
            grad_z = load_product(GradOut + there, Slope + there, real if tap == 4 else real & lands[8 - tap])
            grad_x += grad_z * taps[tap]
            added += (sums[tap] + grad_z * x,)
            if tap == 4:
                bias_sum += grad_z
        sums = added
        tl.store(GradX + here, grad_x.to(GradX.dtype.element_ty), mask=real)

    sums += (bias_sum,)
    for tap in tl.static_range(10):
        addresses = GradTaps + (lane.to(tl.int64) * 10 + tap) * CHANNELS + channel
        over_patches = tl.sum(tl.where(is_patch, sums[tap], 0.0), axis=0, keep_dims=True)
        tl.store(addresses, over_patches, mask=channel < CHANNELS)
