"""Features of images that are made with no label, and no knowledge of any cue."""

import numpy as np

from causalbook._support.checks import check_count
from causalbook._support.substreams import Substream
from causalbook.images import Images

_BRIGHTEST = np.float32(255)  # of an 8-bit pixel
_SHORTEST = 1e-9  # of a − b, so that a pair of equal images gives a feature of 0, and not 0 / 0


class RandomFeatures:
    """max(0, (a − b) · x / ‖a − b‖) for random pairs (a, b) of the ``examples``.

    Each feature asks whether an image x looks more like one example than another.
    """

    def __init__(self, examples: Images, count: int = 1000, seed: int = 0) -> None:
        check_count("count", count)
        rng = np.random.default_rng([seed, Substream.RANDOM_FEATURES])
        first = examples[rng.integers(len(examples), size=count)]
        second = examples[rng.integers(len(examples), size=count)]
        differences = _flat(first) - _flat(second)
        lengths = np.linalg.norm(differences, axis=1, keepdims=True)
        self.weights = differences / lengths.clip(_SHORTEST)  # (count, pixels)

    def __call__(self, images: Images) -> np.ndarray:
        """The features, of shape (images, count)."""
        features = _flat(images) @ self.weights.T
        return np.maximum(features, 0, out=features)


def _flat(images: Images) -> np.ndarray:
    """The pixels from 0 to 1, of shape (images, pixels)."""
    return images.to_array().reshape(len(images), -1) / _BRIGHTEST
