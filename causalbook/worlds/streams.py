"""A benchmark for gating: streams in which we know which features ought to be shut.

The simulators are our own, and the coefficients in their formulas are arbitrary.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from causalbook.worlds import real_tables, tables
from causalbook.worlds._draws import autoregressive, moment_of_change
from causalbook.worlds.mdp import SWITCH

_SLOW_MEMORY = 10_000  # rows: as long as the latent of Javed et al. stays put, on average
_FAIR_COIN = 0.5
_SEED_LIMIT = 2**31  # of the seeds that are drawn for a table

# Arbitrary sizes.
_WEIGHTS = [-1, -0.5, 0.25, 0.5, 1]  # each feature draws one
_DRIFT_SIZE = 0.4  # how far a drifting weight moves each way
_TILES = 7  # along each side of a tiling
_DISCOUNT = 0.95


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
    """Standard normal AR(1) columns, which stay alike for about ``memory`` rows."""
    return autoregressive(rng.normal(size=shape), correlation=1 - 1 / memory)


# The shapes of drift. Each runs between about −1 and 1, as the time runs from 0 to 1.


def _switch(rng: np.random.Generator, time: np.ndarray) -> np.ndarray:
    """1 or −1, switching at random as often as the latent of Javed et al. (section 3.1.1)."""
    switches_so_far = np.cumsum(rng.random(len(time)) < SWITCH)
    return (-1.0) ** switches_so_far


def _step(rng: np.random.Generator, time: np.ndarray) -> np.ndarray:
    """−1 until a random moment, and 1 after it."""
    return np.sign(time - moment_of_change(rng))


def _trend(rng: np.random.Generator, time: np.ndarray) -> np.ndarray:
    """A straight line from −1 to 1."""
    return 2 * time - 1


def _cycle(rng: np.random.Generator, time: np.ndarray) -> np.ndarray:
    """A sine wave with five cycles and a random phase."""
    return np.sin(2 * np.pi * (5 * time + rng.random()))


def _walk(rng: np.random.Generator, time: np.ndarray) -> np.ndarray:
    """A slow random walk that is drawn back to 0."""
    return _sticky(rng, len(time), _SLOW_MEMORY)


_DRIFTS = {"switch": _switch, "step": _step, "trend": _trend, "cycle": _cycle, "walk": _walk}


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
    """A linear or logistic regression on ``width`` features, of which the first few drift.

        score = X w + curve(X) + level switch(t) + 0.4 Σ drift_j(t) x_j

    Parameters
    ----------
    drifts
        A name in ``_DRIFTS`` for each drifting feature, separated by spaces; or ``"proxy"``.
    loss
        With ``"squared"``, y is the score plus normal errors of sd ``noise``. With ``"log"``, the
        score is the log-odds that y is 1.
    rarest
        If not 0, features are flags, and the last is on in this share of the rows. Otherwise they
        are numbers in wildly different units.
    correlation
        Between any two features.
    memory
        For about how many rows the features and the errors stay alike.
    wander, spread
        The sd of the slow changes in the features' means, and in the logs of all sds.
    """
    time = np.arange(rows) / rows
    # Column 0 belongs to no one feature: it is their common factor, and the errors' sd.
    shape = (rows, 1 + width)
    factors = _sticky(rng, shape, memory)
    slow_mean = _sticky(rng, shape, _SLOW_MEMORY)
    slow_log_sd = _sticky(rng, shape, _SLOW_MEMORY)

    X = np.sqrt(1 - correlation) * factors[:, 1:] + np.sqrt(correlation) * factors[:, :1]
    X = X * np.exp(spread * slow_log_sd[:, 1:]) + wander * slow_mean[:, 1:]
    if rarest:
        X = _as_flags(X, rarest)

    score = X @ rng.choice(_WEIGHTS, width) + curve(X.T)
    score += level * _switch(rng, time)
    kinds = drifts.split()
    if drifts != "proxy":
        for feature, kind in enumerate(kinds):
            score += _DRIFT_SIZE * _DRIFTS[kind](rng, time) * X[:, feature]

    errors = noise * np.exp(spread * slow_log_sd[:, 0]) * _sticky(rng, rows, memory)
    y = score + rng.logistic(size=rows) > 0 if loss == "log" else score + errors
    if drifts == "proxy":
        X[:, 0] = _proxy(rng, y, time)
    if not rarest:
        X = _in_wild_units(rng, X)
    return Stream(X, y, spurious=len(kinds), loss=loss)


def _as_flags(X: np.ndarray, rarest: float) -> np.ndarray:
    """Flag each standard normal column's top values: half of the first, ``rarest`` of the last."""
    share_on = np.geomspace(0.5, rarest, X.shape[1])
    return stats.norm.sf(X) < share_on


