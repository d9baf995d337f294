"""A video's other tracks on their way into the result: each is copied, converted or named."""

from __future__ import annotations

import io
import itertools
import logging
import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import av
from av.container import OutputContainer
from av.stream import Disposition, Stream
from av.subtitles.codeccontext import SubtitleCodecContext
from av.subtitles.stream import SubtitleStream

from ...errors import InvalidArgument
from ..timing import ROUNDING
from .filters import Filters
from .packets import Packet, fraction, length_of, time_of
from .source import ANY_LABELS, VideoSource

log = logging.getLogger("ortc.image")

# FFmpeg puts more than these into MP4, such as PCM and Vorbis, but players don't take it.
_MP4_SOUND = {"aac", "mp3", "mp2", "ac3", "eac3", "alac", "opus", "flac", "dts"}
_BITS_PER_CHANNEL, _USUAL_SAMPLE_RATE = 96_000, 48_000
_USUAL_LAYOUTS = dict(enumerate(["mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1"], 1))
_TEXT_CODECS = {"mp4": "mov_text", "mov": "mov_text", "matroska": "ass", "webm": "webvtt"}
_LEAD_IN = 0.1  # seconds of sound that a decoder wants to have seen, and that an edit list hides


def add_tracks(output: OutputContainer, source: VideoSource) -> dict[int, Track]:
    """The tracks that take the source's packets, by the number of their stream."""
    tracks, left_out = {}, Counter[str]()
    for stream in source.other_tracks:
        if track := _add_track(output, stream, source):
            tracks[stream.index] = track
        elif what := _description(stream):
            left_out[what] += 1
    if "A53_CC" in source.side_data:
        left_out["closed captions"] = 1
    if names := [what if n == 1 else f"{what} ({n})" for what, n in left_out.items()]:
        log.warning("of %s, this is left out: %s", source.name, ", ".join(names))
    return tracks


def _description(stream: Stream) -> str | None:
    """None for what only serves the container: a disc's menus, a timecode and chapters."""
    if _is_cover(stream):
        return "a cover picture"
    if stream.type == "data":
        labels = stream.metadata
        is_chapters = labels.get("handler_name") == "SubtitleHandler"
        is_own = stream.name == "dvd_nav_packet" or "timecode" in labels or is_chapters
        return None if is_own else "a data track"
    kinds = {"video": "a further video", "audio": "a sound", "subtitle": "a subtitle"}
    return f"{kinds[stream.type]} track" if stream.type in kinds else f"an {stream.type}"


def _is_cover(stream: Stream) -> bool:
    """It may well show the original."""
    is_picture = stream.metadata.get("mimetype", "").startswith("image/")
    return is_picture or Disposition.attached_pic in stream.disposition


def _add_track(output: OutputContainer, stream: Stream, source: VideoSource) -> Track | None:
    muxer, context = output.format.name, stream.codec_context
    codec = context.codec.canonical_name if context else ""

    def copy(into: OutputContainer) -> Stream:
        return into.add_stream_from_template(stream, opaque=True)

    if stream.type == "attachment":
        is_copied = muxer == "matroska" and not _is_cover(stream)
    elif stream.type == "data":  # a camera's can tell where it was
        is_copied = source.wanted.metadata and bool(_description(stream))
    elif stream.type == "audio":
        is_copied = bool(context) and (muxer != "mp4" or codec in _MP4_SOUND)
    else:
        is_copied = bool(context) and stream.type == "subtitle"
    is_copied = is_copied and takes(muxer, copy)

    if isinstance(stream, av.AudioStream) and context:
        if not (stream.codec_context.sample_rate and stream.codec_context.channels):
            return None  # it is announced, but never heard
        # Raw sound comes in long packets, and loses nothing by being cut and packed again.
        if is_copied and not (codec.startswith("pcm_") and source.wanted.is_part):
            return Track(_without_old_edit(copy(output)), stream, source)
        return _converted_sound(output, stream, source, [codec] if is_copied else [])
    if is_copied:
        return Track(copy(output), stream, source)
    if isinstance(stream, SubtitleStream) and context and context.codec.text_sub:
        return _ConvertedText(output, stream, source)
    return None


