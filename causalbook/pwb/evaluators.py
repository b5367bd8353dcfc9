"""Ways to measure v and the loss of a network, behind one interface."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from causalbook._support.checks import check_choice, check_count, check_number
from causalbook.images import Images
from causalbook.pwb import bits
from causalbook.pwb.network import Network
from causalbook.pwb.readout import Readout, count_products, with_label
from causalbook.pwb.stable_view import StableView, stable_view
from causalbook.selection import OnlineLearner

Window = tuple[Images, np.ndarray]
Stream = Callable[[int], tuple[Images | np.ndarray, np.ndarray]]
_STABLE_BLOCKS = 128  # in a window, so that the search for restless directions has two time scales
_LOOKS = 3


class Score(NamedTuple):
    """v and the loss, with the mean and sd that v would have if nothing in the world changed."""

    v: float
    loss: float
    v_by_feature: np.ndarray  # the variance of each readout weight
    noise_mean: float = 0.0
    noise_sd: float = 0.0


class _RanDry(ValueError):
    """A stream has too few examples left to score."""


class Evaluator(ABC):
    """Draws fresh examples, and scores networks on them. Rivals always watch the same ones."""

    _fewest = bits.WORD  # examples from each stream that can still be scored

    def __init__(self, streams: Sequence[Stream], window: int, ridge: float) -> None:
        check_count("window", window, 2 * bits.WORD)
        check_number("ridge", ridge, strict=True)
        self.streams, self.window, self.ridge = streams, window, ridge
        self.steps = 0

    def draw(self) -> list[Window]:
        """The next ``window`` examples, split evenly over the streams."""
        windows, wanted = [], self.window // len(self.streams)
        for stream in self.streams:
            images, labels = stream(wanted)
            labels = np.asarray(labels)
            if len(images) < min(wanted, self._fewest):
                raise _RanDry(
                    f"The stream ran dry after {self.steps:,} examples: it gave {len(images):,} "
                    f"of the next {wanted:,}."
                )
            if len(images) < wanted:
                warnings.warn("The stream gave fewer examples than a window holds.", stacklevel=2)
            if labels.shape != (len(images),) or not ((labels == 0) | (labels == 1)).all():
                raise ValueError("A stream must give one label, 0 or 1, for each image.")
            windows.append((Images.of(images), labels.astype(bool)))
            self.steps += len(labels)
        return windows

    def products(self, network: Network, windows: list[Window]) -> np.ndarray:
        """Sums of products of (features, label, 1) in each window."""
        return np.vstack([count_products(network.packed_features(x), y) for x, y in windows])

    def _stable_view(self, network: Network, windows: list[Window], use_v: bool) -> StableView:
        streams = [with_label(network.packed_features(x), y) for x, y in windows]
        return stable_view(streams, self._block_words(streams[0].shape[1]), use_v)

    def _default_rule(self) -> str:
        """The stable rule stands in for three evaluators' own v, and would ignore any other."""
        replaced = BlockEvaluator.score, OracleEvaluator.score, FixedSampleEvaluator.score
        return "stable" if type(self).score in replaced else "by_layer"

    def _block_words(self, words: int) -> int:
        return max(1, words // _STABLE_BLOCKS)

    def classifier(self, network: Network) -> Callable[[Images | np.ndarray], np.ndarray]:
        """Fit a readout on a fresh window, and return the function from images to classes.

        It avoids restless directions if the network was made for that, and then takes up to three
        windows to find some.
        """
        if network.stable_readout:
            view = self._stable_view(network, self.draw(), use_v=True)
            with suppress(_RanDry):  # a finite stream need only last for the first look
                for _ in range(_LOOKS - 1):  # the latent may happen to rest for most of one window
                    if not len(view.forbidden):
                        view = self._stable_view(network, self.draw(), use_v=True)
            readout = Readout.fit(view.products, self.ridge, view.forbidden)
        else:
            readout = Readout.fit(self.products(network, self.draw()).sum(0), self.ridge)
        return lambda images: network.features(images) @ readout.weights + readout.intercept > 0.5

    @abstractmethod
    def score(self, network: Network, windows: list[Window]) -> Score:
        """Measure a network on examples from :meth:`draw`."""


def _degrees_of_freedom(gram: np.ndarray, ridge: float) -> float:
    """tr((G + ridge · I)⁻¹ G): how many weights the ridge leaves free."""
    return max(1.0, np.trace(np.linalg.solve(gram + ridge * np.eye(len(gram)), gram)))


class OracleEvaluator(Evaluator):
    """PwB*: fit a readout for each value of the latent, and call their disagreement v.

    It is an oracle because it is handed one stream for each latent value. For two, v is
    Σ(w₁ − w₂)² with ``space="weights"``, as printed, and (w₁ − w₂)ᵀG(w₁ − w₂) with
    ``space="predictions"``, where G is the features' covariance. More are averaged over pairs.

    Parameters
    ----------
    streams
        One stream for each value of the latent.
    space
        ``"predictions"``, or ``"weights"`` for the v of section 4.3.
    window
        Examples in each draw, over all the streams.
    ridge
        The weight of ‖w‖² in the readout's loss.
    """

    def __init__(
        self,
        streams: Sequence[Stream],
        *,
        space: str = "predictions",
        window: int = 50_000,
        ridge: float = 1e-3,
    ) -> None:
        check_count("the number of streams, one for each latent value,", len(streams), 2)
        check_choice("space", space, ("weights", "predictions"))
        super().__init__(streams, window, ridge)
        self.space = space

    def score(self, network: Network, windows: list[Window]) -> Score:
        products = self.products(network, windows)  # (streams, F + 2, F + 2), for F features
        pooled = Readout.fit(products.sum(0), self.ridge)
        weights = np.array([Readout.fit(part, self.ridge).weights for part in products])
        # Scaled so that, for two streams, their squares sum to (w₁ − w₂)².
        deviations = (weights - weights.mean(0)) * np.sqrt(2 / (len(weights) - 1))
        v_by_feature = np.sum(deviations**2, axis=0)
        if self.space == "weights":
            return Score(v_by_feature.sum(), pooled.loss, v_by_feature)
        v = np.sum(deviations @ pooled.gram * deviations)
        # With no real difference, v is 2 · loss / examples times a χ² variable.
        freedom, (_, labels) = _degrees_of_freedom(pooled.gram, self.ridge), windows[0]
        noise_mean = 2 * pooled.loss * freedom / len(labels)
        noise_sd = noise_mean * np.sqrt(2 / freedom / (len(weights) - 1))
        return Score(v, pooled.loss, v_by_feature, noise_mean, noise_sd)


def _alike_together(images: Images, labels: np.ndarray) -> Window:
    """Order changes no score, and images that light the same pixels reuse cached weights."""
    array = images.to_array()
    order = np.argsort((array != 0).reshape(len(array), -1).argmax(1), kind="stable")
    return Images.from_array(array[order]), labels[order]


class FixedSampleEvaluator(OracleEvaluator):
    """PwB* on a single window, which every :meth:`draw` returns again."""

    def __init__(self, streams: Sequence[Stream], **options: Any) -> None:
        super().__init__(streams, **options)
        self._sample = [_alike_together(*window) for window in super().draw()]
        self._recent: dict[bytes, Score] = {}

    def draw(self) -> list[Window]:
        return self._sample

    def score(self, network: Network, windows: list[Window]) -> Score:
        if windows is not self._sample:
            return super().score(network, windows)
        # The incumbent is one of the last two networks scored, and its score cannot have changed.
        key = network.conv.tobytes() + network.fc.tobytes()
        score = self._recent.pop(key, None) or super().score(network, windows)
        self._recent = dict([*self._recent.items(), (key, score)][-2:])
        return score


class BlockEvaluator(Evaluator):
    """Online PwB: v is how far the readouts of neighbouring blocks of steps move together.

    Block b's readout differs from the window's by one Newton step, d[b] = H⁻¹ g[b], where g[b] is
    its mean of residual × centred features, and H = G + ridge · I. In place of Equation 3,

        v = mean over b of d[b]ᵀ H d[b + 1].

    Sampling noise is independent from block to block, so it cancels and leaves only slow change.
    Nothing but sums of products outlives an example.

    Parameters
    ----------
    stream
        A function from a number n to the next n images and their labels.
    window
        Examples in each draw.
    block
        Examples in a block: a multiple of 64, and well short of the time between changes.
    ridge
        The weight of ‖w‖² in the readout's loss.
    """

    def __init__(
        self, stream: Stream, *, window: int = 2**17, block: int = 2048, ridge: float = 1e-3
    ) -> None:
        super().__init__([stream], window, ridge)
        check_count("block", block, bits.WORD, window // 4)
        if block % bits.WORD or window % block:
            raise ValueError(f"block must be a multiple of {bits.WORD} that divides window.")
        self.block, self._fewest = block, 4 * block

    def _block_words(self, words: int) -> int:
        return min(super()._block_words(words), self.block // bits.WORD)

    def score(self, network: Network, windows: list[Window]) -> Score:
        [(images, labels)] = windows
        products = count_products(network.packed_features(images), labels, self.block)
        total = products.sum(0)
        pooled = Readout.fit(total, self.ridge)
        # Each block's mean of (features, label, 1) times the residual, of shape (blocks, F + 2).
        with_residual = products @ np.r_[-pooled.weights, 1, -pooled.intercept] / self.block
        features, one = slice(network.n_features), network.n_features + 1
        feature_means = total[one, features] / total[one, one]
        gradients = with_residual[:, features] - np.outer(with_residual[:, one], feature_means)
        # With H = L Lᵀ, dᵀ H d′ is the plain product of L⁻¹ g and L⁻¹ g′.
        root = np.linalg.cholesky(pooled.gram + self.ridge * np.eye(network.n_features))
        whitened = solve_triangular(root, (gradients - gradients.mean(0)).T, lower=True).T
        blocks = len(whitened)
        v = np.sum(whitened[1:] * whitened[:-1]) / (blocks - 1)
        noise = np.sum(whitened**2) / blocks - v
        # Centring the blocks makes neighbours disagree a little, even when nothing changes.
        noise_mean = -noise / blocks
        noise_sd = noise / np.sqrt(_degrees_of_freedom(pooled.gram, self.ridge) * blocks)
        steps = solve_triangular(root.T, whitened.T).T
        v_by_feature = np.mean(steps[1:] * steps[:-1], axis=0).clip(0)
        return Score(v, pooled.loss, v_by_feature, noise_mean, noise_sd)


class TrackingEvaluator(Evaluator):
    """The paper's online evaluator: a readout tracks the stream, and v sums Equation 3.

    The loss is the mean squared error over the second half of the window.

    Parameters
    ----------
    stream, window, ridge
        As for :class:`BlockEvaluator`.
    """

    def __init__(self, stream: Stream, *, window: int = 2**17, ridge: float = 1e-3) -> None:
        super().__init__([stream], window, ridge)

    def score(self, network: Network, windows: list[Window]) -> Score:
        [(images, labels)] = windows
        features, targets, half = network.features(images), labels - 0.5, len(labels) // 2
        learner = OnlineLearner(loss="squared", learning_rate=1e-4, l1=0, l2=self.ridge / 2)
        early_errors = learner.fit(features[:half], targets[:half]).squared_errors_
        learner.partial_fit(features[half:], targets[half:])
        loss = (learner.squared_errors_ - early_errors) / (len(labels) - half)
        return Score(learner.v_.sum(), loss, learner.v_)
