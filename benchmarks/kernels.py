"""The layout kernels beside memcpy, NumPy, OpenCV and our own scalar loop."""

import ctypes
from collections.abc import Callable, Iterator

import cv2
import numpy as np
from harness import Row, time_calls

import ortc
from ortc._ffi import lib

Contenders = dict[str, Callable[[], np.ndarray]]


def with_scalar_kernel(convert: Callable[[], np.ndarray]) -> np.ndarray:
    lib.ortc_mask_cpu(0)
    result = convert()
    lib.ortc_mask_cpu(-1)
    return result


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


def compare(
    work: str, contenders: Contenders, pixel_count: int, target: float | None
) -> Iterator[Row]:
    contenders["scalar loop"] = lambda: with_scalar_kernel(contenders["ours"])
    expected = contenders["ours"]().copy()
    for convert in contenders.values():
        np.testing.assert_array_equal(convert(), expected)
    # Each direction reads and writes 15 bytes a pixel in all, as a copy of 7.5 does.
    source, copy = (np.ones(pixel_count * 15 // 2, np.uint8) for _ in range(2))
    arguments = copy.ctypes.data, source.ctypes.data, source.size
    everyone = {**contenders, "`memcpy`": lambda: ctypes.memmove(*arguments)}
    times = time_calls(everyone, calls=max(1, 5_000_000 // pixel_count), rounds=15)
    yield Row(work, "`memcpy`", times["ours"], times["`memcpy`"], target)
    for peer in "OpenCV", "NumPy", "scalar loop":
        yield Row("", peer, times["ours"], times[peer], 1)


def kernels() -> Iterator[Row]:
    random = np.random.default_rng(0)
    for name, size, target in (
        ("224²", (224, 224), None),
        ("720²", (720, 720), 1.3),
        ("4K", (2160, 3840), 1.3),
    ):
        pixels = random.integers(0, 256, (*size, 3), np.uint8)
        planes = random.uniform(-20, 275, (3, *size)).astype(np.float32)
        yield from compare(f"`hwc_to_chw`, {name}", to_planes(pixels), pixels.size // 3, target)
        yield from compare(f"`chw_to_hwc`, {name}", to_pixels(planes), pixels.size // 3, target)


GROUPS = [kernels]
