"""Writing a video that ordinary players take: VP9 in WebM, and else H.264, both in 4:2:0."""

from __future__ import annotations

import itertools
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from typing import IO, Any

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import VideoReformatter

from .. import formats
from ..formats import Format
from ..frames import Clip, Frame, in_color
from .colors import BT601, UNSPECIFIED, Colors, to_frame
from .source import USUAL_RATE, VideoSource
from .tracks import add_track

log = logging.getLogger("ortc.image")

_MUXERS = {formats.MP4: "mp4", formats.MOV: "mov", formats.WEBM: "webm", formats.MKV: "matroska"}
_MILLISECOND = Fraction(1, 1000)
_HD_SIDE = 720
# Browsers show an animation's frame for a tenth of a second if it asks for next to no time.
_NO_TIME, _BROWSERS_TIME = 0.01, 0.1
_CONTAINERS_OWN_TAGS = {"major_brand", "minor_version", "compatible_brands", "encoder", "duration"}


def write_video(file: IO[bytes], clip: Clip, form: Format, quality: int, is_stream: bool) -> None:
    """Encode the clip's frames, which have one shape, and bring along its sound."""
    source = clip.video if isinstance(clip.video, VideoSource) else None
    frames = clip.frames if source else _shown(clip.frames)
    first = next(frames)
    with _container(file, form, is_stream) as output:
        video = _VideoTrack(output, first, form, quality, source)
        others = source.other_tracks if source else []
        tracks = {old.index: add_track(output, old, source.name) for old in others if source}
        if source:
            _copy_labels(source, output)
        output.start_encoding()
        for frame in itertools.chain([first], frames, [None]):
            while source and source.other_packets:
                packet = source.other_packets.popleft()
                if track := tracks[packet.stream_index]:
                    output.mux(track(packet))
            output.mux(video.encode(frame))
        for track in filter(None, tracks.values()):
            output.mux(track(None))


def encoder_settings(form: Format, quality: int) -> tuple[str, dict[str, str]]:
    """The codec and its options. The default quality, 90, is H.264's CRF 18 and VP9's 24."""
    if form is formats.WEBM:
        factor = str(round(63 - 0.43 * quality))
        return "libvpx-vp9", {"crf": factor, "b": "0", "cpu-used": "4", "row-mt": "1"}
    # MP4 stores durations in the order of decoding, so B-frames would upset an uneven rate.
    return "libx264", {"crf": str(round(51 - 0.37 * quality)), "preset": "faster", "bf": "0"}


@contextmanager
def _container(file: IO[bytes], form: Format, is_stream: bool) -> Iterator[OutputContainer]:
    options = {}
    if form in (formats.MP4, formats.MOV):
        # Players can start before they have it all. For that FFmpeg opens the file again, by name.
        options["movflags"] = "frag_keyframe+empty_moov+delay_moov" if is_stream else "faststart"
    sink = _Sink(file)
    place = sink if is_stream else f"file:{os.fspath(file.name)}"
    output = av.open(place, "w", _MUXERS[form], container_options=options)
    try:
        yield output
        output.close()
    except BaseException:
        sink.is_open = False  # an ending would make the part look whole
        with suppress(av.FFmpegError):
            output.close()
        raise


class _Sink:
    """A stream that cannot seek, and that takes no more after a failure."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.is_open = stream, True

    def write(self, data: bytes) -> int:
        if self.is_open:
            self.is_open = False  # PyAV would print the errors after the first
            self._stream.write(data)
            self.is_open = True
        return len(data)


def _shown(frames: Iterator[Frame]) -> Iterator[Frame]:
    """An animation's frames with the times at which a browser shows them."""
    time = 0.0
    for frame in frames:
        duration = frame.duration if frame.duration > _NO_TIME else _BROWSERS_TIME
        yield Frame(frame.pixels, time, duration)
        time += duration


def _copy_labels(source: VideoSource, output: OutputContainer) -> None:
    if chapters := source.container.chapters():
        output.set_chapters(chapters)
    if source.wanted.metadata:
        labels = source.container.metadata.items()
        output.metadata.update({k: v for k, v in labels if k.lower() not in _CONTAINERS_OWN_TAGS})
        if any("." in key for key in output.metadata) and "movflags" in output.container_options:
            output.container_options["movflags"] += "+use_metadata_tags"  # such as an iPhone's


class _VideoTrack:
    def __init__(
        self,
        output: OutputContainer,
        first: Frame,
        form: Format,
        quality: int,
        source: VideoSource | None,
    ) -> None:
        self._reformatter = VideoReformatter()
        self._durations: dict[int | None, int] = {}  # by time, of the frames inside the encoder
        self._tick = (source and source.stream.time_base) or _MILLISECOND
        self._has_alpha = form.has_alpha and first.pixels.shape[2] == 4
        self._layout = "yuva420p" if self._has_alpha else "yuv420p"
        width, height = first.size
        if form is not formats.WEBM and (width % 2 or height % 2):
            width, height = width + width % 2, height + height % 2
            log.warning("H.264 needs even sides: an edge is repeated, to %dx%d", width, height)
        self._size = width, height

        self._colors = source.colors if source else Colors()
        is_enlarged_sd = source and min(source.size) < _HD_SIDE and first.size != source.size
        if is_enlarged_sd and self._colors.matrix == UNSPECIFIED:
            self._colors = self._colors._replace(matrix=BT601)  # players guess from the size

        codec, options = encoder_settings(form, quality)
        stream = output.add_stream(codec, source.rate if source else USUAL_RATE, options)
        assert isinstance(stream, av.VideoStream)
        self._stream, context = stream, stream.codec_context
        context.width, context.height, context.pix_fmt = width, height, self._layout
        context.time_base = stream.time_base = self._tick
        context.thread_type = "AUTO"
        context.colorspace, context.color_range = self._colors.matrix, self._colors.range
        context.color_primaries, context.color_trc = self._colors.primaries, self._colors.transfer
        if source:
            context.sample_aspect_ratio = source.pixel_aspect

    def encode(self, frame: Frame | None) -> list[av.Packet[Any]]:
        """The packets that are ready after this frame; None is the end."""
        packets = self._stream.encode(self._converted(frame) if frame else None)
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts, 0)
        return packets

    def _converted(self, frame: Frame) -> av.VideoFrame:
        pixels = in_color(frame.pixels, self._has_alpha)
        if frame.size != self._size:
            right, below = np.subtract(self._size, frame.size)
            pixels = np.pad(pixels, [(0, below), (0, right), (0, 0)], "edge")
        converted = to_frame(self._reformatter, pixels, self._layout, self._colors)
        converted.pts, converted.time_base = round(frame.time / self._tick), self._tick
        self._durations[converted.pts] = round(frame.duration / self._tick)
        return converted
