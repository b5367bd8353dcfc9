"""A window as ``StableReadout`` would see it, worked from the features' packed bits.

Throughout, ``rows`` is the bits of (features, label, 1), of shape (F + 2, words).
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from causalbook.pwb import bits
from causalbook.pwb.readout import (
    FEATURES,
    LABEL,
    ONE,
    moments,
    only,
    split_covariance,
    total_products,
)
from causalbook.readout.balancing import balancing_weights, round_off
from causalbook.readout.restless import FOLDS, Blocks, Restless, drifts

_ALPHA = 0.01  # the level of the test for a restless direction: StableReadout's default
_LEAST_VARIANCE = 1e-9  # above rounding, which is all that a feature that never changes has
_LEAST_RANGE = 1e-12  # of the weights, so that equal ones cause no division by zero


class StableView(NamedTuple):
    """Balanced sums of products, the directions to avoid (directions, F), and the blocks' sums."""

    products: np.ndarray
    forbidden: np.ndarray
    blocks: Blocks

    def only(self, features: np.ndarray) -> Self:
        """The same for some of the features."""
        blocks = self.blocks._replace(sums=self.blocks.sums[..., features])
        return type(self)(only(self.products, features), self.forbidden[:, features], blocks)

    def variation(self, weights: np.ndarray) -> tuple[float, float]:
        """The v of a readout with these ``weights`` (F,), and the sd that chance gives it.

        Let a[b] be how far block b's correlation of prediction and label is from the window's, in
        units of the prediction. v is its lag-1 autocovariance, and differences measure its noise:

            v = mean of a[b] a[b + 1],    sd = ½ mean of (a[b + 1] − a[b])² / √blocks.
        """
        counts = self.blocks.counts
        deviations, _ = self.blocks.deviations()
        blocks_an_example = len(counts) / counts.sum()
        a = (deviations @ weights).sum(1) * np.sqrt(blocks_an_example)
        v = np.mean(a[1:] * a[:-1])
        noise_variance = np.mean(np.diff(a) ** 2) / 2
        return v, noise_variance / np.sqrt(len(a))


def _block_of_each_word(streams: list[np.ndarray], block_words: int) -> tuple[np.ndarray, int]:
    """The block that each word of examples belongs to, and the number of blocks.

    One stream is cut into stretches of time. Each of several is dealt into ``FOLDS`` blocks.
    """
    words = [np.arange(stream.shape[1]) for stream in streams]
    if len(streams) == 1:
        block_of = words[0] // block_words
        return block_of, block_of[-1] + 1
    dealt = [FOLDS * k + own_words % FOLDS for k, own_words in enumerate(words)]
    return np.concatenate(dealt), FOLDS * len(streams)


def _blocks(rows: np.ndarray, block_of: np.ndarray, n_blocks: int) -> Blocks:
    """For each block and class, the number of examples and the sum of their features."""
    n_words = len(block_of)
    membership = csr_array((np.ones(n_words), (block_of, np.arange(n_words))), (n_blocks, n_words))
    in_both_classes = membership @ np.bitwise_count(rows).T  # (blocks, F + 2)
    in_class_1 = membership @ np.bitwise_count(rows & rows[LABEL]).T
    by_class = np.stack([in_both_classes - in_class_1, in_class_1], axis=1)
    return Blocks(counts=by_class[..., ONE], sums=by_class[..., FEATURES])


def _within_class_covariance(products: np.ndarray) -> np.ndarray:
    """cov(x | y) = G − c cᵀ / var(y), of shape (F, F), by the law of total covariance."""
    _, covariance = moments(products)
    gram, with_label, label_variance = split_covariance(covariance)
    within = gram - np.outer(with_label, with_label) / label_variance
    return within + _LEAST_VARIANCE * np.eye(len(within))


def _unpacked(rows: np.ndarray, row: int) -> np.ndarray:
    """One row as flags (64 · words,), with the padding that ends each stream."""
    return bits.unpack(rows[[row]], bits.WORD * rows.shape[1])[:, 0]


def _weighted(rows: np.ndarray, products: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σ w z zᵀ for ``weights`` w (examples,), given the unweighted ``products`` Σ z zᵀ.

    Bits can only be counted, so each weight is rounded to the lowest or the highest:

        Σ w z zᵀ = lowest · Σ z zᵀ + (highest − lowest) · Σ z zᵀ over those rounded up.

    The weights are then scaled to sum to the effective sample size (Σw)² / Σw², which standard
    errors need.
    """
    lowest = weights.min()
    extra = np.ptp(weights) + _LEAST_RANGE
    is_high = round_off((weights - lowest) / extra)

    is_example = _unpacked(rows, ONE)
    mask = np.zeros(len(is_example), bool)
    mask[is_example] = is_high
    weighted = lowest * products + extra * total_products(rows & bits.pack(mask))

    rounded = np.where(is_high, lowest + extra, lowest)
    return weighted * rounded.sum() / (rounded @ rounded)


def _balanced(rows: np.ndarray, products: np.ndarray, detectors: np.ndarray) -> np.ndarray:
    """The sums of products, reweighted so that what ``detectors`` read does not tell the label."""
    is_example = _unpacked(rows, ONE)
    labels = _unpacked(rows, LABEL)[is_example].astype(int)
    cues = bits.times(rows[FEATURES], detectors.astype(np.float32))[is_example]
    return _weighted(rows, products, balancing_weights(cues, labels))


def stable_view(streams: list[np.ndarray], block_words: int, use_v: bool) -> StableView:
    """Find restless directions, over the time of one stream or between several, and balance.

    Each stream is the bits of (features, label, 1). Without ``use_v`` nothing is looked for.
    """
    rows = np.hstack(streams)
    block_of, n_blocks = _block_of_each_word(streams, block_words)
    blocks = _blocks(rows, block_of, n_blocks)
    products = total_products(rows)

    found = Restless.nothing(len(rows[FEATURES]))
    has_both_classes = blocks.counts.sum(0).all()
    if use_v and has_both_classes:
        for drift in drifts(blocks, _within_class_covariance(products), _ALPHA, found):
            found = found.plus(drift)
    if len(found.directions):
        products = _balanced(rows, products, found.detectors)
    return StableView(products, found.directions, blocks)
