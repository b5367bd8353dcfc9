"""PwB* as its authors' released code runs it, which differs from the paper's section 4.3.

The procedure is that of https://github.com/khurramjaved96/online-causal-models, written afresh.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import bsr_array

from causalbook._support.checks import check_count
from causalbook._support.compiler import compiled
from causalbook._support.substreams import Substream
from causalbook.images import Images
from causalbook.pwb import bits
from causalbook.pwb.bits import WORD
from causalbook.pwb.evaluators import LABEL_MIDPOINT, FixedSampleEvaluator
from causalbook.pwb.network import Network
from causalbook.pwb.readout import FEATURES, LABEL, ONE, total_products, with_label
from causalbook.pwb.state import Progress

# These are the released code's defaults.
CONV_PERIOD = 10  # every tenth proposal is for the filters
LARGEST_SHARE = 0.2  # of the weights that one proposal may overwrite
DENSITY = 0.375  # a weight starts as the difference of two coins that each show 1 a time in four
_TRIES_TO_CHANGE = 20  # draws, before a move that changes no tap is let stand

_ONE_REVIVED_IN = 10  # taps, if a move has switched them all off; any share above 0 would serve


class _MeasuredNetwork(NamedTuple):
    """A network, and for each latent value its features as bits and their sums of products."""

    network: Network
    packed: list[np.ndarray]
    products: np.ndarray


def _in_tiles(images: Images) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Images as a block sparse row matrix, in *tiles* of 64, which is quick for one feature.

    Returns where each tile starts, the pixels that any of its images lights, and all 64 images'
    values at each of those.
    """
    dense = images.to_array().reshape(len(images), -1)
    padded = np.pad(dense, [(0, -len(dense) % WORD), (0, 0)])
    tiles = bsr_array(padded, blocksize=(WORD, 1))
    return tiles.indptr, tiles.indices, tiles.data[..., 0].copy()


@compiled
def _times(starts: np.ndarray, pixels: np.ndarray, values: np.ndarray, w: np.ndarray) -> np.ndarray:
    """``images @ w``, of shape (64 · tiles,), for images from :func:`_in_tiles` and w (pixels,)."""
    sums = np.zeros((len(starts) - 1, WORD), np.float32)
    for tile, tile_sums in enumerate(sums):
        for k in range(starts[tile], starts[tile + 1]):
            weight = w[pixels[k]]
            brightness = values[k]
            for i in range(WORD):
                tile_sums[i] += weight * np.float32(brightness[i])
    return sums.ravel()


def conv_move(network: Network, rng: np.random.Generator) -> Network:
    """Set a random share of the *taps*, which are the filters' weights, all to 0 or all to 1.

    It draws again until some tap changes, since a move that changes none would waste a proposal.
    """
    conv = network.conv.copy()
    share = rng.uniform(0, LARGEST_SHARE)
    value = rng.integers(2)
    for _ in range(_TRIES_TO_CHANGE):
        taps = np.flatnonzero(rng.random(conv.size) < share)
        if taps.size:
            conv.flat[taps] = value
        else:  # a small share may pick none
            conv.flat[rng.integers(conv.size)] = value
        if (conv != network.conv).any():
            break
    if not conv.any():  # every feature would be constant
        n_revived = math.ceil(conv.size / _ONE_REVIVED_IN)
        conv.flat[rng.choice(conv.size, n_revived, replace=False)] = 1
    return Network(conv, network.fc)


def feature_move(network: Network, feature: int, rng: np.random.Generator) -> Network:
    """Set a random share of one feature's weights all to −1, all to 0 or all to 1."""
    fc = network.fc.copy()
    weights = fc[..., feature]
    share = rng.uniform(0, LARGEST_SHARE)
    value = rng.integers(-1, 2)
    is_overwritten = rng.random(weights.shape) < share
    weights[is_overwritten] = value
    return Network(network.conv, fc)


