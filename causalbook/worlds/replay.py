"""Experience replay, which throws the order of a stream away."""

from collections.abc import Iterable, Iterator

import numpy as np

from causalbook._support.checks import check_count
from causalbook._support.substreams import Substream

Chunk = tuple[np.ndarray, np.ndarray]


def replay(chunks: Iterable[Chunk], size: int, seed: int = 0) -> Iterator[Chunk]:
    """For each example, yield one drawn evenly from the latest ``size``, itself included.

    A chunk is features and labels. This is the buffer of Table 2 in Javed et al. (2020).
    """
    check_count("size", size)
    rng = np.random.default_rng([seed, Substream.REPLAY])
    buffer: Chunk | None = None
    for new_X, new_y in chunks:
        X = new_X if buffer is None else np.concatenate([buffer[0], new_X])
        y = new_y if buffer is None else np.concatenate([buffer[1], new_y])
        now = np.arange(len(y) - len(new_y), len(y))  # the place of each new example
        within_reach = np.minimum(now + 1, size)
        drawn = now - rng.integers(within_reach)
        yield X[drawn], y[drawn]
        buffer = (X[-size:], y[-size:])