def _without_old_edit(sound: Any) -> Stream:
    """From PyAV 19 on, a copied track would skip as much of its start as the source's edit list."""
    context = sound.codec_context
    if getattr(context, "initial_padding", 0):
        is_opus = context.codec.canonical_name == "opus"  # whose header tells what it needs
        context.initial_padding = (
            int.from_bytes(context.extradata[10:12], "little") if is_opus else 0
        )
    return cast(Stream, sound)


def takes(
    muxer: str, add_stream: Callable[[OutputContainer], object], with_header: bool = True
) -> bool:
    """Whether a format holds a track. Only writing its header tells for sure."""
    try:
        with av.open(io.BytesIO(), "w", muxer, **ANY_LABELS) as trial:
            add_stream(trial)
            if with_header:
                trial.start_encoding()
    except (av.FFmpegError, ValueError):
        return False
    return True


class Track:
    """Copies the packets of `old` to `new`, on the result's timeline."""

    def __init__(self, new: Stream, old: Stream, source: VideoSource) -> None:
        new.metadata.update(source.labels(old))
        new.disposition = old.disposition
        self._new, self._source = new, source
        self._next_time = 0.0  # for a packet that has none
        self._latest = -math.inf
        self._last_ticks: int | None = None

    def packets(self, packet: Packet | None) -> list[Packet]:
        """The result's packets for one of the source's; None is the end."""
        if not packet:
            return []
        own_time = time_of(packet)
        time = self._next_time if own_time is None else own_time - self._source.start
        self._next_time = end = time + length_of(packet)
        if packet.is_discard and not self._latest < time < 0:  # cut by an edit list, and no lead-in
            return []
        self._latest = time
        if self._new.type == "audio":
            return self._placed(packet, time, end) if self._is_heard(time, end) else []
        return self._placed(packet, max(time, 0), end) if end > 0 or time >= 0 else []

    def _is_heard(self, time: float, end: float) -> bool:
        """Without an edit list, a packet belongs to the part of a film in which it begins."""
        if self._new.container.format.name in ("mp4", "mov"):
            return end >= -_LEAD_IN
        return (time if self._source.wanted.start else end) >= -ROUNDING

    def _placed(self, packet: Packet, time: float, end: float) -> list[Packet]:
        tick = fraction(self._new.time_base)
        ticks = round(time / tick)
        if self._last_ticks is not None:  # MP4 takes no time twice
            ticks = max(ticks, self._last_ticks + 1)
        end = min(end, self._source.end - self._source.start)
        packet.stream, packet.time_base = self._new, tick
        packet.pts = packet.dts = self._last_ticks = ticks
        packet.duration = max(0, round(end / tick) - ticks)
        return [packet]


class _ConvertedText(Track):
    def __init__(self, output: OutputContainer, old: SubtitleStream, source: VideoSource) -> None:
        self._decoder = old.codec_context
        self._decoder.open(strict=False)
        new = output.add_stream(_TEXT_CODECS[output.format.name])
        self._encoder = cast(SubtitleCodecContext, new.codec_context)
        self._encoder.subtitle_header = self._decoder.subtitle_header
        self._encoder.time_base = new.time_base = fraction(old.time_base)
        if self._decoder.name in ("ass", "ssa"):
            log.warning("the subtitles of %s become plain text: .mkv keeps their look", source.name)
        super().__init__(new, old, source)

    def packets(self, packet: Packet | None) -> list[Packet]:
        if not (packet and (text := self._decoder.decode2(packet))):
            return []
        converted = self._encoder.encode_subtitle(text)
        converted.pts, converted.duration = packet.pts, packet.duration
        converted.time_base = packet.time_base
        return super().packets(converted)