class ReleasedSearch:
    """One proposal a round, all judged on one fixed sample. It is an oracle, as PwB* is.

    A move on the filters is undone if v = Σ(w₁ − w₂)² rises. Any other move rewrites the feature
    whose readout weight is lowest, sign included, and is undone if that weight was above the new
    one's size. A negative weight never is, so these moves are nearly always kept.
    ``backtrack=False`` undoes nothing.
    """

    def __init__(
        self, evaluator: FixedSampleEvaluator, seed: int = 0, backtrack: bool = True
    ) -> None:
        self.evaluator = evaluator
        self.backtrack = backtrack
        self._rng = np.random.default_rng([seed, Substream.SEARCH])
        self._round = 0
        self._windows = evaluator.draw()
        self._tiles = [_in_tiles(images) for images, _ in self._windows]
        images, _ = self._windows[0]
        self._state = self._measure(Network.random(images.shape, self._rng, density=DENSITY))

    @property
    def network(self) -> Network:
        """The incumbent."""
        return self._state.network

    def rounds(self, n: int) -> Iterator[Progress]:
        """Make ``n`` more proposals, and report after every one."""
        check_count("rounds", n)
        weights = self._pooled_weights(self._state)
        v = self._v(self._state)
        for _ in range(n):
            if self._round % CONV_PERIOD == 0:
                v = self._try_conv_move()
                weights = self._pooled_weights(self._state)
            else:
                weights = self._try_feature_move(weights)
            self._round += 1
            yield Progress(
                round=self._round,
                proposals=self._round,
                conv_proposals=math.ceil(self._round / CONV_PERIOD),
                steps=self.evaluator.steps,
                v=v,
                loss=self._loss(weights),
            )

    def _try_conv_move(self) -> float:
        """Move the filters, and undo that if v rises. Returns the v of whichever is left."""
        moved = conv_move(self.network, self._rng)
        v = self._v(self._state)
        if np.array_equal(moved.conv, self.network.conv):
            return v
        rival = self._measure(moved)
        rival_v = self._v(rival)
        if self.backtrack and rival_v > v:
            return v
        self._state = rival
        return rival_v

    def _try_feature_move(self, weights: np.ndarray) -> np.ndarray:
        """Move the feature of lowest readout weight, or undo that. Returns the weights left."""
        lowest = int(weights.argmin())
        moved = feature_move(self.network, lowest, self._rng)
        rival = self._measure_one(moved, lowest)
        rival_weights = self._pooled_weights(rival)
        if self.backtrack and weights[lowest] > abs(rival_weights[lowest]):
            self._measure_one(self.network, lowest)  # which puts its bits back
            return weights
        self._state = rival
        return rival_weights

    def classifier(self) -> Callable[[Images], np.ndarray]:
        """The function from images to classes, by the readout of the whole sample."""
        network = self.network
        weights = self._pooled_weights(self._state)
        return lambda images: network.features(images) @ weights > 0

    def _weights(self, products: np.ndarray) -> np.ndarray:
        """Ridge regression of label − ½ with no intercept: w = (XᵀX + ridge · N · I)⁻¹ Xᵀ(y − ½).

        N is the size of the whole sample, even if ``products`` covers one latent value alone.
        """
        gram = products[FEATURES, FEATURES]
        target = products[FEATURES, LABEL] - LABEL_MIDPOINT * products[FEATURES, ONE]
        penalty = self.evaluator.ridge * self.evaluator.steps * np.eye(len(gram))
        return np.linalg.solve(gram + penalty, target)

    def _pooled_weights(self, state: _MeasuredNetwork) -> np.ndarray:
        """The readout of all the latent's values together."""
        return self._weights(state.products.sum(0))

    def _v(self, state: _MeasuredNetwork) -> float:
        """Σ(w₁ − w₂)², averaged over pairs of latent values: twice the weights' sample variance."""
        weights = [self._weights(part) for part in state.products]
        return 2 * np.var(weights, axis=0, ddof=1).sum()

    def _loss(self, weights: np.ndarray) -> float:
        """The mean of (y − ½ − wᵀx)², which is rᵀ(Σ z zᵀ) r / N for r = (−w, 1, −½)."""
        products = self._state.products.sum(0)
        to_residual = np.r_[-weights, 1, -LABEL_MIDPOINT]
        return to_residual @ products @ to_residual / products[ONE, ONE]

    def _measure(self, network: Network) -> _MeasuredNetwork:
        """Pass the whole sample through a network."""
        packed = [with_label(network.packed_features(x), y) for x, y in self._windows]
        products = np.stack([total_products(rows) for rows in packed])
        return _MeasuredNetwork(network, packed, products)

    def _measure_one(self, network: Network, feature: int) -> _MeasuredNetwork:
        """As :meth:`_measure`, if only ``feature`` is new. Its bits replace the incumbent's."""
        alone = Network(network.conv, network.fc[..., [feature]])
        pixel_weights = alone.folded().ravel()
        packed = self._state.packed
        products = self._state.products.copy()
        for rows, counts, tiles in zip(packed, products, self._tiles, strict=True):
            rows[feature] = bits.pack(_times(*tiles, pixel_weights) > 0)
            together = np.bitwise_count(rows & rows[feature]).sum(1)
            counts[feature, :] = together
            counts[:, feature] = together
        return _MeasuredNetwork(network, packed, products)
