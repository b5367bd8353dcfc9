"""The uncertainty of a mean."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

_UPPER_QUANTILE = 0.975  # a 95% interval leaves 2.5% on either side


def half_interval(values: pd.Series) -> float:
    """Half the width of Student's 95% interval for the mean of n values; NaN for a single one.

    That is t · s / √n, with s the values' standard deviation, and t the 97.5% quantile of the t
    distribution with n − 1 degrees of freedom.
    """
    degrees_of_freedom = len(values) - 1
    if degrees_of_freedom < 1:
        return np.nan
    return values.sem() * stdtrit(degrees_of_freedom, _UPPER_QUANTILE)
