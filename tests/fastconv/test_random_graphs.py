"""Random graphs against the CPU provider."""

import logging
import os

import pytest

import ortc
from ortc.runtime.fastconv import OPERATORS

from support.kernels import (
    FEATURES,
    assert_close,
    needs_kernels,
    only,
    operators_in,
    rewritten,
    session_of,
)
from support.random_networks import RandomNetwork

pytestmark = needs_kernels

GRAPHS = int(os.environ.get("ORTC_TEST_GRAPHS", 200))
QUIET = {"log_level": logging.CRITICAL, "threads": 1}


def compare(net, optimization):
    """Gives the operators of the rewritten graph, for each size that the CPU provider runs."""
    graph = rewritten(net.model)
    options = {**QUIET, "optimization": optimization}
    try:
        theirs = ortc.Session(net.model, **options)
    except ortc.OrtError:  # its inference fails on about one in a thousand
        return
    ours = session_of(graph, **options)
    for feeds in net.feeds():
        try:
            expected = theirs.run(feeds)
        except ortc.OrtError:
            continue
        # Values are about 1, and an output such as x - mean(x) may have nothing left of them.
        assert_close(ours.run(feeds), expected, least=0.1)
        yield from operators_in(graph)


@pytest.mark.parametrize("feature", FEATURES)
def test_random_graphs(feature):
    seen = []
    for seed in range(GRAPHS):
        try:
            with only(FEATURES[feature]):
                seen += compare(RandomNetwork(seed), "all" if seed % 2 else "none")
        except Exception as error:
            error.add_note(f"the seed is {seed}")
            raise
    assert {*seen} >= OPERATORS
    assert seen.count("FastConv") > max(GRAPHS, 10 * seen.count("Conv"))
