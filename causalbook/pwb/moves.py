"""Perturbations. None of them ties, copies or compares the channels of an image."""

import numpy as np

from causalbook.pwb.network import Network, ternary

CONV_MOVES = ("flip", "swap", "slide", "switch_off")
CONV_CHANCES = (0.45, 0.25, 0.2, 0.1)
FEATURE_MOVE_SIZES = (3, 10, 30, 100)


def printed_move(network: Network, layers: str, rng: np.random.Generator) -> Network:
    """Reset 0.001% to 0.3% of the weights of ``"conv"``, ``"fc"`` or ``"both"``, at least one."""
    conv, fc = network.conv.copy(), network.fc.copy()
    first = conv.size if layers == "fc" else 0
    size = {"conv": conv.size, "fc": fc.size, "both": conv.size + fc.size}[layers]
    count = int(np.ceil(size * rng.uniform(1e-5, 3e-3)))
    places = first + rng.choice(size, count, replace=False)
    in_conv, in_fc = places[places < conv.size], places[places >= conv.size] - conv.size
    conv.flat[in_conv] = rng.integers(2, size=len(in_conv))
    fc.flat[in_fc] = ternary(len(in_fc), 2 / 3, rng)
    return Network(conv, fc)


def conv_move(network: Network, kind: str, rng: np.random.Generator) -> Network:
    """Flip a tap, swap two taps of a kernel, slide a kernel by a pixel, or switch a filter off.

    A move that would leave a channel unseen gives way to a flip, so v cannot fall through
    blindness.
    """
    live = np.flatnonzero(network.conv.any(axis=(1, 2, 3)))
    while True:
        conv = network.conv.copy()
        chosen = conv[rng.choice(live)]
        kernel = chosen[rng.integers(len(chosen))].reshape(-1)
        if kind == "switch_off":
            chosen[:] = 0
        elif kind == "slide":
            padded = np.pad(kernel.reshape(3, 3), 1)
            row, column = ((0, 1), (2, 1), (1, 0), (1, 2))[rng.integers(4)]
            kernel[:] = padded[row : row + 3, column : column + 3].ravel()
        elif kind == "swap" and kernel.any() and not kernel.all():
            on, off = (rng.choice(np.flatnonzero(kernel == value)) for value in (1, 0))
            kernel[on], kernel[off] = 0, 1
        else:
            kernel[rng.integers(len(kernel))] ^= 1
        if (conv.any(axis=(0, 2, 3)) >= network.conv.any(axis=(0, 2, 3))).all():
            return Network(conv, network.fc)
        kind = "flip"


def mutate_features(
    network: Network, slots: np.ndarray, sizes: np.ndarray, density: float, rng: np.random.Generator
) -> Network:
    """Append a copy of each feature in ``slots``, with ``sizes`` of its live weights reset."""
    copies = np.ascontiguousarray(network.fc[..., slots])
    live = np.flatnonzero(np.repeat(network.conv.any(axis=(1, 2, 3)), copies[0, ..., 0].size))
    owners = np.repeat(np.arange(len(slots)), sizes)
    weights = ternary(len(owners), density, rng)
    copies.reshape(-1, len(slots))[rng.choice(live, len(owners)), owners] = weights
    return Network(network.conv, np.concatenate([network.fc, copies], axis=-1))
