"""When our gate rules look, and what they have seen."""

import sys
from typing import NamedTuple, Self

import numpy as np

from causalbook.selection.frozen_copy import CopySums

WARM_UP = 8192  # steps, by which a standardised weight can have reached its size
BLOCKS_A_LOOK = 16  # fewer say little about a variance
BLOCKS_A_COPY = 128  # after which the copy is stale, and the blocks have taken enough memory
# Longer blocks see a smaller drift, but later. So each copy's are longer than the last one's.
SHORTEST_BLOCK = 128
LONGEST_BLOCK = 8192  # about as long as the paper's latent stays put
GROWTH = 4


class Watch(NamedTuple):
    """The finished ``blocks`` of the frozen copy that was made at the step ``copied_at``.

    Each is (sums, features + 1). ``block_rows`` is 0 while there is no copy.
    """

    copied_at: int = 0
    block_rows: int = 0
    blocks: tuple[np.ndarray, ...] = ()

    def is_copy_due(self, step: int, warm_up: int) -> bool:
        """Whether it is time for the first copy, or for a fresh one."""
        if not self.block_rows:
            return step >= max(warm_up, WARM_UP)
        return len(self.blocks) == BLOCKS_A_COPY

    def renewed(self, step: int) -> Self:
        """The watch of a copy that is made now."""
        block_rows = min(max(SHORTEST_BLOCK, GROWTH * self.block_rows), LONGEST_BLOCK)
        return type(self)(step, block_rows)

    def block_end(self) -> int:
        """The step at which the unfinished block ends."""
        if not self.block_rows:
            return sys.maxsize
        return self.copied_at + (len(self.blocks) + 1) * self.block_rows

    def plus(self, block: np.ndarray) -> Self:
        """The same with one more block."""
        return self._replace(blocks=(*self.blocks, block))

    def is_look_due(self) -> bool:
        """Whether the block that has just ended completes another look's worth."""
        return len(self.blocks) % BLOCKS_A_LOOK == 0

    def stacked(self) -> CopySums:
        """The finished blocks, as an array for each kind of sum."""
        return CopySums(*np.stack(self.blocks, axis=1))
