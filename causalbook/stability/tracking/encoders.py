"""scikit-learn's transformers, arranged for an estimator that cannot take a table as it is.

Each takes the columns that ``RareValueMasker`` gives. No tag says for sure what an estimator takes,
so they are offered in turn, and the first with which it can be fitted is kept.
"""

from typing import Any

import pandas as pd
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.utils import get_tags

_MOST_CATEGORIES = 250  # scikit-learn's boosted trees take 255. Dense indicators stop here too


def _indicators(is_sparse: bool) -> OneHotEncoder:
    """A column for each level. The masker's categories are names already, such as town=Ayr."""
    category_alone = "{1}".format
    return OneHotEncoder(
        handle_unknown="ignore", sparse_output=is_sparse, feature_name_combiner=category_alone
    )


def _target_means(has_classes: bool) -> TargetEncoder:
    """Each level as the shrunken mean of its targets, taken from other folds than the row's."""
    folds = KFold(shuffle=True, random_state=0)
    return TargetEncoder(target_type="auto" if has_classes else "continuous", cv=folds)


def _as_frame(*parts: tuple[Any, list[str]]) -> ColumnTransformer:
    joined = make_column_transformer(*parts, verbose_feature_names_out=False)
    return joined.set_output(transform="pandas")


def encoders(estimator: Any, masked: pd.DataFrame) -> list[Any]:
    """The transformers to offer, the most fitting first.

    ========== ============================== ==========================================
    Form       Numbers                        Levels
    ========== ============================== ==========================================
    for trees  as they are, with their blanks categoricals; past 250 levels, target means
    dense      blanks filled and flagged      indicators; past 250 levels, target means
    sparse     the same, and standardised     an indicator for every level
    ========== ============================== ==========================================
    """
    levels = masked.select_dtypes("category")
    numbers = [name for name in masked if name not in levels]
    counts = {name: len(column.cat.categories) for name, column in levels.items()}
    few = [name for name in levels if counts[name] <= _MOST_CATEGORIES]
    many = [name for name in levels if counts[name] > _MOST_CATEGORIES]
    means = _target_means(is_classifier(estimator))
    filled = SimpleImputer(add_indicator=True)

    for_trees = FunctionTransformer()  # which changes nothing
    if many:  # column by column, since constraints are given by position
        for_trees = _as_frame(
            *[(means if name in many else "passthrough", [name]) for name in masked]
        )
    dense = _as_frame((filled, numbers), (_indicators(is_sparse=False), few), (means, many))
    # Sparse rows go to iterative solvers, which stall on numbers of very different sizes.
    sparse = make_column_transformer(
        (make_pipeline(filled, StandardScaler()), numbers),
        (_indicators(is_sparse=True), list(levels)),
        sparse_threshold=1,
        verbose_feature_names_out=False,
    )
    if get_tags(estimator).input_tags.allow_nan:
        return [for_trees, dense, sparse]
    if sum(counts.values()) > _MOST_CATEGORIES:
        return [sparse, dense]
    return [dense, sparse]
