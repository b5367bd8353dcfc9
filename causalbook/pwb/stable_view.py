"""A window as ``StableReadout`` would see it, worked from the features' packed bits."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from causalbook.pwb import bits
from causalbook.pwb.readout import moments, only
from causalbook.readout.balancing import balancing_weights, round_off
from causalbook.readout.restless import FOLDS, Blocks, Restless, drifts

_ALPHA = 0.01  # StableReadout's default


class StableView(NamedTuple):
    """Balanced sums of products of (features, label, 1), and the directions to avoid."""

    products: np.ndarray
    forbidden: np.ndarray
    blocks: Blocks

    def only(self, features: np.ndarray) -> Self:
        """The same for some of the features."""
        blocks = self.blocks._replace(sums=self.blocks.sums[..., features])
        return type(self)(only(self.products, features), self.forbidden[:, features], blocks)

    def variation(self, weights: np.ndarray) -> tuple[float, float]:
        """A readout's v, and the sd that chance gives it.

        With a_b for how far block b's correlation of prediction and label is from the window's,
        in units of the prediction, v is the mean of a_b a_{b+1}.
        """
        counts = self.blocks.counts
        a = (self.blocks.deviations()[0] @ weights).sum(1) * np.sqrt(len(counts) / counts.sum())
        noise = np.mean(np.diff(a) ** 2) / 2
        return np.mean(a[1:] * a[:-1]), noise / np.sqrt(len(a))


def _blocks(rows: np.ndarray, places: np.ndarray, count: int) -> Blocks:
    members = csr_array(
        (np.ones(len(places)), (places, np.arange(len(places)))), (count, len(places))
    )
    every, ones = (members @ np.bitwise_count(part).T for part in (rows, rows & rows[-2]))
    by_class = np.stack([every - ones, ones], axis=1)
    return Blocks(by_class[..., -1], by_class[..., :-2])


def _weighted(rows: np.ndarray, products: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted sums of products, given the unweighted ones.

    Bits can only be counted, so each weight is rounded to the lowest or the highest. They sum to
    the effective number of examples, which standard errors need.
    """
    low, extra = weights.min(), np.ptp(weights) + 1e-12
    is_high = round_off((weights - low) / extra)
    mask, is_example = np.zeros((2, bits.WORD * rows.shape[1]), bool)
    is_example[:] = bits.unpack(rows[-1:], len(mask))[:, 0]
    mask[is_example] = is_high
    rounded = low + extra * is_high
    weighted = low * products + extra * bits.count_pairs(rows & bits.pack(mask), rows.shape[1])[0]
    return weighted * rounded.sum() / (rounded @ rounded)


def stable_view(streams: list[np.ndarray], block_words: int, use_v: bool) -> StableView:
    """Find restless directions, over the time of one stream or between several, and balance.

    Each stream is the bits of (features, label, 1). Without ``use_v`` nothing is looked for.
    """
    rows, words = np.hstack(streams), [np.arange(stream.shape[1]) for stream in streams]
    if len(streams) == 1:
        places = words[0] // block_words
        count = places[-1] + 1
    else:
        places = np.concatenate([FOLDS * k + word % FOLDS for k, word in enumerate(words)])
        count = FOLDS * len(streams)
    blocks, products = _blocks(rows, places, count), bits.count_pairs(rows, rows.shape[1])[0]
    if not use_v or not blocks.counts.sum(0).all():
        return StableView(products, np.empty((0, len(rows) - 2)), blocks)
    _, covariance = moments(products)
    with_label = covariance[:-1, -1]
    within = covariance[:-1, :-1] - np.outer(with_label, with_label) / covariance[-1, -1]
    # A feature that is always on or always off has no variance but rounding.
    found = Restless.nothing(len(within))
    for drift in drifts(blocks, within + 1e-9 * np.eye(len(within)), _ALPHA, found):
        found = found.plus(drift)
    if len(found.directions):
        labels, is_example = bits.unpack(rows[-2:], bits.WORD * rows.shape[1]).T
        cues = bits.times(rows[:-2], found.detectors.astype(np.float32))[is_example]
        products = _weighted(
            rows, products, balancing_weights(cues, labels[is_example].astype(int))
        )
    return StableView(products, found.directions, blocks)
