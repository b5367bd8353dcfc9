"""Perturbations. None of them ties, copies or compares the channels of an image."""

from dataclasses import replace

import numpy as np

from causalbook.pwb.network import Network, ternary

CONV_MOVES = ("flip", "swap", "slide", "switch_off")
# Set by trial on tuning seeds: small moves are kept most often, and strokes are 1 to 3 pixels wide.
CONV_CHANCES = (0.45, 0.25, 0.2, 0.1)
FEATURE_MOVES = ((3, 1), (2, 2), (2, 3), (12, 3))  # how many patches, and their side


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
            return replace(network, conv=conv)
        kind = "flip"


def mutate_features(
    network: Network, slots: np.ndarray, kinds: np.ndarray, density: float, rng: np.random.Generator
) -> Network:
    """Append a copy of each feature in ``slots``, changed by its kind of ``FEATURE_MOVES``.

    A move gives a few square patches of a live filter's weights one new value each.
    """
    copies = np.ascontiguousarray(network.fc[..., slots])
    counts, sides = np.array(FEATURE_MOVES)[kinds].T
    owner, side = np.repeat(np.arange(len(slots)), counts), np.repeat(sides, counts)
    layer = rng.choice(np.flatnonzero(network.conv.any(axis=(1, 2, 3))), len(owner))
    _, height, width, _ = copies.shape
    top, left = (rng.integers(np.maximum(size - side + 1, 1)) for size in (height, width))
    value = ternary(len(owner), density, rng)
    for down, across in np.ndindex(sides.max(), sides.max()):
        row = np.minimum(top + np.minimum(down, side - 1), height - 1)
        column = np.minimum(left + np.minimum(across, side - 1), width - 1)
        copies[layer, row, column, owner] = value
    return replace(network, fc=np.concatenate([network.fc, copies], axis=-1))
