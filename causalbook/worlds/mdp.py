"""The Online Colored MNIST MDP: sections 3.1.1 and 4.2 of Javed et al. (2020)."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from causalbook._support.checks import check_count, check_number
from causalbook._support.compiler import compiled
from causalbook._support.substreams import Substream
from causalbook.images import Images
from causalbook.worlds.mnist import Digits

# The paper's values. The latent is the chance that the colour agrees with the label.
ONE_HOT_LATENT = (0.8, 0.9)  # section 3.1.1
IMAGE_LATENT = (0.76, 0.99)  # section 4.2
# The rest are from section 3.1.1, and :class:`ColoredMDP` says what they mean.
UNSEEN_LATENT = 0.1
SWITCH = 1e-4
NOISE = 0.25
ADVANCE = (0.65, 0.15, 0.10, 0.05, 0.03, 0.02)
_DIGITS = 10
_FIRST_HIGH_DIGIT = 5  # from here up, the label is 1 before its noise

FEATURE_NAMES = (*map(str, range(_DIGITS)), "red", "green")
# The twelve one-hot features of each of the 20 cases, in row 2 × digit + green.
_DIGIT_OF_CASE = np.repeat(np.eye(_DIGITS, dtype=bool), 2, axis=0)
_COLOUR_OF_CASE = np.tile(np.eye(2, dtype=bool), (_DIGITS, 1))
_CASES = np.hstack([_DIGIT_OF_CASE, _COLOUR_OF_CASE])

# A step takes five uniform numbers, one for each of these choices.
_FOR_DIGIT, _FOR_SWITCH, _FOR_NOISE, _FOR_COLOUR, _FOR_IMAGE = range(5)
_SEED_LIMIT = 2**62  # of the seeds that are drawn for further worlds
_DECIMALS = 4  # of an accuracy, so that rounding error cannot show in a table


class Steps(NamedTuple):
    """Consecutive steps, as arrays of shape (n,).

    ``latent`` is for plots and oracles. ``pick``, from 0 to 1, chooses among the digit's images.
    """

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
    """The MDP's transitions (section 3.1.1): the digit, colour, label and latent of n steps.

    ``uniform`` is (n, 5). ``state`` holds the digit and the latent's place in ``latents``, and is
    updated. ``thresholds`` are the cumulative chances that the digit goes up by 0, 1, 2, ...
    """
    n = len(uniform)
    digit = np.empty(n, np.uint8)
    green = np.empty(n, np.uint8)
    label = np.empty(n, np.uint8)
    latent = np.empty(n)
    shown = state[0]
    regime = state[1]
    for t in range(n):
        # Inverse transform sampling: the digit goes up by one for each threshold that is passed.
        for threshold in thresholds:
            if uniform[t, _FOR_DIGIT] >= threshold:
                shown += 1
        shown %= _DIGITS
        if uniform[t, _FOR_SWITCH] < switch:
            regime = (regime + 1) % len(latents)
        is_high = shown >= _FIRST_HIGH_DIGIT
        label_is_flipped = uniform[t, _FOR_NOISE] < noise
        colour_is_flipped = uniform[t, _FOR_COLOUR] >= latents[regime]
        digit[t] = shown
        latent[t] = latents[regime]
        label[t] = is_high ^ label_is_flipped
        green[t] = label[t] ^ colour_is_flipped
    state[0] = shown
    state[1] = regime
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
        unseen: float = UNSEEN_LATENT,
        switch: float = SWITCH,
        noise: float = NOISE,
        advance: Sequence[float] = ADVANCE,
        seed: int | Sequence[int] = 0,
    ) -> None:
        values = np.atleast_1d(latent).tolist()
        check_count("the number of latent values", len(values))
        for value in values:
            check_number("latent", value, 0, 1)
        for chance in advance:
            check_number("advance", chance, 0, 1)
        check_number("unseen", unseen, 0, 1)
        check_number("switch", switch, 0, 1)
        check_number("noise", noise, 0, 1)
        if not np.isclose(sum(advance), 1):
            raise ValueError(f"advance must sum to 1, not {sum(advance):g}.")
        self.latent = np.array(values, dtype=float)
        self.unseen = unseen
        self.switch = switch
        self.noise = noise
        self.advance = advance
        self.seed = seed
        self._rng = np.random.default_rng(seed)
        self._state = self._rng.integers([_DIGITS, len(values)])  # the first digit and latent

    def draw(self, n: int = 1) -> Steps:
        """Take ``n`` steps. Drawing singly or in bulk gives the same stream."""
        check_count("n", n)
        uniform = self._rng.random((n, _FOR_IMAGE + 1))
        thresholds = np.cumsum(self.advance, dtype=float)[:-1]
        digit, green, label, latent = _walk(
            uniform, self._state, self.latent, thresholds, float(self.switch), float(self.noise)
        )
        return Steps(digit, green, label, latent, pick=uniform[:, _FOR_IMAGE].copy())

    def chunks(self, steps: int, size: int = 50_000) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield one-hot features and labels in chunks, so that any length takes the same memory."""
        for start in range(0, steps, size):
            chunk = self.draw(min(size, steps - start))
            yield chunk.one_hot(), chunk.label

    def conditioned(self) -> list["ColoredMDP"]:
        """For oracles only: one world for each seen latent value, held there."""
        seeds = self._rng.integers(_SEED_LIMIT, size=len(self.latent))
        return [
            ColoredMDP(value, noise=self.noise, advance=self.advance, seed=int(seed))
            for value, seed in zip(self.latent, seeds, strict=True)
        ]

    def score_one_hot(self, predict: Callable[[np.ndarray], np.ndarray]) -> dict[str, float]:
        """Seen and unseen accuracy in percent, exact over the 40 (digit, colour, label) cases."""
        predicted = np.reshape(predict(_CASES), (_DIGITS, 2))
        return exact_scores(self, predicted, np.arange(_DIGITS))

    def score_images(
        self, predict: Callable[[Images], np.ndarray], held_out: Digits
    ) -> dict[str, float]:
        """The same on held-out images: each is shown in both colours, so no label is sampled."""
        predicted = np.reshape(predict(held_out.coloured), (-1, 2))
        return exact_scores(self, predicted, held_out.digit)


