"""CIE Lab, under D65, for the models that colour a photo. Pillow's has 8 bits, and is for D50."""

import numpy as np

from ..image.frames import stripes
from ..image.planes import resized, top_level

# From linear sRGB to XYZ, in shares of white's.
_TO_XYZ = np.array(
    [
        [0.433953, 0.376219, 0.189828],
        [0.212671, 0.715160, 0.072169],
        [0.017758, 0.109477, 0.872765],
    ],
    np.float32,
)
_KNEE = 6 / 29


def lightness_for(photo: np.ndarray, channels: int) -> np.ndarray:
    """What a network gets, in 16 bits: L itself in one channel, and else the grey of that L."""
    grey = np.empty((*photo.shape[:2], 1), np.uint16)
    for band in stripes(photo):
        luminance = _luminance(photo[band])
        shares = 1.16 * _compressed(luminance) - 0.16 if channels == 1 else _encoded(luminance)
        grey[band] = (shares * 65535).round().clip(0, 65535)
    return grey


def colored(photo: np.ndarray, ab: np.ndarray) -> np.ndarray:
    """RGB with the photo's lightness, and with a and b from an H x W x 2 array of any size."""
    ab = resized(ab, (photo.shape[0], photo.shape[1]))
    result = np.empty((*photo.shape[:2], 3), photo.dtype)
    for band in stripes(photo):
        y = _compressed(_luminance(photo[band]))
        xyz = np.dstack([y + ab[band, :, :1] / 500, y, y - ab[band, :, 1:] / 200])
        xyz = np.where(xyz > _KNEE, xyz**3, 3 * _KNEE**2 * (xyz - 4 / 29))
        linear = (xyz @ np.linalg.inv(_TO_XYZ).T).clip(0, 1)
        result[band] = (_encoded(linear) * top_level(photo)).round()
    return result


def _luminance(pixels: np.ndarray) -> np.ndarray:
    shares = pixels[:, :, :3] / np.float32(top_level(pixels))
    linear = np.where(shares > 0.04045, ((shares + 0.055) / 1.055) ** 2.4, shares / 12.92)
    return np.asarray(linear @ _TO_XYZ[1:2].T)


def _encoded(linear: np.ndarray) -> np.ndarray:
    return np.asarray(
        np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    )


def _compressed(luminance: np.ndarray) -> np.ndarray:
    straight = luminance / (3 * _KNEE**2) + 4 / 29
    return np.asarray(np.where(luminance > _KNEE**3, np.cbrt(luminance), straight))
