"""What changed, in a sentence."""

from typing import NamedTuple

import numpy as np
import pandas as pd

_COST_OF_A_PARAMETER = 4  # in chi-square


class _Shape(NamedTuple):
    name: str
    misfit: float
    fitted: np.ndarray
    detail: float


def _best_shape(weights: np.ndarray, errors: np.ndarray, middles: np.ndarray) -> _Shape:
    """A step, a line or a wave, by weighted least squares, or ``"moved"`` if none fits."""

    def fit(name: str, parameters: int, detail: float, *curves: np.ndarray) -> _Shape:
        basis = np.column_stack([np.ones(len(weights)), *curves])
        fitted = basis @ np.linalg.lstsq(basis / errors[:, None], weights / errors)[0]
        misfit = np.sum(((weights - fitted) / errors) ** 2) + _COST_OF_A_PARAMETER * parameters
        return _Shape(name, misfit, fitted, detail)

    blocks = np.arange(len(weights))
    shapes = [fit("stepped", 2 * (len(blocks) > 2), k, blocks >= k) for k in blocks[1:]]
    shapes.append(fit("drifted", 1, 0, middles))
    for cycles in np.arange(1.5, len(blocks) / 3, 0.1):
        phase = 2 * np.pi * cycles * middles
        shapes.append(fit("cycled", 3, cycles, np.sin(phase), np.cos(phase)))
    best, flat = min(shapes, key=lambda shape: shape.misfit), fit("", 0, 0)
    left_over = np.sum(((weights - best.fitted) / errors) ** 2)
    is_poor = left_over - len(blocks) > 0.4 * (flat.misfit - len(blocks)) > 0
    return _Shape("moved", 0, weights, 0) if is_poor else best


def _moment(when: pd.Series, row: int) -> str:
    moment = when.iloc[row]
    if isinstance(moment, pd.Timestamp):
        days = (when.iloc[-1] - when.iloc[0]).days
        return (
            f"{moment:%B %Y}" if days > 730 else f"{moment:%Y-%m-%d %H:%M}"[: 10 + 6 * (days < 7)]
        )
    if when.dtype.kind not in "iuf":
        return f"{when.name} {moment}" if when.dtype == "category" else str(moment)
    return f"{when.name} {moment:.10g}".removeprefix("year ")


def describe(
    name: object, trajectory: pd.DataFrame, when: pd.Series, edges: np.ndarray, units: str
) -> str:
    """When a column's weight changed, from what to what, and in what manner."""
    informed = (trajectory.error < 5 * trajectory.error.nsmallest(2).max()).to_numpy()
    weights, errors = (trajectory[part].to_numpy()[informed] for part in ("weight", "error"))
    starts, ends = edges[:-1][informed], edges[1:][informed]
    middles = (starts + ends) // 2
    is_measured = when.dtype.kind in "iufmM"
    clock = (when.iloc[middles] - when.iloc[0]).to_numpy(float) if is_measured else middles
    shape = _best_shape(weights, errors + 1e-12, (clock - clock[0]) / (np.ptp(clock) or 1))
    first, last = shape.fitted[[0, -1]]
    span = f"between {_moment(when, starts[0])} and {_moment(when, ends[-1] - 1)}"
    if shape.name == "stepped":
        how = f"from {first:+.3g} to {last:+.3g} around {_moment(when, starts[int(shape.detail)])}"
    elif shape.name == "drifted":
        how = f"from {first:+.3g} to {last:+.3g} {span}"
    elif shape.name == "cycled":
        first, last = shape.fitted.min(), shape.fitted.max()
        how = f"from {first:+.3g} to {last:+.3g} and back about {shape.detail:.0f} times {span}"
    else:
        first, last = weights.min(), weights.max()
        lowest, highest = (_moment(when, middles[k]) for k in (weights.argmin(), weights.argmax()))
        how = f"irregularly, from {first:+.3g} around {lowest} to {last:+.3g} around {highest}"
    least = max(0.2 * max(abs(first), abs(last)), 4 * np.sum(errors**-2.0) ** -0.5)
    has_reversed = first * last < 0 and min(abs(first), abs(last)) > least
    level = trajectory.level.iloc[0]
    subject = f"{name} = {level}, against its other levels," if level else str(name)
    return (
        f"The effect of {subject} {'reversed: it ' if has_reversed else ''}{shape.name} {how} "
        f"(in {units}{'' if level else f', per sd of {name}'})."
    )
