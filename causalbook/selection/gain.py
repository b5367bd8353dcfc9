"""A change in every weight at once is no one feature's fault.

Noisy labels shrink all the weights, and inflation of the target grows them. Either is a change in
the frozen copy's overall gain, which is therefore refitted to each block before v is measured.
"""

import numpy as np

from causalbook.selection.simple_rule import Movement

CLEARLY = 2  # standard errors, by which a weight must be more restless than the gain


def lead_over_gain(path: np.ndarray, gain_path: np.ndarray) -> float:
    """By how many standard errors one weight's ratio exceeds the gain's.

    Whichever of the two really moves drags the other along by less, so the one with the larger
    ratio is the better explanation. Over K blocks, with ratios a and b and a mean product c, the
    paired test of two variances is t = (a − b) √(K − 2) / (2 √(a b − c²)).
    """
    a = np.mean(path**2)
    b = np.mean(gain_path**2)
    c = np.mean(path * gain_path)
    # Rounding must not decide between a lone feature and the gain, which are one and the same.
    unshared = max(a * b - c**2, np.finfo(np.float32).eps * a * b)
    return (a - b) * np.sqrt(len(path) - 2) / (2 * np.sqrt(unshared))


def refitted(moves: Movement, gain_path: np.ndarray) -> Movement:
    """What is left of each weight's path, after a regression on the gain's."""
    slopes = gain_path @ moves.path / (gain_path @ gain_path)
    return moves._replace(path=moves.path - np.outer(gain_path, slopes))
