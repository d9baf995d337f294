"""From a video's decoded frames to what a player shows: upright RGB with square pixels."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from ...errors import InvalidArgument
from ..boxes import Crop
from ..cicp import BT709, UNSPECIFIED, ColorSpace
from ..frames import Frame, Wanted, check_size
from ..timing import Timed
from .filters import Filters

log = logging.getLogger("ortc.image")

_EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
LIMITED, FULL = 1, 2  # ranges
# Matrices, by the numbers of ITU-T H.273. PAL's, which JPEG has too, equals BT.601's.
RGB, PAL, _RESERVED, _FCC, _BT601, _SMPTE240, _BT2020 = 0, 5, 3, 4, 6, 7, 9
_USUAL_MATRICES = BT709, PAL, _BT601, _BT2020
_MATRIX_NAMES = {8: "YCgCo", 10: "BT.2020 with constant luminance", 14: "ICtCp", 15: "IPT-C2"}
_TELEVISION = 4, 5, 6, 7  # old primaries and curves, which players don't tell from BT.709's


class YuvColors(NamedTuple):
    """How YUV stands for colours. The default is that of ordinary HD video."""

    matrix: int = BT709
    range: int = LIMITED
    space: ColorSpace = ColorSpace()


class Decoded(NamedTuple):
    """A frame, with what its container says of its shape."""

    frame: av.VideoFrame
    pixel_aspect: float
    crop: Crop | None

    @property
    def size(self) -> tuple[int, int]:
        """With square pixels. The side that they stretch grows, to an even length."""
        width, height = self.crop[2:] if self.crop else (self.frame.width, self.frame.height)
        if abs(self.pixel_aspect - 1) * max(width, height) < 1:
            return width, height
        if self.pixel_aspect > 1:
            return 2 * round(width * self.pixel_aspect / 2), height
        return width, 2 * round(height / self.pixel_aspect / 2)


class Viewer:
    """The first frame settles the size and the turn of all, and the `colors` for a result."""

    def __init__(self, first: Decoded, name: str, wanted: Wanted) -> None:
        frame, self._wanted = first.frame, wanted
        self._size = first.size
        check_size(*self._size)
        self._reformatter, self._turn = VideoReformatter(), np.eye(2)
        if stated := frame.side_data.get("DISPLAYMATRIX"):
            self._turn = np.frombuffer(bytes(stated), np.int32).reshape(3, 3)[:2, :2].astype(float)
        has_alpha = any(component.is_alpha for component in frame.format.components)
        self._layouts = {8: "rgba", 16: "rgba64le"} if has_alpha else {8: "rgb24", 16: "rgb48le"}

        space = ColorSpace(frame.color_primaries, frame.color_trc)
        matrix = _matrix(frame)
        self.colors = YuvColors(matrix, frame.color_range or LIMITED, space)
        if space.is_hdr:
            log.warning("%s is HDR, and is converted to ordinary colours (SDR)", name)
            self.colors = YuvColors()
        elif frame.side_data.get("DOVI_METADATA") and frame.color_trc == UNSPECIFIED:
            raise InvalidArgument(
                "it is HDR in Dolby Vision's own colours: export it as SDR, HDR10 or HLG"
            )
        elif matrix not in _USUAL_MATRICES:
            self.colors = YuvColors(space=space)

    def frames(self, decoded: Iterable[Timed[Decoded]], fields: str | None) -> Iterator[Frame]:
        """One for each decoded frame, whose size and kind may change at any time.

        `fields` is "tff" or "bff" if all are interlaced, whatever they say themselves.
        """
        for picture, time, duration in _progressive_and_cropped(decoded, fields):
            yield Frame(self._pixels(picture.frame, picture.size), time, duration)

    def _pixels(self, frame: av.VideoFrame, size: tuple[int, int]) -> np.ndarray:
        space = self._space_to_convert(frame)
        scale = min(room / side for room, side in zip(self._size, size, strict=True))
        width, height = (max(1, round(side * scale)) for side in size)
        # Unlike the filter `scale`, this minds where the frame says that its chroma lies.
        pixels: np.ndarray = self._reformatter.reformat(
            frame,
            width,
            height,
            self._layouts[16 if space else self._wanted.depth],
            interpolation=_EXACT,
            src_color_range=frame.color_range,
            dst_color_range=FULL,
            threads=1,
        ).to_ndarray()
        if space:
            pixels = space.to_srgb(pixels, self._wanted.depth)
        if (width, height) != self._size:
            across, down = self._size[0] - width, self._size[1] - height
            borders = [(room // 2, room - room // 2) for room in (down, across, 0)]
            pixels = np.pad(pixels, borders)
        return _upright(pixels, self._turn)

    def _space_to_convert(self, frame: av.VideoFrame) -> ColorSpace | None:
        """A video can state wide primaries again, so it keeps the colours that sRGB lacks."""
        codes = frame.color_primaries, frame.color_trc
        primaries, transfer = (BT709 if code in _TELEVISION else code for code in codes)
        space = ColorSpace(primaries, transfer)
        return space if space.is_hdr or not (space.is_srgb or self._wanted.tracks) else None


def _progressive_and_cropped(
    decoded: Iterable[Timed[Decoded]], fields: str | None
) -> Iterator[Timed[Decoded]]:
    filters, is_interlaced = Filters(), bool(fields)
    waiting: deque[Timed[Decoded]] = deque()  # inside the filters

    def with_times(results: list[av.VideoFrame]) -> Iterator[Timed[Decoded]]:
        for result in results:
            picture, time, duration = waiting.popleft()
            yield Decoded(result, picture.pixel_aspect, None), time, duration

    for number, (picture, time, duration) in enumerate(decoded):
        frame = picture.frame
        frame.colorspace, frame.pts = _matrix(frame), number
        is_interlaced |= frame.interlaced_frame
        steps = [f"setfield={fields}"] if fields else []
        if is_interlaced:
            steps.append("bwdif=mode=send_frame:deint=interlaced")
        if picture.crop:
            steps.append("crop=x={}:y={}:w={}:h={}:exact=1".format(*picture.crop))
        waiting.append((picture, time, duration))
        yield from with_times(filters.apply(frame, steps))
    yield from with_times(filters.finish())


def _matrix(frame: av.VideoFrame) -> int:
    """Where none is stated, players take BT.709 for HD."""
    if frame.format.is_rgb or frame.format.has_palette:
        return RGB
    if frame.colorspace in (RGB, UNSPECIFIED, _RESERVED):
        short, long = sorted([frame.width, frame.height])
        return BT709 if short >= 720 or long >= 1280 else _BT601
    if frame.colorspace not in (*_USUAL_MATRICES, _FCC, _SMPTE240):
        name = _MATRIX_NAMES.get(frame.colorspace, f"number {frame.colorspace}")
        raise InvalidArgument(f"ortc cannot convert its colour matrix, {name}: export it as BT.709")
    return frame.colorspace


def _upright(pixels: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """A player shows the stored point (x, y) at (x, y) @ turn."""
    if abs(turn[0, 1]) > abs(turn[0, 0]):
        pixels, turn = pixels.swapaxes(0, 1), turn[::-1]
    across, down = (-1 if scale < 0 else 1 for scale in turn.diagonal())
    return np.ascontiguousarray(pixels[::down, ::across])
