"""The online linear learner and its gates: section 3 of Javed et al. (2020)."""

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

from causalbook._stored import online_learner as stored
from causalbook._support.checks import check_choice, check_count, check_number
from causalbook._support.pickling import packed, unpacked
from causalbook._support.validation import off_device, validate_data, whole_or_nothing
from causalbook.selection import algorithm2, evidence, frozen_copy, loop, simple_rule, working_rule
from causalbook.selection.algorithm2 import G, U, V, W
from causalbook.selection.allowances import Circumstances
from causalbook.selection.prices import TRIAL_STEPS, Trial, price
from causalbook.selection.printed_rules import NO_RULE, PAPERS_RULES, PRINTED_PERIOD
from causalbook.selection.sorted_targets import looks_sorted
from causalbook.selection.standardising import CENTRE, FACTOR, NONZERO, starting_scales
from causalbook.selection.watch import WARM_UP, Watch

_OUR_RULES = ("simple", "working")
GATE_RULES = (None, *_OUR_RULES, *PAPERS_RULES)
MAX_FEATURES = 100_000  # our rules keep 5 kB for each
_USUAL_RATE = 1e-3  # Adam's own default
_PAPERS_ALPHA = 0.999
_RELEASED_ALPHA = 0.99997
_PAPERS_WARM_UP = 500_000  # half of the million steps of Table 1
_CELLS_AT_ONCE = 2**17  # made into dense floats, which then stay in the processor's cache
_SHUT = 0.1  # a gate under this counts as shut; the paper's rules never close one altogether
_PLAIN_TYPES = "?BilLfd"  # NumPy's letters for the types of row that the compiled loop takes
_NUMBERS = int, float, np.number, np.bool_
_PARTS = {"watch": Watch, "trial": Trial}


