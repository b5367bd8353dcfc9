"""The MDP seen through images, with any cue in the place of colour, or several at once."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from causalbook._support.checks import check_choice, check_count
from causalbook._support.substreams import Substream
from causalbook.images import Images
from causalbook.worlds.mdp import IMAGE_LATENT, ColoredMDP, ImageStream
from causalbook.worlds.mnist import Digits

# A cue repaints images of shape (n, channels, 14, 14), from 0 to 255, for its state: off or on.
Cue = Callable[[np.ndarray, bool], np.ndarray]
MOST_CUES = 3


def colour(images: np.ndarray, on: bool) -> np.ndarray:
    """Red or green."""
    return np.concatenate([images * (not on), images * on], axis=1)


def tint(images: np.ndarray, on: bool) -> np.ndarray:
    """Both channels show the image, and one is 30% fainter."""
    return np.concatenate([images * (0.7 if on else 1), images * (1 if on else 0.7)], axis=1)


def mark(images: np.ndarray, on: bool) -> np.ndarray:
    """A white square of 2 × 2 pixels in the top left corner."""
    square = np.zeros(images.shape[2:], images.dtype)
    square[:2, :2] = 255 * on
    return np.maximum(images, square)


def background(images: np.ndarray, on: bool) -> np.ndarray:
    """Black or dark grey."""
    return np.maximum(images, 40 * on)


def stripes(images: np.ndarray, on: bool) -> np.ndarray:
    """Faint lines behind the image, down it or across it."""
    lines = np.zeros(images.shape[2:], images.dtype)
    lines[::4] = 80
    return np.maximum(images, lines if on else lines.T)


def shift(images: np.ndarray, on: bool) -> np.ndarray:
    """One pixel to the left or to the right."""
    return np.roll(images, 1 if on else -1, axis=3)


def dimming(images: np.ndarray, on: bool) -> np.ndarray:
    """Full brightness or 60% of it."""
    return images * (0.6 if on else 1)


CUES: dict[str, Cue] = {
    cue.__name__: cue for cue in (colour, tint, mark, background, stripes, shift, dimming)
}


@lru_cache(4)
def painted(digits: Digits, cues: tuple[Cue, ...]) -> Images:
    """Every image under every state of the cues. The last cue's state changes fastest."""
    versions = []
    for state in product((False, True), repeat=len(cues)):
        images = digits.grey[:, None].astype(np.float32)
        for cue, on in zip(cues, state, strict=True):
            images = cue(images, on)
        versions.append(np.rint(images).clip(0, 255).astype(np.uint8))
    return Images.from_array(np.stack(versions, 1).reshape(-1, *versions[0].shape[1:]))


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
        for name in filter(lambda cue: not callable(cue), cues):
            check_choice("cue", name, CUES)
        self.cues = tuple(cue if callable(cue) else CUES[cue] for cue in cues)
        self.digits, self.pool = digits, painted(digits, self.cues)
        self.world = ColoredMDP(latent, seed=seed, **world)
        self._further = [
            ColoredMDP(latent, seed=[*np.atleast_1d(seed), Substream.FURTHER_CUES, k], **world)
            for k in range(1, len(cues))
        ]
        self._chooser = ImageStream(self.world, digits)

    def draw(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The next ``n`` steps, as rows of ``pool`` and their labels."""
        steps = self.world.draw(n)
        rows = self._chooser.choose(steps)
        for own in [steps, *(world.draw(n) for world in self._further)][: len(self.cues)]:
            agrees = own.green == own.label  # all that is taken from the cue's own world
            is_on = np.where(agrees, steps.label, 1 - steps.label)
            rows = 2 * rows + is_on
        return rows, steps.label

    def __call__(self, n: int) -> tuple[Images, np.ndarray]:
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
        says_one = np.reshape(predict(painted(held_out, self.cues)), (len(held_out.digit), -1))
        return self.world._score(says_one, held_out.digit)
