"""Which columns a fitted model holds to one sign, so that tracking leaves them be.

Predictions alone cannot tell: a ridge regression rises with a column just as a constrained one
does, and yet is free to turn round. So we look for the constraints where they are declared, in the
fitted models that read the columns, and then measure which columns reach them.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import Pipeline

from causalbook.stability.tracking.batch import GivenRows

# scikit-learn's and XGBoost's names for a sign for each input, and LightGBM's aliases.
_SIGN_SETTINGS = "monotonic_cst", "monotone_constraints", "monotone_constraint", "mc"
# Where a fitted meta-estimator keeps the models that get its X. A stack's final_estimator_ is not
# among them: it reads the members' predictions, and its constraints bind no column.
_INNER_MODELS = (
    "best_estimator_",
    "regressor_",
    "calibrated_classifiers_",
    "estimators_",
    "estimator_",
    "estimator",
)


def _declared_signs(model: Any) -> Any:
    """Its signs, as a list or a dict; ``True`` if all inputs have one; or ``None``."""
    settings = model.get_params(deep=False) if hasattr(model, "get_params") else {}
    if settings.get("positive"):
        return True
    for name in _SIGN_SETTINGS:
        signs = settings.get(name)
        if isinstance(signs, str):  # such as "(0,-1)"
            return [int(sign) for sign in re.findall(r"-?\d", signs)]
        if signs is not None:
            return signs
    return None


def _constraints(model: Any, steps: list[Any]) -> Iterator[tuple[Any, list[Any]]]:
    """The signs of each constrained model inside ``model``, with the steps that make its inputs."""
    if isinstance(model, Pipeline):
        earlier = [step for _, step in model.steps[:-1] if hasattr(step, "transform")]
        yield from _constraints(model.steps[-1][1], [*steps, *earlier])
        return
    signs = _declared_signs(model)
    if signs is not None:
        yield signs, steps
        return
    attributes = getattr(model, "__dict__", {})
    inner: Any = next((attributes[name] for name in _INNER_MODELS if name in attributes), [])
    for each in inner if isinstance(inner, list) else [inner]:
        yield from _constraints(each, steps)


def _has_sign(signs: Any, names: pd.Index) -> np.ndarray:
    """Which of the inputs with these ``names`` are constrained. If that is unclear, all are."""
    if isinstance(signs, dict) and set(signs) <= set(names):
        return np.array([signs.get(name, 0) != 0 for name in names])
    if np.shape(signs) == names.shape:
        return np.asarray(signs) != 0
    return np.ones(len(names), bool)


def _pairs_of_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Two rows for each column, which differ in it alone: its lowest value, and its highest."""
    ranks = [pd.factorize(column, sort=True)[0] for _, column in frame.items()]
    lowest = [np.argmax(rank == 0) for rank in ranks]
    columns = {}
    for place, (name, column) in enumerate(frame.items()):
        rows = np.repeat(lowest, 2)
        rows[2 * place + 1] = ranks[place].argmax()
        columns[name] = column.iloc[rows].reset_index(drop=True)
    return pd.DataFrame(columns)


def constrained_places(pipeline: Pipeline, batch: GivenRows) -> set[int]:
    """The places of the columns that move a constrained input of the fitted ``pipeline``."""
    held: set[int] = set()
    for signs, steps in _constraints(pipeline, []):
        X = _pairs_of_rows(batch.frame)
        for step in steps:
            X = step.transform(X)
        inputs = pd.DataFrame(X.toarray() if sparse.issparse(X) else X)
        has_sign = _has_sign(signs, inputs.columns)
        if not (steps and has_sign.any()):  # with no steps, the inputs are the columns
            held.update(np.flatnonzero(has_sign).tolist())
            continue
        values = np.column_stack([pd.factorize(column)[0] for _, column in inputs.items()])
        has_moved = values[::2] != values[1::2]  # (columns, inputs)
        held.update(np.flatnonzero(has_moved[:, has_sign].any(axis=1)).tolist())
        # A column that has not varied yet cannot be followed through the steps.
        held.update(np.flatnonzero(batch.frame.nunique() <= 1).tolist())
    return held
