"""What a user's estimator takes and promises, as far as its tags and parameters tell."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.pipeline import Pipeline

BOOSTED_TREES = (HistGradientBoostingClassifier, HistGradientBoostingRegressor)
_BY_COLUMN = "monotonic_cst", "monotone_constraints"


def _parts(estimator: Any) -> list[Any]:
    inside = estimator.get_params().values()
    return [estimator, *(part for part in inside if hasattr(part, "get_params"))]


def _settings(estimator: Any, *names: str) -> list[Any]:
    """The values of these parameters, at any depth."""
    every = estimator.get_params().items()
    return [value for name, value in every if name.split("__")[-1] in names and value is not None]


def prepares_its_input(estimator: Any) -> bool:
    """Is it a pipeline, or has it been told which columns are categorical?"""
    is_told = any(not isinstance(v, str) for v in _settings(estimator, "categorical_features"))
    return is_told or any(isinstance(part, Pipeline) for part in _parts(estimator))


def takes_categories(estimator: Any) -> bool:
    """No tag says so: scikit-learn's trees and XGBoost have a setting, and LightGBM always does."""
    is_set = _settings(estimator, "categorical_features", "enable_categorical")
    return any(is_set) or any(type(p).__module__.startswith("lightgbm") for p in _parts(estimator))


def multiplies(estimator: Any) -> bool:
    """Is its prediction the exponential of a score, as for counts?"""
    words = [type(part).__name__ for part in _parts(estimator) if getattr(part, "power", 1)]
    words += map(str, _settings(estimator, "loss", "objective", "criterion"))
    is_transformed = any(isinstance(p, TransformedTargetRegressor) for p in _parts(estimator))
    is_log = is_transformed and any(f in (np.log, np.log1p) for f in _settings(estimator, "func"))
    return is_log or bool(re.search("(?i)poisson|gamma|tweedie", " ".join(words)))


def constrained(estimator: Any, names: list[Hashable]) -> list[Hashable] | None:
    """The columns whose effect it holds to one sign, or ``None`` if they cannot be known."""
    if any(_settings(estimator, "positive")):
        return names
    if not (found := _settings(estimator, *_BY_COLUMN)):
        return []
    signs = re.findall(r"-?\d", found[0]) if isinstance(found[0], str) else found[0]
    if prepares_its_input(estimator) or not (isinstance(signs, dict) or len(signs) == len(names)):
        return None
    pairs = signs.items() if isinstance(signs, dict) else zip(names, signs, strict=True)
    return [name for name, sign in pairs if int(sign)]
