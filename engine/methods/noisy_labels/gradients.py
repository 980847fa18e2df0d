"""The losses' gradients with respect to the logits, which take autograd several times as long.

Shapes are those of `equations`. Each loss is a sum over rows, weighted by `shares`.
"""

from torch import Tensor


def cross_entropy_gradient(log_probs: Tensor, labels: Tensor, shares: Tensor) -> Tensor:
    """q − onehot(label). [M, N, C, B], [M, B], [M, N, B] -> [M, N, C, B]."""
    shares = shares[:, :, None]
    return _less_at_labels(log_probs.exp().mul_(shares), labels, shares)


def through_softmax(probs: Tensor, gradient: Tensor) -> Tensor:
    """q·(g − Σ q·g): from a gradient g with respect to q. Both are [M, N, C, B]."""
    return probs * (gradient - (probs * gradient).sum(2, keepdim=True))


def joint_loss_gradient(
    log_probs: Tensor, labels: Tensor, lambda_: Tensor, shares: Tensor
) -> Tensor:
    """Of Eq. 2, for a network q and its peer p.

    (1 − λ)(q − onehot) + λ(q·log(q/p) − q·KL(q‖p) + q − p).
    [M, 2, C, B], [M, B], [M, 1], [M, B] -> [M, 2, C, B].
    """
    shares = shares[:, None, None]
    agreement = shares * lambda_[:, None, None]
    probs = log_probs.exp()
    terms = (log_probs - log_probs.flip(1)).mul_(probs)
    of_probs = shares - agreement * terms.sum(2, keepdim=True)
    gradient = terms.sub_(probs.flip(1)).mul_(agreement).addcmul_(probs, of_probs)
    return _less_at_labels(gradient, labels, shares - agreement)


def _less_at_labels(gradient: Tensor, labels: Tensor, amounts: Tensor) -> Tensor:
    shape = gradient[:, :, :1].shape
    return gradient.scatter_add_(2, labels[:, None, None].expand(shape), (-amounts).expand(shape))
