"""The online linear learner and its gates: section 3 of Javed et al. (2020)."""

import sys
import warnings
from dataclasses import KW_ONLY, dataclass, fields
from operator import attrgetter
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, column_or_1d

from causalbook._stored import online_learner
from causalbook._support.checks import check_choice, check_count, check_number
from causalbook._support.validation import off_device, validate_data, whole_or_nothing
from causalbook.selection import algorithm2, working_rule
from causalbook.selection.algorithm2 import AVERAGE, CENTRE, FACTOR, GATE, INPUT, NONZERO, G, W
from causalbook.selection.printed_rules import GATE_RULES, PRINTED_PERIOD
from causalbook.selection.working_rule import BLOCKS, BLOCKS_A_LOOK, COPY, GROUP, MEAN, ORIGIN

MAX_FEATURES = 100_000  # the working rule keeps 5 kB for each
_LANES = 16  # idle columns of the state fill whole vector registers
_CELLS_AT_ONCE = 2**17  # made into dense floats, which then stay in the processor's cache
_IN_PLACE = "state_", "_settings", "_sums", "_blocks", "_evidence", "_records"
_SHUT = 0.1  # a gate under this counts as shut; the paper's rules never close one altogether


@dataclass(eq=False, repr=False)
class OnlineLearner(BaseEstimator):
    """A linear model that learns by Adam, one example at a time, and can shut drifting features.

    It takes up to 100,000 features, dense or sparse, and a step costs time for each of them. One
    that is not 0 or 1 is standardised as it comes, so its units do not matter. Memory is fixed. A
    learner that is being fed by ``partial_fit`` holds sums over its last seven rows or fewer.

    Parameters
    ----------
    gate_rule
        ``None`` for no gates. ``"working"`` learns exactly as that does until it finds a weight
        that drifts, and then shuts that feature for good. The paper's rules scale feature i by
        σ(gᵢ), and lower g by (v − mean v) / ‖v‖² or softmax(v) every 50,000 steps (``"printed"``,
        ``"printed_softmax"``), or by ``gate_rate`` · v each step (``"printed_algorithm2"``).
        ``"released"`` is the authors' code: each step g falls by
        (v − (1 + ``gate_rate``) · mean v) / ‖v‖, weights start at 1, and the bias is penalised.
    loss
        ``"log"`` for targets of 0 and 1, or ``"squared"`` (half the squared error) for any.
    learning_rate
        Adam's step size. ``None`` is 0.001. Under squared error with none of the paper's rules, it
        is that share of the recent errors' size, and the bias starts at the first target, so the
        target's units do not matter. A number is in the target's own units.
    l1, l2
        Strengths of the penalties ‖w‖₁ and ‖w‖², which spare the bias.
    irm_penalty
        Weight of IRM's penalty on the latest example alone, the paper's "online IRM".
    alpha, beta
        Decay of the running mean ``u_`` and variance ``v_`` of each weight, in Equations 2 and 3.
        ``alpha=None`` is the paper's 0.999, or 0.99997 for the released rule.
    gate_rate
        The size of the gates' steps. The working rule has none.
    warm_up
        The steps before a rule begins: at least 8,192 for the working one, and by default 500,000
        for the others.
    record_every
        Keep w, u, v and the gates in ``history_`` every so many steps.

    Attributes
    ----------
    gates_
        Each feature's gate, from 0 (shut) to 1.
    weights_, intercept_
        The score is ``X @ (weights_ * gates_) + intercept_``.

    Examples
    --------
    >>> from causalbook.selection import OnlineLearner
    >>> from causalbook.worlds.mdp import ColoredMDP
    >>> world = ColoredMDP(seed=0)
    >>> steps = world.draw(150_000)
    >>> learner = OnlineLearner(gate_rule="working").fit(steps.one_hot(), steps.label)
    >>> print(world.score_one_hot(learner.predict), learner.report().dropna().index.tolist())
    {'seen': 75.0, 'unseen': 75.0} [10, 11]
    """

    gate_rule: str | None = None
    _: KW_ONLY
    loss: str = "log"
    learning_rate: float | None = None
    l1: float = 1e-4
    l2: float = 0.0
    irm_penalty: float = 0.0
    alpha: float | None = None
    beta: float = 0.9999
    gate_rate: float = 1e-4
    warm_up: int | None = None
    record_every: int | None = None

    # The parameters as last checked, and the compiled loop's settings that were made from them.
    _checked = _settings = cast(Any, None)

    def _checked_settings(self) -> np.ndarray:
        settings, rule = np.zeros(1, algorithm2.Settings), self.gate_rule
        settings["rule"] = GATE_RULES.index(check_choice("gate_rule", rule, GATE_RULES))
        settings["logistic"] = check_choice("loss", self.loss, ("log", "squared")) == "log"
        warm_up = 500_000 * (rule != "working") if self.warm_up is None else self.warm_up
        settings["warm_up"] = check_count("warm_up", warm_up, 0)
        alpha = (0.99997 if rule == "released" else 0.999) if self.alpha is None else self.alpha
        for name, decay in {"alpha": alpha, "beta": self.beta}.items():
            settings[name] = check_number(name, decay, 0, 1, strict=True)
        for name in algorithm2.RATES:
            value = getattr(self, name)
            is_usual = name == "learning_rate" and value is None
            settings[name] = 1e-3 if is_usual else check_number(name, value)
        is_ours = self.loss == "squared" and rule in (None, "working")
        settings["relative"] = is_ours and self.learning_rate is None
        if self.record_every is not None:
            check_count("record_every", self.record_every)
        return settings

    def _start(self) -> None:
        n = check_count("the number of features", self.n_features_in_, 1, MAX_FEATURES)
        self.state_ = np.zeros((INPUT + 1, (n // _LANES + 1) * _LANES))
        self.state_[FACTOR] = self.state_[INPUT, n] = 1
        self.state_[G] = np.inf if self.gate_rule in (None, "working") else 0
        self.state_[W, :n] = self.gate_rule == "released"
        self.steps_, self.squared_errors_ = 0, 0.0
        self._records: list[tuple[int, np.ndarray]] = []
        self._sums, self._blocks = np.zeros((5, n + 1)), np.zeros((0, 5, n))
        self._copied_at = self._block_rows = self._pause = 0
        self._evidence = np.full((4, n), np.nan)  # v, v_iid, whether restless, and when shut

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start afresh and make one pass over the rows, in order."""
        with whole_or_nothing(self):
            self.__dict__.pop("state_", None)
            self._learn(X, y)
        self._sums[working_rule.SUM_X :] = 0  # which might spell out the last row
        self._warn_if_gates_are_idle()
        return self

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Go on with one example or many. How the stream is cut does not change the result."""
        is_routine = _parameters(self) == self._checked and self.steps_ + 1 < self._pause
        if is_routine and self._is_plain(X, 1) and isinstance(y, (int, float, np.number, np.bool_)):
            memory = self.steps_, self._settings, self._sums, self._blocks
            if (error := algorithm2.learn_one(self.state_, X, float(y), *memory)) >= 0:
                self.steps_, self.squared_errors_ = self.steps_ + 1, self.squared_errors_ + error
                return self
        with whole_or_nothing(self, X, *_IN_PLACE):
            self._learn(X, y)
        return self

    def _learn(self, X: Any, y: Any) -> None:
        settings, is_first = self._checked_settings(), not hasattr(self, "state_")
        rows, y = self._rows(X, reset=is_first), off_device(y)
        is_single = np.asarray(y).ndim == 0 and y is not None
        targets = column_or_1d(np.reshape(y, 1) if is_single else y, warn=True).astype(float)
        if targets.shape != rows.shape[:1] or not np.isfinite(targets).all():
            raise ValueError(f"y must hold a finite number for each of X's {rows.shape[0]} rows.")
        if self.loss == "log" and not ((targets == 0) | (targets == 1)).all():
            raise ValueError('Log loss needs targets of 0 and 1; pass loss="squared" for others.')
        if is_first:
            self._start()
        self._checked, self._settings = _parameters(self), settings
        start, most = 0, max(1, _CELLS_AT_ONCE // rows.shape[1])
        while self._plan() and start < len(targets):
            chunk = slice(start, start := start + min(most, self._pause - self.steps_))
            dense = rows[chunk].toarray() if sparse.issparse(rows) else rows[chunk]
            examples = np.require(dense, float, ["C", "W"]), targets[chunk]
            memory = self.steps_, self._settings, self._sums, self._blocks
            self.squared_errors_ += algorithm2.learn(self.state_, *examples, *memory)
            self.steps_ += len(dense)
            self._look_and_record()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        online_learner.upgrade(self, state)

    def _plan(self) -> int:
        """Renew the working rule's frozen copy if it is due, and find the next step to pause at."""
        step, period = self.steps_, self.record_every or sys.maxsize
        first = max(self.warm_up or 0, working_rule.WARM_UP)
        self._pause = step + period - step % period
        if self.gate_rule != "working":
            self._block_rows = 0
        elif step < first and not self._block_rows:
            self._pause = min(self._pause, first)
        else:
            if step >= self._copied_at + BLOCKS * self._block_rows:
                self._copied_at, self._block_rows = step, working_rule.longer(self._block_rows)
                self._blocks = np.zeros((BLOCKS, 5, self.n_features_in_))
                self._sums[ORIGIN, :-1] = origin = self._row(CENTRE)
                weights = self._row(AVERAGE) * self._row(FACTOR) * self.gates_
                self._sums[COPY] = np.r_[weights, self._score(origin)]
            look = BLOCKS_A_LOOK * self._block_rows
            self._pause = min(self._pause, step + look - (step - self._copied_at) % look)
        self._settings[["copied_at", "block_rows"]] = self._copied_at, self._block_rows
        self.state_[GATE] = expit(self.state_[G])
        return self._pause

    def _look_and_record(self) -> None:
        seen = self.steps_ - self._copied_at
        if self._block_rows and seen % (BLOCKS_A_LOOK * self._block_rows) == 0:
            blocks, is_open = self._blocks[: seen // self._block_rows], self.gates_ > _SHUT
            unit = np.sqrt(self.state_[algorithm2.SQUARES, len(is_open)]) or 1
            rate = self._settings["learning_rate"] * unit
            features = rate * self._row(FACTOR), self._row(NONZERO) > 0, ~is_open
            *evidence, shut = working_rule.judge(blocks, self._block_rows, *features)
            self._evidence[:3, is_open] = np.array(evidence)[:, is_open]
            self._evidence[3, shut] = self.steps_
            # The bias takes over what the shut features added on average.
            added = self.weights_ * self.gates_ * blocks[:, MEAN].sum(0) * GROUP / seen
            self.state_[W, len(shut)] += added[shut].sum()
            self.state_[G, np.flatnonzero(shut)] = -np.inf
        if self.record_every and self.steps_ % self.record_every == 0:
            self._records.append((self.steps_, np.c_[self.weights_, self.u_, self.v_, self.gates_]))

    def _is_plain(self, X: Any, ndim: int) -> bool:
        """Is X an array that scikit-learn's checks, which are slow, have nothing to say about?"""
        is_numbers = type(X) is np.ndarray and X.ndim == ndim and X.dtype.char in "?BilLfd"
        is_nameless = "feature_names_in_" not in self.__dict__
        return is_numbers and is_nameless and X.shape[-1] == self.n_features_in_

    def _rows(self, X: Any, reset: bool) -> Any:
        if type(X) is dict:
            raise TypeError("Give the features as an array or a pandas Series, not as a dict.")
        if np.ndim(X := off_device(X)) == 1:  # a single example
            X = X.to_frame().T if isinstance(X, pd.Series) else np.reshape(X, (1, -1))
        if not reset and self._is_plain(X, 2) and len(X) and np.isfinite(X).all():
            return X
        return validate_data(self, X, reset=reset, accept_sparse="csr")

    def _warn_if_gates_are_idle(self) -> None:
        """The text is fixed, so that Python shows it once and not at every step of a stream."""
        why = "the stream has not outlasted warm_up. Give it more rows, or lower warm_up"
        period = PRINTED_PERIOD if self.gate_rule in ("printed", "printed_softmax") else 1
        is_idle = self.steps_ // period * period <= self._checked_settings()["warm_up"][0]
        if self.gate_rule == "working":
            why = "it first looks 2,048 steps after a warm_up of 8,192 or more. Give it more rows"
            is_idle = np.isnan(self._evidence).all()
        elif np.isposinf(self.state_[G]).any():
            is_idle, why = True, "it was set after learning began. Call fit to start afresh"
        if self.gate_rule and is_idle:
            warnings.warn(f"gate_rule has not moved any gate: {why}.", stacklevel=3)

    def _score(self, rows: Any) -> np.ndarray:
        return rows @ (self.weights_ * self.gates_) + self.intercept_

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The gated linear score: log-odds under log loss. Before any update, it is 0."""
        if not hasattr(self, "state_"):
            return np.zeros(OnlineLearner()._rows(X, reset=True).shape[0])
        if self.gate_rule not in (None, "working"):  # open gates are the working rule's usual state
            self._warn_if_gates_are_idle()
        return self._score(self._rows(X, reset=False))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The predicted class under log loss, or the score itself under squared error."""
        score = self.decision_function(X)
        return (score > 0).astype(int) if self.loss == "log" else score

    def report(self) -> pd.DataFrame:
        """What the working rule last saw of each feature, or what it saw as it shut one.

        ``v`` is the variance of the feature's weight over blocks of rows, and ``v_iid`` what chance
        would give. ``shut_at`` is a step. The ``verdict`` is ``"cannot tell"`` for a weight that is
        restless, but by no more than something other than its own drift could explain, and
        ``"untested"`` before the first look, or for a feature that has not varied.
        """
        check_is_fitted(self, "state_")
        v, v_iid, is_restless, shut_at = self._evidence
        cases = self.gates_ <= _SHUT, np.isnan(v), is_restless == 1
        verdict = np.select(cases, ["shut", "untested", "cannot tell"], "no drift found")
        table = {"v": v, "v_iid": v_iid, "verdict": verdict, "shut_at": pd.array(shut_at, "Int64")}
        return pd.DataFrame(table, getattr(self, "feature_names_in_", None)).rename_axis("feature")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.input_tags.sparse, tags.requires_fit = True, True, False
        return tags

    def _row(self, row: int) -> np.ndarray:
        return self.state_[row, : self.n_features_in_].copy()

    u_ = property(lambda self: self._row(algorithm2.U))
    v_ = property(lambda self: self._row(algorithm2.V))
    gates_ = property(lambda self: expit(self._row(G)))
    weights_ = property(lambda self: self._row(W) * self._row(FACTOR))

    @property
    def intercept_(self) -> float:
        return self.state_[W, self.n_features_in_] - self.weights_ * self.gates_ @ self._row(CENTRE)

    @property
    def history_(self) -> pd.DataFrame:
        """A row for each recorded step and feature, with its w, u, v and gate."""
        steps, features = [step for step, _ in self._records], range(self.n_features_in_)
        return pd.DataFrame(
            np.reshape([snapshot for _, snapshot in self._records], (-1, 4)),
            pd.MultiIndex.from_product([steps, features], names=["step", "feature"]),
            ["w", "u", "v", "gate"],
        ).reset_index()


_parameters = attrgetter(*(field.name for field in fields(OnlineLearner)))
