"""What stands around Algorithm 2, so that it can take a user's stream as it is.

Features are standardised, the step follows the size of a quantity's errors, the frozen copy sees
each row, and twins learn beside the learner to show what a shut gate costs. All of it is compiled,
so that a single row costs only one call from Python.
"""

from typing import Any

import numpy as np

from causalbook._support.compiler import compiled, inlined
from causalbook.selection import algorithm2
from causalbook.selection.algorithm2 import MOMENT2, G, W
from causalbook.selection.frozen_copy import observe
from causalbook.selection.sorted_targets import add_targets
from causalbook.selection.standardising import WILD, standardised

# A learner's state has three more rows than Algorithm 2 needs.
AVERAGE = algorithm2.INPUT + 1  # of w, from which the frozen copy is made
TARGETS = AVERAGE + 1  # its first cells hold the sums that show a sorted stream
TOTALS = TARGETS + 1  # its first cells hold these:
STEPS, SQUARED_ERRORS, MISTAKES, USUAL_SQUARE = range(4)

TIDY_EVERY = 256  # steps; often enough for the average, and seldom enough to cost nothing
_AVERAGE_SPEED = 4  # the average is then of about the latest fifth of the stream
_DENORMAL = 1e-200  # smaller numbers are set to 0 before they become slow to compute with
_ERROR_MEMORY = 10_000  # steps over which the errors' usual size is taken; arbitrary
_FEWEST_ERRORS = 30  # to have a usual size, since the first errors may all be 0
_EVEN_ODDS = 0.5


def starting_learners(features: int, weight: float, g: float) -> np.ndarray:
    """The states, (learners, rows, columns), of one new learner and no twin."""
    state = algorithm2.starting_state(features, weight, g)
    further_rows = np.zeros((TOTALS + 1 - len(state), state.shape[1]))
    return np.vstack([state, further_rows])[np.newaxis]


@compiled
def learn_rows(
    learners: np.ndarray,
    scales: np.ndarray,
    sums: np.ndarray,
    X: np.ndarray,
    y: np.ndarray,
    copied_at: int,
    settings: np.ndarray,
    is_relative: bool,
) -> None:
    """Teach rows to the ``learners``, of which the first is the user's and the rest are twins.

    ``sums`` are those of the frozen copy that was made at the step ``copied_at``, or empty.
    """
    s = settings[0]
    step = int(learners[0, TOTALS, STEPS])
    errors = np.empty(min(len(y), TIDY_EVERY))
    start = 0
    while start < len(y):
        stop = min(len(y), start + TIDY_EVERY - step % TIDY_EVERY)
        targets = y[start:stop]
        tamed, F = standardised(scales, X[start:stop], step)
        for k in range(len(learners)):
            if is_relative:
                _learn_in_the_errors_units(learners[k], F, targets, errors, step, s)
            else:
                algorithm2.learn(learners[k], F, targets, errors, step, s)
            _add_errors(learners[k, TOTALS], errors[: len(targets)])
        add_targets(learners[0, TARGETS], targets)
        if sums.size:
            observe(sums, tamed, targets, step - copied_at, s.is_logistic)
        step += len(targets)
        start = stop
        if step % TIDY_EVERY == 0:
            _tidy(learners, step)
    learners[0, TOTALS, STEPS] = step


@compiled
def learn_one(
    learners: np.ndarray,
    scales: np.ndarray,
    sums: np.ndarray,
    x: np.ndarray,
    y: float,
    pause: int,
    copied_at: int,
    settings: np.ndarray,
    is_relative: bool,
) -> bool:
    """The same for one example, unless it is not valid or would reach the step ``pause``.

    Python would be slow to check those. It is one call, so Ctrl-C cannot leave it half done.
    """
    if learners[0, TOTALS, STEPS] + 1 >= pause:
        return False
    X = x.astype(np.float64).reshape(1, -1)
    is_label = y == 0 or y == 1
    if not np.isfinite(X.sum() + y) or (settings[0].is_logistic and not is_label):
        return False
    learn_rows(learners, scales, sums, X, np.full(1, y), copied_at, settings, is_relative)
    return True


@compiled
def _learn_in_the_errors_units(
    state: np.ndarray, F: np.ndarray, y: np.ndarray, errors: np.ndarray, step: int, s: Any
) -> None:
    """Algorithm 2 with the recent errors' root mean square as the target's unit."""
    n = F.shape[1]
    active = np.empty(n + 1, np.uint32)
    if step == 0:
        state[W, n] = y[0]  # Adam would take long to reach a large mean
    for row in range(len(y)):
        z = state[W, n]
        for i in range(n):
            z += state[W, i] * (algorithm2.sigmoid(state[G, i]) * F[row, i])
        square = (z - y[row]) ** 2
        usual = state[TOTALS, USUAL_SQUARE]
        if usual > 0 and step >= _FEWEST_ERRORS:
            square = min(square, WILD**2 * usual)  # one wild target must not set the unit
        usual += (square - usual) / min(step + 1, _ERROR_MEMORY)
        state[TOTALS, USUAL_SQUARE] = usual
        step += 1
        errors[row] = algorithm2.learn_row(state, F[row], y[row], step, s, np.sqrt(usual), active)


@inlined
def _add_errors(totals: np.ndarray, errors: np.ndarray) -> None:
    squared_errors = totals[SQUARED_ERRORS]
    mistakes = 0
    for error in errors:
        squared_errors += error * error
        mistakes += 1 if abs(error) > _EVEN_ODDS else 0
    totals[SQUARED_ERRORS] = squared_errors
    totals[MISTAKES] += mistakes


@compiled
def _tidy(learners: np.ndarray, step: int) -> None:
    """Update each learner's average of w, and clear the numbers that have all but vanished."""
    rate = _AVERAGE_SPEED / (step / TIDY_EVERY + _AVERAGE_SPEED - 1)
    for k in range(len(learners)):
        for i in range(learners.shape[2]):
            learners[k, AVERAGE, i] += rate * (learners[k, W, i] - learners[k, AVERAGE, i])
            for row in range(W, MOMENT2 + 1):
                if abs(learners[k, row, i]) < _DENORMAL:
                    learners[k, row, i] = 0
