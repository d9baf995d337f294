"""Small video clips, made and read with PyAV."""

from fractions import Fraction
from pathlib import Path

import numpy as np

from . import package

MILLISECOND = Fraction(1, 1000)
CORNERS = np.uint8([[(200, 40, 40), (40, 180, 60)], [(40, 60, 200), (190, 190, 190)]])
QUARTERS = CORNERS.repeat(16, axis=0).repeat(32, axis=1)


def pyav():
    package("av")
    import av

    return av


def numbered(count):
    """Pictures that `number` tells apart."""
    bits = np.unpackbits(np.arange(count, dtype=np.uint8)[:, None], axis=1) * 255
    return [np.tile(row.repeat(8)[:, None], (16, 1, 3)).astype(np.uint8) for row in bits]


def number(picture):
    return int(np.packbits(np.asarray(picture)[8, 4::8, 0] > 128)[0])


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
    rate=25,
    encoder=None,
    extras=None,
    **container_options,
):
    """`times` are milliseconds. `colors` are the matrix, range, primaries and transfer.

    `encoder` has options for it. `extras(output)` adds further tracks, and returns their packets.
    """
    av = pyav()
    tick = MILLISECOND if times else 1 / Fraction(rate)
    times = times or range(len(pictures))
    codec = codec or ("libvpx-vp9" if str(path).endswith("webm") else "libx264")
    with av.open(str(path), "w", container_options=container_options) as output:
        output.metadata.update(labels or {})
        fine = {"crf": "5"} if codec.startswith("lib") else {"qmax": "5"}
        video = output.add_stream(codec, rate, {**fine, **(encoder or {})})
        context = video.codec_context
        context.height, context.width = pictures[0].shape[:2]
        context.pix_fmt, context.time_base = layout, tick
        if colors:
            context.colorspace, context.color_range = colors[:2]
            context.color_primaries, context.color_trc = colors[2:]
        if rotation:
            video.set_display_rotation(*rotation)
        packets = tone(output, sound, float(times[-1] * tick)) if sound else []
        packets += extras(output) if extras else []
        for picture, time in zip(pictures, times, strict=True):
            kind = "rgb48le" if picture.itemsize == 2 else ["rgb24", "rgba"][picture.shape[2] - 3]
            frame = av.VideoFrame.from_ndarray(picture, kind)
            frame.colorspace = context.colorspace
            frame = frame.reformat(format=layout, dst_color_range=context.color_range or 1)
            frame.pts, frame.time_base = time, tick
            packets += video.encode(frame)
        packets += video.encode(None)
        output.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def tone(output, codec, seconds):
    wave = np.sin(np.arange(seconds * 48000, dtype="f") * (2 * np.pi * 440 / 48000)) / 2
    return sound_track(output, codec, wave[None])


def sound_track(output, codec, waves, layout="mono", rate=48000):
    """Adds a track, and returns its packets. `waves` has a row for each channel."""
    track, packets = output.add_stream(codec, rate, layout=layout), []
    for start in range(0, waves.shape[1], 4800):
        samples = np.ascontiguousarray(waves[:, start : start + 4800].T, "f").reshape(1, -1)
        frame = pyav().AudioFrame.from_ndarray(samples, "flt", layout)
        frame.sample_rate, frame.pts = rate, start
        packets += track.encode(frame)
    return packets + track.encode(None)


def remuxed(source, target, change=lambda packet: None, **container_options):
    """A copy, after `change` has seen each packet."""
    av = pyav()
    with (
        av.open(str(source)) as old,
        av.open(str(target), "w", container_options=container_options) as new,
    ):
        tracks = [new.add_stream_from_template(track) for track in old.streams]
        for packet in (packet for packet in old.demux() if packet.size):
            change(packet)
            packet.stream = tracks[packet.stream_index]
            new.mux(packet)
    return target


def add_box(path, parents, kind, content):
    """Append a box to the last of these nested ones. The index is last, so no offset moves."""
    data = bytearray(Path(path).read_bytes())
    at = data.rindex(b"moov") - 4
    for name in parents.split(b"/"):
        at = data.index(name, at) - 4
        size = int.from_bytes(data[at : at + 4])
        data[at : at + 4] = (size + 8 + len(content)).to_bytes(4)
    data[at + size : at + size] = (8 + len(content)).to_bytes(4) + kind + content
    Path(path).write_bytes(data)
    return path


def decoded(path, kind="video", track=0):
    with pyav().open(str(path)) as clip:
        return list(clip.decode(**{kind: track}))


def shown(path):
    """The numbers of the frames of a clip that was made of `numbered` pictures."""
    return [number(rgb(frame)) for frame in decoded(path)]


def heard(path, track=0):
    """A row for each channel, at 48 kHz, from the clip's time zero."""
    frames = decoded(path, "audio", track)
    start, planar = round(frames[0].time * 48000), pyav().AudioResampler("flt", rate=48000)
    waves = np.hstack([f.to_ndarray() for frame in frames for f in planar.resample(frame)])
    waves = waves.reshape(-1, frames[0].layout.nb_channels).T
    return np.pad(waves[:, max(-start, 0) :], [(0, 0), (max(start, 0), 0)])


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
