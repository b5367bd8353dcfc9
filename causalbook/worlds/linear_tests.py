"""The four classification problems among the linear unit tests of Aubin et al. (2021).

Each has five sound features and five spurious ones. At test time the spurious ones are shuffled
among an environment's rows. A final "s" means that a random rotation mixes all ten.
"""

import numpy as np
from scipy.stats import ortho_group

from causalbook._support.checks import check_choice, check_count
from causalbook.worlds.sample import Sample

PROBLEMS = ("2", "2s", "3", "3s")
_WIDTH = 5  # sound features, and as many spurious ones
# In Example 2, the first three environments have these chances, and later ones draw theirs.
_MATCHING = (0.95, 0.97, 0.99)  # that the background matches the animal
_MATCHING_RANGE = (0.9, 1)
_COWS = (0.3, 0.5, 0.7)  # that the animal is a cow
_COWS_RANGE = (0.3, 0.7)
_FAIR_COIN = 0.5  # the chance of each label in Example 3

_Parts = tuple[np.ndarray, np.ndarray, np.ndarray]  # sound and spurious features (n, 5), and labels


def problem(
    name: str, environments: int, rows: int = 10_000, seed: int = 0
) -> tuple[Sample, Sample]:
    """A training and a test sample, each with ``rows`` from every environment.

    ``name`` is one of ``PROBLEMS``: the number of the paper's example, with or without the "s".
    """
    check_choice("problem", name, PROBLEMS)
    check_count("environments", environments, 2)
    rng = np.random.default_rng(seed)
    environment = np.repeat(np.arange(environments), rows)
    matching = np.append(_MATCHING, rng.uniform(*_MATCHING_RANGE, environments))
    cows = np.append(_COWS, rng.uniform(*_COWS_RANGE, environments))
    margins = rng.normal(size=(environments, _WIDTH))
    if name.endswith("s"):
        rotation = ortho_group.rvs(2 * _WIDTH, random_state=rng)
    else:
        rotation = np.eye(2 * _WIDTH)

    def draw(is_test: bool) -> Sample:
        if name.startswith("2"):
            sound, spurious, y = _cows_and_camels(rng, cows[environment], matching[environment])
        else:
            sound, spurious, y = _small_margin(rng, margins[environment])
        if is_test:
            spurious = spurious[_shuffled_within(rng, environment)]
        X = np.hstack([sound, spurious]) @ rotation
        return Sample(X, y.astype(int), environment)

    return draw(is_test=False), draw(is_test=True)


def _cows_and_camels(rng: np.random.Generator, cows: np.ndarray, matching: np.ndarray) -> _Parts:
    """Example 2: the animal decides the label, but is a hundred times fainter than the background.

        sound = (animal + noise / √10) / 100,    spurious = background + noise / √10

    The animal is 1 with each row's chance ``cows``, and else −1. The background equals it with the
    chance ``matching``, and else is its opposite. y is 1 if the sound features sum to over 0.
    """
    n = len(cows)
    sound_noise, spurious_noise = rng.normal(size=(2, n, _WIDTH))
    animal = np.where(rng.random(n) < cows, 1, -1)
    background = np.where(rng.random(n) < matching, animal, -animal)
    sound = (animal[:, None] + sound_noise / 10**0.5) / 100
    spurious = background[:, None] + spurious_noise / 10**0.5
    return sound, spurious, sound.sum(axis=1) > 0


def _small_margin(rng: np.random.Generator, margins: np.ndarray) -> _Parts:
    """Example 3: the sound features have a small margin, and the spurious ones a large margin.

        sound = 0.1 (sign + noise),    spurious = sign margins + 0.1 noise

    y is a coin toss, and the sign is −1 if it is 1. ``margins`` is (n, 5), each environment's own.
    """
    n = len(margins)
    sound_noise, spurious_noise = rng.normal(size=(2, n, _WIDTH))
    y = rng.random(n) < _FAIR_COIN
    sign = np.where(y, -1, 1)[:, None]
    sound = 0.1 * (sign + sound_noise)
    spurious = sign * margins + 0.1 * spurious_noise
    return sound, spurious, y


def _shuffled_within(rng: np.random.Generator, environment: np.ndarray) -> np.ndarray:
    """An order of the rows: by environment, and at random within each."""
    return np.lexsort([rng.random(len(environment)), environment])
