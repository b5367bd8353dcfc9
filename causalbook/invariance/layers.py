"""The networks that turn inputs into features."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import coo_array
from torch import Tensor, nn

from causalbook._support.compiler import compiled

_SPARSE_BELOW = 0.2  # share of non-zero inputs; picked by hand, it decides the speed alone
# Appendix B.1 of Javed et al. (2020).
_FILTERS = 4
_KERNEL_SIDE = 3


@compiled
def _add_product(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    """``out += S @ dense``, where the sparse matrix S has ``values`` at (``rows``, ``columns``)."""
    for k in range(len(values)):
        # Unsigned indices spare numba its check for negative ones.
        row = np.uint64(rows[k])
        column = np.uint64(columns[k])
        value = values[k]
        for j in range(dense.shape[1]):
            out[row, j] += value * dense[column, j]


def compress(inputs: Tensor) -> Tensor | coo_array:
    """The form in which a fixed batch is quickest to multiply: sparse, if it is mostly zeros."""
    if not inputs.is_cpu:
        return inputs
    array = inputs.numpy()
    if np.count_nonzero(array) < _SPARSE_BELOW * array.size:
        return coo_array(array)
    return inputs


class _SparseAffine(torch.autograd.Function):
    """A linear layer on sparse inputs.

    On the CPU torch's sparse product is slower than dense, and SciPy's makes a fit a third longer.
    """

    @staticmethod
    def forward(context: Any, inputs: coo_array, weight: Tensor, bias: Tensor) -> Tensor:
        """X Wᵀ + b, for X (examples, in), W (out, in) and b (out,)."""
        context.inputs = inputs
        out = bias.detach().repeat(inputs.shape[0], 1)
        by_input = weight.detach().T.contiguous().numpy()
        _add_product(inputs.row, inputs.col, inputs.data, by_input, out.numpy())
        return out

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor, Tensor]:
        """From the output's gradient S (examples, out): none for X, SᵀX for W, and ΣS for b."""
        inputs = context.inputs
        slope = gradients[0].contiguous()
        by_input = slope.new_zeros(inputs.shape[1], slope.shape[1])
        _add_product(inputs.col, inputs.row, inputs.data, slope.numpy(), by_input.numpy())  # XᵀS
        return None, by_input.T.contiguous(), slope.sum(0)


def linear(n_in: int, n_out: int) -> nn.Linear:
    """A linear layer that starts with Xavier's uniform weights and a bias of 0."""
    layer = nn.Linear(n_in, n_out)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _affine(inputs: Tensor | coo_array, weight: Tensor, bias: Tensor) -> Tensor:
    """X Wᵀ + b, whether the ``inputs`` X are sparse or dense."""
    if isinstance(inputs, coo_array):
        return _SparseAffine.apply(inputs, weight, bias)
    return nn.functional.linear(inputs, weight, bias)


class TwoLayers(nn.Module):
    """Two fully connected layers with ReLU."""

    def __init__(self, n_inputs: int, width: int) -> None:
        super().__init__()
        self.first = linear(n_inputs, width)
        self.second = linear(width, width)

    def forward(self, inputs: Tensor | coo_array) -> Tensor:
        """Features (examples, width) from flat inputs (examples, inputs)."""
        hidden = _affine(inputs, self.first.weight, self.first.bias).relu_()
        return self.second(hidden).relu_()


class ConvThenLinear(nn.Module):
    """Appendix B.1 of Javed et al.: four padded 3 × 3 filters, a linear layer, then ReLU."""

    def __init__(self, shape: tuple[int, ...], width: int) -> None:
        super().__init__()
        channels, rows, columns = shape
        self.size = (rows, columns)
        kernels = torch.empty(_FILTERS, channels, _KERNEL_SIDE, _KERNEL_SIDE)
        self.kernels = nn.Parameter(nn.init.xavier_uniform_(kernels))
        self.layer = linear(_FILTERS * rows * columns, width)

    def forward(self, inputs: Tensor | coo_array) -> Tensor:
        """Features (examples, width) from flat images (examples, pixels).

        Both layers are linear, so they fold into one, whose weights are the transposed convolution
        of the second's. Convolving those once costs far less than convolving every image.
        """
        maps = self.layer.weight.view(-1, _FILTERS, *self.size)
        folded = nn.functional.conv_transpose2d(maps, self.kernels, padding=1)
        return _affine(inputs, folded.flatten(1), self.layer.bias).relu_()


# The labels under which a pickle stores these networks.
PARTS = {"two layers": TwoLayers, "conv then linear": ConvThenLinear}
