"""The independent random streams that one seed gives, as ``default_rng([seed, Substream.X])``."""

from enum import IntEnum, unique


@unique
class Substream(IntEnum):
    """There is no 0: NumPy pads a seed with zeros, so ``[seed, 0]`` is the world's own stream.

    Stored models name this class and these numbers, in the seeds of their generators.
    """

    SEARCH = 1
    SHUFFLE = 2
    REPLAY = 3
    OBSERVER = 4
    PERTURBATIONS = 5
    RANDOM_ENVIRONMENTS = 6
    TABLE = 7
    MAINSTREAM_LOGS = 8
    RANDOMIZED_LOGS = 9
    TEST_LOGS = 10
    FURTHER_CUES = 11
    RANDOM_FEATURES = 12
    RANDOM_FOLDS = 13
