"""Binary features packed 64 examples to a word, so that a Gram matrix is a count of set bits.

A packed array has the shape (rows, words). Bit i of its word j is example 64 j + i, and the bits
past the last example are 0. Nothing here is from the papers: it only makes the searches fast.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from causalbook._support.compiler import compiled
from causalbook.images import Images

WORD = 64  # bits in a uint64
_SQUARE_SIDES = (32, 16, 8, 4, 2, 1)  # a word, halved again and again
_LOW_HALF = 0xFFFFFFFF  # of a word's bits
_FLOAT_BYTES = 4  # in a float32
_CACHE_LINE = 64  # bytes, on x86 processors
_LLVM_INT = ir.IntType(32)  # the type of LLVM's flags and vector indices
_PREFETCH_FLAGS = (0, 2, 1)  # of llvm.prefetch: a read, to be kept fairly near, of data

# Images lie all over their pool, and asking for them early saves an eighth of the time.
# These two were picked by hand, and decide the speed alone.
_IMAGES_AHEAD = 8
_PREFETCH_OFFSETS = (0, 32, 64)  # lit pixels; 32 pixel numbers of 16 bits fill a cache line

intrinsic: Any = extending.intrinsic  # numba supplies the first argument, which mypy cannot see


@intrinsic
def _popcount(context: Any, word: Any) -> Any:
    """The number of set bits in a word: its population count, by LLVM's ``ctpop``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    word_to_word = word(word)  # calling a numba type makes a signature that returns it
    return word_to_word, generate


