"""Oracle IRM for a linear model: Algorithm 1 of Javed et al. (2020)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from causalbook._support.checks import check_count, check_number
from causalbook._support.compiler import compiled

# Adam's defaults (Kingma and Ba, 2014). In floating point 1 − 0.9 is not 0.1, so both are written.
_BETA_1 = 0.9
_ONE_MINUS_BETA_1 = 0.1
_BETA_2 = 0.999
_ONE_MINUS_BETA_2 = 0.001
_EPSILON = 1e-8

_EVEN_CHANCE = 0.5


class Cases(NamedTuple):
    """The distinct (features, label) cases, and how common each is in each environment.

    The shapes are (cases, features), (cases,) and (environments, cases). A mean over a million
    examples is then a weighted sum over a few cases.
    """

    features: np.ndarray
    labels: np.ndarray
    shares: np.ndarray

    @classmethod
    def tally(cls, environments: Sequence[tuple[np.ndarray, np.ndarray]]) -> Self:
        """Tally a sample of binary features and labels from each environment."""
        rows = np.vstack([np.column_stack(sample) for sample in environments]).astype(bool)
        # Each row becomes one string of bytes, which is far quicker to sort.
        packed = np.packbits(rows, axis=1)
        keys = packed.view(f"S{packed.shape[1]}").ravel()
        _, first_rows, case_of_row = np.unique(keys, return_index=True, return_inverse=True)
        distinct = rows[first_rows]

        ends = np.cumsum([len(labels) for _, labels in environments])
        shares = []
        for own_cases in np.split(case_of_row, ends[:-1]):
            counts = np.bincount(own_cases, minlength=len(distinct))
            shares.append(counts / len(own_cases))
        return cls(distinct[:, :-1].astype(float), distinct[:, -1].astype(float), np.array(shares))


@compiled
def gradients(cases: Cases, g: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gradients in the gates g (features,) of the mean log loss, and of IRM's penalty.

    Let z = xᵀg, p = sigmoid(z), and Eₑ be the mean in environment e. The slope of that
    environment's loss in a scale on z is sₑ = Eₑ[(p − y) z], and the penalty is Σₑ sₑ²
    (IRMv1: Arjovsky et al., 2019). So

        ∇ loss = mean over e of Eₑ[(p − y) x],
        ∇ penalty = Σₑ 2 sₑ Eₑ[(p − y + p (1 − p) z) x].
    """
    n_environments = len(cases.shares)
    z = cases.features @ g
    p = 1 / (1 + np.exp(-z))
    error = p - cases.labels
    slopes = cases.shares @ (error * z)
    loss_by_z = error * cases.shares.sum(0) / n_environments
    penalty_by_z = 2 * (slopes @ cases.shares) * (error + p * (1 - p) * z)
    return loss_by_z @ cases.features, penalty_by_z @ cases.features


@compiled
def _descend(
    cases: Cases, g: np.ndarray, steps: int, rate: float, l1: float, penalty: float
) -> None:
    """Algorithm 1's loop: lower loss + l1 · ‖g‖₁ + penalty · Σₑ sₑ² by a fresh Adam, in place."""
    mean = np.zeros_like(g)  # of the gradient
    mean_square = np.zeros_like(g)
    for step in range(1, steps + 1):
        of_loss, of_penalty = gradients(cases, g)
        gradient = of_loss + l1 * np.sign(g) + penalty * of_penalty
        mean = _BETA_1 * mean + _ONE_MINUS_BETA_1 * gradient
        mean_square = _BETA_2 * mean_square + _ONE_MINUS_BETA_2 * gradient**2
        # Both averages started at 0, which biases them by these factors.
        mean_bias = 1 - _BETA_1**step
        square_bias = 1 - _BETA_2**step
        g -= rate * mean / mean_bias / (np.sqrt(mean_square / square_bias) + _EPSILON)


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
        penalised_steps = self.steps - plain_steps
        # Whole numbers would make numba compile the loop again.
        rate = float(self.learning_rate)
        l1 = float(self.l1)
        _descend(cases, self.gates_, plain_steps, rate, l1, 0.0)
        _descend(cases, self.gates_, penalised_steps, rate, l1, float(self.penalty))
        _, self.penalty_gradient_ = gradients(cases, self.gates_)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The predicted class: 1 where sigmoid(xᵀg) is above a half."""
        chance = expit(np.asarray(X) @ self.gates_)
        return (chance > _EVEN_CHANCE).astype(int)
