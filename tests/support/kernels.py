"""Forcing each of this CPU's kernels, and running a model on fastconv."""

from contextlib import contextmanager

import numpy as np
import pytest

import ortc
from ortc._ffi import ffi, lib
from ortc.model.graph import Graph
from ortc.runtime import fastconv

FEATURES = {
    name: feature
    for name, feature in ffi.typeof("ortc_feature").relements.items()
    if lib.ortc_cpu_features() & feature
}
needs_kernels = pytest.mark.skipif(not FEATURES, reason="fastconv has no kernels for this CPU")


@contextmanager
def only(features):
    lib.ortc_mask_cpu(features)
    try:
        yield
    finally:
        lib.ortc_mask_cpu(-1)


def rewritten(model):
    graph = Graph.load(model)
    fastconv.rewrite(graph)
    return graph


def session_of(graph, **options):
    return ortc.Session(graph.serialize(), configure=fastconv.register, **options)


def operators_in(graph):
    return [node.op_type for node in graph.nodes()]


def assert_close(results, expected, share=3e-4, least=0):
    """Within a share of each output's largest value, or of `least` if that is more."""
    assert results.keys() == expected.keys()
    for name, wanted in expected.items():
        assert (results[name].shape, results[name].dtype) == (wanted.shape, wanted.dtype), name
        largest = float(np.abs(wanted).max(initial=least))
        np.testing.assert_allclose(
            results[name], wanted, rtol=0, atol=share * largest, err_msg=name
        )


def assert_as_on_cpu(model, feeds):
    """Returns the rewritten graph."""
    graph = rewritten(model)
    # Unoptimised, the runtime computes each operator as ONNX defines it.
    assert_close(session_of(graph).run(feeds), ortc.Session(model, optimization="none").run(feeds))
    return graph
