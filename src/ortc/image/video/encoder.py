"""A result's video track. By default it is what ordinary players take."""

from __future__ import annotations

import logging
import math
import os
from fractions import Fraction

import av
import numpy as np
from av.codec.codec import UnknownCodecError, find_best_pix_fmt_of_list
from av.container import OutputContainer

from ...errors import InvalidArgument
from .. import formats
from ..cicp import BT709, UNSPECIFIED
from ..formats import Encoding, Format
from ..frames import Frame, in_color
from .filters import Filters
from .packets import Packet, fraction
from .source import VideoSource
from .sphere import add_spherical_stream
from .view import FULL, LIMITED, PAL, RGB, YuvColors

log = logging.getLogger("ortc.image")

_MILLISECOND = Fraction(1, 1000)
_CENTRED_CHROMA = "mjpeg", "mpeg1video"  # the others have it at the left, or say where it is


def find_encoder(name: str) -> av.Codec:
    """Raises InvalidArgument if PyAV has no such video encoder."""
    try:
        if (codec := av.Codec(name, "w")).type == "video":
            return codec
    except UnknownCodecError:
        pass
    raise InvalidArgument(
        f"PyAV has no video encoder {name!r}: try `codec` libx264, libx265, libsvtav1 or h264_nvenc"
    )


def encoder_options(codec: str, quality: int) -> dict[str, str]:
    """The default quality, 90, is H.264's CRF 18 and VP9's 24."""
    up_to_51, up_to_63 = str(round(51 - 0.37 * quality)), str(round(63 - 0.43 * quality))
    if codec.startswith("libx264"):
        return {"crf": up_to_51, "preset": "faster"}
    if codec == "libx265":
        return {"crf": up_to_51, "preset": "faster", "x265-params": "log-level=none:bframes=0"}
    if codec == "libvpx-vp9":
        return {"crf": up_to_63, "cpu-used": "4", "row-mt": "1"}
    if codec == "libvpx":  # it needs a ceiling, and has no transparency with hidden frames
        return {"crf": up_to_63, "b": "100M", "auto-alt-ref": "0"}
    if codec == "libsvtav1":
        os.environ.setdefault("SVT_LOG", "1")  # its only switch for a page of chatter
        return {"crf": up_to_63}
    if codec == "dnxhd":  # its other profiles take only some sizes and rates
        return {"profile": "dnxhr_hq"}
    if codec.endswith("_nvenc"):
        return {"rc": "vbr", "cq": up_to_51}
    if codec.endswith("_qsv"):
        return {"global_quality": up_to_51}
    step = str(max(1, round(30 - 0.3 * quality)))  # the quantiser of MPEG and its kin
    return {"qmin": step, "qmax": step}


def _default_encoder(form: Format, has_alpha: bool) -> str:
    if form is formats.WEBM or (has_alpha and form is formats.MKV):
        return "libvpx-vp9"
    return "prores_ks" if has_alpha else "libx264"


def _layout(codec: av.Codec, has_alpha: bool) -> av.VideoFormat:
    """The encoder's nearest to 4:2:0."""
    usual = "yuva420p" if has_alpha else "yuv420p"
    offered = [layout for layout in codec.video_formats or () if layout.components]
    best = find_best_pix_fmt_of_list(offered, usual, has_alpha)[0] if offered else None
    return best or av.VideoFormat("uyvy422")  # of raw video, MOV holds no planar kind


def _colors(codec: av.Codec, layout: av.VideoFormat, own: YuvColors) -> YuvColors:
    """The source's, unless the codec knows only one matrix."""
    if layout.is_rgb or layout.has_palette:
        return own._replace(matrix=RGB, range=FULL)
    fixed = {"mjpeg": (PAL, FULL), "dnxhd": (BT709, LIMITED)}.get(codec.canonical_name)
    return YuvColors(*fixed, own.space) if fixed else own


def _tick(codec: av.Codec, rate: Fraction, source: VideoSource | None) -> Fraction:
    """The unit of the result's times: the source's, divided until it is at most a millisecond."""
    if codec.canonical_name in ("mpeg1video", "mpeg2video"):  # they count whole frames
        return 1 / rate
    tick = fraction(source.stream.time_base) if source else _MILLISECOND
    tick /= math.ceil(tick / _MILLISECOND)
    is_too_fine = codec.canonical_name == "mpeg4" and tick.denominator >= 2**16
    return Fraction(1, 60_000) if is_too_fine else tick


