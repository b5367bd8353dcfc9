"""A batch of images, stored by their lit pixels so that mostly dark images are cheap."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

_AXES = 4  # images, channels, height and width


@dataclass(frozen=True)
class Images:
    """Rows of a shared pool of images. Indexing picks images without copying their pixels.

    Parameters
    ----------
    shape
        Each image's (channels, height, width).
    starts, pixels, values
        The pool, as a compressed sparse row (CSR) matrix: where each image begins, and its lit
        pixels and their values.
    rows
        The pool's images that these are. :meth:`from_array` makes all five.
    """

    shape: tuple[int, ...]
    starts: np.ndarray
    pixels: np.ndarray
    values: np.ndarray
    rows: np.ndarray

    @classmethod
    def from_array(cls, array: ArrayLike) -> Self:
        """Wrap an array of shape (images, channels, height, width)."""
        array = np.asarray(array)
        if array.ndim != _AXES or not array.size:
            raise ValueError(
                f"Images need the shape (images, channels, height, width), not {array.shape}."
            )
        if array.dtype != np.uint8:
            array = array.astype(np.float32)
            if not np.isfinite(array).all():
                raise ValueError("The images hold a missing or infinite value.")
        pool = csr_array(array.reshape(len(array), -1))
        last_pixel = pool.shape[1] - 1
        index_type = np.uint16 if last_pixel <= np.iinfo(np.uint16).max else np.uint32
        return cls(
            shape=array.shape[1:],
            starts=pool.indptr.astype(np.int64),
            pixels=pool.indices.astype(index_type),
            values=pool.data,
            rows=np.arange(len(array)),
        )

    @classmethod
    def of(cls, images: Self | ArrayLike) -> Self:
        """The same images, wrapped if they are a plain array."""
        if isinstance(images, cls):
            return images
        return cls.from_array(np.asarray(images))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, selection: Any) -> Self:
        """Some of the images, which share this pool."""
        return replace(self, rows=np.ascontiguousarray(self.rows[selection]))

    def to_array(self) -> np.ndarray:
        """The images as a dense array of shape (images, channels, height, width)."""
        n_pooled = len(self.starts) - 1
        n_pixels = math.prod(self.shape)
        pool = csr_array((self.values, self.pixels, self.starts), shape=(n_pooled, n_pixels))
        return pool[self.rows].toarray().reshape(-1, *self.shape)
