"""The weight quantisers that `onnxruntime.quantization` takes from the official binding.

The C API does not have them. Each fills arrays that its caller made, and computes in float32.
"""

from functools import partial

import numpy as np

# The magnitudes of bitsandbytes' FP4 and the values of its NF4, by their 4-bit codes.
_FP4 = [0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4]
_NF4 = [
    *(-1.0, -0.6961928010, -0.5250730515, -0.3949174881, -0.2844413817, -0.1847734302),
    *(-0.0910500363, 0.0, 0.0795802996, 0.1609302014, 0.2461123019, 0.3379152417),
    *(0.4407098293, 0.5626170039, 0.7229568362, 1.0),
]


def _padded(array: np.ndarray, multiple: int, filler: int = 0) -> np.ndarray:
    """`array` with its last axis cut into groups of `multiple`, the last one filled up."""
    widths = [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % multiple)]
    return np.pad(array, widths, constant_values=filler).reshape(*array.shape[:-1], -1, multiple)


def _packed(codes: np.ndarray, bits: int, filler: int = 0) -> np.ndarray:
    """The last axis as bytes, low bits first."""
    groups = _padded(codes.astype(np.int16) % 2**bits, 8 // bits, filler)
    packed: np.ndarray = (groups << np.arange(0, 8, bits, dtype=np.int16)).sum(-1, np.uint8)
    return packed


def _round(values: np.ndarray) -> np.ndarray:
    """Halves go away from zero, as in C. NumPy's go to the even number."""
    whole = np.trunc(values)
    rounded: np.ndarray = whole + np.trunc(2 * (values - whole))
    return rounded


def _reciprocal(scales: np.ndarray) -> np.ndarray:
    scales = scales.astype(np.float32)
    reciprocal: np.ndarray = np.divide(1, scales, out=np.zeros_like(scales), where=scales != 0)
    return reciprocal[..., None]


def _ranges(blocks: np.ndarray, bits: int, symmetric: bool) -> tuple[np.ndarray, np.ndarray]:
    """The scale and the unsigned zero point of each block."""
    low, high = blocks.min(-1, initial=0), blocks.max(-1, initial=0)
    if symmetric:
        middle = 2 ** (bits - 1)
        return np.where(high > -low, high, low) / -middle, np.full_like(low, middle)
    scales = (high - low) / (2**bits - 1)
    return scales, _round(-low / np.where(scales, scales, 1)).clip(0, 2**bits - 1)


def _quantize_matmul(
    bits: int,
    packed: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    zero_points: np.ndarray,
    block_size: int,
    columns: int,
    rows: int,
    symmetric: bool,
) -> None:
    """For MatMulNBits, which stores each column's blocks together."""
    blocks = _padded(weights[:rows, :columns].T.astype(np.float32), block_size)
    exact_scales, zeros = _ranges(blocks, bits, symmetric)
    scales.flat[:] = exact_scales
    factors = _reciprocal(scales.reshape(zeros.shape))
    codes = _round(blocks * factors + zeros[..., None]).clip(0, 2**bits - 1)
    codes.reshape(columns, -1)[:, rows:] = 0
    packed.flat[:] = _packed(codes, bits)
    if not symmetric:
        zero_points.flat[:] = _packed(zeros, bits, filler=2 ** (bits - 1))


quantize_matmul_2bits = partial(_quantize_matmul, 2)
quantize_matmul_4bits = partial(_quantize_matmul, 4)
quantize_matmul_8bits = partial(_quantize_matmul, 8)


def quantize_qdq_matmul_4bits(
    packed: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    zero_points: np.ndarray,
    block_size: int,
    columns: int,
    rows: int,
    symmetric: bool,
) -> bool:
    """For DequantizeLinear, which keeps the weights' layout. Returns whether codes are signed."""
    blocks = _padded(weights.T.astype(np.float32), block_size)
    exact_scales, zeros = _ranges(blocks, 4, symmetric)
    scales.flat[:] = exact_scales.T
    factors = _reciprocal(scales.reshape(-1, columns).T)
    codes = (_round(blocks * factors) + zeros[..., None]).clip(0, 15) - (8 if symmetric else 0)
    packed.flat[:] = _packed(codes.reshape(columns, -1).T[:rows].ravel(), 4)
    if not symmetric:
        zero_points.flat[:] = _packed(zeros.T.ravel(), 4)
    return symmetric


def _nearest(values: np.ndarray, table: list[float]) -> np.ndarray:
    order = np.argsort(table)
    ascending = np.array(table)[order]
    borders = ((ascending[:-1] + ascending[1:]) / 2).astype(np.float32)
    return order[np.searchsorted(borders, values)]


def quantize_matmul_bnb4(
    packed: np.ndarray,
    weights: np.ndarray,
    maxima: np.ndarray,
    block_size: int,
    is_nf4: int,
    columns: int,
    rows: int,
) -> None:
    """For MatMulBnb4, which takes the weights as one row, and puts high bits first."""
    blocks = _padded(weights.ravel()[: columns * rows].astype(np.float32), block_size)
    largest = np.abs(blocks).max(-1)
    maxima.flat[:] = largest
    scaled = (blocks * _reciprocal(largest)).ravel()
    codes = _nearest(scaled, _NF4) if is_nf4 else _nearest(np.abs(scaled), _FP4) + 8 * (scaled < 0)
    packed.flat[:] = codes[0::2] << 4 | codes[1::2]
