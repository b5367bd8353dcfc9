"""Oracle IRM for a linear model: Algorithm 1 of Javed et al. (2020)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from causalbook._support.checks import check_count, check_number
from causalbook._support.compiler import compiled


class Cases(NamedTuple):
    """The distinct (features, label) cases, and how common each is in each environment."""

    features: np.ndarray
    labels: np.ndarray
    shares: np.ndarray

    @classmethod
    def tally(cls, environments: Sequence[tuple[np.ndarray, np.ndarray]]) -> Self:
        """Tally a sample of binary features and labels from each environment."""
        rows = np.vstack([np.column_stack(sample) for sample in environments]).astype(bool)
        keys = np.packbits(rows, axis=1)
        _, first, case = np.unique(
            keys.view(f"S{keys.shape[1]}").ravel(), return_index=True, return_inverse=True
        )
        parts = np.split(case, np.cumsum([len(labels) for _, labels in environments])[:-1])
        shares = np.array([np.bincount(part, minlength=len(first)) / len(part) for part in parts])
        return cls(rows[first, :-1].astype(float), rows[first, -1].astype(float), shares)


@compiled
def gradients(cases: Cases, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gradients in g of the mean log loss, and of Σₑ (∂ lossₑ / ∂ scale)², IRM's penalty."""
    z = cases.features @ g
    p = 1 / (1 + np.exp(-z))
    error = p - cases.labels
    slopes = cases.shares @ (error * z)
    of_loss = error * cases.shares.sum(0) / len(slopes)
    of_penalty = 2 * (slopes @ cases.shares) * (error + p * (1 - p) * z)
    return of_loss @ cases.features, of_penalty @ cases.features


@compiled
def _descend(
    cases: Cases, g: np.ndarray, steps: int, rate: float, l1: float, penalty: float
) -> None:
    first, second = np.zeros_like(g), np.zeros_like(g)
    for step in range(1, steps + 1):
        of_loss, of_penalty = gradients(cases, g)
        gradient = of_loss + l1 * np.sign(g) + penalty * of_penalty
        first = 0.9 * first + 0.1 * gradient
        second = 0.999 * second + 0.001 * gradient**2
        g -= rate * first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)


@dataclass(eq=False, kw_only=True)
class OracleIRM:
    """Gates that start at 1 and learn by Adam, with IRM's penalty after ``warm_up`` steps.

    It is an oracle because its samples are sorted by the latent variable. Each step sees them all.

    Parameters
    ----------
    learning_rate
        Adam's step size.
    l1, penalty
        The weights of ‖g‖₁ and of IRM's penalty: r and p in Algorithm 1.
    steps, warm_up
        The steps in all, and those of them that have no penalty.
    """

    learning_rate: float = 1e-3
    l1: float = 1e-4
    penalty: float = 1e4
    steps: int = 50_000
    warm_up: int = 2000

    def fit(self, environments: Sequence[tuple[np.ndarray, np.ndarray]]) -> Self:
        """Learn from one (binary features, labels) sample for each value of the latent."""
        for name in ("learning_rate", "l1", "penalty"):
            check_number(name, getattr(self, name))
        check_count("steps", self.steps)
        check_count("warm_up", self.warm_up, 0)
        cases = Cases.tally(environments)
        self.gates_ = np.ones(cases.features.shape[1])
        plain_steps = min(self.steps, self.warm_up)
        rates = float(self.learning_rate), float(self.l1)
        _descend(cases, self.gates_, plain_steps, *rates, 0.0)
        _descend(cases, self.gates_, self.steps - plain_steps, *rates, float(self.penalty))
        self.penalty_gradient_ = gradients(cases, self.gates_)[1]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The predicted class."""
        return (expit(np.asarray(X) @ self.gates_) > 0.5).astype(int)
