"""Small video clips, made and read with PyAV."""

from fractions import Fraction

import numpy as np

from . import package

MILLISECOND = Fraction(1, 1000)
CORNERS = np.uint8([[(200, 40, 40), (40, 180, 60)], [(40, 60, 200), (190, 190, 190)]])
QUARTERS = CORNERS.repeat(16, axis=0).repeat(32, axis=1)


def pyav():
    package("av")
    import av

    return av


def make_clip(
    path,
    pictures=(QUARTERS,) * 5,
    times=None,
    codec=None,
    layout="yuv420p",
    sound=None,
    colors=None,
    rotation=None,
    labels=None,
    **container_options,
):
    """`times` are milliseconds. `colors` are the matrix, range, primaries and transfer."""
    av = pyav()
    times = times or [40 * index for index in range(len(pictures))]
    codec = codec or ("libvpx-vp9" if str(path).endswith("webm") else "libx264")
    with av.open(str(path), "w", container_options=container_options) as output:
        output.metadata.update(labels or {})
        video = output.add_stream(codec, 25, {"crf": "5"})
        context = video.codec_context
        context.height, context.width = pictures[0].shape[:2]
        context.pix_fmt, context.time_base = layout, MILLISECOND
        if colors:
            context.colorspace, context.color_range = colors[:2]
            context.color_primaries, context.color_trc = colors[2:]
        if rotation:
            video.set_display_rotation(*rotation)
        if sound:
            add_tone(output, sound, times[-1] / 1000)
        for picture, time in zip(pictures, times, strict=True):
            kind = "rgb48le" if picture.itemsize == 2 else ["rgb24", "rgba"][picture.shape[2] - 3]
            frame = av.VideoFrame.from_ndarray(picture, kind)
            frame.colorspace = context.colorspace
            frame = frame.reformat(format=layout, dst_color_range=context.color_range or 1)
            frame.pts, frame.time_base = time, MILLISECOND
            output.mux(video.encode(frame))
        output.mux(video.encode(None))
    return path


def add_tone(output, codec, seconds):
    track = output.add_stream(codec, 48000, layout="mono")
    wave = np.sin(np.arange(seconds * 48000, dtype="f") * (2 * np.pi * 440 / 48000)) / 2
    frame = pyav().AudioFrame.from_ndarray(wave[None], "flt", "mono")
    frame.sample_rate, frame.pts = 48000, 0
    output.mux(track.encode(frame) + track.encode(None))


def decoded(path, kind="video"):
    with pyav().open(str(path)) as clip:
        return list(clip.decode(**{kind: 0}))


def rgb(frame):
    shown = frame.reformat(format="rgb24", src_color_range=frame.color_range, dst_color_range=2)
    return shown.to_ndarray().astype(int)


def corners(picture):
    """The colours in the middle of its four quarters."""
    height, width = picture.shape[:2]
    return np.asarray(picture, int)[height // 4 :: height // 2, width // 4 :: width // 2]


def sound_packets(path):
    with pyav().open(str(path)) as clip:
        return [bytes(packet) for packet in clip.demux(audio=0) if packet.size]
