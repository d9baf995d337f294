"""Between a video's YUV and RGB pixels, and from HDR to ordinary colours."""

from functools import cache
from typing import NamedTuple, Self

import numpy as np
from av import VideoFrame
from av.video.reformatter import Interpolation, VideoReformatter

from ..frames import stripes

# The numbers of ITU-T H.273, which FFmpeg uses too.
_RGB, _BT709, UNSPECIFIED, BT601, _BT2020 = 0, 1, 2, 6, 9
_PQ, _HLG = 16, 18
_LIMITED, _FULL = 1, 2

_EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT

_WHITE_NITS, _PEAK_NITS = 203, 1000  # HDR's paper white, and its usual brightest highlight
_KNEE = 0.5  # of paper white; brighter light is compressed
_DISPLAY_GAMMA = 2.4
_BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


class Colors(NamedTuple):
    """What a video's numbers mean. The default is that of ordinary HD video."""

    matrix: int = _BT709
    range: int = _LIMITED
    primaries: int = _BT709
    transfer: int = _BT709

    @classmethod
    def for_result_of(cls, frame: VideoFrame) -> Self:
        """The frame's own, unless it is HDR or has no YUV."""
        if is_hdr(frame) or frame.format.is_rgb or frame.format.has_palette:
            return cls()
        matrix = _BT709 if frame.colorspace == _RGB else frame.colorspace
        return cls(matrix, frame.color_range, frame.color_primaries, frame.color_trc)


def is_hdr(frame: VideoFrame) -> bool:
    """Whether the frame would look washed out if it were taken as it is."""
    return frame.color_trc in (_PQ, _HLG)


def to_pixels(
    reformatter: VideoReformatter, frame: VideoFrame, size: tuple[int, int], depth: int
) -> np.ndarray:
    """RGB, or RGBA if the frame has transparency, by the frame's own matrix and range."""
    has_alpha = any(component.is_alpha for component in frame.format.components)
    if is_hdr(frame):
        layout = "rgb48le"
    elif depth == 16:
        layout = "rgba64le" if has_alpha else "rgb48le"
    else:
        layout = "rgba" if has_alpha else "rgb24"
    pixels = reformatter.reformat(
        frame,
        *size,
        layout,
        interpolation=_EXACT,
        src_color_range=frame.color_range,
        dst_color_range=_FULL,
        threads=1,
    ).to_ndarray()
    return _tone_mapped(pixels, frame, depth) if is_hdr(frame) else pixels


def to_frame(
    reformatter: VideoReformatter, pixels: np.ndarray, layout: str, colors: Colors
) -> VideoFrame:
    """8-bit RGB or RGBA pixels in a YUV layout."""
    rgb = VideoFrame.from_ndarray(pixels, "rgba" if pixels.shape[2] == 4 else "rgb24")
    rgb.colorspace = colors.matrix  # which the result takes over
    return reformatter.reformat(
        rgb,
        format=layout,
        interpolation=_EXACT,
        src_color_range=_FULL,
        dst_color_range=colors.range or _LIMITED,
        threads=1,
    )


@cache
def _light(transfer: int) -> np.ndarray:
    """The light of each 16-bit code, by ITU-R BT.2100: PQ's in nits, and HLG's from 0 to 1."""
    code = np.linspace(0, 1, 2**16)
    if transfer == _PQ:
        power = code ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        light = 10_000 * ratio ** (1 / 0.1593017578125)
    else:
        bright = (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(code <= 0.5, code**2 / 3, bright)
    return np.asarray(light, np.float32)


def _tone_mapped(codes: np.ndarray, frame: VideoFrame, depth: int) -> np.ndarray:
    """BT.709 pixels. Shadows and mid-tones keep their light, and highlights roll off to white."""
    result = np.empty(codes.shape, f"uint{depth}")
    for rows in stripes(codes):
        light = _light(frame.color_trc)[codes[rows]]
        if frame.color_trc == _HLG:  # from the scene's light to a display's
            light *= _PEAK_NITS * (light @ _BT2020_LUMINANCE)[..., None] ** 0.2
        if frame.color_primaries in (_BT2020, UNSPECIFIED):
            light = np.maximum(light @ _BT2020_TO_BT709.T, 0)
        light /= _WHITE_NITS
        # All three channels are scaled as the brightest is, which keeps the hue.
        brightest = np.maximum(np.maximum(light[..., 0], light[..., 1]), light[..., 2])
        excess = np.maximum(brightest - _KNEE, 0)
        compressed = _KNEE + excess / (1 + excess / (1 - _KNEE))
        light *= (compressed / (_KNEE + excess))[..., None]
        result[rows] = (light ** (1 / _DISPLAY_GAMMA) * (2**depth - 1)).round()
    return result
