"""Solutions to exercises/09_why_slow.py."""


def attention_flops(tokens, dim):
    return 2 * (2 * tokens * tokens * dim)


def least_seconds(bytes_moved, flops, bytes_per_second, flops_per_second):
    return max(bytes_moved / bytes_per_second, flops / flops_per_second)


def whole_speedup(share, speedup):
    return 1 / (1 - share + share / speedup)
