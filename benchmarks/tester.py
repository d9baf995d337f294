"""`ortc compare --layers`: how its time and memory grow with the number of tensors."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import Row, script, time_processes

from ortc.model.graph import Graph
from ortc.types import ElementType


def chain(count: int, folder: str) -> Path:
    """A model with `count` tensors of 4 MB."""
    graph = Graph.new("chain")
    tensor = graph.add_input("x", ElementType.FLOAT32, (10**6,))
    for _ in range(count):
        tensor = graph.op("Neg", tensor)
    graph.add_output(tensor)
    path = Path(folder, f"{count}.onnx")
    path.write_bytes(graph.serialize())
    return path


def layers() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        many, few = ([script("ortc"), "compare", chain(n, folder), "--layers"] for n in (1000, 100))
        seconds, memory = time_processes({"ours": many, "theirs": few}, rounds=1)
    yield Row("`ortc compare --layers`, 1,000 tensors of 4 MB", "100 of them", **seconds, target=12)
    yield Row("its peak memory", "100 of them", **memory, target=1.2, unit="B")


GROUPS = [layers]
