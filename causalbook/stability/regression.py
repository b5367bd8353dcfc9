"""The three kinds of regression: linear, logistic and Poisson."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit


class Family(NamedTuple):
    """A score ``z`` has the loss ``cumulant(z) - y z``, whose slope is ``mean(z) - y``.

    ``link`` undoes ``mean``, and ``variance`` is the loss's curvature at a mean.
    """

    cumulant: Callable[[np.ndarray], np.ndarray]
    mean: Callable[[np.ndarray], np.ndarray]
    link: Callable[[np.ndarray], np.ndarray]
    variance: Callable[[np.ndarray], np.ndarray]

    def losses(self, z: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each row's loss, above that of a perfect fit: half its deviance."""
        perfect = self.link(y)
        return self.cumulant(z) - self.cumulant(perfect) - y * (z - perfect)

    def loss(self, z: np.ndarray, y: np.ndarray) -> float:
        """The total of the rows' losses."""
        return float(np.sum(self.losses(z, y)))

    def spread(self, y: np.ndarray) -> float:
        """Roughly the target's sd on the scale of the link. In log-odds that is π / √3, or 2."""
        if self is LOGISTIC:
            return 2
        return y.std() if self is LINEAR else min(1, y.std() / y.mean())

    def evidence(self, y: np.ndarray) -> float:
        """Rows of the rarer class, or their equal for a count or a quantity."""
        if self is LOGISTIC:
            return min(y.sum(), len(y) - y.sum())
        return len(y) / 2 if self is LINEAR else min(float(np.sum(y > 0)), len(y) / 2)


_LARGEST_EXPONENT = 50  # so that a wild score gives a huge loss, and not an overflow
_NEAR_ZERO = 1e-12  # stands for a mean of 0, whose logarithm is infinite


def _exp(z: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(z, _LARGEST_EXPONENT))


LINEAR = Family(lambda z: z**2 / 2, lambda z: z, lambda mean: mean, np.ones_like)
LOGISTIC = Family(
    lambda z: np.logaddexp(0, z),
    expit,
    lambda mean: logit(mean.clip(_NEAR_ZERO, 1 - _NEAR_ZERO)),
    lambda mean: mean * (1 - mean),
)
POISSON = Family(_exp, _exp, lambda mean: np.log(mean.clip(_NEAR_ZERO)), lambda mean: mean)
