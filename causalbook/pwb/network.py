"""The network of Javed et al. (2020), appendix B.1: a binary convolution, then ternary weights."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from causalbook._support.compiler import compiled
from causalbook.images import Images
from causalbook.pwb import bits

KERNEL_SIDE = 3  # appendix B.1
UNIFORM_DENSITY = 2 / 3  # the share of non-zero weights if −1, 0 and 1 are equally likely


@compiled
def _fold(conv: np.ndarray, fc: np.ndarray) -> np.ndarray:
    """The matrix M (pixels, features) for which ``pixels @ M`` is the two layers in turn.

    It is the transposed convolution of ``fc``. Tap (i, j) of filter k shows the position (r, c) of
    that filter's output the pixel (r + i − 1, c + j − 1). So for each tap that is on,

        M[channel, r + i − 1, c + j − 1] += fc[k, r, c],

    wherever that pixel lies inside the image.
    """
    _, height, width, n_features = fc.shape
    n_channels = conv.shape[1]
    matrix = np.zeros((n_channels, height, width, n_features), np.float32)
    for k, channel, i, j in np.argwhere(conv):
        down = i - 1
        across = j - 1
        for row in range(max(0, -down), min(height, height - down)):
            for column in range(max(0, -across), min(width, width - across)):
                for f in range(n_features):
                    matrix[channel, row + down, column + across, f] += fc[k, row, column, f]
    return matrix.reshape(-1, n_features)


@dataclass(frozen=True)
class Network:
    """Binary features of an image: a padded 3 × 3 convolution, a linear layer, then ``> 0``.

    ``conv`` has the shape (filters, channels, 3, 3) and holds 0 and 1. One filter's weights on one
    channel are a *kernel*, and each of them is a *tap*. ``fc`` has the shape
    (filters, height, width, features) and holds −1, 0 and 1. ``stable_readout`` marks features that
    were found for a readout which avoids restless directions, so that they are given one.
    """

    conv: np.ndarray
    fc: np.ndarray
    stable_readout: bool = False

    @classmethod
    def random(
        cls,
        shape: tuple[int, ...],
        rng: np.random.Generator,
        n_features: int = 100,
        n_filters: int = 4,
        density: float = UNIFORM_DENSITY,
    ) -> Self:
        """Draw a network for images of ``shape``; ``density`` is the share of non-zero ``fc``."""
        channels, height, width = shape
        conv = rng.integers(2, size=(n_filters, channels, KERNEL_SIDE, KERNEL_SIDE), dtype=np.int8)
        fc = ternary((n_filters, height, width, n_features), density, rng)
        return cls(conv, fc)

    @property
    def n_features(self) -> int:
        """The number of features."""
        return self.fc.shape[-1]

    def folded(self) -> np.ndarray:
        """Both layers are linear, so they fold into one matrix of shape (pixels, features)."""
        return _fold(self.conv, np.ascontiguousarray(self.fc))

    def packed_features(self, images: Images | np.ndarray) -> np.ndarray:
        """The features as bits, of shape (features, words), with 64 images to a word."""
        images = Images.of(images)
        _, channels, _, _ = self.conv.shape
        _, height, width, _ = self.fc.shape
        expected = (channels, height, width)
        if images.shape != expected:
            raise ValueError(f"This network takes images of shape {expected}, not {images.shape}.")
        return bits.threshold(images, self.folded())

    def features(self, images: Images | np.ndarray) -> np.ndarray:
        """The features as a boolean array, of shape (images, features)."""
        return bits.unpack(self.packed_features(images), len(images))


def ternary(size: int | tuple[int, ...], density: float, rng: np.random.Generator) -> np.ndarray:
    """Weights that are −1 or 1 with chance ``density``, and otherwise 0."""
    values = np.array([-1, 0, 1], np.int8)
    chances = [density / 2, 1 - density, density / 2]
    return rng.choice(values, size, p=chances)
