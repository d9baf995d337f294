"""Colours that are named by the code points of ITU-T H.273, as in video, AVIF and PNG's cICP."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ..errors import InvalidArgument
from .frames import stripes

BT709, UNSPECIFIED = 1, 2
_BT2020, _PQ, _HLG = 9, 16, 18
_UNSAID = 0, UNSPECIFIED, 3
_ORDINARY_CURVES = (*_UNSAID, BT709, 6, 7, 11, 12, 13, 14, 15)  # viewers show them all as sRGB's
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1, 17: 2.6}
_PRIMARIES = {  # x and y of red, green and blue
    1: (0.64, 0.33, 0.3, 0.6, 0.15, 0.06),
    4: (0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    6: (0.63, 0.34, 0.31, 0.595, 0.155, 0.07),
    7: (0.63, 0.34, 0.31, 0.595, 0.155, 0.07),
    8: (0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: (0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
    12: (0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
    22: (0.63, 0.34, 0.295, 0.605, 0.155, 0.077),
}
_D65 = 0.9505, 1, 1.089

_WHITE_NITS, _PEAK_NITS = 203, 1000  # HDR's paper white, and its usual brightest highlight
_KNEE = 0.5  # of paper white; brighter light is compressed
_DISPLAY_GAMMA = 2.4


class ColorSpace(NamedTuple):
    """What RGB values mean."""

    primaries: int = BT709
    transfer: int = BT709
    is_full_range: bool = True  # else black is 16 and white is 235, of 255

    @property
    def is_hdr(self) -> bool:
        """Whether it has light beyond white."""
        return self.transfer in (_PQ, _HLG)

    @property
    def is_srgb(self) -> bool:
        """Whether its values can be shown as they are."""
        is_usual = self.primaries in (*_UNSAID, BT709) and self.transfer in _ORDINARY_CURVES
        return is_usual and self.is_full_range

    def to_srgb(self, pixels: np.ndarray, depth: int) -> np.ndarray:
        """RGB or RGBA pixels of 8 or 16 bits, as sRGB ones of `depth` bits."""
        usual = _BT2020 if self.is_hdr else BT709
        to_xyz = _to_xyz(usual if self.primaries in _UNSAID else self.primaries)
        matrix = np.linalg.solve(_to_xyz(BT709), to_xyz).T.astype(np.float32)
        old_white, white = np.iinfo(pixels.dtype).max, 2**depth - 1
        curve = _light(self.transfer, old_white, self.is_full_range)
        result = np.empty(pixels.shape, f"uint{depth}")
        for rows in stripes(pixels):
            light = curve[pixels[rows, :, :3]]
            if self.transfer == _HLG:  # from the scene's light to a display's
                light *= (light @ to_xyz[1].astype(np.float32))[..., None] ** 0.2
            light = np.maximum(light @ matrix, 0)
            codes = _tone_mapped(light) if self.is_hdr else _srgb_codes(np.minimum(light, 1))
            result[rows, :, :3] = (codes * white).round()
            result[rows, :, 3:] = (pixels[rows, :, 3:] * (white / old_white)).round()
        return result


def _to_xyz(primaries: int) -> np.ndarray:
    if primaries not in _PRIMARIES:
        raise InvalidArgument(f"ortc cannot convert its colour primaries (number {primaries})")
    x, y = np.reshape(_PRIMARIES[primaries], (3, 2)).T
    columns = np.array([x, y, 1 - x - y])
    return np.asarray(columns * np.linalg.solve(columns, _D65))


@cache
def _light(transfer: int, white: int, is_full_range: bool) -> np.ndarray:
    """The light of each code, where paper is 1. PQ and HLG are those of ITU-R BT.2100."""
    code = np.linspace(0, 1, white + 1)
    if not is_full_range:
        code = np.clip((255 * code - 16) / 219, 0, 1)
    if transfer == _PQ:
        power = code ** (1 / 78.84375)
        ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
        light = 10_000 / _WHITE_NITS * ratio ** (1 / 0.1593017578125)
    elif transfer == _HLG:
        bright = (np.exp((code - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(code <= 0.5, code**2 / 3, bright) * (_PEAK_NITS / _WHITE_NITS) ** (1 / 1.2)
    elif transfer in _GAMMAS:
        light = code ** _GAMMAS[transfer]
    elif transfer in _ORDINARY_CURVES:
        light = np.where(code <= 0.04045, code / 12.92, ((code + 0.055) / 1.055) ** 2.4)
    else:
        raise InvalidArgument(f"ortc cannot convert its colour transfer curve (number {transfer})")
    return np.asarray(light, np.float32)


def _srgb_codes(light: np.ndarray) -> np.ndarray:
    return np.asarray(
        np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    )


def _tone_mapped(light: np.ndarray) -> np.ndarray:
    """Shadows and mid-tones keep their light, and highlights roll off to white."""
    # All three channels are scaled as the brightest is, which keeps the hue.
    brightest = np.maximum(np.maximum(light[..., 0], light[..., 1]), light[..., 2])
    excess = np.maximum(brightest - _KNEE, 0)
    compressed = _KNEE + excess / (1 + excess / (1 - _KNEE))
    light *= (compressed / (_KNEE + excess))[..., None]
    return np.asarray(light ** (1 / _DISPLAY_GAMMA))
