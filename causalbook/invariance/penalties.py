"""The penalties, as plain functions of each environment's logits and labels.

Two classes have one logit an example. More have a logit for each class, on a second axis.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, logsigmoid, one_hot

Tensors = Sequence[Tensor]


def log_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean negative log probability of the labels."""
    if logits.ndim == 1:
        return binary_cross_entropy_with_logits(logits, labels)
    return cross_entropy(logits, labels.long())


def log_chances(logits: Tensor) -> Tensor:
    """The log probability of each class, of shape (examples, classes)."""
    if logits.ndim == 1:
        return torch.stack([logsigmoid(-logits), logsigmoid(logits)], dim=1)
    return logits.log_softmax(1)


def risks(logits: Tensors, labels: Tensors) -> Tensor:
    """Each environment's mean log loss."""
    return torch.stack([log_loss(z, y) for z, y in zip(logits, labels, strict=True)])


def readout_slopes(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The risk's derivatives in a scale and a bias applied to the logits, at 1 and 0."""
    if logits.ndim == 1:
        error = logits.sigmoid() - labels
        return (error * logits).mean(), error.mean()
    error = logits.softmax(1) - one_hot(labels.long(), logits.shape[1])
    return (error * logits).sum(1).mean(), error.mean(0)


def irm(logits: Tensors, labels: Tensors) -> Tensor:
    """IRMv1 (Zeng et al., Equation 12): the environments' mean squared slope in the scale."""
    slopes = [readout_slopes(z, y)[0] for z, y in zip(logits, labels, strict=True)]
    return torch.stack(slopes).square().mean()


def vrex(logits: Tensors, labels: Tensors) -> Tensor:
    """V-REx (Krueger et al., 2021): the variance of the environments' risks."""
    return risks(logits, labels).var(correction=0)


def jensen_shannon(first: Tensor, second: Tensor) -> Tensor:
    """The mean Jensen–Shannon divergence between two sets of predictions, given as logits."""
    # It is the difference of nearly equal numbers, and a weight of 1e5 magnifies their rounding.
    logits = torch.stack([first, second]).to("cpu" if first.is_mps else first.device).double()
    logs = torch.stack([log_chances(each) for each in logits])
    middle = logs.logsumexp(0) - torch.tensor(2.0, dtype=logs.dtype).log()
    return (logs.exp() * (logs - middle)).sum(-1).mean().to(first)


def adapt(logits: Tensor, labels: Tensor) -> Tensor:
    """The logits after one gradient step on a scale and a bias, which stays differentiable."""
    scale_slope, bias_slope = readout_slopes(logits, labels)
    return (1 - scale_slope) * logits - bias_slope


def robust_nn(logits: Tensors, labels: Tensors) -> tuple[Tensor, Tensor]:
    """Robust NN's loss (Equation 16): JS(G′, G), which λ multiplies, and the risk of G′.

    G′ is our adapted G. As printed it is a network of its own, which ``RobustNNPrinted`` holds.
    """
    adapted = list(map(adapt, logits, labels))
    gaps = list(map(jensen_shannon, adapted, logits))
    return torch.stack(gaps).mean(), risks(adapted, labels).mean()


def marginal(scores: Tensor, environment: Tensor) -> Tensor:
    """The game that enforces Equation 2: Σ over environments of the mean log D, whatever the label.

    ``scores`` has the shape (examples, environments).
    """
    own = scores.log_softmax(-1)[torch.arange(len(environment)), environment]
    return (own / environment.bincount()[environment]).sum()


def _cell_sizes(labels: Tensor, environment: Tensor) -> Tensor:
    """For each example, how many share its class and its environment."""
    cell = (labels.max().long() + 1) * environment + labels.long()
    return cell.bincount()[cell]


def class_conditional(scores: Tensor, labels: Tensor, environment: Tensor) -> Tensor:
    """Equation 5: Σ over classes and environments of the mean log D, a classifier to each class.

    ``scores`` has the shape (examples, classes, environments).
    """
    own = scores.log_softmax(-1)[torch.arange(len(labels)), labels.long(), environment]
    return (own / _cell_sizes(labels, environment)).sum()


def prior_normalised(
    scores: Tensor, labels: Tensor, environment: Tensor, classes: int = 2
) -> Tensor:
    """Equation 6: Σ over environments of the mean log D, times 1 / (classes · P(label | e))."""
    own = scores.log_softmax(-1)[torch.arange(len(labels)), environment]
    return (own / _cell_sizes(labels, environment)).sum() / classes


def posterior_gap(scores: Tensor, log_posterior: Tensor) -> Tensor:
    """Equation 9: the mean KL divergence from D(T(x)) to P(environment | label)."""
    logs = scores.log_softmax(-1)
    return (logs.exp() * (logs - log_posterior)).sum(-1).mean()
