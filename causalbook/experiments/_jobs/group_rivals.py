"""Other ways to raise the worst group's accuracy. Each is a logistic head with its own loss."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logsumexp, softmax

from causalbook.worlds import real_tasks
from causalbook.worlds.real_tasks import GroupedExamples

# From each row's loss to the objective, and its derivative by each of those losses.
_Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
# The grids are round numbers, set by hand. Each setting is tried with each ridge penalty.
RIDGES = (1.0, 1e-1, 1e-2, 1e-3, 1e-4)
GRIDS = {
    "jtt": (3, 6, 15, 50),  # the weight of a row that the first model got wrong
    "afr": (2, 4, 8, 16),  # γ
    "vrex": (1, 10, 100, 1000),  # β
    "group_dro": (1, 10, 100),  # how sharply the worst block is picked out
}
_FIRST_RIDGES = (1e-1, 1e-3)  # of the first model, whose mistakes JTT and AFR learn from
BLOCK = 100  # consecutive rows that stand in for a group; fewer than the cue's shortest run
_MOST_VALIDATION = 800  # rows; set by hand
_ROWS_FOR_EACH_VALIDATION_ROW = 3  # at least, so that two thirds are left for the test
_ROW_LENGTH = 4  # the root mean square that rows are scaled to, so one grid suits every set
_MOST_CURVATURE = 1 / 4  # of the logistic loss: p (1 − p) at p = 1/2
_EVEN_ODDS = 0.5  # a model that gives a row's label less than this predicts the other
_TOLERANCE = 1e-6  # of L-BFGS; about ten times the rounding of float32
# A row's group is 2 · label + attribute.
_AGREEING_GROUPS = [0, 3]
_DISAGREEING_GROUPS = [1, 2]


def _logistic(rows: GroupedExamples, ridge: float, objective: _Objective) -> np.ndarray:
    """The w that minimises objective(each row's log loss) + ridge ‖w[1:]‖² / 2, by L-BFGS.

    ``rows.X`` is (n, p), and its first column is 1, so w[0] is the intercept.
    """
    signs = (2 * rows.y[:, None] - 1).astype(np.float32)
    signed = rows.X * signs
    # Diagonal preconditioning: the search is over w / unit, in which all curvatures are alike.
    curvature = np.mean(rows.X**2, axis=0) * _MOST_CURVATURE + ridge
    unit = 1 / np.sqrt(curvature)

    def loss_and_gradient(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        w = unit * scaled
        margins = (signed @ w.astype(np.float32)).astype(float)
        loss, row_weights = objective(-log_expit(margins))
        by_margin = -(row_weights * expit(-margins)).astype(np.float32)
        gradient = by_margin @ signed
        penalty = (ridge / 2 * w[1:]) @ w[1:]
        penalty_gradient = ridge * np.r_[0, w[1:]]
        return loss + penalty, unit * (gradient + penalty_gradient)

    start = np.zeros(len(unit))
    result = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", tol=_TOLERANCE)
    return unit * result.x


def _weighted(weights: np.ndarray) -> _Objective:
    """The weighted mean of the rows' losses."""
    shares = weights / weights.sum()
    return lambda losses: (shares @ losses, shares)


def _vrex(L: np.ndarray, beta: float) -> tuple[float, np.ndarray]:
    """V-REx (Krueger et al., 2021): mean(L) + β var(L), and its gradient by the blocks' losses."""
    value = L.mean() + beta * L.var()
    gradient = (1 + 2 * beta * (L - L.mean())) / len(L)
    return value, gradient


def _group_dro(L: np.ndarray, sharpness: float) -> tuple[float, np.ndarray]:
    """GroupDRO's max(L) (Sagawa et al., 2020), smoothed to log Σ exp(s L) / s, and its gradient."""
    value = logsumexp(sharpness * L) / sharpness
    gradient = softmax(sharpness * L)
    return value, gradient


def _over_blocks(method: str, setting: float, block: np.ndarray) -> _Objective:
    """V-REx or GroupDRO on the blocks' mean losses, where ``block`` numbers each row's block."""
    sizes = np.bincount(block)
    of_blocks = _vrex if method == "vrex" else _group_dro

    def objective(losses: np.ndarray) -> tuple[float, np.ndarray]:
        block_losses = np.bincount(block, losses) / sizes
        value, gradient = of_blocks(block_losses, setting)
        return value, (gradient / sizes)[block]

    return objective


def _candidates(train: GroupedExamples) -> Iterator[tuple[str, np.ndarray]]:
    """Each method's name and fitted weights, at each point of its grid.

    The ceiling is told the true groups, and weights them equally. JTT (Liu et al., 2021) weights
    up the rows that a first model gets wrong. AFR (Qiu et al., 2023) weights a row by exp(−γ p),
    where p is the chance that the first model gives to its label.
    """
    n = len(train.y)
    group_sizes = np.bincount(train.group)
    objectives = [("ceiling", _weighted(1 / group_sizes[train.group]))]
    for ridge in _FIRST_RIDGES:
        first = _logistic(train, ridge, _weighted(np.ones(n)))
        chance_of_label = expit((2 * train.y - 1) * (train.X @ first))
        is_wrong = chance_of_label < _EVEN_ODDS
        for weight in GRIDS["jtt"]:
            objectives.append(("jtt", _weighted(np.where(is_wrong, weight, 1.0))))
        for gamma in GRIDS["afr"]:
            objectives.append(("afr", _weighted(np.exp(-gamma * chance_of_label))))
    n_blocks = n // BLOCK
    block = np.arange(n) * n_blocks // n
    for method in ("vrex", "group_dro"):
        for setting in GRIDS[method]:
            objectives.append((method, _over_blocks(method, setting, block)))
    for method, objective in objectives:
        for ridge in RIDGES:
            yield method, _logistic(train, ridge, objective)


def _scaled(rows: GroupedExamples, train: GroupedExamples) -> GroupedExamples:
    """The rows, centred and scaled as ``train`` is, after a first column of ones."""
    centre = train.X.mean(0)
    spread = np.sqrt(train.X.var(0).sum()) / _ROW_LENGTH
    standard = (rows.X - centre) / spread
    return rows._replace(X=np.insert(standard, 0, 1, axis=1))


def _validation_and_test(
    rows: GroupedExamples, seed: int
) -> tuple[GroupedExamples, GroupedExamples]:
    """A random split of the rows that training did not use."""
    order = np.random.default_rng(seed).permutation(len(rows.y))
    size = min(_MOST_VALIDATION, len(order) // _ROWS_FOR_EACH_VALIDATION_ROW)
    validation = GroupedExamples(*(column[order[:size]] for column in rows))
    test = GroupedExamples(*(column[order[size:]] for column in rows))
    return validation, test


def _worst_run(by_group: pd.Series) -> float:
    """The accuracy in the worse kind of run, given that in each of the four groups.

    In a run where the cue agrees with a share a of the labels, it is
    a · (accuracy where they agree) + (1 − a) · (accuracy where they do not).
    """
    agreeing = by_group[_AGREEING_GROUPS].mean()
    disagreeing = by_group[_DISAGREEING_GROUPS].mean()
    return min(a * agreeing + (1 - a) * disagreeing for a in real_tasks.AGREEMENT)


def on_cued_task(seed: int, data: str, task: str, rows: int) -> pd.DataFrame:
    """Each rival's test scores at its best setting: ``method``, ``accuracy`` and ``worst_group``.

    Best is by the worst true group of up to 800 further rows, which is their papers' rule. A name
    that ends in ``_no_groups`` chooses as one could with no groups and fresh rows in time order:
    by the accuracy in the worse of the two kinds of run.
    """
    train, rest = real_tasks.cued(data, task, rows, seed)
    validation, test = _validation_and_test(_scaled(rest, train), seed)
    tried = []
    for method, w in _candidates(_scaled(train, train)):
        is_right = pd.Series((validation.X @ w > 0) == validation.y)
        by_group = is_right.groupby(validation.group).mean()
        scores = real_tasks.scores(test.X @ w > 0, test)
        tried.append({"method": method, "merit": by_group.min(), **scores})
        if method != "ceiling":
            tried.append({"method": f"{method}_no_groups", "merit": _worst_run(by_group), **scores})
    table = pd.DataFrame(tried)
    best = table.groupby("method", sort=False).merit.idxmax()
    return table.loc[best].drop(columns="merit")