@dataclass(eq=False, repr=False)
class OnlineLearner(BaseEstimator):
    """A linear model that learns by Adam, one example at a time, and can shut drifting features.

    It takes up to 100,000 features, dense or sparse, and a step costs time for each of them. One
    that is not 0 or 1 is standardised as it comes, so its units do not matter, and a value that is
    over ten usual sizes from its mean is not learnt from. Memory is bounded. A learner that is
    being fed by ``partial_fit`` holds its first and last target, and sums over its last seven rows
    or fewer. A call that fails or is interrupted changes nothing, but that a single row may have
    been learnt whole: ``steps_`` tells.

    Parameters
    ----------
    gate_rule
        ``None`` for no gates. Our two rules learn exactly as that does until they shut a feature,
        which is for good. ``"simple"`` shuts any whose weight moves by more than chance allows.
        ``"working"``, the one for your own stream, spares a weight that something else could have
        moved. The paper's rules scale feature i by σ(gᵢ), and lower g by (v − mean v) / ‖v‖² or
        softmax(v) every 50,000 steps (``"printed"``, ``"printed_softmax"``), or by
        ``gate_rate`` · v each step (``"printed_algorithm2"``). ``"released"`` is the authors'
        code: each step g falls by (v − (1 + ``gate_rate``) · mean v) / ‖v‖, weights start at 1,
        and the bias is penalised.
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
        The size of the gates' steps. Our rules have none.
    warm_up
        The steps before a rule begins: at least 8,192 for ours, and by default 500,000 for the
        paper's.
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

    _checked = cast(Any, None)  # the parameters from which the loop's settings were last made

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start afresh and make one pass over the rows, in order."""
        with whole_or_nothing(self):
            self.__dict__.pop("state_", None)
            self._learn(X, y)
            # These sums might spell out a row.
            self._sums[frozen_copy.SUM_X : frozen_copy.PULL] = 0
            self.state_[:, loop.TARGETS] = 0
        self._warn_if_gates_are_idle()
        return self

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Go on with one example or many. How the stream is cut does not change the result."""
        is_routine = _parameters(self) == self._checked and self._is_plain(X, 1)
        if is_routine and isinstance(y, _NUMBERS):
            memory = self.state_, self._scales, self._sums
            if loop.learn_one(*memory, X, float(y), self._pause, self._watch.copied_at, *self._how):
                return self
        with whole_or_nothing(self):
            self._learn(X, y)
        return self

    def _learn(self, X: Any, y: Any) -> None:
        settings = self._checked_settings()
        is_first = not hasattr(self, "state_")
        rows = self._rows(X, reset=is_first)
        targets = self._targets(y, rows.shape[0])
        if is_first:
            self._start()
        self._checked = _parameters(self)
        is_relative = self.loss == "squared" and self.learning_rate is None
        self._how = settings, is_relative and self.gate_rule not in PAPERS_RULES
        # The loop writes to copies, so that the arrays from before this call stay whole.
        self.state_: np.ndarray = algorithm2.aligned_copy(self.state_)
        self._scales: np.ndarray = np.copy(self._scales)
        self._sums: np.ndarray = np.copy(self._sums)

        start = 0
        most = max(1, _CELLS_AT_ONCE // rows.shape[1])
        self._plan()
        while start < len(targets):
            stop = start + min(most, self._pause - self.steps_)
            dense = rows[start:stop].toarray() if sparse.issparse(rows) else rows[start:stop]
            examples = np.require(dense, float, ["C", "W"]), targets[start:stop]
            memory = self.state_, self._scales, self._sums
            loop.learn_rows(*memory, *examples, self._watch.copied_at, *self._how)
            start = stop
            if self.steps_ == self._pause:
                self._look_and_record()
                self._plan()
        if looks_sorted(self.state_[0, loop.TARGETS]):
            warnings.warn(
                "y hardly changes from one row to the next, as if the rows were sorted by it. The "
                "learner will favour the latest values of y. Give the rows in time order if they "
                "have one, and shuffle them if not.",
                stacklevel=3,
            )

    def _checked_settings(self) -> np.ndarray:
        """Algorithm 2's settings, with each default filled in."""
        rule = check_choice("gate_rule", self.gate_rule, GATE_RULES)
        defaults = {
            "learning_rate": _USUAL_RATE,
            "alpha": _RELEASED_ALPHA if rule == "released" else _PAPERS_ALPHA,
            "warm_up": _PAPERS_WARM_UP if rule in PAPERS_RULES else 0,
        }
        given = vars(self) | {k: v for k, v in defaults.items() if getattr(self, k) is None}
        settings = np.zeros(1, algorithm2.SETTINGS)
        settings["rule"] = PAPERS_RULES.get(rule, NO_RULE)
        settings["is_logistic"] = check_choice("loss", self.loss, ("log", "squared")) == "log"
        settings["warm_up"] = check_count("warm_up", given["warm_up"], 0)
        for name in ("alpha", "beta"):
            settings[name] = check_number(name, given[name], 0, 1, strict=True)
        for name in ("learning_rate", "l1", "l2", "irm_penalty", "gate_rate"):
            settings[name] = check_number(name, given[name])
        if self.record_every is not None:
            check_count("record_every", self.record_every)
        return settings

    def _start(self) -> None:
        n = check_count("the number of features", self.n_features_in_, 1, MAX_FEATURES)
        weight = 1 if self.gate_rule == "released" else 0
        g = 0 if self.gate_rule in PAPERS_RULES else np.inf  # half open, or wide open
        self.state_ = loop.starting_learners(n, weight, g)
        self._scales = starting_scales(n)
        self._records: tuple[tuple[int, np.ndarray], ...] = ()
        self._trials: tuple[Trial, ...] = ()  # one for each twin, oldest first
        self._evidence: evidence.Evidence = {}
        self._stop_watching()

    def _stop_watching(self) -> None:
        self._watch = Watch()
        self._sums = np.zeros((0, 0))

    def _plan(self) -> None:
        """Renew the frozen copy if it is due, and find the next step at which Python has work."""
        step = self.steps_
        warm_up = self.warm_up or 0
        if self.gate_rule not in _OUR_RULES:
            self._stop_watching()
        elif self._watch.is_copy_due(step, warm_up):
            self._freeze_a_copy(self._watch.renewed(step))
        # Every WARM_UP steps, even a stream of single rows is checked for being sorted.
        periods = WARM_UP, self.record_every or WARM_UP
        pauses = [step + period - step % period for period in periods]
        pauses += [warm_up, self._watch.block_end()]
        pauses += [trial.step + TRIAL_STEPS for trial in self._trials]
        self._pause = min(pause for pause in pauses if pause > step)

    def _freeze_a_copy(self, watch: Watch) -> None:
        origin = self._scales[CENTRE]
        weights = self._row(loop.AVERAGE) * self._scales[FACTOR] * self.gates_
        self._sums = frozen_copy.starting_sums(weights, origin, float(self._score(origin)))
        self._watch = watch

    def _look_and_record(self) -> None:
        if self._trials and self.steps_ == self._trials[0].step + TRIAL_STEPS:
            self._evidence = self._priced_evidence()
            self._trials = self._trials[1:]
            self.state_ = algorithm2.aligned_copy(np.delete(self.state_, 1, axis=0))
        if self.steps_ == self._watch.block_end():
            self._watch = self._watch.plus(self._sums[frozen_copy.PULL :].copy())
            self._sums[frozen_copy.PULL :] = 0
            if self._watch.is_look_due():
                self._look()
        if self.record_every and self.steps_ % self.record_every == 0:
            snapshot = np.column_stack([self.weights_, self.u_, self.v_, self.gates_])
            self._records = (*self._records, (self.steps_, snapshot))

    @np.errstate(all="ignore")  # a feature may not have varied
    def _look(self) -> None:
        """Let the rule judge the blocks so far. A shut feature keeps the evidence against it."""
        blocks = self._watch.stacked()
        is_open = self.gates_ > _SHUT
        if self.gate_rule == "simple":
            found, is_blamed = simple_rule.judge(blocks.columns(np.s_[:-1]))
        else:
            found, is_blamed = working_rule.judge(blocks, self._circumstances(~is_open))
        self._evidence = evidence.updated(self._evidence, found, is_open)
        is_to_shut = is_blamed & is_open
        if is_to_shut.any():
            groups = self._watch.block_rows // frozen_copy.GROUP
            self._shut(is_to_shut, blocks.mean[:, :-1].mean(0) / groups)

    def _circumstances(self, is_shut: np.ndarray) -> Circumstances:
        settings, is_relative = self._how
        unit = np.sqrt(self.state_[0, loop.TOTALS, loop.USUAL_SQUARE]) if is_relative else 1
        step_size = settings["learning_rate"] * unit * self._scales[FACTOR]
        is_number = self._scales[NONZERO] > 0
        return Circumstances(self._watch.block_rows, step_size, is_number, is_shut)

    def _shut(self, which: np.ndarray, means: np.ndarray) -> None:
        """Make a twin, and shut the gates. The bias takes over what they added on average."""
        features = np.flatnonzero(which)
        self.state_ = algorithm2.aligned_copy(np.concatenate([self.state_, self.state_[:1]]))
        self._trials = (*self._trials, Trial(self.steps_, features))
        added = (self.weights_ * self.gates_)[features] @ means[features]
        self.state_[0, W, self.n_features_in_] += added
        self.state_[0, G, features] = -np.inf
        self._evidence = evidence.updated(self._evidence, {"shut_at": self.steps_}, which)

    def _priced_evidence(self) -> evidence.Evidence:
        """The evidence, with the prices that the living twins have shown so far."""
        prices = evidence.column(self._evidence, "price", self.n_features_in_)
        for trial, twin in zip(self._trials, self.state_[1:], strict=True):
            rows = self.steps_ - trial.step
            prices[trial.features] = price(self.state_[0], twin, rows, self.loss == "log")
        return self._evidence | {"price": prices}

    def _is_plain(self, X: Any, ndim: int) -> bool:
        """Is X an array that scikit-learn's checks, which are slow, have nothing to say about?"""
        is_numbers = type(X) is np.ndarray and X.ndim == ndim and X.dtype.char in _PLAIN_TYPES
        is_nameless = "feature_names_in_" not in self.__dict__
        return is_numbers and is_nameless and X.shape[-1] == self.n_features_in_

    def _rows(self, X: Any, reset: bool) -> Any:
        if type(X) is dict:
            raise TypeError("Give the features as an array or a pandas Series, not as a dict.")
        X = off_device(X)
        if np.ndim(X) == 1:  # a single example
            X = X.to_frame().T if isinstance(X, pd.Series) else np.reshape(X, (1, -1))
        if not reset and self._is_plain(X, 2) and len(X) and np.isfinite(X).all():
            return X
        return validate_data(self, X, reset=reset, accept_sparse="csr")

    def _targets(self, y: Any, rows: int) -> np.ndarray:
        y = off_device(y)
        is_single = np.asarray(y).ndim == 0 and y is not None
        targets = column_or_1d(np.reshape(y, 1) if is_single else y, warn=True).astype(float)
        if targets.shape != (rows,) or not np.isfinite(targets).all():
            raise ValueError(f"y must hold a finite number for each of X's {rows} rows.")
        if self.loss == "log" and not ((targets == 0) | (targets == 1)).all():
            raise ValueError('Log loss needs targets of 0 and 1; pass loss="squared" for others.')
        return targets

    def _why_gates_are_idle(self) -> str | None:
        if self.gate_rule in _OUR_RULES:
            why = "it first looks 2,048 steps after a warm_up of 8,192 or more. Give it more rows"
            return why if np.isnan(self._evidence.get("v", np.nan)).all() else None
        if np.isposinf(self.state_[0, G]).any():
            return "it was set after learning began. Call fit to start afresh"
        period = PRINTED_PERIOD if self.gate_rule in ("printed", "printed_softmax") else 1
        last_turn = self.steps_ - self.steps_ % period
        if last_turn <= self._checked_settings()["warm_up"][0]:
            return "the stream has not outlasted warm_up. Give it more rows, or lower warm_up"
        return None

    def _warn_if_gates_are_idle(self) -> None:
        """The text is fixed, so that Python shows it once and not at every step of a stream."""
        why = self.gate_rule and self._why_gates_are_idle()
        if why:
            warnings.warn(f"gate_rule has not moved any gate: {why}.", stacklevel=3)

    def _score(self, rows: Any) -> np.ndarray:
        return rows @ (self.weights_ * self.gates_) + self.intercept_

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The gated linear score: log-odds under log loss. Before any update, it is 0."""
        if not hasattr(self, "state_"):
            return np.zeros(OnlineLearner()._rows(X, reset=True).shape[0])
        if self.gate_rule in PAPERS_RULES:  # under our rules, open gates are the usual state
            self._warn_if_gates_are_idle()
        return self._score(self._rows(X, reset=False))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The predicted class under log loss, or the score itself under squared error."""
        score = self.decision_function(X)
        return (score > 0).astype(int) if self.loss == "log" else score

    def report(self) -> pd.DataFrame:
        """What our rule last saw of each feature, or what it saw as it shut one.

        ``v`` is the variance of the feature's weight over blocks of rows, and ``v_iid`` what chance
        would give. The simple rule shuts a feature, at the step ``shut_at``, if their ``ratio`` is
        above the ``threshold``. The working rule first takes out any change that all the weights
        share, which leaves ``own_ratio``. It shuts the feature if that is above the threshold plus
        the largest of five allowances, which have a column each. The ``verdict`` is
        ``"cannot tell"`` for a restless weight that it spares, and ``"untested"`` before the first
        look, or for a feature that has not varied.

        ``price`` is what shutting has cost on this stream: the percentage points of accuracy, or
        the mean squared error, lost to a twin that shut no gate from that step on. It covers up to
        100,000 steps. Features that were shut together have one price, which is for them all.
        """
        check_is_fitted(self, "state_")
        further = working_rule.COLUMNS if self.gate_rule == "working" else ()
        table = evidence.report(self._priced_evidence(), self.gates_ <= _SHUT, further)
        names = getattr(self, "feature_names_in_", table.index)
        return table.set_axis(names).rename_axis("feature")

    def _row(self, row: int) -> np.ndarray:
        return self.state_[0, row, : self.n_features_in_].copy()

    @property
    def u_(self) -> np.ndarray:
        """The running mean of each weight: Equation 2."""
        return self._row(U)

    @property
    def v_(self) -> np.ndarray:
        """The running variance of each weight: Equation 3."""
        return self._row(V)

    @property
    def gates_(self) -> np.ndarray:
        """Each feature's gate, from 0 (shut) to 1."""
        return expit(self._row(G))

    @property
    def weights_(self) -> np.ndarray:
        """Each feature's weight, in the feature's own units."""
        return self._row(W) * self._scales[FACTOR]

    @property
    def intercept_(self) -> float:
        """The score of a row of zeros."""
        bias = self.state_[0, W, self.n_features_in_]
        return bias - self.weights_ * self.gates_ @ self._scales[CENTRE]

    @property
    def steps_(self) -> int:
        """How many rows have been learnt."""
        return int(self.state_[0, loop.TOTALS, loop.STEPS])

    @property
    def squared_errors_(self) -> float:
        """The sum of (prediction − target)², each taken just before the row was learnt."""
        return float(self.state_[0, loop.TOTALS, loop.SQUARED_ERRORS])

    @property
    def history_(self) -> pd.DataFrame:
        """A row for each recorded step and feature, with its w, u, v and gate."""
        steps = [step for step, _ in self._records]
        columns = ["w", "u", "v", "gate"]
        values = np.reshape([snapshot for _, snapshot in self._records], (-1, len(columns)))
        levels = [steps, range(self.n_features_in_)]
        index = pd.MultiIndex.from_product(levels, names=["step", "feature"])
        return pd.DataFrame(values, index, columns).reset_index()

    def __getstate__(self) -> dict[str, Any]:
        return packed(super().__getstate__(), _PARTS)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(unpacked(state, _PARTS))
        stored.upgrade(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        tags.requires_fit = False
        return tags


_parameters = attrgetter(*(field.name for field in fields(OnlineLearner)))
