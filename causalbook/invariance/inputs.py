"""From the user's rows to a tensor: scaled for our own networks, and as given for a backbone."""

from itertools import chain

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from causalbook._support.validation import off_device

#: What to subtract from the rows, and what then to divide them by.
Scaling = tuple[np.ndarray | float, np.ndarray | float]

FLOATS = (np.float64, np.float32)  # scikit-learn keeps either, and turns the rest into the first
_TABLE_AXES = 2  # examples and columns
_ORDER_ONE = 10  # a size within this factor of 1 is "of order one", by the usual convention


def _column_scaling(X: np.ndarray) -> Scaling:
    """Each column's mean and sd, which standardise it, for X of shape (examples, columns).

    A column already of order one, such as an indicator or a pixel from 0 to 1, is left as it is.
    """
    low = X.min(0)
    high = X.max(0)
    is_in_unit_interval = (low == 0) & (high <= 1)
    is_not_large = np.maximum(-low, high) <= _ORDER_ONE
    is_not_narrow = high - low >= 1 / _ORDER_ONE
    needs_scaling = ~(is_in_unit_interval | (is_not_large & is_not_narrow))

    centre = np.zeros(X.shape[1])
    spread = np.ones(X.shape[1])
    columns = X[:, needs_scaling].astype(float)
    centre[needs_scaling] = columns.mean(0)
    spread[needs_scaling] = columns.std(0)
    spread[spread == 0] = 1  # a constant column is only centred
    return centre, spread


def scaling_for(X: np.ndarray) -> Scaling:
    """A scaling that makes X of order one: a table column by column, and images as a whole."""
    if X.ndim == _TABLE_AXES:
        return _column_scaling(X)
    largest = max(-X.min(), X.max())
    if largest > _ORDER_ONE:
        return 0.0, largest
    return 0.0, 1.0


def _flat_tensor(X: np.ndarray, dtype: np.dtype | type) -> Tensor:
    """X as a tensor (examples, numbers in an example), which shares X's memory if it can."""
    array = np.require(X, dtype, ["C_CONTIGUOUS", "WRITEABLE"])
    return torch.from_numpy(array).flatten(1)


def scaled(X: np.ndarray, scaling: Scaling, device: str) -> Tensor:
    """(X − centre) / spread in single precision, with each example flattened."""
    centre, spread = scaling
    if np.any(centre) or np.any(spread != 1):
        X = (X - centre) / spread
    return _flat_tensor(X, np.float32).to(device)


def own_types(X: ArrayLike) -> tuple[np.dtype | type, ...]:
    """The NumPy types that hold X as it is: its own for integers and booleans, or else floats."""
    array = np.asarray(off_device(X))
    if array.dtype == object:  # as from pandas' nullable and categorical columns
        array = np.array(array.tolist())
    if array.dtype.kind in "biu":
        return (array.dtype,)
    return FLOATS


def _precision(network: nn.Module) -> torch.dtype:
    """The type of the network's first floating-point weight; single precision if it has none."""
    for weight in chain(network.parameters(), network.buffers()):
        if weight.is_floating_point():
            return weight.dtype
    return torch.float32


def as_given(X: np.ndarray, body: nn.Module, device: str) -> Tensor:
    """X's own values, with each example flattened, in a type that a user's network takes.

    Floats get the network's precision. Whole numbers may be tokens or pixels, and only the network
    can tell. So they get the first type in which it accepts one example: their own, the 64-bit
    integers that an embedding needs, or its floats. ``body`` must be in evaluation mode.
    """
    if X.dtype.kind == "f":
        return _flat_tensor(X, X.dtype).to(_precision(body)).to(device)

    is_wide_unsigned = X.dtype.kind == "u" and X.dtype != np.uint8  # torch can hardly use these
    rows = _flat_tensor(X, np.int64 if is_wide_unsigned else X.dtype)
    refusals = {}
    for dtype in (rows.dtype, torch.int64, _precision(body)):
        try:
            with torch.no_grad():
                body(rows[:1].to(device, dtype, copy=True))
        except (RuntimeError, TypeError) as error:
            refusals[dtype] = error
        else:
            return rows.to(device, dtype)
    reasons = "".join(f"\nAs {dtype}: {error}" for dtype, error in refusals.items())
    raise ValueError(f"The backbone takes a row of X in none of these types.{reasons}")
