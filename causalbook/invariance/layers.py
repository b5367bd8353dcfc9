"""The networks that turn inputs into features."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import coo_array
from torch import Tensor, nn

from causalbook._support.compiler import compiled

_SPARSE_BELOW = 0.2  # share of non-zero inputs; this decides the speed alone


@compiled
def _add_product(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    """``out += S @ dense``, where the sparse matrix S has ``values`` at (``rows``, ``columns``)."""
    for k in range(len(values)):
        row, column, value = np.uint64(rows[k]), np.uint64(columns[k]), values[k]
        for j in range(dense.shape[1]):
            out[row, j] += value * dense[column, j]


def compress(inputs: Tensor) -> Tensor | coo_array:
    """The form in which a fixed batch is quickest to multiply."""
    is_sparse = inputs.is_cpu and np.count_nonzero(inputs.numpy()) < _SPARSE_BELOW * inputs.numel()
    return coo_array(inputs.numpy()) if is_sparse else inputs


class _SparseAffine(torch.autograd.Function):
    """A linear layer on sparse inputs.

    On the CPU torch's sparse product is slower than dense, and SciPy's makes a fit a third longer.
    """

    @staticmethod
    def forward(context: Any, inputs: coo_array, weight: Tensor, bias: Tensor) -> Tensor:
        context.inputs = inputs
        out = bias.detach().repeat(inputs.shape[0], 1)
        by_input = weight.detach().T.contiguous().numpy()
        _add_product(inputs.row, inputs.col, inputs.data, by_input, out.numpy())
        return out

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor, Tensor]:
        inputs, slope = context.inputs, gradients[0].contiguous()
        out = slope.new_zeros(inputs.shape[1], slope.shape[1])
        _add_product(inputs.col, inputs.row, inputs.data, slope.numpy(), out.numpy())
        return None, out.T.contiguous(), slope.sum(0)


def linear(n_in: int, n_out: int) -> nn.Linear:
    """A layer with Xavier weights and no bias to begin with."""
    layer = nn.Linear(n_in, n_out)
    nn.init.xavier_uniform_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _affine(inputs: Tensor | coo_array, weight: Tensor, bias: Tensor) -> Tensor:
    if isinstance(inputs, coo_array):
        return _SparseAffine.apply(inputs, weight, bias)
    return nn.functional.linear(inputs, weight, bias)


class TwoLayers(nn.Module):
    """Two fully connected layers with ReLU."""

    def __init__(self, n_inputs: int, width: int) -> None:
        super().__init__()
        self.first, self.second = linear(n_inputs, width), linear(width, width)

    def forward(self, inputs: Tensor | coo_array) -> Tensor:
        return self.second(_affine(inputs, self.first.weight, self.first.bias).relu_()).relu_()


class ConvThenLinear(nn.Module):
    """Appendix B.1 of Javed et al.: four padded 3 × 3 filters, a linear layer, then ReLU."""

    def __init__(self, shape: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.size = shape[1:]
        self.kernels = nn.Parameter(nn.init.xavier_uniform_(torch.empty(4, shape[0], 3, 3)))
        self.layer = linear(4 * shape[1] * shape[2], width)

    def forward(self, inputs: Tensor | coo_array) -> Tensor:
        # Convolving the layer's weights once costs far less than convolving every image.
        maps = self.layer.weight.view(-1, 4, *self.size)
        folded = nn.functional.conv_transpose2d(maps, self.kernels, padding=1)
        return _affine(inputs, folded.flatten(1), self.layer.bias).relu_()


PARTS = {"two layers": TwoLayers, "conv then linear": ConvThenLinear}