def _proxy(rng: np.random.Generator, y: np.ndarray, time: np.ndarray) -> np.ndarray:
    """An effect of the target, whose reliability drifts: y + sd(y) (1 + 0.4 switch(t)) noise."""
    noise_sd = y.std() * (1 + _DRIFT_SIZE * _switch(rng, time))
    return y + noise_sd * rng.normal(size=len(y))


def _in_wild_units(rng: np.random.Generator, X: np.ndarray) -> np.ndarray:
    """Each column moved by up to 5, and then multiplied by between 0.001 and 1,000."""
    width = X.shape[1]
    origin = rng.uniform(-5, 5, width)
    unit = 10 ** rng.uniform(-3, 3, width)
    return (X + origin) * unit


def _tile_coded(
    rng: np.random.Generator, rows: int, dimensions: int, tilings: int, drift: str = ""
) -> Stream:
    """A random walk in the unit cube, with steps of sd 0.1, for temporal-difference learning.

    A step earns 0.1 if it ends within 0.1 of one face, and −0.1 near the opposite face, plus noise
    of sd 0.1. With a ``drift``, a first feature is a coin toss that adds 0.05 drift(t) to that.
    """
    walk = np.cumsum(rng.normal(0, 0.1, (rows + 1, dimensions)), axis=0)
    place = np.abs(walk % 2 - 1)  # it bounces off the faces
    X = _tile_code(place[:-1], tilings)
    face = np.trunc(2.5 * (place[1:, 0] - 0.5))  # −1 below 0.1, 1 above 0.9, and 0 between
    reward = 0.1 * face + rng.normal(0, 0.1, rows)
    if not drift:
        return Stream(X, reward, spurious=0, discount=_DISCOUNT)
    coin = rng.random(rows) < _FAIR_COIN
    time = np.arange(rows) / rows
    reward += 0.05 * _DRIFTS[drift](rng, time) * coin
    return Stream(np.column_stack([coin, X]), reward, spurious=1, discount=_DISCOUNT)


def _tile_code(place: np.ndarray, tilings: int) -> np.ndarray:
    """Tile coding: for each of several offset grids, flag the cell that holds the place.

    ``place`` is (rows, dimensions), in the unit cube. The flags are (rows, tilings × cells).
    """
    dimensions = place.shape[1]
    one_hot = np.eye(_TILES**dimensions, dtype=bool)
    strides = _TILES ** np.arange(dimensions)
    flags = []
    for tiling in range(tilings):
        offset = tiling / tilings  # of one tile
        cell = (place * (_TILES - 1) + offset).astype(int)
        flags.append(one_hot[cell @ strides])
    return np.hstack(flags)


def _real(rng: np.random.Generator, rows: int, name: str, planted: bool = False) -> Stream:
    """A real table's columns in time order, with text one-hot and blanks at their column's mean.

    The target is redrawn so that it never changes. With ``planted`` it is the real one instead,
    and a first feature follows it more and less closely by turns.
    """
    question = real_tables.QUESTIONS[name]
    columns = question.columns.split()
    kind = "real" if planted else "unchanging"
    table, _ = real_tables.version(name, kind, int(rng.integers(_SEED_LIMIT)), rows)
    cue_seed = int(rng.integers(_SEED_LIMIT))
    if planted:
        table = tables.plant(table, question.target, reverses_at=1, seed=cue_seed)
        columns = ["planted", *columns]
    numbers = pd.get_dummies(table[columns], dtype=float)
    X = numbers.fillna(numbers.mean()).to_numpy(float)
    y = table[question.target].to_numpy()
    return Stream(X, y, spurious=1 if planted else 0, loss="log")


_flags = partial(_simulated, rarest=0.01)
_classes = partial(_simulated, loss="log")
# Each takes a generator and a number of rows.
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
# These were first run after the others, which output files record in their column ``kept_apart``.
LATER_STREAMS = list(STREAMS)[-6:]