class VideoTrack:
    """Encodes frames that are like `first`."""

    def __init__(
        self,
        output: OutputContainer,
        first: Frame,
        rate: Fraction,
        encoding: Encoding,
        source: VideoSource | None,
    ) -> None:
        form = encoding.form
        has_alpha = first.pixels.shape[2] == 4 and form.has_alpha
        codec = find_encoder(encoding.codec or _default_encoder(form, has_alpha))
        layout = _layout(codec, has_alpha)
        self._has_alpha = has_alpha and any(part.is_alpha for part in layout.components)
        self._may_lose_alpha = first.pixels.shape[2] == 4 and not self._has_alpha

        width, height = first.size
        if not codec.name.startswith("libvpx"):  # the others share a colour between two pixels
            width += width % 2 if layout.chroma_width(2) == 1 else 0
            height += height % 2 if layout.chroma_height(2) == 1 else 0
        if (width, height) != first.size:
            log.warning("the codec needs even sides: an edge is repeated, to %dx%d", width, height)
        self._size = width, height

        colors = _colors(codec, layout, source.colors if source else YuvColors())
        chroma = "center" if codec.canonical_name in _CENTRED_CHROMA else "left"
        scale = f"scale=flags=bicubic+accurate_rnd:out_range={colors.range}:out_chroma_loc={chroma}"
        scale += f":out_color_matrix={colors.matrix}" if colors.matrix else ""
        self._steps = [scale, f"format={layout.name}"]
        self._filters = Filters()

        self._tick, self._last_ticks = _tick(codec, rate, source), -1
        self._durations: dict[int | None, int] = {}  # by time, of the frames inside the encoder

        stream = source and add_spherical_stream(output, form, codec, source)
        self.stream = stream = stream or output.add_stream(codec.name)  # type: ignore[assignment]
        assert isinstance(stream, av.VideoStream)
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = width, height, layout.name
        context.time_base = stream.time_base = self._tick
        context.framerate = rate
        context.thread_type = "AUTO"
        # MP4 stores durations in the order of decoding, so B-frames would upset an uneven rate.
        context.max_b_frames = 0
        context.colorspace, context.color_range = colors.matrix, colors.range
        context.color_primaries, context.color_trc = (
            UNSPECIFIED if code in (0, 3) else code for code in colors.space[:2]
        )
        context.options = {
            "chroma_sample_location": chroma,
            **encoder_options(codec.name, encoding.quality),
        }
        if codec.name == "libx265" and form.demuxer == "mov":
            context.codec_tag = "hvc1"  # Apple's players take no other
        try:
            context.open()
        except av.FFmpegError as error:
            raise InvalidArgument(
                f"the encoder {codec.name} cannot start on this machine, or not for "
                f"{width}x{height} pixels at {float(rate):.4g} frames a second: "
                f"{error.strerror}"
            ) from error
        self._encode = stream.encode

    def encode(self, frame: Frame | None) -> list[Packet]:
        """The packets that are ready after this frame; None is the end."""
        packets = self._encode(self._converted(frame) if frame else None)
        for packet in packets:
            packet.duration = self._durations.pop(packet.pts, 0)
        return packets

    def _converted(self, frame: Frame) -> av.VideoFrame:
        if self._may_lose_alpha and frame.pixels[:, :, 3].min() < 255:
            log.warning("this video has no transparency, so it is laid on white: use .webm or .mov")
            self._may_lose_alpha = False
        pixels = in_color(frame.pixels, self._has_alpha)
        if frame.size != self._size:
            right, below = np.subtract(self._size, frame.size)
            pixels = np.pad(pixels, [(0, below), (0, right), (0, 0)], "edge")
        layout = "rgba" if self._has_alpha else "rgb24"
        rgb = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(pixels), layout)
        converted: av.VideoFrame = self._filters.apply(rgb, self._steps)[0]
        self._last_ticks = max(round(frame.time / self._tick), self._last_ticks + 1)
        converted.pts, converted.time_base = self._last_ticks, self._tick
        self._durations[converted.pts] = max(1, round(frame.duration / self._tick))
        return converted
