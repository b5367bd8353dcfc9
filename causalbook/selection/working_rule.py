from typing import NamedTuple
import numpy as np
ALLOWANCES=()
class Circumstances(NamedTuple):
    block_rows: int
    step_size: np.ndarray
    is_number: np.ndarray
    is_shut: np.ndarray
def judge(b,c): return {"v":np.ones(len(c.is_shut))}, c.is_shut
