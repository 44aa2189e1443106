"""Solutions to exercises/03_one_head.py."""


def softmax(scores):
    powers = (scores - scores.amax(dim=-1, keepdim=True)).exp()
    return powers / powers.sum(dim=-1, keepdim=True)


def attention_weights(q, k):
    return (q @ k.T / q.shape[-1] ** 0.5).softmax(dim=-1)


def attend(q, k, v):
    return attention_weights(q, k) @ v
