"""The penalties, as plain functions of each environment's logits and labels.

Equations are numbered as in Zeng et al. (2019). With two classes, logits z have the shape
(examples,). With more, they are (examples, classes). Labels y number the classes from 0.
A critic D guesses the environment e from the features T(x), and its ``scores`` are logits too.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, logsigmoid, one_hot

Tensors = Sequence[Tensor]  # one for each environment


def log_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The mean of −log p(y | z), which is the cross-entropy."""
    if logits.ndim == 1:
        return binary_cross_entropy_with_logits(logits, labels)
    return cross_entropy(logits, labels.long())


def log_chances(logits: Tensor) -> Tensor:
    """The log probability of each class, of shape (examples, classes)."""
    if logits.ndim == 1:
        return torch.stack([logsigmoid(-logits), logsigmoid(logits)], dim=1)
    return logits.log_softmax(1)


def risks(logits: Tensors, labels: Tensors) -> Tensor:
    """Each environment's *risk* Rₑ, its mean log loss, of shape (environments,)."""
    return torch.stack([log_loss(z, y) for z, y in zip(logits, labels, strict=True)])


def readout_slopes(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The derivatives of one environment's risk R(s · z + b) at the scale s = 1 and bias b = 0.

    With p for the predicted probability, and y one-hot if there are more than two classes,

        ∂R/∂s = mean of (p − y) · z,    ∂R/∂b = mean of (p − y).
    """
    if logits.ndim == 1:
        error = logits.sigmoid() - labels
        scale_slope = (error * logits).mean()
        return scale_slope, error.mean()
    n_classes = logits.shape[1]
    error = logits.softmax(1) - one_hot(labels.long(), n_classes)
    scale_slope = (error * logits).sum(1).mean()
    return scale_slope, error.mean(0)


def irm(logits: Tensors, labels: Tensors) -> Tensor:
    """IRMv1 (Equation 12): the mean over environments of (∂Rₑ/∂s)², for a scale s on the logits."""
    scale_slopes = []
    for z, y in zip(logits, labels, strict=True):
        scale_slope, _ = readout_slopes(z, y)
        scale_slopes.append(scale_slope)
    return torch.stack(scale_slopes).square().mean()


def vrex(logits: Tensors, labels: Tensors) -> Tensor:
    """V-REx (Krueger et al., 2021): the variance of the risks, the mean of (Rₑ − R̄)²."""
    return risks(logits, labels).var(correction=0)


def jensen_shannon(first: Tensor, second: Tensor) -> Tensor:
    """The mean Jensen–Shannon divergence between two sets of predictions p and q, given as logits.

    JS(p, q) = ½ KL(p ‖ m) + ½ KL(q ‖ m), where m = (p + q) / 2. Equation 16 uses it.
    """
    # It is the difference of nearly equal numbers, and a weight of 1e5 magnifies their rounding.
    # So it needs double precision, which Apple's GPUs lack.
    device = "cpu" if first.is_mps else first.device
    both = torch.stack([first, second]).to(device).double()
    log_p = torch.stack([log_chances(logits) for logits in both])  # (2, examples, classes)
    log_two = torch.tensor(2.0, dtype=log_p.dtype).log()
    log_middle = log_p.logsumexp(0) - log_two
    return _kullback_leibler(log_p, log_middle).mean().to(first)


def _kullback_leibler(log_p: Tensor, log_q: Tensor) -> Tensor:
    """KL(p ‖ q) = Σ p (log p − log q), over the last axis."""
    return (log_p.exp() * (log_p - log_q)).sum(-1)


def adapt(logits: Tensor, labels: Tensor) -> Tensor:
    """(1 − ∂R/∂s) · z − ∂R/∂b: the logits after one gradient step on a scale s and a bias b.

    The step has size 1, and stays differentiable.
    """
    scale_slope, bias_slope = readout_slopes(logits, labels)
    return (1 - scale_slope) * logits - bias_slope


def robust_nn(logits: Tensors, labels: Tensors) -> tuple[Tensor, Tensor]:
    """Robust NN's loss (Equation 16): JS(G′, G), which λ multiplies, and the risk of G′.

    Both are means over the environments. G is the classifier, and G′ is our adapted G. As printed,
    G′ is a network of its own, which ``RobustNNPrinted`` holds.
    """
    adapted = [adapt(z, y) for z, y in zip(logits, labels, strict=True)]
    divergences = [jensen_shannon(new, old) for new, old in zip(adapted, logits, strict=True)]
    return torch.stack(divergences).mean(), risks(adapted, labels).mean()


def _log_chance_of_own(scores: Tensor, environment: Tensor) -> Tensor:
    """log Dᵉ(T(x)) for each example's own environment e, from scores (examples, environments)."""
    examples = torch.arange(len(environment))
    return scores.log_softmax(-1)[examples, environment]


def marginal(scores: Tensor, environment: Tensor) -> Tensor:
    """The game that enforces Equation 2: Σₑ of the mean of log Dᵉ(T(x)) in environment e.

    ``scores`` has the shape (examples, environments).
    """
    log_chance = _log_chance_of_own(scores, environment)
    environment_sizes = environment.bincount()[environment]
    return (log_chance / environment_sizes).sum()


def _cell_sizes(labels: Tensor, environment: Tensor) -> Tensor:
    """For each example, how many share its class and its environment."""
    n_classes = labels.max().long() + 1
    cell = n_classes * environment + labels.long()
    return cell.bincount()[cell]


def class_conditional(scores: Tensor, labels: Tensor, environment: Tensor) -> Tensor:
    """Equation 5: Σⱼ Σₑ of the mean of log Dⱼᵉ(T(x)) in class j of environment e.

    Each class j has a critic Dⱼ, so ``scores`` has the shape (examples, classes, environments).
    """
    examples = torch.arange(len(labels))
    log_chance = scores.log_softmax(-1)[examples, labels.long(), environment]
    return (log_chance / _cell_sizes(labels, environment)).sum()


def prior_normalised(
    scores: Tensor, labels: Tensor, environment: Tensor, classes: int = 2
) -> Tensor:
    """Equation 6: Σₑ of the mean of βᵉ(y) log Dᵉ(T(x)), where βᵉ(y) = 1 / (classes · P(y | e)).

    ``scores`` has the shape (examples, environments). An environment's size times P(y | e) is the
    number of its examples in class y, which is what the code divides by.
    """
    log_chance = _log_chance_of_own(scores, environment)
    return (log_chance / _cell_sizes(labels, environment)).sum() / classes


def posterior_gap(scores: Tensor, log_posterior: Tensor) -> Tensor:
    """Equation 9: the mean of KL(D(T(x)) ‖ P(e | y)).

    Both ``scores`` and ``log_posterior``, log P(e | y), have the shape (examples, environments).
    """
    return _kullback_leibler(scores.log_softmax(-1), log_posterior).mean()
