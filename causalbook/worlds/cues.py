"""The MDP seen through images, with any cue in the place of colour, or several at once.

Colour is the cue of Javed et al. (2020). The others are our own, and their strengths are arbitrary.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from causalbook._support.checks import check_choice, check_count
from causalbook._support.substreams import Substream
from causalbook.images import Images
from causalbook.worlds.mdp import IMAGE_LATENT, ColoredMDP, ImageStream, exact_scores
from causalbook.worlds.mnist import Digits

# A cue repaints images of shape (n, channels, 14, 14), from 0 to 255, for its state: off or on.
Cue = Callable[[np.ndarray, bool], np.ndarray]
MOST_CUES = 3  # each cue doubles the images that are held in memory
_WHITE = 255


def colour(images: np.ndarray, on: bool) -> np.ndarray:
    """Red or green."""
    black = np.zeros_like(images)
    channels = [black, images] if on else [images, black]
    return np.concatenate(channels, axis=1)


def tint(images: np.ndarray, on: bool) -> np.ndarray:
    """Both channels show the image, and one is 30% fainter."""
    faint = 0.7 * images
    channels = [faint, images] if on else [images, faint]
    return np.concatenate(channels, axis=1)


def mark(images: np.ndarray, on: bool) -> np.ndarray:
    """A white square of 2 × 2 pixels in the top left corner."""
    marked = images.copy()
    if on:
        marked[:, :, :2, :2] = _WHITE
    return marked


def background(images: np.ndarray, on: bool) -> np.ndarray:
    """Black or dark grey."""
    darkest = 40 if on else 0
    return np.maximum(images, darkest)


def stripes(images: np.ndarray, on: bool) -> np.ndarray:
    """Faint lines behind the image, down it or across it."""
    across = np.zeros(images.shape[2:], images.dtype)
    across[::4] = 80  # every fourth row, at about a third of white
    return np.maximum(images, across if on else across.T)


def shift(images: np.ndarray, on: bool) -> np.ndarray:
    """One pixel to the left or to the right."""
    return np.roll(images, 1 if on else -1, axis=3)


def dimming(images: np.ndarray, on: bool) -> np.ndarray:
    """Full brightness or 60% of it."""
    return images * (0.6 if on else 1)


CUES: dict[str, Cue] = {
    cue.__name__: cue for cue in (colour, tint, mark, background, stripes, shift, dimming)
}


@lru_cache(maxsize=4)  # the training and held-out images of two worlds
def painted(digits: Digits, cues: tuple[Cue, ...]) -> Images:
    """Every image under every state of the cues.

    With k cues, an image's row is 2^k × its number + the state. The last cue is the lowest bit.
    """
    versions = []
    for state in product((False, True), repeat=len(cues)):
        images = digits.grey[:, None].astype(np.float32)
        for cue, on in zip(cues, state, strict=True):
            images = cue(images, on)
        versions.append(np.rint(images).clip(0, _WHITE).astype(np.uint8))
    by_image = np.stack(versions, axis=1)  # (images, states, channels, height, width)
    return Images.from_array(by_image.reshape(-1, *by_image.shape[2:]))


def _as_function(cue: str | Cue) -> Cue:
    """The cue itself, or the one in ``CUES`` that has this name."""
    if callable(cue):
        return cue
    check_choice("cue", cue, CUES)
    return CUES[cue]


class CuedWorld:
    """A stream of images whose cues follow the noisy label more or less closely.

    Calling it gives the next images and labels, and no more. With the cue ``"colour"`` it is the
    paper's image stream, step for step.

    Parameters
    ----------
    digits
        The images, of ten kinds. The last five kinds have the label 1, before its noise.
    cues
        Up to three, each a name in ``CUES`` or a function like those. Each has a latent of its own.
    latent, seed, **world
        As for :class:`~causalbook.worlds.mdp.ColoredMDP`.
    """

    def __init__(
        self,
        digits: Digits,
        cues: Sequence[str | Cue] | str = "colour",
        latent: Sequence[float] | float = IMAGE_LATENT,
        seed: int | Sequence[int] = 0,
        **world: Any,
    ) -> None:
        cues = [cues] if isinstance(cues, str) else cues
        check_count("the number of cues", len(cues), 0, MOST_CUES)
        self.cues = tuple(_as_function(cue) for cue in cues)
        self.digits = digits
        self.pool = painted(digits, self.cues)
        # This world gives the digits, the labels and the first cue. Each further cue has its own.
        self.world = ColoredMDP(latent, seed=seed, **world)
        self._further = [
            ColoredMDP(latent, seed=[*np.atleast_1d(seed), Substream.FURTHER_CUES, k], **world)
            for k in range(1, len(cues))
        ]
        self._chooser = ImageStream(self.world, digits)

    def draw(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The next ``n`` steps, as rows of ``pool`` and their labels.

        A cue agrees with the label whenever the colour does in that cue's own world.
        """
        steps = self.world.draw(n)
        rows = self._chooser.choose(steps)
        if not self.cues:
            return rows, steps.label
        further_steps = [world.draw(n) for world in self._further]
        for own in [steps, *further_steps]:
            agrees = own.green == own.label
            state = np.where(agrees, steps.label, 1 - steps.label)
            rows = 2 * rows + state  # one more bit of the row, as in `painted`
        return rows, steps.label

    def __call__(self, n: int) -> tuple[Images, np.ndarray]:
        """The next ``n`` images and their labels."""
        rows, labels = self.draw(n)
        return self.pool[rows], labels

    def conditioned(self) -> list["CuedWorld"]:
        """For oracles only: one world for each seen latent value, with every cue held there."""
        return [
            CuedWorld(self.digits, self.cues, held.latent.tolist(), held.seed, noise=held.noise)
            for held in self.world.conditioned()
        ]

    def score(self, predict: Callable[[Images], np.ndarray], held_out: Digits) -> dict[str, float]:
        """Seen and unseen accuracy in percent, over every image and state of the cues."""
        predicted = predict(painted(held_out, self.cues))
        by_image = np.reshape(predicted, (len(held_out.digit), -1))
        return exact_scores(self.world, by_image, held_out.digit)
