"""FFmpeg's filters."""

from contextlib import suppress
from typing import Any

import av
from av.filter import Graph


class Filters:
    """A row of filters such as "scale=64:48". It is built anew whenever the frames change."""

    def __init__(self) -> None:
        self._graph: Graph | None = None
        self._row: list[str] = []

    def apply(self, frame: av.VideoFrame | av.AudioFrame, steps: list[str]) -> list[Any]:
        """The frames that are ready after this one."""
        ready = []
        if (row := _row(frame, steps)) != self._row:
            ready = self.finish()
            self._graph, self._row = (graph := Graph()), row
            graph.threads = 1  # the network has the other cores
            graph.link_nodes(*[graph.add(*step.split("=", 1)) for step in row]).configure()
        return ready + self._push(frame)

    def finish(self) -> list[Any]:
        """The frames that are still inside."""
        return self._push(None)

    def _push(self, frame: av.VideoFrame | av.AudioFrame | None) -> list[Any]:
        ready = []
        with suppress(BlockingIOError, EOFError):  # no more for now, or for good
            if self._graph:
                self._graph.push(frame)
                while True:
                    ready.append(self._graph.pull())
        return ready


def _row(frame: av.VideoFrame | av.AudioFrame, steps: list[str]) -> list[str]:
    """The steps between a source of such frames and a sink."""
    if isinstance(frame, av.VideoFrame):
        source = f"buffer=video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}"
        source += f":colorspace={frame.colorspace}:range={frame.color_range}:time_base=1"
        return [source, *steps, "buffersink"]
    source = f"abuffer=sample_rate={frame.sample_rate}:sample_fmt={frame.format.name}"
    source += f":channel_layout={frame.layout.name}:time_base=1/{frame.sample_rate}"
    return [source, *steps, "abuffersink"]
