"""Reading a video: upright RGB frames with their times, and the packets of its other tracks."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from typing import IO, Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import VideoReformatter

from ...errors import InvalidArgument, blaming
from .. import formats
from ..formats import Format
from ..frames import Clip, Frame, Wanted, check_size
from .colors import UNSPECIFIED, Colors, is_hdr, to_pixels
from .container import is_cut_off

log = logging.getLogger("ortc.image")

USUAL_RATE = Fraction(25)
# PyAV 18 refuses labels that are not UTF-8, unless it is told to do what later versions always do.
_ANY_LABELS: dict[str, Any] = (
    {"metadata_errors": "surrogateescape"} if av.__version__.startswith("18.") else {}
)
_WITH_ALPHA = {"vp8": "libvpx", "vp9": "libvpx-vp9"}


@contextmanager
def open_video(file: IO[bytes], form: Format, name: str, wanted: Wanted) -> Iterator[Clip]:
    """Open a video file. A bad one raises InvalidArgument, now or when its frame is reached."""
    is_matroska = form in (formats.WEBM, formats.MKV)
    if is_cut_off(file, is_matroska):
        raise InvalidArgument(f"{name} is a cut-off {form.name} file: its end is missing")
    file.seek(0)
    with _decoding(name, form):
        # Naming the format keeps FFmpeg from trying others, of which some open further files.
        container = av.open(file, "r", "matroska" if is_matroska else "mov", **_ANY_LABELS)
    with container:
        source = VideoSource(container, name, wanted)

        def frames() -> Iterator[Frame]:
            with _decoding(name, form):
                yield from source.frames()

        if wanted.sequence:
            yield Clip(frames(), source.estimated_count(), plays=0, video=source)
        else:
            log.warning("%s is a video: its first frame is used", name)
            yield Clip(iter([next(frames())]))


@contextmanager
def _decoding(name: str, form: Format) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise MemoryError from None
    except av.FFmpegError as error:
        problem = f"{name} is a damaged or cut-off {form.name} file: {error.strerror}"
        raise InvalidArgument(problem) from error


class VideoSource:
    """An open video. Its first frame settles `colors` and `pixel_aspect`, which a writer needs."""

    def __init__(self, container: InputContainer, name: str, wanted: Wanted) -> None:
        self.container, self.name, self.wanted = container, name, wanted
        moving = [
            s for s in container.streams.video if Disposition.attached_pic not in s.disposition
        ]
        if not moving:
            raise InvalidArgument(f"{name} has no video track")
        best = container.streams.best("video")
        self.stream = next((stream for stream in moving if stream is best), moving[0])
        if len(moving) > 1:
            log.warning("%s has %d video tracks: the main one is used", name, len(moving))
        if not self.stream.codec_context:
            raise InvalidArgument(f"{name}: PyAV has no decoder for its video")
        self.size = self.stream.codec_context.width, self.stream.codec_context.height
        with blaming(name):
            check_size(*self.size)
        self.rate = self.stream.guessed_rate or self.stream.average_rate or USUAL_RATE
        self.colors = Colors()
        self.pixel_aspect = self.stream.sample_aspect_ratio or Fraction(1)
        self.other_tracks = [*container.streams.audio, *container.streams.subtitles]
        self.other_packets: deque[av.Packet[Any]] = deque()  # read so far, for the writer to take

    def estimated_count(self) -> int | None:
        """The number of frames, as far as the header tells."""
        seconds = (self.container.duration or 0) / av.time_base
        return self.stream.frames or round(seconds * self.rate) or None

    def frames(self) -> Iterator[Frame]:
        """Each frame lasts until the next. One of another size is scaled to the first one's."""
        reformatter, previous = VideoReformatter(), None
        tick = float(self.stream.time_base or 1)
        for decoded in self._decoded():
            if not previous:
                turn, size = self._settle(decoded), (decoded.width, decoded.height)
            pixels = _upright(to_pixels(reformatter, decoded, size, self.wanted.depth), turn)
            time = decoded.pts * tick if decoded.pts is not None else 0.0
            if previous:
                if time <= previous.time:  # it has no time of its own, or an impossible one
                    time = (
                        previous.time + tick if decoded.pts else previous.time + previous.duration
                    )
                yield replace(previous, duration=time - previous.time)
            previous = Frame(pixels, time, decoded.duration * tick or float(1 / self.rate))
        if not previous:
            raise InvalidArgument(f"{self.name} has no frame that can be decoded")
        yield previous

    def _decoded(self) -> Iterator[av.VideoFrame]:
        others = self.other_tracks if self.wanted.sound else []
        decoder = self._decoder()
        for packet in self.container.demux([self.stream, *others]):
            if packet.is_corrupt:
                raise InvalidArgument(f"{self.name} is cut off or damaged: a packet is incomplete")
            if packet.stream is not self.stream:
                if packet.size:
                    self.other_packets.append(packet)
                continue
            for frame in decoder.decode(packet):
                if frame.is_corrupt:
                    raise InvalidArgument(f"{self.name} is damaged at {frame.time or 0:.1f} s")
                yield frame

    def _decoder(self) -> av.VideoCodecContext:
        """FFmpeg's own decoders of VP8 and VP9 drop a WebM's transparency."""
        own = self.stream.codec_context
        has_alpha = "alpha_mode" in map(str.lower, self.stream.metadata)
        if not (has_alpha and own.name in _WITH_ALPHA):
            return own
        decoder = av.CodecContext.create(_WITH_ALPHA[own.name], "r")
        assert isinstance(decoder, av.VideoCodecContext)
        decoder.colorspace, decoder.color_range = own.colorspace, own.color_range
        decoder.color_primaries, decoder.color_trc = own.color_primaries, own.color_trc
        return decoder

    def _settle(self, first: av.VideoFrame) -> np.ndarray:
        """Take note of what the first frame says, and return its 2 x 2 display matrix."""
        if is_hdr(first):
            log.warning("%s is HDR, and is converted to ordinary colours (SDR)", self.name)
        elif first.side_data.get("DOVI_METADATA") and first.color_trc == UNSPECIFIED:
            raise InvalidArgument(
                f"{self.name} is HDR in Dolby Vision's own colours: export it as SDR, HDR10 or HLG"
            )
        self.colors = Colors.for_result_of(first)
        turn = np.eye(2)
        if matrix := first.side_data.get("DISPLAYMATRIX"):
            turn = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].astype(float)
        if _is_sideways(turn):
            self.size, self.pixel_aspect = self.size[::-1], 1 / self.pixel_aspect
        return turn


def _is_sideways(turn: np.ndarray) -> bool:
    return bool(abs(turn[0, 1]) > abs(turn[0, 0]))


def _upright(pixels: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """A player shows the stored point (x, y) at (x, y) @ turn."""
    if _is_sideways(turn):
        pixels, turn = pixels.swapaxes(0, 1), turn[::-1]
    across, down = (-1 if scale < 0 else 1 for scale in turn.diagonal())
    return np.ascontiguousarray(pixels[::down, ::across])
