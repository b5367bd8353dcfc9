"""The Online Colored MNIST MDP: sections 3.1.1 and 4.2 of Javed et al. (2020)."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from causalbook._support.checks import check_count, check_number
from causalbook._support.compiler import compiled
from causalbook._support.substreams import Substream
from causalbook.images import Images
from causalbook.worlds.mnist import Digits

ONE_HOT_LATENT = (0.8, 0.9)
IMAGE_LATENT = (0.76, 0.99)
SWITCH, NOISE = 1e-4, 0.25
ADVANCE = (0.65, 0.15, 0.10, 0.05, 0.03, 0.02)
FEATURE_NAMES = (*map(str, range(10)), "red", "green")
_CASES = np.hstack([np.repeat(np.eye(10), 2, axis=0), np.tile(np.eye(2), (10, 1))]).astype(bool)


class Steps(NamedTuple):
    """Consecutive steps. ``latent`` is for plots and oracles; ``pick`` chooses the image."""

    digit: np.ndarray
    green: np.ndarray
    label: np.ndarray
    latent: np.ndarray
    pick: np.ndarray

    def one_hot(self) -> np.ndarray:
        """The twelve binary features: ten digits, then red and green."""
        return _CASES.take(2 * self.digit + self.green, axis=0)


@compiled
def _walk(
    uniform: np.ndarray,
    state: np.ndarray,
    latents: np.ndarray,
    thresholds: np.ndarray,
    switch: float,
    noise: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    n = len(uniform)
    digit, latent = np.empty(n, np.uint8), np.empty(n)
    green, label = np.empty(n, np.uint8), np.empty(n, np.uint8)
    shown, regime = state[0], state[1]
    for t in range(n):
        for threshold in thresholds:
            shown += uniform[t, 0] >= threshold
        shown %= 10
        if uniform[t, 1] < switch:
            regime = (regime + 1) % len(latents)
        digit[t], latent[t] = shown, latents[regime]
        label[t] = (shown >= 5) ^ (uniform[t, 2] < noise)
        green[t] = label[t] ^ (uniform[t, 3] >= latent[t])
    state[0], state[1] = shown, regime
    return digit, green, label, latent


class ColoredMDP:
    """A slow walk over the digits, whose colour follows the noisy label more or less closely.

    Parameters
    ----------
    latent
        The seen values of P(colour agrees with label), visited in turn.
    unseen
        Its value in the part of the MDP that is kept for evaluation.
    switch
        The chance, each step, that the latent moves to its next value.
    noise
        The chance that the label (1 for digits 5 to 9) is flipped.
    advance
        The chances that the digit goes up by 0, 1, 2, ... modulo 10.
    """

    def __init__(
        self,
        latent: Sequence[float] | float = ONE_HOT_LATENT,
        *,
        unseen: float = 0.1,
        switch: float = SWITCH,
        noise: float = NOISE,
        advance: Sequence[float] = ADVANCE,
        seed: int | Sequence[int] = 0,
    ) -> None:
        values = np.atleast_1d(latent).tolist()
        check_count("the number of latent values", len(values))
        chances = {"unseen": [unseen], "switch": [switch], "noise": [noise]}
        for name, group in {"latent": values, "advance": advance, **chances}.items():
            for chance in group:
                check_number(name, chance, 0, 1)
        if not np.isclose(sum(advance), 1):
            raise ValueError(f"advance must sum to 1, not {sum(advance):g}.")
        self.latent = np.array(values, dtype=float)
        self.unseen, self.switch, self.noise, self.advance = unseen, switch, noise, advance
        self.seed, self._rng = seed, np.random.default_rng(seed)
        self._state = self._rng.integers([10, len(values)])

    def draw(self, n: int = 1) -> Steps:
        """Take ``n`` steps. Drawing singly or in bulk gives the same stream."""
        check_count("n", n)
        uniform = self._rng.random((n, 5))
        thresholds = np.cumsum(self.advance, dtype=float)[:-1]
        rates = float(self.switch), float(self.noise)
        digit, green, label, latent = _walk(uniform, self._state, self.latent, thresholds, *rates)
        return Steps(digit, green, label, latent, uniform[:, 4].copy())

    def chunks(self, steps: int, size: int = 50_000) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield one-hot features and labels in chunks, so that any length takes the same memory."""
        for start in range(0, steps, size):
            chunk = self.draw(min(size, steps - start))
            yield chunk.one_hot(), chunk.label

    def conditioned(self) -> list["ColoredMDP"]:
        """For oracles only: one world for each seen latent value, held there."""
        seeds = self._rng.integers(2**62, size=len(self.latent))
        return [
            ColoredMDP(value, noise=self.noise, advance=self.advance, seed=int(seed))
            for value, seed in zip(self.latent, seeds, strict=True)
        ]

    def _score(self, says_one: np.ndarray, digit: np.ndarray) -> dict[str, float]:
        """Exact accuracy, from a prediction for each example (rows) in each state of its cues."""
        if not np.isin(says_one, (0, 1)).all():
            raise ValueError("predict must give each example a label, 0 or 1, and not a chance.")
        says_one = np.array([says_one[digit == d].mean(0) for d in range(10)])
        is_one = np.where(np.arange(10) >= 5, 1 - self.noise, self.noise)
        cues_on = np.bitwise_count(np.arange(says_one.shape[1])).astype(int)

        def accuracy(latent: float) -> float:
            given_one = latent**cues_on * (1 - latent) ** cues_on[::-1]  # the chance of each state
            when_one, when_zero = says_one @ given_one, (1 - says_one) @ given_one[::-1]
            return round(100 * float(np.mean(is_one * when_one + (1 - is_one) * when_zero)), 4)

        # For one cue accuracy is linear in the latent, so this weights the seen values equally.
        return {"seen": accuracy(self.latent.mean()), "unseen": accuracy(self.unseen)}

    def score_one_hot(self, predict: Callable[[np.ndarray], np.ndarray]) -> dict[str, float]:
        """Seen and unseen accuracy in percent, exact over the 40 (digit, colour, label) cases."""
        return self._score(np.reshape(predict(_CASES), (10, 2)), np.arange(10))

    def score_images(
        self, predict: Callable[[Images], np.ndarray], held_out: Digits
    ) -> dict[str, float]:
        """The same on held-out images: each is shown in both colours, so no label is sampled."""
        return self._score(np.reshape(predict(held_out.coloured), (-1, 2)), held_out.digit)


