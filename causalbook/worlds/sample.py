"""Examples that say which environment they come from."""

from typing import NamedTuple

import numpy as np


class Sample(NamedTuple):
    """For each row, its input, its label, and the number of its environment."""

    X: np.ndarray
    y: np.ndarray
    environment: np.ndarray
