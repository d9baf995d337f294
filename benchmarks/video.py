"""ortc-style on clips and animations: its time beside its parts and a script, and its memory."""

import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import av
import numpy as np
import onnx
from harness import CANDY, DATA, Row, script, time_processes
from PIL import Image

import ortc
from ortc.image.video.encoder import encoder_options

WIDTH, HEIGHT, FRAMES = 1280, 720, 36
PEER = [sys.executable, Path(__file__).with_name("official_video.py")]


def candy_for_720p(path: Path) -> Path:
    """The script cannot free Candy's size, so both sides get an export at the clip's."""
    model = onnx.load(CANDY)
    for value in model.graph.input[0], model.graph.output[0]:
        value.type.tensor_type.shape.dim[3].dim_value = WIDTH
    for attribute in (a for node in model.graph.node for a in node.attribute):
        if attribute.name == "output_shape":  # which includes a border of one pixel
            attribute.ints[1] = (attribute.ints[1] - 2) * WIDTH // HEIGHT + 2
    onnx.save(model, path)
    return path


def panning(count: int, width: int, height: int) -> Iterator[np.ndarray]:
    photo = np.asarray(Image.open(DATA / "images/photos/1080.jpg").resize((width, height)))
    return (np.roll(photo, 3 * index, axis=1) for index in range(count))


def encode(path: Path, frames: Iterable[av.VideoFrame], width: int, height: int) -> Path:
    options = {**encoder_options("libx264", 90), "bf": "0", "thread_type": "frame+slice"}
    with av.open(path, "w") as clip:
        video = clip.add_stream("libx264", 24, options, width=width, height=height)
        for frame in frames:
            clip.mux(video.encode(frame))
        clip.mux(video.encode(None))
    return path


def make_clip(path: Path, count: int, width: int, height: int) -> Path:
    frames = map(av.VideoFrame.from_ndarray, panning(count, width, height))
    return encode(path, frames, width, height)


def make_gif(path: Path, count: int, width: int, height: int) -> Path:
    first, *rest = (Image.fromarray(frame).convert("L") for frame in panning(count, width, height))
    first.save(path, save_all=True, append_images=rest, duration=40)
    return path


def decoded(path: Path) -> list[av.VideoFrame]:
    with av.open(path) as clip:
        return list(clip.decode(video=0))


def network_and_encoder(model: Path, clip: Path, target: Path) -> float:
    """The seconds that they take on data that is ready for them, with nothing to load."""
    seconds, styled = 0.0, []
    with ortc.Session(model, ["fastconv"]) as session:
        (picture,) = session.inputs
        for _ in range(2):  # the second run still plans its memory
            session.run({picture.name: np.zeros((1, 3, HEIGHT, WIDTH), np.float32)})
        for frame in decoded(clip):
            feeds = {picture.name: ortc.hwc_to_chw(frame.to_ndarray(format="bgr24"))[None]}
            start = time.perf_counter()
            (result,) = session.run(feeds).values()
            seconds += time.perf_counter() - start
            pixels = av.VideoFrame.from_ndarray(ortc.chw_to_hwc(result[0]), "bgr24")
            styled.append(pixels.reformat(format="yuv420p"))
    start = time.perf_counter()
    encode(target, styled, WIDTH, HEIGHT)
    return seconds + time.perf_counter() - start


def video() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        ours, theirs, parts = (Path(name, f"{side}.mp4") for side in ("ours", "theirs", "parts"))
        model = candy_for_720p(Path(name, "candy.onnx"))
        clip = make_clip(Path(name, "clip.mp4"), FRAMES, WIDTH, HEIGHT)
        commands = {
            "ours": [script("ortc-style"), model, clip, ours],
            "theirs": [*PEER, model, clip, theirs],
        }
        seconds, _ = time_processes(commands, rounds=1)
        for frames in zip(decoded(ours), decoded(theirs), strict=True):
            # They round YUV differently, which moves Candy's strokes. An unstyled frame is 70 off.
            a, b = (np.asarray(frame.to_image().reduce(40), int) for frame in frames)
            assert abs(a - b).mean() < 15
        alone = network_and_encoder(model, clip, parts)
    work = f"`ortc-style`, Candy, {FRAMES} frames of 720p"
    yield Row(work, "a script with PyAV", **seconds, target=0.45)
    yield Row("the same", "the network and the encoder alone", seconds["ours"], alone, target=1.25)


def length() -> Iterator[Row]:
    """No network hides the frames' memory. The short clip fills the encoder's look-ahead."""
    with tempfile.TemporaryDirectory() as name:
        text = "same (float[1, 3, H, W] x) => (float[1, 3, H, W] y) { y = Identity(x) }"
        same = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {text}')
        onnx.save(same, model := Path(name, "same.onnx"))
        style = [script("ortc-style"), model]
        clips = [make_clip(Path(name, f"{count}.mp4"), count, 320, 180) for count in (600, 60)]
        gifs = [make_gif(Path(name, f"{count}.gif"), count, 320, 180) for count in (600, 60)]
        for sources, kind in (clips, "MP4"), (gifs, "GIF"), (gifs, "APNG"):
            long, short = ([*style, source, Path(name, f"out.{kind}")] for source in sources)
            _, memory = time_processes({"ours": long, "theirs": short}, rounds=1)
            work = f"peak memory, 600 frames to {kind}"
            yield Row(work, "60 frames", **memory, target=1.1, unit="B")


GROUPS = [video, length]
