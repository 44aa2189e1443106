"""Solutions to exercises/13_family.py."""

from einops import rearrange


def distillation_loss(student, teacher, temperature):
    log_p = (teacher / temperature).log_softmax(dim=1)
    log_q = (student / temperature).log_softmax(dim=1)
    return temperature**2 * (log_p.exp() * (log_p - log_q)).mean(dim=1)


def windows(x, size):
    return rearrange(x, "b (rows y) (cols x) d -> (b rows cols) (y x) d", y=size, x=size)


def factorised_attention(q, k, v):
    return q @ (k.softmax(dim=0).T @ v) / q.shape[-1] ** 0.5


def mix_heads(maps, weight):
    return (weight @ maps.flatten(1)).view(maps.shape)