def _first_element(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    """An LLVM pointer to the data of a numba array."""
    return context.make_array(array_type)(context, builder, array).data


@intrinsic
def _prefetch(context: Any, array: Any, index: Any) -> Any:
    """Hint that ``array[index]`` will soon be read. A hint past the end is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = _first_element(context, builder, signature.args[0], args[0])
        element = builder.gep(data, [args[1]])
        address = builder.bitcast(element, cgutils.voidptr_t)
        arguments = [address, *(_LLVM_INT(flag) for flag in _PREFETCH_FLAGS)]
        function_type = ir.FunctionType(ir.VoidType(), [each.type for each in arguments])
        hint = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(hint, arguments)

    return types.void(array, types.int64), generate


def _broadcast(builder: Any, number: Any) -> Any:
    """An LLVM vector that holds 64 copies of a float."""
    zeros = ir.VectorType(ir.FloatType(), WORD)(None)
    in_first_place = builder.insert_element(zeros, number, _LLVM_INT(0))
    all_from_first = ir.VectorType(_LLVM_INT, WORD)(None)
    return builder.shuffle_vector(in_first_place, in_first_place, all_from_first)


@intrinsic
def _positive_sums(
    context: Any, panel: Any, pixels: Any, values: Any, first: Any, last: Any
) -> Any:
    """64 features of one image, as a word: ``values[first:last] @ panel[pixels[first:last]] > 0``.

    ``panel`` (pixels, 64) holds the features' weights. This is written as LLVM vectors so that the
    sums stay in registers, which numba's own loops do not manage. LLVM cuts the vectors to whatever
    width the processor has.
    """
    vector = ir.VectorType(ir.FloatType(), WORD)
    zeros = vector(None)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        panel_data = _first_element(context, builder, signature.args[0], args[0])
        pixels_data = _first_element(context, builder, signature.args[1], args[1])
        values_data = _first_element(context, builder, signature.args[2], args[2])
        *_, start, stop = args
        panel_rows = builder.bitcast(panel_data, vector.as_pointer())

        # for k in range(first, last): total += values[k] * panel[pixels[k]]
        total = cgutils.alloca_once_value(builder, zeros)
        with cgutils.for_range_slice(builder, start, stop, start.type(1)) as (k, _):
            pixel = builder.load(builder.gep(pixels_data, [k]))
            pixel = builder.zext(pixel, k.type)
            value = builder.load(builder.gep(values_data, [k]))
            copies = _broadcast(builder, value)
            weights = builder.load(builder.gep(panel_rows, [pixel]), align=_FLOAT_BYTES)
            # "contract" lets the product and the sum be one instruction.
            product = builder.fmul(copies, weights, flags=["contract"])
            new_total = builder.fadd(builder.load(total), product, flags=["contract"])
            builder.store(new_total, total)

        is_positive = builder.fcmp_ordered(">", builder.load(total), zeros)
        return builder.bitcast(is_positive, ir.IntType(WORD))

    return types.uint64(panel, pixels, values, types.int64, types.int64), generate


@compiled
def _transpose(words: np.ndarray) -> None:
    """Transpose a matrix of 64 × 64 bits in place, a word to a row, by recursive blocks.

    To transpose [[A, B], [C, D]], swap B with C, and then transpose each of the four squares.
    """
    mask = np.uint64(_LOW_HALF)  # the columns of every A and C
    for side in _SQUARE_SIDES:
        shift = np.uint64(side)
        for start in range(0, WORD, 2 * side):
            for i in range(start, start + side):
                # Unsigned indices spare numba its check for negative ones.
                upper = np.uint64(i)
                lower = np.uint64(i + side)
                # Flipping the bits in which B and C differ swaps them.
                differing = ((words[upper] >> shift) ^ words[lower]) & mask
                words[upper] ^= differing << shift
                words[lower] ^= differing
        mask ^= mask << np.uint64(side // 2)


@compiled
def _threshold(
    starts: np.ndarray, pixels: np.ndarray, values: np.ndarray, rows: np.ndarray, panels: np.ndarray
) -> np.ndarray:
    """The loops of :func:`threshold`, over 64 images and 64 features at a time.

    The first four arguments are those of :class:`Images`, and the last is from :func:`_panels`.
    """
    n_panels, image_size, _ = panels.shape
    n_words = (len(rows) + WORD - 1) // WORD  # rounded up
    bits = np.empty((n_panels * WORD, n_words), np.uint64)
    firsts = starts[rows]
    n_lit = starts[rows + 1] - starts[rows]

    # The lit pixels of 64 images, side by side. Image i has those from ends[i] to ends[i + 1].
    lit_pixels = np.empty(WORD * image_size, np.uint32)
    lit_values = np.empty(WORD * image_size, np.float32)
    ends = np.zeros(WORD + 1, np.int64)
    square = np.empty(WORD, np.uint64)

    for word in range(n_words):
        offset = WORD * word
        n_images = min(WORD, len(rows) - offset)
        for i in range(n_images):
            ahead = firsts[min(offset + i + _IMAGES_AHEAD, len(rows) - 1)]
            for further in _PREFETCH_OFFSETS:
                _prefetch(pixels, ahead + further)
                _prefetch(values, ahead + further)
            source = np.uint64(firsts[offset + i])
            target = np.uint64(ends[i])
            for k in range(np.uint64(n_lit[offset + i])):
                lit_pixels[target + k] = pixels[source + k]
                lit_values[target + k] = values[source + k]
            ends[i + 1] = ends[i] + n_lit[offset + i]

        for p, panel in enumerate(panels):
            square[:] = 0
            for i in range(n_images):
                square[i] = _positive_sums(panel, lit_pixels, lit_values, ends[i], ends[i + 1])
            _transpose(square)  # from a word an image to a word a feature
            for feature in range(WORD):
                bits[WORD * p + feature, word] = square[feature]
    return bits


def _aligned_floats(count: int) -> np.ndarray:
    """Room for ``count`` floats that starts on a cache line, so that no vector load spans two."""
    memory = np.empty(count + _CACHE_LINE // _FLOAT_BYTES, np.float32)
    bytes_to_next_line = -memory.ctypes.data % _CACHE_LINE
    start = bytes_to_next_line // _FLOAT_BYTES
    return memory[start : start + count]


def _panels(matrix: np.ndarray) -> np.ndarray:
    """A matrix (pixels, features), padded with zeros and cut into panels (panels, pixels, 64)."""
    n_pixels, n_features = matrix.shape
    padded = np.pad(matrix, [(0, 0), (0, -n_features % WORD)])
    panels = _aligned_floats(padded.size).reshape(-1, n_pixels, WORD)
    panels[:] = padded.reshape(n_pixels, -1, WORD).swapaxes(0, 1)
    return panels


def threshold(images: Images, matrix: np.ndarray) -> np.ndarray:
    """``pixels @ matrix > 0`` for a matrix (pixels, features), packed as (features, words)."""
    bits = _threshold(images.starts, images.pixels, images.values, images.rows, _panels(matrix))
    return bits[: matrix.shape[1]]


def pack(flags: np.ndarray) -> np.ndarray:
    """Pack flags (examples,) into one row of words."""
    padded = np.pad(flags, (0, -len(flags) % WORD))
    return np.packbits(padded, bitorder="little").view(np.uint64)


def unpack(bits: np.ndarray, n: int) -> np.ndarray:
    """The first ``n`` examples of packed rows, as a boolean array (n, rows)."""
    by_row = np.unpackbits(bits.view(np.uint8), axis=1, count=n, bitorder="little")
    return by_row.T.view(bool)


@compiled
def count_pairs(bits: np.ndarray, block_words: int) -> np.ndarray:
    """The Gram matrix of the packed rows in each block of ``block_words`` words.

    The shape is (blocks, rows, rows). A product of bits is their AND, so entry (i, j) counts the
    block's examples in which rows i and j are both set.
    """
    n_rows, n_words = bits.shape
    n_blocks = (n_words + block_words - 1) // block_words  # rounded up
    counts = np.empty((n_blocks, n_rows, n_rows))
    for block in range(n_blocks):
        part = bits[:, block * block_words : (block + 1) * block_words].copy()
        for i in range(n_rows):
            for j in range(i + 1):
                together = np.uint64(0)
                for word in range(part.shape[1]):
                    together += _popcount(part[i, word] & part[j, word])
                counts[block, i, j] = together
                counts[block, j, i] = together
    return counts


@compiled
def times(bits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``features @ weights.T``, without unpacking the features.

    ``bits`` is (features, words), ``weights`` is (outputs, features), and the result is
    (64 · words, outputs).
    """
    n_features, n_words = bits.shape
    out = np.zeros((len(weights), n_words, WORD), np.float32)
    shifts = np.arange(WORD).astype(np.uint64)
    for output in range(len(weights)):
        for column in range(n_words):
            sums = out[output, column]
            for feature in range(n_features):
                word = bits[feature, column]
                weight = weights[output, feature]
                for i in range(WORD):
                    is_set = (word >> shifts[i]) & np.uint64(1)
                    sums[i] += weight if is_set else np.float32(0)
    return out.reshape(len(weights), -1).T
