"""FFmpeg's filters, and what the numbers in a video's frames mean."""

from typing import Any, NamedTuple

import av
from av.filter import Graph

from ..cicp import BT709, ColorSpace

LIMITED, FULL = 1, 2


class Colors(NamedTuple):
    """How YUV stands for colours. The default is that of ordinary HD video."""

    matrix: int = BT709
    range: int = LIMITED
    space: ColorSpace = ColorSpace()


class Filters:
    """A row of filters such as "scale=64:48", for video or audio frames that are like `first`."""

    def __init__(self, first: av.VideoFrame | av.AudioFrame, steps: list[str]) -> None:
        if isinstance(first, av.VideoFrame):
            source = f"buffer=video_size={first.width}x{first.height}:pix_fmt={first.format.name}"
            source += f":colorspace={first.colorspace}:range={first.color_range}:time_base=1"
            sink = "buffersink"
        else:
            source = f"abuffer=sample_rate={first.sample_rate}:sample_fmt={first.format.name}"
            source += f":channel_layout={first.layout.name}:time_base=1/{first.sample_rate}"
            sink = "abuffersink"
        self._graph = graph = Graph()
        graph.threads = 1  # the network has the other cores
        nodes = [graph.add(*step.split("=", 1)) for step in (source, *steps, sink)]
        graph.link_nodes(*nodes).configure()

    def __call__(self, frame: av.VideoFrame | av.AudioFrame | None) -> list[Any]:
        """The frames that are ready after this one; None is the end."""
        ready = []
        try:
            self._graph.push(frame)
            while True:
                ready.append(self._graph.pull())
        except (BlockingIOError, EOFError):
            return ready
