"""The online linear learner and its gates: section 3 of Javed et al. (2020)."""

import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, column_or_1d

from causalbook._support.checks import check_choice, check_count, check_number
from causalbook._support.validation import validate_data
from causalbook.selection.algorithm2 import G, Settings, U, V, W, learn
from causalbook.selection.gate_rules import GATE_RULES, PRINTED_PERIOD

_PAPERS_ALPHA, _ALPHAS = 0.999, {"working": 0.9999, "released": 0.99997}
_LANES = 16  # idle columns of the state fill whole vector registers


@dataclass(eq=False, repr=False)
class OnlineLearner(BaseEstimator):
    """A linear model on binary features that learns by Adam, one example at a time.

    Parameters
    ----------
    gate_rule
        ``None`` for no gates. Otherwise feature i is scaled by σ(gᵢ), and after ``warm_up`` steps
        g falls by ``gate_rate`` · (v − mean v) / ‖v‖ each step (``"working"``), by
        (v − mean v) / ‖v‖² or softmax(v) every 50,000 steps (``"printed"``,
        ``"printed_softmax"``), or by ``gate_rate`` · v each step (``"printed_algorithm2"``).
        ``"released"`` is the authors' code, from which the working rule comes: g falls by
        (v − (1 + ``gate_rate``) · mean v) / ‖v‖, weights start at 1, and the bias is penalised.
    loss
        ``"log"`` for targets of 0 and 1, or ``"squared"`` (half the squared error) for any.
    learning_rate
        Adam's step size.
    l1, l2
        Strengths of the penalties ‖w‖₁ and ‖w‖², which spare the bias.
    irm_penalty
        Weight of IRM's penalty on the latest example alone, the paper's "online IRM".
    alpha, beta
        Decay of the running mean ``u_`` and of the running variance ``v_`` of each weight.
        ``alpha=None`` is 0.9999 for the working rule, 0.99997 for the released one, and otherwise
        the paper's 0.999.
    gate_rate, warm_up
        The size of the gates' steps, and the steps before they begin.
    record_every
        Keep w, u, v and the gates in ``history_`` every so many steps.

    Examples
    --------
    >>> from causalbook.selection import OnlineLearner
    >>> from causalbook.worlds.mdp import ColoredMDP
    >>> world = ColoredMDP(seed=0)
    >>> steps = world.draw(1_000_000)
    >>> learner = OnlineLearner(gate_rule="working").fit(steps.one_hot(), steps.label)
    >>> print(world.score_one_hot(learner.predict))
    {'seen': 75.0, 'unseen': 75.0}
    """

    gate_rule: str | None = None
    _: KW_ONLY
    loss: str = "log"
    learning_rate: float = 1e-3
    l1: float = 1e-4
    l2: float = 0.0
    irm_penalty: float = 0.0
    alpha: float | None = None
    beta: float = 0.9999
    gate_rate: float = 1e-4
    warm_up: int = 500_000
    record_every: int | None = None

    def _settings(self) -> Settings:
        check_choice("gate_rule", self.gate_rule, GATE_RULES)
        check_choice("loss", self.loss, ("log", "squared"))
        check_count("warm_up", self.warm_up, 0)
        if self.record_every is not None:
            check_count("record_every", self.record_every)
        given = dict(vars(self))
        if self.alpha is None:
            given["alpha"] = _ALPHAS.get(str(self.gate_rule), _PAPERS_ALPHA)
        numbers: dict[str, Any] = {}
        for name in ("learning_rate", "l1", "l2", "irm_penalty", "gate_rate", "alpha", "beta"):
            value, is_decay = given[name], name in ("alpha", "beta")
            check_number(name, value, 0, 1 if is_decay else np.inf, strict=is_decay)
            numbers[name] = float(value)
        rule = GATE_RULES.index(self.gate_rule)
        return Settings(logistic=self.loss == "log", rule=rule, warm_up=self.warm_up, **numbers)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start afresh and make one pass over the rows, in order."""
        self._pass(X, y, afresh=True)._warn_if_gates_are_idle()
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Go on with one example or many. How the stream is cut does not change the result."""
        self._pass(X, y, afresh=not hasattr(self, "state_"))
        if np.isinf(self.state_[G, 0]):  # while warming up, idle gates are no surprise
            self._warn_if_gates_are_idle()
        return self

    def _pass(self, X: ArrayLike, y: ArrayLike, afresh: bool) -> Self:
        settings = self._settings()
        features = self._rows(X, reset=afresh)
        targets = column_or_1d([y] if np.isscalar(y) else y, warn=True).astype(float)
        if targets.shape != (len(features),) or not np.isfinite(targets).all():
            raise ValueError(f"y must hold a finite number for each of {len(features)} rows.")
        if settings.logistic and not ((targets == 0) | (targets == 1)).all():
            raise ValueError('Log loss needs targets of 0 and 1; pass loss="squared" for others.')
        if afresh:
            self.state_ = np.zeros((6, (self.n_features_in_ // _LANES + 1) * _LANES))
            self.state_[G] = np.inf if self.gate_rule is None else 0
            self.state_[W, : self.n_features_in_] = self.gate_rule == "released"
            self.steps_, self.squared_errors_ = 0, 0.0
            self._records: list[tuple[int, np.ndarray]] = []
        period, start = self.record_every, 0
        while start < len(targets):
            stop = start + period - self.steps_ % period if period else len(targets)
            rows, labels = features[start:stop], targets[start:stop]
            self.squared_errors_ += learn(self.state_, rows, labels, self.steps_, settings)
            self.steps_ += len(labels)
            if period and self.steps_ % period == 0:
                snapshot = np.column_stack([self.weights_, self.u_, self.v_, self.gates_])
                self._records.append((self.steps_, snapshot))
            start = stop
        return self

    def _rows(self, X: ArrayLike, reset: bool = False) -> np.ndarray:
        if np.ndim(X) == 1:  # a single example
            X = X.to_frame().T if isinstance(X, pd.Series) else np.atleast_2d(X)
        return self._as_flags(validate_data(self, X, reset=reset))

    @staticmethod
    def _as_flags(rows: np.ndarray) -> np.ndarray:
        if rows.dtype != bool and not ((rows == 0) | (rows == 1)).all():
            raise ValueError("X must be binary, and holds a value that is not 0 or 1.")
        return np.ascontiguousarray(rows, dtype=bool)

    def _warn_if_gates_are_idle(self) -> None:
        """The text is fixed, so that Python shows it once and not at every step of a stream."""
        period = PRINTED_PERIOD if self.gate_rule in ("printed", "printed_softmax") else 1
        if self.gate_rule is None:
            return
        if np.isinf(self.state_[G, 0]):
            why = "it was set after learning began without gates. Call fit to start afresh"
        elif self.steps_ // period * period <= self.warm_up:
            why = "the stream has not outlasted warm_up. Give it more rows, or lower warm_up"
        else:
            return
        warnings.warn(f"gate_rule has not moved any gate: {why}.", stacklevel=3)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The gated linear score: log-odds under log loss."""
        check_is_fitted(self)
        self._warn_if_gates_are_idle()
        return self._rows(X) @ (self.weights_ * self.gates_) + self.state_[W, self.n_features_in_]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The predicted class under log loss, or the score itself under squared error."""
        score = self.decision_function(X)
        return (score > 0).astype(int) if self.loss == "log" else score

    @property
    def weights_(self) -> np.ndarray:
        return self.state_[W, : self.n_features_in_].copy()

    @property
    def u_(self) -> np.ndarray:
        return self.state_[U, : self.n_features_in_].copy()

    @property
    def v_(self) -> np.ndarray:
        return self.state_[V, : self.n_features_in_].copy()

    @property
    def gates_(self) -> np.ndarray:
        return expit(self.state_[G, : self.n_features_in_])

    @property
    def history_(self) -> pd.DataFrame:
        """A row for each recorded step and feature, with its w, u, v and gate."""
        steps, features = [step for step, _ in self._records], range(self.n_features_in_)
        return pd.DataFrame(
            np.reshape([snapshot for _, snapshot in self._records], (-1, 4)),
            pd.MultiIndex.from_product([steps, features], names=["step", "feature"]),
            ["w", "u", "v", "gate"],
        ).reset_index()
