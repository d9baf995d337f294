"""Random graphs against the CPU provider."""

import os

import pytest

from ortc.runtime.fastconv import OPERATORS

from support.kernels import FEATURES, assert_as_on_cpu, needs_kernels, only, operators_in
from support.random_networks import RandomNetwork

pytestmark = needs_kernels

GRAPHS = int(os.environ.get("ORTC_TEST_GRAPHS", 100))


@pytest.mark.parametrize("feature", FEATURES)
def test_random_graphs(feature):
    seen = set()
    for seed in range(GRAPHS):
        net = RandomNetwork(seed)
        try:
            with only(FEATURES[feature]):
                graph = assert_as_on_cpu(net.model(*net.outputs), {"x": net.feed})
        except Exception as error:
            error.add_note(f"the seed is {seed}")
            raise
        assert "FastConv" in operators_in(graph)
        seen.update(operators_in(graph))
    assert seen >= OPERATORS
