"""Colored MNIST in labelled environments (Arjovsky et al., 2019; Zeng et al., 2019)."""

from collections.abc import Callable, Sequence

import numpy as np

from causalbook._support.checks import check_choice, check_number
from causalbook.images import Images
from causalbook.worlds.mnist import Digits
from causalbook.worlds.sample import Sample

# From section 4.1 of Zeng et al., where e is the chance that the colour is flipped.
TRAIN_E = (0.1, 0.2)
TEST_E = 0.9
_NOISE = 0.25
_FIRST_HIGH_DIGIT = 5  # below this, the label is 1 before its noise


def as_floats(images: Images) -> np.ndarray:
    """Dense pixels from 0 to 1, as the torch methods take them."""
    return images.to_array() / np.float32(255)


class ColoredMNIST:
    """Digits 0 to 4 have the label 1, and label 1 is green; ``noise`` and ``e`` flip each in turn.

    ``colour_by="digit"`` is the recipe as Zeng et al. print it, in which colour follows the
    label before its noise. Five sixths of the images train and the rest validate.

    Parameters
    ----------
    digits
        The training images, from :func:`~causalbook.worlds.mnist.load_digits`.
    e
        For each environment, the chance that the colour is flipped.
    noise
        The chance that the label is flipped.
    colour_by
        ``"label"`` or ``"digit"``.
    seed
        Deals the images into environments, and draws the flips.
    """

    def __init__(
        self,
        digits: Digits,
        e: Sequence[float] = TRAIN_E,
        *,
        noise: float = _NOISE,
        colour_by: str = "label",
        seed: int = 0,
    ) -> None:
        for chance in e:
            check_number("e", chance, 0, 1)
        check_number("noise", noise, 0, 1)
        check_choice("colour_by", colour_by, ("label", "digit"))
        self.digits = digits
        self.noise = noise
        self.colour_by = colour_by

        rng = np.random.default_rng(seed)
        n = len(digits.digit)
        self._image = rng.permutation(n)
        self._environment = np.arange(n) % len(e)
        clean = digits.digit[self._image] < _FIRST_HIGH_DIGIT
        label_is_flipped = rng.random(n) < noise
        colour_is_flipped = rng.random(n) < np.take(e, self._environment)
        self._label = clean ^ label_is_flipped
        self._green = self._usual_colour(clean, self._label) ^ colour_is_flipped
        self._n_train = 5 * n // 6  # 50,000 of MNIST's 60,000

    def _usual_colour(self, clean: np.ndarray, label: np.ndarray) -> np.ndarray:
        """The colour before it is flipped, 1 for green: the noisy label, or the clean one."""
        return label if self.colour_by == "label" else clean

    def _sample(self, rows: slice) -> Sample:
        """Some of the dealt images in their colours, with their labels and environments."""
        images = self.digits.paint(self._image[rows], self._green[rows])
        return Sample(as_floats(images), self._label[rows].astype(int), self._environment[rows])

    def train(self) -> Sample:
        """Images, labels and environment numbers to train on."""
        return self._sample(slice(self._n_train))

    def validation(self) -> Sample:
        """Other images from the same environments."""
        return self._sample(slice(self._n_train, None))

    def accuracy(
        self, predict: Callable[[np.ndarray], np.ndarray], held_out: Digits, e: Sequence[float]
    ) -> np.ndarray:
        """Expected accuracy in percent at each ``e``; every image is shown in both colours.

        It is the sum, over flipping the label or not and the colour or not, of that case's chance
        times the share of the images that are then predicted rightly.
        """
        predicted = predict(as_floats(held_out.coloured)).reshape(-1, 2)  # (images, colours)
        clean = (held_out.digit < _FIRST_HIGH_DIGIT).astype(int)
        images = np.arange(len(clean))
        flip = np.asarray(e, dtype=float)
        total = np.zeros(len(flip))
        for label, label_chance in [(clean, 1 - self.noise), (1 - clean, self.noise)]:
            usual = self._usual_colour(clean, label)
            for colour, colour_chance in [(usual, 1 - flip), (1 - usual, flip)]:
                share_right = np.mean(predicted[images, colour] == label)
                total += label_chance * colour_chance * share_right
        return 100 * total
