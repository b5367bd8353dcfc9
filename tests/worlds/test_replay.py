"""Experience replay."""

import numpy as np
import pytest

from causalbook.worlds.replay import replay


def test_replay_draws_evenly_from_the_recent_past():
    time = np.arange(20_000)
    chunks = [(part[:, None], part) for part in np.array_split(time, 7)]
    X, y = (np.concatenate(parts) for parts in zip(*replay(chunks, 5000), strict=True))
    age = time - y
    assert np.array_equal(X[:, 0], y)
    assert age.min() == 0
    assert age.max() < 5000
    assert age[5000:].mean() == pytest.approx(2500, rel=0.02)
