import numpy as np
import pytest
from hypothesis import settings

from causalbook.worlds.mnist import load_digits

settings.register_profile("seeded", derandomize=True, max_examples=20, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def digits():
    """Training and held-out images of the sample, which needs no data folder."""
    return load_digits("sample")
