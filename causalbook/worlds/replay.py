"""Experience replay, which throws the order of a stream away."""

from collections.abc import Iterable, Iterator

import numpy as np

from causalbook._support.checks import check_count
from causalbook._support.substreams import Substream

Chunk = tuple[np.ndarray, np.ndarray]


def replay(chunks: Iterable[Chunk], size: int, seed: int = 0) -> Iterator[Chunk]:
    """For each example, yield one drawn evenly from the latest ``size``, itself included."""
    check_count("size", size)
    rng = np.random.default_rng([seed, Substream.REPLAY])
    buffer: list[np.ndarray] = []
    for chunk in chunks:
        kept = len(buffer[0]) if buffer else 0
        buffer = list(map(np.concatenate, zip(buffer, chunk, strict=True)) if buffer else chunk)
        now = kept + np.arange(len(chunk[1]))
        drawn = now - rng.integers(np.minimum(now + 1, size))
        yield buffer[0][drawn], buffer[1][drawn]
        buffer = [part[-size:] for part in buffer]
