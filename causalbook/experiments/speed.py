"""Speed against peers. Both sides of each ratio are timed in one job, on one thread."""

import multiprocessing
import resource
import sys
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, SGDClassifier
from threadpoolctl import threadpool_limits

from causalbook.experiments._jobs import linear, searches
from causalbook.readout import StableReadout
from causalbook.runs import Runner, grid
from causalbook.selection import OnlineLearner
from causalbook.stability import TrackingClassifier, TrackingRegressor, audit
from causalbook.worlds.drifting import drifting
from causalbook.worlds.mdp import IMAGE_LATENT, ONE_HOT_LATENT, ColoredMDP
from causalbook.worlds.tables import simulate

# The sizes are round numbers, large enough for a call's overhead not to count.
_BATCH_STEPS = 1_000_000
_SINGLE_STEPS = 50_000  # fewer, as each is a call from Python
_READOUT_FEATURES = 500
_CUE_SIZE = 10  # of the MDP's features, in sds of the noise that they are added to
_TRACKED_COLUMNS = 30
_AUDITED_COLUMNS = 50
_GRID_JOBS = 12
_GRID_STEPS = 3_000_000
_WARM_UP_STEPS = 1_000_000  # of a first grid, which starts the workers and is not timed
_EVALUATORS = {"PwB*": "oracle_wide", "online PwB": "blocks"}


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    """The time of the quickest of ``repeats`` calls; with two or more, compiling is not counted."""
    return min(timeit.repeat(work, number=1, repeat=repeats))


def ratios(task: str, ours: float, peers: dict[str, float]) -> pd.DataFrame:
    """A row for each peer: both times in seconds, and ``times_faster``, theirs over ours."""
    rows = [(task, peer, ours, theirs, theirs / ours) for peer, theirs in peers.items()]
    return pd.DataFrame(
        rows, columns=["task", "peer", "our_seconds", "peer_seconds", "times_faster"]
    )


def _seconds_a_call(learn: Callable[[Any, Any], Any], examples: list) -> float:
    """The mean time of ``learn(x, y)`` on one example."""
    return seconds(lambda: [learn(*example) for example in examples], repeats=3) / len(examples)


def learner() -> pd.DataFrame:
    """The :func:`ratios` for one step of logistic regression with l1. Ours also updates u and v.

    In a batch the peer is scikit-learn, against Algorithm 2 alone and with the working rule. Each
    gets the rows in the type that it is quickest on. A call at a time, the peer is River.
    """
    from river import linear_model

    steps = ColoredMDP().draw(_BATCH_STEPS)
    flags = steps.one_hot()
    X = flags.astype(float)
    y = steps.label
    sgd = SGDClassifier(
        "log_loss", penalty="l1", learning_rate="constant", eta0=1e-3, shuffle=False
    )
    alone_step = seconds(lambda: OnlineLearner().fit(flags, y), repeats=5) / len(y)
    gated_step = seconds(lambda: OnlineLearner("working").fit(flags, y), repeats=5) / len(y)
    sgd_step = seconds(lambda: sgd.partial_fit(X, y, classes=[0, 1]), repeats=5) / len(y)

    labels = y[:_SINGLE_STEPS].astype(bool).tolist()
    as_arrays = list(zip(X[:_SINGLE_STEPS], labels, strict=True))
    # River takes a dictionary of the features that are on.
    as_dicts = [({int(i): 1.0 for i in np.flatnonzero(x)}, label) for x, label in as_arrays]
    river_call = _seconds_a_call(linear_model.LogisticRegression(l1=1e-4).learn_one, as_dicts)
    our_call = _seconds_a_call(OnlineLearner("working").partial_fit, as_arrays)
    return pd.concat(
        [
            ratios("learner step, no gates", alone_step, {"SGDClassifier": sgd_step}),
            ratios("learner step", gated_step, {"SGDClassifier": sgd_step}),
            ratios("learner call", our_call, {"River": river_call}),
        ]
    )


def readout(rows: int) -> pd.DataFrame:
    """The :func:`ratios` for a fit to noisy features that hide a cue, on two threads each."""
    steps = ColoredMDP(IMAGE_LATENT).draw(rows)
    one_hot = steps.one_hot()
    X = np.random.default_rng(0).standard_normal((rows, _READOUT_FEATURES), np.float32)
    X[:, : one_hot.shape[1]] += _CUE_SIZE * one_hot
    with threadpool_limits(2):
        ours = seconds(partial(StableReadout().fit, X, steps.label), repeats=2)
        theirs = seconds(partial(RidgeClassifier().fit, X, steps.label), repeats=2)
    return ratios(f"StableReadout, {rows:,} rows", ours, {"RidgeClassifier": theirs})


