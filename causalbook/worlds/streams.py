"""A benchmark for gating: streams in which we know which features ought to be shut."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal, stats

from causalbook.worlds import real_tables, tables


class Stream(NamedTuple):
    """Rows in time order. The first ``spurious`` features drift, and no other.

    With a ``discount``, ``y`` is a reward, and the value is to be learnt by TD.
    """

    X: np.ndarray
    y: np.ndarray
    spurious: int
    loss: str = "squared"
    discount: float = 0.0


def _sticky(rng: np.random.Generator, shape: int | tuple[int, int], memory: float) -> np.ndarray:
    """Standard normal numbers that stay alike for about ``memory`` rows."""
    kept = 1 - 1 / memory
    return signal.lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=shape), axis=0)


# Each runs between about -1 and 1, as the time runs from 0 to 1.
_DRIFTS: dict[str, Callable[[np.random.Generator, np.ndarray], np.ndarray]] = {
    "switch": lambda rng, time: (-1.0) ** np.cumsum(rng.random(len(time)) < 1e-4),
    "step": lambda rng, time: np.sign(time - rng.uniform(0.3, 0.7)),
    "trend": lambda rng, time: 2 * time - 1,
    "cycle": lambda rng, time: np.sin(2 * np.pi * (5 * time + rng.random())),
    "walk": lambda rng, time: _sticky(rng, len(time), 10_000),
}


def _simulated(
    rng: np.random.Generator,
    rows: int,
    drifts: str = "",
    loss: str = "squared",
    width: int = 8,
    rarest: float = 0,
    correlation: float = 0,
    memory: float = 1,
    wander: float = 0,
    spread: float = 0,
    level: float = 0,
    noise: float = 1,
    curve: Callable = lambda x: 0,
) -> Stream:
    """y follows X · w + ``curve`` + a switching ``level``; a drifting weight moves by 0.4.

    Features are flags, the last on in a share ``rarest`` of rows, or numbers in wildly different
    units. Their means ``wander`` slowly, and so do the logs of their ``spread`` and the noise's.
    """
    time, shape = np.arange(rows) / rows, (rows, width + 1)
    own, slow_mean, slow_sd = (_sticky(rng, shape, each) for each in (memory, 10_000, 10_000))
    X = np.sqrt(1 - correlation) * own[:, 1:] + np.sqrt(correlation) * own[:, :1]
    X = X * np.exp(spread * slow_sd[:, 1:]) + wander * slow_mean[:, 1:]
    X = stats.norm.sf(X) < np.geomspace(0.5, rarest, width) if rarest else X
    score = X @ rng.choice([-1, -0.5, 0.25, 0.5, 1], width) + curve(X.T)
    score += level * _DRIFTS["switch"](rng, time)
    for place, kind in enumerate(drifts.split()):
        score += 0.4 * _DRIFTS[kind](rng, time) * X[:, place] if kind != "proxy" else 0
    errors = noise * np.exp(spread * slow_sd[:, 0]) * _sticky(rng, rows, memory)
    y = score + rng.logistic(size=rows) > 0 if loss == "log" else score + errors
    if drifts == "proxy":  # an effect of the target, and not a cause, whose reliability drifts
        X[:, 0] = y + y.std() * (1 + 0.4 * _DRIFTS["switch"](rng, time)) * rng.normal(size=rows)
    X = X if rarest else (X + rng.uniform(-5, 5, width)) * 10 ** rng.uniform(-3, 3, width)
    return Stream(X, y, len(drifts.split()), loss)


def _tile_coded(
    rng: np.random.Generator, rows: int, dimensions: int, tilings: int, drift: str = ""
) -> Stream:
    """A random walk in the unit cube, rewarded near one face and punished near the opposite.

    With a ``drift``, a first feature is a signal whose bearing on the reward changes.
    """
    walk = np.cumsum(rng.normal(0, 0.1, (rows + 1, dimensions)), axis=0)
    place, tiles = np.abs(walk % 2 - 1), 7  # it bounces off the faces
    cells = [(place * (tiles - 1) + shift / tilings).astype(int) for shift in range(tilings)]
    flags = np.eye(tiles**dimensions, dtype=bool)
    X = np.hstack([flags[cell @ tiles ** np.arange(dimensions)] for cell in cells])[:-1]
    reward = 0.1 * np.trunc(2.5 * (place[1:, 0] - 0.5)) + rng.normal(0, 0.1, rows)
    if drift:
        X = np.c_[rng.random(rows) < 0.5, X]
        reward += 0.05 * _DRIFTS[drift](rng, np.arange(rows) / rows) * X[:, 0]
    return Stream(X, reward, int(bool(drift)), discount=0.95)


def _real(rng: np.random.Generator, rows: int, name: str, planted: bool = False) -> Stream:
    """Real columns in time order: with a target that never changes, or with theirs and a cue."""
    question, kind = real_tables.QUESTIONS[name], "real" if planted else "unchanging"
    table, _ = real_tables.version(name, kind, int(rng.integers(2**31)), rows)
    table = tables.plant(table, question.target, reverses_at=1, seed=int(rng.integers(2**31)))
    X = pd.get_dummies(table[["planted"] * planted + question.columns.split()], dtype=float)
    y = table[question.target].to_numpy()
    return Stream(X.fillna(X.mean()).to_numpy(float), y, int(planted), "log")


_flags = partial(_simulated, rarest=0.01)
_classes = partial(_simulated, loss="log")
# These were fixed before the rule was designed, and the last six were run only after it was frozen.
STREAMS: dict[str, Callable[[np.random.Generator, int], Stream]] = {
    "steady_flags": _flags,
    "sticky_correlated": partial(_simulated, correlation=0.9, memory=10, spread=0.3, noise=3),
    "moving_base_rate": partial(_classes, correlation=0.5, level=1.5),
    "wandering_bend": partial(
        _simulated, wander=1, curve=lambda x: x[0] ** 2 / 3 + np.sin(2 * x[1])
    ),
    "td_line": partial(_tile_coded, dimensions=1, tilings=4),
    "flights_unchanging": partial(_real, name="flights"),
    "switch_and_rare_cause": partial(_flags, drifts="switch", noise=0.5),
    "cycle_correlated": partial(_simulated, drifts="cycle", correlation=0.8),
    "drifting_proxy": partial(_simulated, correlation=0.3, drifts="proxy"),
    "step_and_base_rate": partial(_classes, drifts="step", level=1),
    "two_drifts_in_50": partial(_simulated, correlation=0.3, drifts="trend walk", width=50),
    "td_line_with_signal": partial(_tile_coded, dimensions=1, tilings=4, drift="switch"),
    "td_square": partial(_tile_coded, dimensions=2, tilings=3),
    "wandering_product": partial(_classes, wander=0.7, curve=lambda x: x[0] * x[1] / 2 + abs(x[2])),
    "police_stops_unchanging": partial(_real, name="MplsStops"),
    "flights_with_cue": partial(_real, name="flights", planted=True),
    "overlapping_flags": partial(_flags, drifts="walk", loss="log", width=100, correlation=0.5),
    "two_drifts_sticky": partial(
        _simulated, drifts="step switch", correlation=0.6, memory=5, spread=0.3
    ),
}
KEPT_APART = list(STREAMS)[-6:]
