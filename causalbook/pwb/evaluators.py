"""Ways to measure v and the loss of a network, behind one interface.

v is how much the readout's weights vary (Javed et al., 2020). In shapes, F counts the features.
"""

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
from causalbook.pwb.readout import FEATURES, ONE, Readout, count_products, with_label
from causalbook.pwb.stable_view import StableView, stable_view
from causalbook.selection import OnlineLearner

Window = tuple[Images, np.ndarray]
Stream = Callable[[int], tuple[Images | np.ndarray, np.ndarray]]

LABEL_MIDPOINT = 0.5  # between the labels 0 and 1
_STABLE_BLOCKS = 128  # in a window, so that the search for restless directions has two time scales
_LOOKS = 3  # windows in which to seek them, as the latent may happen to rest for most of one
_FEWEST_BLOCKS = 4  # of a BlockEvaluator, whose v averages over neighbours; an arbitrary floor
_TRACKING_RATE = 1e-4  # the step size of a TrackingEvaluator's readout; picked by hand
_SCORES_REMEMBERED = 2  # the incumbent is always one of the last two networks scored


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
        self.streams = streams
        self.window = window
        self.ridge = ridge
        self.steps = 0  # examples drawn so far

    def draw(self) -> list[Window]:
        """The next ``window`` examples, split evenly over the streams."""
        windows = []
        wanted = self.window // len(self.streams)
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
            is_binary = (labels == 0) | (labels == 1)
            if labels.shape != (len(images),) or not is_binary.all():
                raise ValueError("A stream must give one label, 0 or 1, for each image.")
            windows.append((Images.of(images), labels.astype(bool)))
            self.steps += len(labels)
        return windows

    def products(self, network: Network, windows: list[Window]) -> np.ndarray:
        """Sums of products of (features, label, 1) in each window: (windows, F + 2, F + 2)."""
        return np.vstack([count_products(network.packed_features(x), y) for x, y in windows])

    def _stable_view(self, network: Network, windows: list[Window], use_v: bool) -> StableView:
        """The network's restless directions in these windows, and its balanced sums of products."""
        streams = [with_label(network.packed_features(x), y) for x, y in windows]
        n_words = streams[0].shape[1]
        return stable_view(streams, self._block_words(n_words), use_v)

    def _default_rule(self) -> str:
        """The rule for a recipe that names none.

        The stable rule stands in for three evaluators' own v, and would ignore any other ``score``.
        """
        replaced = (BlockEvaluator.score, OracleEvaluator.score, FixedSampleEvaluator.score)
        return "stable" if type(self).score in replaced else "by_layer"

    def _block_words(self, words: int) -> int:
        """The length of a stable view's blocks, in words of 64 examples, given the window's."""
        return max(1, words // _STABLE_BLOCKS)

    def _stable_readout(self, network: Network) -> Readout:
        """A readout that avoids the restless directions of the first window to show any."""
        view = self._stable_view(network, self.draw(), use_v=True)
        with suppress(_RanDry):  # a finite stream need only last for the first look
            for _ in range(_LOOKS - 1):
                if len(view.forbidden):
                    break
                view = self._stable_view(network, self.draw(), use_v=True)
        return Readout.fit(view.products, self.ridge, view.forbidden)

    def classifier(self, network: Network) -> Callable[[Images | np.ndarray], np.ndarray]:
        """Fit a readout on a fresh window, and return the function from images to classes.

        It avoids restless directions if the network was made for that, and then takes up to three
        windows to find some.
        """
        if network.stable_readout:
            readout = self._stable_readout(network)
        else:
            products = self.products(network, self.draw()).sum(0)
            readout = Readout.fit(products, self.ridge)

        def classify(images: Images | np.ndarray) -> np.ndarray:
            prediction = network.features(images) @ readout.weights + readout.intercept
            return prediction > LABEL_MIDPOINT

        return classify

    @abstractmethod
    def score(self, network: Network, windows: list[Window]) -> Score:
        """Measure a network on examples from :meth:`draw`."""


def _degrees_of_freedom(gram: np.ndarray, ridge: float) -> float:
    """A ridge's effective degrees of freedom, tr((G + ridge · I)⁻¹ G), and at least 1.

    ``gram`` G (F, F) is the features' covariance.
    """
    shrinkage = np.linalg.solve(gram + ridge * np.eye(len(gram)), gram)
    return max(1.0, np.trace(shrinkage))


def _oracle_noise(loss: float, freedom: float, examples: int, streams: int) -> tuple[float, float]:
    """The mean and sd of (w₁ − w₂)ᵀG(w₁ − w₂), if streams of so many ``examples`` are all alike.

    Least squares gives each w a covariance of about G⁻¹ · loss / examples. So for two streams v is
    2 · loss / examples times a χ² variable, and averaging over more streams shrinks its sd:

        mean = 2 · loss · freedom / examples,    sd = mean · √(2 / (freedom · (streams − 1))).
    """
    mean = 2 * loss * freedom / examples
    sd = mean * np.sqrt(2 / freedom / (streams - 1))
    return mean, sd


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
        """v between the streams' readouts, and the loss of one readout for them all."""
        products = self.products(network, windows)
        n_streams = len(products)
        pooled = Readout.fit(products.sum(0), self.ridge)
        weights = np.array([Readout.fit(part, self.ridge).weights for part in products])
        # Scaled so that, for two streams, their squares sum to (w₁ − w₂)².
        deviations = (weights - weights.mean(0)) * np.sqrt(2 / (n_streams - 1))  # (streams, F)
        v_by_feature = np.sum(deviations**2, axis=0)
        if self.space == "weights":
            return Score(v_by_feature.sum(), pooled.loss, v_by_feature)

        v = np.sum((deviations @ pooled.gram) * deviations)
        freedom = _degrees_of_freedom(pooled.gram, self.ridge)
        _, labels = windows[0]
        noise_mean, noise_sd = _oracle_noise(pooled.loss, freedom, len(labels), n_streams)
        return Score(v, pooled.loss, v_by_feature, noise_mean, noise_sd)


def _alike_together(images: Images, labels: np.ndarray) -> Window:
    """The same examples, sorted by their first lit pixel.

    Order changes no score, and images that light the same pixels reuse cached weights.
    """
    array = images.to_array()
    is_lit = array.reshape(len(array), -1) != 0
    order = np.argsort(is_lit.argmax(1), kind="stable")
    return Images.from_array(array[order]), labels[order]


class FixedSampleEvaluator(OracleEvaluator):
    """PwB* on a single window, which every :meth:`draw` returns again, as in the released code."""

    def __init__(self, streams: Sequence[Stream], **options: Any) -> None:
        super().__init__(streams, **options)
        self._sample = [_alike_together(*window) for window in super().draw()]
        self._recent: dict[bytes, Score] = {}  # by the network's weights, oldest first

    def draw(self) -> list[Window]:
        """The one sample."""
        return self._sample

    def score(self, network: Network, windows: list[Window]) -> Score:
        """The oracle's score. On the one sample it cannot change, so recent ones are kept."""
        if windows is not self._sample:
            return super().score(network, windows)
        key = network.conv.tobytes() + network.fc.tobytes()
        score = self._recent.pop(key, None)
        if score is None:
            score = super().score(network, windows)
        self._recent[key] = score
        if len(self._recent) > _SCORES_REMEMBERED:
            oldest = next(iter(self._recent))
            del self._recent[oldest]
        return score


def _block_gradients(products: np.ndarray, pooled: Readout, block: int) -> np.ndarray:
    """g[b] = the mean over block b of residual · (x − x̄), of shape (blocks, F).

    ``products`` is (blocks, F + 2, F + 2), for blocks of ``block`` examples. The residual is
    ``pooled``'s, y − wᵀx − intercept, and x̄ is the features' mean over all the blocks.
    """
    to_residual = np.r_[-pooled.weights, 1, -pooled.intercept]
    times_residual = products @ to_residual / block  # the means of (x, y, 1) · residual
    sums = products[:, ONE].sum(0)
    feature_means = sums[FEATURES] / sums[ONE]
    mean_residuals = times_residual[:, ONE]
    return times_residual[:, FEATURES] - np.outer(mean_residuals, feature_means)


def _block_noise(whitened: np.ndarray, v: float, freedom: float) -> tuple[float, float]:
    """The mean and sd of v, a lag-1 autocovariance of the rows of ``whitened``, under white noise.

    The noise's variance s is the rows' mean squared length, less v. Centring the blocks makes
    neighbours disagree a little, so

        mean = −s / blocks,    sd = s / √(freedom · blocks).
    """
    n_blocks = len(whitened)
    noise_variance = np.sum(whitened**2) / n_blocks - v
    mean = -noise_variance / n_blocks
    sd = noise_variance / np.sqrt(freedom * n_blocks)
    return mean, sd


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
        check_count("block", block, bits.WORD, window // _FEWEST_BLOCKS)
        if block % bits.WORD or window % block:
            raise ValueError(f"block must be a multiple of {bits.WORD} that divides window.")
        self.block = block
        self._fewest = _FEWEST_BLOCKS * block

    def _block_words(self, words: int) -> int:
        """As for any evaluator, but no longer than this one's own blocks."""
        return min(super()._block_words(words), self.block // bits.WORD)

    def score(self, network: Network, windows: list[Window]) -> Score:
        """v = the mean of d[b]ᵀ H d[b + 1], and the loss of the whole window's readout."""
        [(images, labels)] = windows
        products = count_products(network.packed_features(images), labels, self.block)
        pooled = Readout.fit(products.sum(0), self.ridge)
        gradients = _block_gradients(products, pooled, self.block)
        centred = gradients - gradients.mean(0)

        # With H = L Lᵀ, dᵀ H d′ is the plain product of L⁻¹ g and L⁻¹ g′.
        hessian = pooled.gram + self.ridge * np.eye(network.n_features)
        root = np.linalg.cholesky(hessian)
        whitened = solve_triangular(root, centred.T, lower=True).T  # (blocks, F)
        v = np.sum(whitened[1:] * whitened[:-1]) / (len(whitened) - 1)

        newton_steps = solve_triangular(root.T, whitened.T).T  # d
        v_by_feature = np.mean(newton_steps[1:] * newton_steps[:-1], axis=0).clip(0)
        freedom = _degrees_of_freedom(pooled.gram, self.ridge)
        noise_mean, noise_sd = _block_noise(whitened, v, freedom)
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
        """``fitPLN`` of Algorithm 3: learn the window online, and report Σv and the late error."""
        [(images, labels)] = windows
        features = network.features(images)
        targets = labels - LABEL_MIDPOINT
        half = len(labels) // 2

        learner = OnlineLearner(
            loss="squared", learning_rate=_TRACKING_RATE, l1=0, l2=self.ridge / 2
        )
        learner.fit(features[:half], targets[:half])
        early_errors = learner.squared_errors_  # a running total
        learner.partial_fit(features[half:], targets[half:])
        late_errors = learner.squared_errors_ - early_errors
        loss = late_errors / (len(labels) - half)
        return Score(learner.v_.sum(), loss, learner.v_)