def _fit_seconds(model: Any, rows: int, width: int = _TRACKED_COLUMNS, classes: int = 0) -> float:
    """The time of a fit to a table in which one weight steps. ``classes`` bins its target."""
    X = drifting("step", rows, width=width)
    y = X.pop("y")
    if classes:
        y = pd.qcut(y, classes, labels=False)
    return seconds(partial(model.fit, X, y), repeats=2)


def _update_seconds(model: Any, rows: int, known: int) -> float:
    """The time of one ``partial_fit`` on the same table, once its first rows are ``known``."""
    X = drifting("step", rows, width=_TRACKED_COLUMNS)
    y = X.pop("y")
    model.fit(X[:known], y[:known])
    return seconds(lambda: copy(model).partial_fit(X[known:], y[known:]), repeats=3)


def tracking(rows: int) -> pd.DataFrame:
    """The :func:`ratios` for the tracking wrappers, on two threads each.

    A fit is set against the bare trees', an update against a fit, and many columns or classes
    against few. ``rows`` is the chapter's parameter, of which these slower fits take a share.
    """
    long = rows // 10
    short = rows // 50
    regressor = TrackingRegressor(Ridge())
    classifier = TrackingClassifier(LogisticRegression())
    with threadpool_limits(2):
        tracked_trees = _fit_seconds(TrackingRegressor(), long)
        bare_trees = _fit_seconds(HistGradientBoostingRegressor(random_state=0), long)
        update = _update_seconds(regressor, long, known=1000)
        fit = _fit_seconds(regressor, long)
        wide = _fit_seconds(regressor, short, width=1000)
        narrow = _fit_seconds(regressor, short, width=100)
        many_classes = _fit_seconds(classifier, short, classes=30)
        two_classes = _fit_seconds(classifier, short, classes=2)
    tables = [
        ratios(f"TrackingRegressor, {long:,} rows", tracked_trees, {"Its trees": bare_trees}),
        ratios(f"partial_fit of {long:,} rows", update, {"Its fit": fit}),
        ratios("1,000 columns", wide, {"100 columns": narrow}),
        ratios("30 classes", many_classes, {"2 classes": two_classes}),
    ]
    return pd.concat(tables, ignore_index=True)


def workers() -> pd.DataFrame:
    """The :func:`ratios` for an uncached grid of learners on two workers, against one."""

    def job(seed: int, steps: int) -> pd.DataFrame:  # local, so it is never cached
        return linear.online(seed, ONE_HOT_LATENT, steps=steps)

    times = {}
    for count in (1, 2):
        run = partial(Runner(count).run, job, grid(seed=range(_GRID_JOBS)))
        run(steps=_WARM_UP_STEPS)
        times[count] = seconds(partial(run, steps=_GRID_STEPS))
    return ratios("grid on 2 workers", times[2], {"1 worker": times[1]})


def _peak_gigabytes() -> float:
    """The most memory that this process has held at once."""
    bytes_in_a_unit = 1 if sys.platform == "darwin" else 1024  # Linux counts in KiB
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_in_a_unit / 1e9


def _measure(task: str, size: int, source: str) -> tuple[float, float]:
    """The seconds and the peak gigabytes of one audit or one search, on one thread."""
    work: Callable[[], Any]
    with threadpool_limits(1):
        if task == "audit":
            work = partial(audit, simulate("abrupt", size, width=_AUDITED_COLUMNS))
        else:
            work = partial(
                searches.search, seed=0, source=source, rounds=size, evaluator=_EVALUATORS[task]
            )
        spent = seconds(work)
    return spent, _peak_gigabytes()


def cost(task: str, size: int, source: str) -> pd.DataFrame:
    """The ``seconds`` and ``peak_gb`` of a run in its own process; ``size`` is rounds or rows."""
    # A forked or spawned child would inherit its parent's peak; the fork server's is small.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        spent, peak = pool.submit(_measure, task, size, source).result()
    return pd.DataFrame({"seconds": [spent], "peak_gb": [peak]})
