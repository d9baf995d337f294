"""The layout kernels beside memcpy, and the faster of NumPy and OpenCV."""

import ctypes
from collections.abc import Callable, Iterator

import cv2
import numpy as np
from harness import Row, time_calls

import ortc

Contenders = dict[str, Callable[[], np.ndarray]]


def to_planes(pixels: np.ndarray) -> Contenders:
    out = np.empty((3, *pixels.shape[:2]), np.float32)

    def with_numpy() -> np.ndarray:
        out[...] = pixels.transpose(2, 0, 1)
        return out

    return {
        "ours": lambda: ortc.hwc_to_chw(pixels, out=out),
        "NumPy": with_numpy,
        "OpenCV": lambda: cv2.dnn.blobFromImage(pixels)[0],
    }


def to_pixels(planes: np.ndarray) -> Contenders:
    out = np.empty((*planes.shape[1:], 3), np.uint8)

    def with_numpy() -> np.ndarray:
        out[...] = planes.round().clip(0, 255).transpose(1, 2, 0)
        return out

    return {
        "ours": lambda: ortc.chw_to_hwc(planes, out=out),
        "NumPy": with_numpy,
        "OpenCV": lambda: cv2.merge([cv2.add(plane, 0, dtype=cv2.CV_8U) for plane in planes], out),
    }


def copies(size: int) -> dict[str, Callable[[], object]]:
    """Whole, and in pieces. Past a size that depends on the CPU, glibc's memcpy bypasses the
    cache. That makes it slower where the buffers would fit, and so flatters the kernels.
    """
    source, target = np.ones((2, size), np.uint8)  # written, since untouched pages are all one

    def in_pieces(piece: int) -> Callable[[], object]:
        calls = [
            (target[start:].ctypes, source[start:].ctypes, min(piece, size - start))
            for start in range(0, size, piece)
        ]
        return lambda: [ctypes.memmove(*arguments) for arguments in calls]

    return {"whole": in_pieces(size), "pieces": in_pieces(2**19)}


def compare(work: str, contenders: Contenders, pixel_count: int) -> Iterator[Row]:
    expected = contenders["ours"]().copy()
    for convert in contenders.values():
        np.testing.assert_array_equal(convert(), expected)
    # Each direction reads and writes 15 bytes a pixel in all, as a copy of 7.5 does.
    everyone = {**contenders, **copies(pixel_count * 15 // 2)}
    times = time_calls(everyone, calls=max(1, 5_000_000 // pixel_count), rounds=15)
    yield Row(work, "`memcpy`", times["ours"], min(times["whole"], times["pieces"]), 1.3)
    peer = min("OpenCV", "NumPy", key=times.get)
    yield Row("", peer, times["ours"], times[peer], 1)


def kernels() -> Iterator[Row]:
    random = np.random.default_rng(0)
    for name, size in ("720²", (720, 720)), ("4K", (2160, 3840)):
        pixels = random.integers(0, 256, (*size, 3), np.uint8)
        planes = random.uniform(-20, 275, (3, *size)).astype(np.float32)
        yield from compare(f"`hwc_to_chw`, {name}", to_planes(pixels), pixels.size // 3)
        yield from compare(f"`chw_to_hwc`, {name}", to_pixels(planes), pixels.size // 3)


GROUPS = [kernels]
