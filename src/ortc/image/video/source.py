"""Reading a video: its frames with their times, and the packets of its other tracks."""

from __future__ import annotations

import itertools
import logging
import math
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from ...errors import InvalidArgument, blaming
from .. import formats
from ..formats import Format, holds_picture
from ..frames import USUAL_RATE, Clip, Frame, Wanted, check_size
from ..timing import ROUNDING, Timed, wanted_part
from . import structure
from .packets import (
    MOST_REORDERED,
    Damage,
    Packet,
    check_unencrypted,
    demuxed,
    fraction,
    from_keyframe,
    joined,
    length_of,
    time_of,
    true_rate,
)
from .view import Decoded, Viewer, YuvColors

log = logging.getLogger("ortc.image")

# PyAV 18 refuses labels that are not UTF-8, unless it is told to do what later versions always do.
ANY_LABELS: dict[str, Any] = (
    {"metadata_errors": "surrogateescape"} if av.__version__.startswith("18.") else {}
)
_WITH_ALPHA = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own decoders drop it
# A DVD's file has no list of its tracks: they are found by reading, and subtitles can begin late.
_PATIENT = {"analyzeduration": str(120 * av.time_base), "probesize": str(50 * 2**20)}
_FIRST_FIELDS = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}  # by FFmpeg's AVFieldOrder
_NOT_MOVING = Disposition.attached_pic | Disposition.timed_thumbnails
_LONGEST_SUBTITLE, _LONGEST_DELAY = 30, 1  # seconds; the delay is a decoder's, or a sound packet's
# The labels that describe how the old file was written. The timecode moves with the start.
_STALE_LABELS = (
    "major_brand|minor_version|compatible_brands|encoder$|handler_name|vendor_id|timecode|alpha_mode"
    "|stereo_mode|metadata_block_picture|duration|bps|number_of_|_statistics_"
)


@contextmanager
def open_video(file: IO[bytes], form: Format, name: str, wanted: Wanted) -> Iterator[Clip]:
    """Open a video file. A bad one raises InvalidArgument, now or when its frame is reached."""
    end = wanted.end if wanted.sequence else wanted.start + _LONGEST_DELAY
    if not structure.is_whole(file, form, wanted.start - _LONGEST_SUBTITLE, end):
        raise InvalidArgument(f"{name} is a damaged or cut-off {form.name} file")
    with _decoding(name, form):
        source = VideoSource(file, form, name, wanted)

    def frames() -> Iterator[Frame]:
        with _decoding(name, form), blaming(name):
            yield from source.frames()

    with source.container:
        if not wanted.sequence:
            log.warning("%s is a video: its first frame is used", name)
            yield Clip(itertools.islice(frames(), 1), source.size, video=source)
            return
        if not wanted.tracks and (rest := ", ".join(source.besides_frames())):
            log.warning("pictures hold only frames, so of %s this is left out: %s", name, rest)
        yield Clip(frames(), source.size, source.estimated_count(), plays=0, video=source)


@contextmanager
def _decoding(name: str, form: Format) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise MemoryError from None
    except av.FFmpegError as error:
        problem = f"{name} is a damaged or cut-off {form.name} file: {error.strerror}"
        raise InvalidArgument(problem) from error


def _opened(file: IO[bytes], form: Format) -> InputContainer:
    """Naming the format keeps FFmpeg from trying others, of which some open further files."""
    file.seek(0)
    options = _PATIENT if form is formats.MPG else {}
    opened: InputContainer = av.open(
        file, "r", form.demuxer, container_options=options, **ANY_LABELS
    )
    return opened


def _moving_tracks(opened: InputContainer) -> list[av.VideoStream]:
    return [stream for stream in opened.streams.video if not stream.disposition & _NOT_MOVING]


def _main_track(opened: InputContainer, name: str) -> av.VideoStream:
    if not (moving := _moving_tracks(opened)):
        raise InvalidArgument(f"{name} has no video track")
    best = opened.streams.best("video")
    stream = next((stream for stream in moving if stream is best), moving[0])
    if not stream.codec_context:
        raise InvalidArgument(f"{name}: PyAV has no decoder for its video")
    return stream


