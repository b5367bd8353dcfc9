"""Perturbations. None of them ties, copies or compares the channels of an image.

The first is that of Javed et al. (2020). The others are ours: see book/departures.md.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from causalbook.pwb.network import KERNEL_SIDE, UNIFORM_DENSITY, Network, ternary


class _Patches(NamedTuple):
    """A move on one feature: so many squares of its weights, of this side, get a new value."""

    number: int
    side: int


_PRINTED_SHARES = (1e-5, 3e-3)  # Algorithm 3, line 5: 0.001% to 0.3% of the weights
CONV_MOVES = ("flip", "swap", "slide", "switch_off")
# Set by trial on tuning seeds: small moves are kept most often, and strokes are 1 to 3 pixels wide.
CONV_CHANCES = (0.45, 0.25, 0.2, 0.1)
FEATURE_MOVES = (_Patches(3, 1), _Patches(2, 2), _Patches(2, 3), _Patches(12, 3))
# Where a kernel is cut from its padded copy, to slide it down, up, right or left.
_SLIDE_CORNERS = ((0, 1), (2, 1), (1, 0), (1, 2))


def printed_move(network: Network, layers: str, rng: np.random.Generator) -> Network:
    """Algorithm 3, line 5: draw a few weights of ``"conv"``, ``"fc"`` or ``"both"`` afresh.

    Their share is uniform from 0.001% to 0.3%, and their number is rounded up.
    """
    conv = network.conv.copy()
    fc = network.fc.copy()
    # The weights are numbered through conv, and then through fc.
    first = conv.size if layers == "fc" else 0
    n_weights = {"conv": conv.size, "fc": fc.size, "both": conv.size + fc.size}[layers]
    share = rng.uniform(*_PRINTED_SHARES)
    places = first + rng.choice(n_weights, math.ceil(n_weights * share), replace=False)

    in_conv = places[places < conv.size]
    in_fc = places[places >= conv.size] - conv.size
    conv.flat[in_conv] = rng.integers(2, size=len(in_conv))
    fc.flat[in_fc] = ternary(len(in_fc), UNIFORM_DENSITY, rng)
    return Network(conv, fc)


def _live_filters(conv: np.ndarray) -> np.ndarray:
    """The numbers of the filters that have a tap on."""
    return np.flatnonzero(conv.any(axis=(1, 2, 3)))


def _is_seen(conv: np.ndarray) -> np.ndarray:
    """For each channel, whether some filter has a tap on it."""
    return conv.any(axis=(0, 2, 3))


def _flip(kernel: np.ndarray, rng: np.random.Generator) -> None:
    """Turn one random tap from on to off, or from off to on."""
    tap = rng.integers(kernel.size)
    kernel.flat[tap] = 1 - kernel.flat[tap]


def _swap(kernel: np.ndarray, rng: np.random.Generator) -> None:
    """Turn one tap off and another on."""
    was_on = rng.choice(np.flatnonzero(kernel == 1))
    was_off = rng.choice(np.flatnonzero(kernel == 0))
    kernel.flat[was_on] = 0
    kernel.flat[was_off] = 1


def _slide(kernel: np.ndarray, rng: np.random.Generator) -> None:
    """Move every tap one pixel in a random direction. Those that cross the edge are lost."""
    padded = np.pad(kernel, 1)
    top, left = _SLIDE_CORNERS[rng.integers(len(_SLIDE_CORNERS))]
    kernel[:] = padded[top : top + KERNEL_SIDE, left : left + KERNEL_SIDE]


def conv_move(network: Network, kind: str, rng: np.random.Generator) -> Network:
    """Flip a tap, swap two taps of a kernel, slide a kernel by a pixel, or switch a filter off.

    A move that would leave a channel unseen gives way to a flip, so v cannot fall through
    blindness. So does a swap in a kernel whose taps are all alike.
    """
    live = _live_filters(network.conv)
    while True:
        conv = network.conv.copy()
        chosen_filter = conv[rng.choice(live)]
        kernel = chosen_filter[rng.integers(len(chosen_filter))]
        if kind == "switch_off":
            chosen_filter[:] = 0
        elif kind == "slide":
            _slide(kernel, rng)
        elif kind == "swap" and kernel.any() and not kernel.all():
            _swap(kernel, rng)
        else:
            _flip(kernel, rng)
        is_lost = _is_seen(network.conv) & ~_is_seen(conv)
        if not is_lost.any():
            return replace(network, conv=conv)
        kind = "flip"


def mutate_features(
    network: Network, slots: np.ndarray, kinds: np.ndarray, density: float, rng: np.random.Generator
) -> Network:
    """Append a *mutant* of each feature in ``slots``: a copy changed by one of ``FEATURE_MOVES``.

    ``kinds`` numbers each mutant's move. The move gives a few square patches of the weights on a
    live filter one new value each, which is non-zero with chance ``density``.
    """
    mutants = np.ascontiguousarray(network.fc[..., slots])
    _, height, width, n_mutants = mutants.shape
    n_patches, sides = np.array(FEATURE_MOVES)[kinds].T

    # Each of these has an entry for every patch.
    mutant = np.repeat(np.arange(n_mutants), n_patches)
    side = np.repeat(sides, n_patches)
    on_filter = rng.choice(_live_filters(network.conv), len(mutant))
    top = rng.integers(np.maximum(height - side + 1, 1))
    left = rng.integers(np.maximum(width - side + 1, 1))
    value = ternary(len(mutant), density, rng)

    # All patches are written together, a cell at a time. A small one writes its last cell again.
    bottom = np.minimum(top + side - 1, height - 1)
    right = np.minimum(left + side - 1, width - 1)
    for down, across in np.ndindex(sides.max(), sides.max()):
        row = np.minimum(top + down, bottom)
        column = np.minimum(left + across, right)
        mutants[on_filter, row, column, mutant] = value
    return replace(network, fc=np.concatenate([network.fc, mutants], axis=-1))
