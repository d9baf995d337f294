"""Inner tensors in batches that fit in memory, since a run keeps every tensor that it exposes."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..errors import OrtError
from ..model.graph import Graph
from ..model.work import count_work
from .sides import Side

BATCH_BYTES = 64 * 2**20
_VALUE_BYTES = 4
_UNMEASURED_PER_BATCH = 16


def batches(side: Side, names: Sequence[str]) -> Iterator[list[str]]:
    """The names in their order."""
    counts = _value_counts(side, names)
    batch: list[str] = []
    total = 0
    for name in names:
        size = (
            counts[name] * _VALUE_BYTES if name in counts else BATCH_BYTES // _UNMEASURED_PER_BATCH
        )
        if batch and total + size > BATCH_BYTES:
            yield batch
            batch, total = [], 0
        batch.append(name)
        total += size
    if batch:
        yield batch


def _value_counts(side: Side, names: Sequence[str]) -> dict[str, int]:
    fed = {name: v.shape for name, v in side.feeds.items() if isinstance(v, np.ndarray)}
    counts = {
        name: math.prod(shape)
        for node in count_work(side.subject.source, shapes=fed).nodes
        for name, shape in node.outputs.items()
        if shape is not None
    }
    unknown = [name for name in names if name not in counts]
    if len(unknown) > _UNMEASURED_PER_BATCH:
        with suppress(OrtError):  # Size takes no sequence, and the CPU may lack an operator
            counts |= _measure(side, unknown)
    return counts


def _measure(side: Side, names: Sequence[str]) -> dict[str, int]:
    """Sizes that depend on the data come from a run that exposes only the sizes."""
    graph = Graph.load(side.subject.source)
    # The runtime works towards the last node first. In this order each size is taken as soon as
    # its tensor exists, and the tensor can be freed.
    sizes = {name: graph.op("Size", name) for name in reversed(names)}
    for output in sizes.values():
        graph.add_output(output)
    plain = replace(side, provider="cpu", optimization="none")
    with plain.load_graph(graph, log_level=logging.CRITICAL) as session:
        results = session.run(side.feeds)
    return {name: int(results[output]) for name, output in sizes.items()}