class VideoSource:
    """An open video. A writer can rely on `colors` and `side_data` once it has the first frame."""

    def __init__(self, file: IO[bytes], form: Format, name: str, wanted: Wanted) -> None:
        self.name, self.wanted, self._form = name, wanted, form
        self._is_mpeg = form in (formats.MTS, formats.MPG)
        with _opened(file, form) as trial:  # reading ahead moves the file, so it comes first
            stream = _main_track(trial, name)
            self.size = stream.codec_context.width, stream.codec_context.height
            with blaming(name):
                check_size(*self.size)
            self.rate = fraction(stream.guessed_rate or stream.average_rate or USUAL_RATE)
            if wanted.sequence and not self._is_mpeg:
                self.rate = true_rate(demuxed(trial, [stream]), self.rate)
            self._crop = structure.crop(file, form, trial.streams.video.index(stream), self.size)
        self.container = _opened(file, form)
        self.stream = _main_track(self.container, name)
        heard_or_seen = self.stream, *self.container.streams.audio
        starts = [
            s.start_time * fraction(s.time_base) for s in heard_or_seen if s.start_time is not None
        ]
        self._origin = float(min(starts, default=0))
        if not self._is_mpeg:  # whose clock wraps around; elsewhere, what is before zero is cut
            self._origin = max(self._origin, 0)
        # The wanted part, on the clock of the packets.
        self.start, self.end = self._origin + wanted.start, self._origin + wanted.end
        self.colors = YuvColors()
        self.side_data: dict[str, bytes] = {}
        self.other_tracks: list[Stream] = [
            stream
            for stream in self.container.streams
            if wanted.tracks and stream is not self.stream
        ]
        self.other_packets: deque[Packet] = deque()  # read so far, for the writer to take
        self._unfinished_sound = {s.index for s in self.other_tracks if s.type == "audio"}

    def besides_frames(self) -> list[str]:
        """The names of what else it holds."""
        found = {
            "sound": self.container.streams.audio,
            "subtitles": self.container.streams.subtitles,
            "a further video track": len(_moving_tracks(self.container)) > 1,
            "chapters": self.container.chapters(),
            "labels": self.labels(),
        }
        return [name for name, content in found.items() if content]

    def labels(self, track: Stream | None = None) -> dict[str, str]:
        """Those of a track, or of the file, that are wanted and stay true."""
        needed = () if track in (None, self.stream) else ("language", "title")  # to choose a track
        return {
            key: text
            for key, text in (track or self.container).metadata.items()
            if self.wanted.metadata or key in needed
            if not (re.match(_STALE_LABELS, key, re.IGNORECASE) or holds_picture(text))
        }

    def estimated_count(self) -> int | None:
        """The number of frames, as far as the header tells."""
        length = min((self.container.duration or 0) / av.time_base, self.wanted.end)
        return max(0, round((length - self.wanted.start) * self.rate)) or None

    def frames(self) -> Iterator[Frame]:
        """Those of the wanted part, as a player shows them."""
        packets = self._video_packets()
        decoded = self._decoded(from_keyframe(packets, self.start - _LONGEST_DELAY))
        part = wanted_part(self._timed(decoded), self.wanted)
        first = next(part)
        frame = first[0].frame
        for kind in "SPHERICAL", "STEREO3D", "A53_CC":
            if found := frame.side_data.get(kind):
                self.side_data[kind] = bytes(found)
        view = Viewer(first[0], self.name, self.wanted)
        self.colors = view.colors
        yield from view.frames(itertools.chain([first], part), self._stated_fields())
        while self._unfinished_sound and next(packets, None) is not None:
            pass  # sound can be stored after its frames

    def _stated_fields(self) -> str | None:
        """Which field comes first, if the container says so. Simple codecs have no flag for it."""
        context = self.stream.codec_context
        return _FIRST_FIELDS.get(context.field_order) if context.codec.intra_only else None

    def _video_packets(self) -> Iterator[Packet]:
        """Those of the other tracks are put aside on the way."""
        earliest = self.start - _LONGEST_SUBTITLE
        if self._form.demuxer in ("mov", "matroska") and earliest > self._origin:
            self.container.seek(math.floor(earliest * av.time_base))
        others = [s for s in self.other_tracks if s.type in ("audio", "subtitle", "data")]
        packets = demuxed(self.container, [self.stream, *others])
        if self._is_mpeg:
            packets = joined(packets, self.stream, self._origin, self.start)
        for packet in packets:
            check_unencrypted(packet)
            time = time_of(packet)
            is_late = time is not None and time >= self.end - ROUNDING
            is_early = time is not None and time + length_of(packet) < self.start - _LONGEST_DELAY
            if packet.is_corrupt and not (is_early or is_late):
                raise Damage((time or 0) - self._origin)
            if packet.stream is self.stream:
                yield packet
            elif is_late:
                self._unfinished_sound.discard(packet.stream_index)
            elif not is_early:
                self.other_packets.append(packet)

    def _decoded(self, packets: Iterator[Packet]) -> Iterator[Decoded]:
        decoder = self._decoder()
        # The container's shape of a pixel overrides the codec's, which can change in mid-clip.
        stated = fraction(self.stream.sample_aspect_ratio)
        is_overridden = stated != fraction(self.stream.codec_context.sample_aspect_ratio)
        # Of the frames that are inside the decoder: their pixels' shape, and when they went in.
        aspects: dict[int | None, float] = {}
        entry_times: deque[int | None] = deque()
        for packet, frames in self._intact_frames(decoder, packets):
            own = fraction(decoder.sample_aspect_ratio)
            aspect = float((stated if is_overridden else own or stated) or 1)
            if packet:
                aspects[packet.pts] = aspect
                entry_times.append(packet.dts)
                while len(entry_times) > decoder.reorder_depth + len(frames):
                    entry_times.popleft()  # a packet that gave no frame
                if len(aspects) > 2 * MOST_REORDERED:
                    del aspects[next(iter(aspects))]
            for frame in frames:
                crop = self._crop if (frame.width, frame.height) == self.size else None
                decoded = Decoded(frame, aspects.pop(frame.pts, aspect), crop)
                entry_time = entry_times.popleft() if entry_times else None
                if self._form is formats.AVI or frame.pts is None:  # AVI has no other times
                    frame.pts = entry_time
                yield decoded

    def _intact_frames(
        self, decoder: av.VideoCodecContext, packets: Iterator[Packet]
    ) -> Iterator[tuple[Packet | None, list[av.VideoFrame]]]:
        """A clip may begin with frames that lack their keyframe, and a recording end anywhere."""
        if self._is_mpeg:
            packets = itertools.dropwhile(lambda packet: not packet.is_keyframe, packets)
        time, first_keyframe = 0.0, math.inf
        for packet, following in itertools.pairwise(itertools.chain(packets, [None, None])):
            if packet and (own_time := time_of(packet)) is not None:
                time = own_time
            if packet and packet.is_keyframe:
                first_keyframe = min(first_keyframe, time)
            try:
                frames = decoder.decode(packet)
                is_spoilt = any(frame.is_corrupt for frame in frames)
            except av.InvalidDataError:
                frames, is_spoilt = [], True
            if is_spoilt and self._is_mpeg and not following:
                log.warning("%s ends within a frame, which is left out", self.name)
            elif is_spoilt and not (packet and time < first_keyframe):
                raise Damage(time - self._origin)
            yield packet, [frame for frame in frames if not frame.is_corrupt]

    def _decoder(self) -> av.VideoCodecContext:
        decoder = own = self.stream.codec_context
        if own.name in _WITH_ALPHA and "alpha_mode" in map(str.lower, self.stream.metadata):
            decoder = av.CodecContext.create(_WITH_ALPHA[own.name], "r")  # type: ignore[assignment]
            decoder.colorspace, decoder.color_range = own.colorspace, own.color_range
            decoder.color_primaries, decoder.color_trc = own.color_primaries, own.color_trc
        if own.name != "h264":  # which flags its damage, and would take an open GOP for some
            decoder.options = {"err_detect": "explode"}
        return decoder

    def _timed(self, decoded: Iterator[Decoded]) -> Iterator[Timed[Decoded]]:
        """Each frame lasts until the next."""
        tick = float(fraction(self.stream.time_base))
        previous, time, duration = None, 0.0, 0.0
        for picture in decoded:
            frame = picture.frame
            ticks = frame.pts
            own_time = time + duration if ticks is None else ticks * tick - self._origin
            if self._form.demuxer == "mov" and own_time < -0.5 / self.rate:
                continue  # FFmpeg does not flag every frame that an edit list cuts
            own_time = max(own_time, 0)
            if previous:
                if own_time <= time:  # its time repeats, or it has none of its own
                    own_time = time + (0.001 if ticks else duration)
                yield previous, time, own_time - time
            previous, time = picture, own_time
            duration = frame.duration * tick if frame.duration > 1 else float(1 / self.rate)
        if previous:
            yield previous, time, duration