def exact_scores(world: ColoredMDP, predicted: np.ndarray, digit: np.ndarray) -> dict[str, float]:
    """Expected accuracy in percent, at the world's mean seen latent and at its unseen one.

    ``predicted`` is (examples, states): a label for each example, in each state of its cues.
    ``digit`` is (examples,). With one cue, accuracy is linear in the latent, so "seen" is the mean
    accuracy over the seen values.
    """
    if not np.isin(predicted, (0, 1)).all():
        raise ValueError("predict must give each example a label, 0 or 1, and not a chance.")
    says_one = np.array([predicted[digit == each].mean(axis=0) for each in range(_DIGITS)])
    return {
        "seen": _expected_accuracy(says_one, world.noise, world.latent.mean()),
        "unseen": _expected_accuracy(says_one, world.noise, world.unseen),
    }


def _expected_accuracy(says_one: np.ndarray, noise: float, latent: float) -> float:
    """Accuracy in percent by the law of total probability, over digits d, labels y and states s.

        accuracy = mean over d of  Σ_y P(y | d) Σ_s P(s | y) P(the prediction is y | d, s)

    ``says_one`` is (digits, states), the chance of predicting 1. Each bit of s is a cue, which
    equals y with the chance ``latent``: P(s | y = 1) = latent^(cues on) (1 − latent)^(cues off).
    """
    is_high = np.arange(_DIGITS) >= _FIRST_HIGH_DIGIT
    chance_of_one = np.where(is_high, 1 - noise, noise)
    # Reversing the order of the states turns every cue over.
    cues_on = np.bitwise_count(np.arange(says_one.shape[1])).astype(int)
    cues_off = cues_on[::-1]
    state_given_one = latent**cues_on * (1 - latent) ** cues_off
    state_given_zero = state_given_one[::-1]
    right_given_one = says_one @ state_given_one
    right_given_zero = (1 - says_one) @ state_given_zero
    right = chance_of_one * right_given_one + (1 - chance_of_one) * right_given_zero
    return round(100 * float(np.mean(right)), _DECIMALS)


class ImageStream:
    """The MDP seen through images (section 4.2).

    Calling it gives the next images and labels, and no more.
    """

    def __init__(self, world: ColoredMDP, digits: Digits) -> None:
        self._world = world
        self._digits = digits
        # The images' numbers sorted by digit, and each digit's count and first place among them.
        self._by_digit = np.argsort(digits.digit, kind="stable")
        self._counts = np.bincount(digits.digit, minlength=_DIGITS)
        self._firsts = np.cumsum(self._counts) - self._counts

    def choose(self, steps: Steps) -> np.ndarray:
        """The number of the image that each step shows: any of its digit's, with equal chances."""
        first = self._firsts.take(steps.digit)
        count = self._counts.take(steps.digit)
        within = (steps.pick * count).astype(np.int64)
        return self._by_digit.take(first + within)

    def show(self, steps: Steps) -> Images:
        """The image that each step shows, in its colour."""
        return self._digits.paint(self.choose(steps), steps.green)

    def _next_steps(self, n: int) -> Steps:
        """The world's next ``n`` steps, in the order in which they are to be shown."""
        return self._world.draw(n)

    def __call__(self, n: int) -> tuple[Images, np.ndarray]:
        """The next ``n`` images and their labels."""
        steps = self._next_steps(n)
        return self.show(steps), steps.label


class ShuffledImageStream(ImageStream):
    """The same examples, shuffled within each ``span`` steps: a control without time order.

    The default span holds about 200 switches of the paper's latent, so they are well mixed.
    """

    def __init__(self, world: ColoredMDP, digits: Digits, span: int = 2**21, seed: int = 0) -> None:
        super().__init__(world, digits)
        self._span = span
        self._rng = np.random.default_rng([seed, Substream.SHUFFLE])
        self._waiting = self._next_span()

    def _next_span(self) -> Steps:
        """The world's next ``span`` steps, in a random order."""
        order = self._rng.permutation(self._span)
        return _select(self._world.draw(self._span), order)

    def _next_steps(self, n: int) -> Steps:
        """The first ``n`` of the shuffled steps that are waiting, after drawing enough of them."""
        while len(self._waiting.label) < n:
            self._waiting = _join(self._waiting, self._next_span())
        steps = _select(self._waiting, slice(n))
        self._waiting = _select(self._waiting, slice(n, None))
        return steps


def _select(steps: Steps, rows: np.ndarray | slice) -> Steps:
    """Some of the steps: ``rows`` indexes every field."""
    return Steps(*(field[rows] for field in steps))


def _join(first: Steps, second: Steps) -> Steps:
    """The steps of ``first``, and then those of ``second``."""
    return Steps(*(np.concatenate(pair) for pair in zip(first, second, strict=True)))