class ImageStream:
    """The MDP seen through images. Calling it gives the next images and labels, and no more."""

    def __init__(self, world: ColoredMDP, digits: Digits) -> None:
        self._world, self._digits = world, digits
        self._by_digit = np.argsort(digits.digit, kind="stable")
        self._counts = np.bincount(digits.digit, minlength=10)
        self._firsts = np.cumsum(self._counts) - self._counts

    def choose(self, steps: Steps) -> np.ndarray:
        """The number of the image that each step shows."""
        within = (steps.pick * self._counts.take(steps.digit)).astype(np.int64)
        return self._by_digit.take(self._firsts.take(steps.digit) + within)

    def show(self, steps: Steps) -> Images:
        """The image that each step shows."""
        return self._digits.paint(self.choose(steps), steps.green)

    def __call__(self, n: int) -> tuple[Images, np.ndarray]:
        steps = self._world.draw(n)
        return self.show(steps), steps.label


class ShuffledImageStream(ImageStream):
    """The same examples, shuffled within each ``span`` steps: a control without time order."""

    def __init__(self, world: ColoredMDP, digits: Digits, span: int = 2**21, seed: int = 0) -> None:
        super().__init__(world, digits)
        self._span, self._rng = span, np.random.default_rng([seed, Substream.SHUFFLE])
        self._waiting = self._next_span()

    def _next_span(self) -> Steps:
        order = self._rng.permutation(self._span)
        return Steps(*(field[order] for field in self._world.draw(self._span)))

    def __call__(self, n: int) -> tuple[Images, np.ndarray]:
        while len(self._waiting.label) < n:
            pairs = zip(self._waiting, self._next_span(), strict=True)
            self._waiting = Steps(*map(np.concatenate, pairs))
        steps = Steps(*(field[:n] for field in self._waiting))
        self._waiting = Steps(*(field[n:] for field in self._waiting))
        return self.show(steps), steps.label
