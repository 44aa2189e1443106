"""Solutions to exercises/12_backward.py."""


def softmax_backward(weights, grad_weights):
    delta = (weights * grad_weights).sum(dim=-1, keepdim=True)
    return weights * (grad_weights - delta)


def attention_backward(q, k, v, grad_out):
    scale = q.shape[-1] ** -0.5
    weights = (q @ k.T * scale).softmax(dim=-1)
    grad_scores = softmax_backward(weights, grad_out @ v.T) * scale
    return grad_scores @ k, grad_scores.T @ q, weights.T @ grad_out