def _converted_sound(
    output: OutputContainer, old: av.AudioStream, source: VideoSource, lossless: list[str]
) -> Track | None:
    """With every channel: in its place if an encoder knows the layout, and else in its order."""
    muxer, context = output.format.name, old.codec_context
    own, count = context.layout.name.removesuffix("(side)"), context.channels
    layouts = [own] if "channels" not in own else []
    layouts += [_USUAL_LAYOUTS.get(count, f"{count} channels")]
    for codec in [*lossless, "aac", "libopus", "pcm_s24le"]:
        rates = av.Codec(codec, "w").audio_rates or [context.sample_rate]
        rate = context.sample_rate if context.sample_rate in rates else _USUAL_SAMPLE_RATE
        for layout in layouts:
            options = {"b": str(min(_BITS_PER_CHANNEL, 4 * rate) * count)}
            if codec == "libopus" and count not in _USUAL_LAYOUTS:
                options["mapping_family"] = "255"
            add = partial(_add_encoder, codec=codec, rate=rate, layout=layout, options=options)
            if takes(muxer, add):
                if codec not in lossless:
                    names = context.codec.canonical_name, source.name, codec.removeprefix("lib")
                    log.warning("this format cannot hold the %s sound of %s: it becomes %s", *names)
                return _ConvertedSound(add(output), old, source)
    return None


def _add_encoder(
    output: OutputContainer, codec: str, rate: int, layout: str, options: dict[str, str]
) -> av.AudioStream:
    stream = output.add_stream(codec, rate, options)
    assert isinstance(stream, av.AudioStream)
    stream.codec_context.layout = layout
    return stream


class _ConvertedSound(Track):
    def __init__(self, new: av.AudioStream, old: av.AudioStream, source: VideoSource) -> None:
        super().__init__(new, old, source)
        self._decoder, self._encoder = old.codec_context, new.codec_context
        self._filters = Filters()
        self._heard_until: float | None = None
        self._failure: Exception | None = None

    def packets(self, packet: Packet | None) -> list[Packet]:
        frames = [ready for frame in self._decoded(packet) for ready in self._filtered(frame)]
        if not packet:
            frames += [*self._filters.finish(), None]
        result = []
        for encoded in itertools.chain.from_iterable(map(self._encoder.encode, frames)):
            time = time_of(encoded) or 0
            result += self._placed(encoded, time, time + length_of(encoded))
        return result

    def _decoded(self, packet: Packet | None) -> list[av.AudioFrame]:
        """A recording may begin and end within a packet, so only one between others is damage."""
        if packet and self._failure:
            raise InvalidArgument(f"the sound of {self._source.name} is damaged") from self._failure
        try:
            return self._decoder.decode(packet)
        except av.FFmpegError as error:
            self._failure = None if self._heard_until is None else error
            return []

    def _filtered(self, frame: av.AudioFrame) -> list[Any]:
        """In the encoder's form. Gaps in time become silence, and overlaps are cut."""
        source, encoder = self._source, self._encoder
        time = (self._heard_until or 0) if frame.time is None else frame.time - source.start
        frame.pts = round(time * frame.sample_rate)
        self._heard_until = time + frame.samples / frame.sample_rate
        steps = ["atrim=start=0"]
        if source.end < math.inf:
            steps.append(f"atrim=end={source.end - source.start:f}")
        if frame.layout.nb_channels == encoder.channels:  # each keeps its place, and none is mixed
            order = "|".join(map(str, range(encoder.channels)))
            steps.append(f"channelmap=map={order}:channel_layout={encoder.layout.name}")
        steps.append("aresample=async=1")
        steps.append(f"aformat={encoder.format.name}:{encoder.sample_rate}:{encoder.layout.name}")
        return self._filters.apply(frame, steps)
