"""The random draws that the simulated tables and streams share."""

import numpy as np
from scipy.signal import lfilter

from causalbook._support.substreams import Substream

# When a sudden change may come, as a share of the rows: both sides keep enough rows to show it.
_EARLIEST_CHANGE = 0.3
_LATEST_CHANGE = 0.7


def table_rng(seed: int) -> np.random.Generator:
    """The generator of a table, independent of any method's that is given the same seed."""
    return np.random.default_rng([seed, Substream.TABLE])


def moment_of_change(rng: np.random.Generator) -> float:
    """A random moment near the middle, as time runs from 0 to 1."""
    return rng.uniform(_EARLIEST_CHANGE, _LATEST_CHANGE)


def autoregressive(noise: np.ndarray, correlation: float) -> np.ndarray:
    """An AR(1) process down the rows: x[t] = r x[t − 1] + √(1 − r²) noise[t], from x[−1] = 0.

    It has the lag-1 ``correlation`` r and, once the start is forgotten, the variance of ``noise``.
    """
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=0)
