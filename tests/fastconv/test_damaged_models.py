"""A damaged model gets an error, or the runtime's own result. Nothing crashes."""

import contextlib
import logging
import os
import random

import numpy as np
import pytest

import ortc
from ortc.model.graph import Graph
from ortc.model.nodes import make_node

from support.convnets import Builder
from support.kernels import assert_close, needs_kernels, rewritten, session_of
from support.random_networks import RandomNetwork

pytestmark = needs_kernels

GRAPHS = int(os.environ.get("ORTC_TEST_GRAPHS", 100))
NUMBERS = [-(2**63), -9, -1, 0, 1, 2, 3, 5, 8, 9, 33, 2**31, 2**63 - 1]
QUIET = {"log_level": logging.CRITICAL, "threads": 1}


def damaged(graph, dice):
    """With one attribute or input of one node changed or removed."""
    old = dice.choice([node for node in graph.nodes() if node.attribute])
    node = type(old).FromString(old.SerializeToString())
    entry, chance = dice.choice(node.attribute), dice.random()
    if chance < 0.1:
        node.attribute.remove(entry)
    elif chance < 0.2:
        node.input.pop(dice.randrange(len(node.input)))
    elif chance < 0.3:
        node.input[dice.randrange(len(node.input))] = dice.choice(["", "x", *node.input])
    elif chance < 0.4:
        del entry.ints[-1:], entry.floats[-1:]
    elif entry.ints:
        entry.ints[dice.randrange(len(entry.ints))] = dice.choice(NUMBERS)
    elif entry.type == entry.INT:
        entry.i = dice.choice(NUMBERS)
    node.doc_string = "damaged"
    graph.replace([old], [node])
    return graph


def test_a_damaged_node_is_never_given_a_meaning_of_its_own():
    compared = 0
    for seed in range(GRAPHS):
        net = RandomNetwork(seed)
        model = damaged(Graph.load(net.model), net.dice).serialize()
        graph = rewritten(model)
        if any(node.doc_string for node in graph.nodes()):
            continue  # it is left to the runtime, which aborts on some
        try:
            expected = ortc.Session(model, optimization="none", **QUIET).run({"x": net.feed})
        except ortc.OrtError:
            with contextlib.suppress(ortc.OrtError):
                session_of(graph, **QUIET).run({"x": net.feed})
        else:
            assert_close(session_of(graph, **QUIET).run({"x": net.feed}), expected)
            compared += 1
    assert compared > GRAPHS / 10


def test_the_operators_check_their_own_nodes():
    """An .ort file reaches them without passing the rewrite."""
    messages = []
    for seed in range(GRAPHS):
        net = RandomNetwork(seed)
        graph = rewritten(net.model)
        if all(node.domain for node in graph.nodes()):
            try:
                session_of(damaged(graph, random.Random(seed)), **QUIET).run({"x": net.feed})
            except ortc.OrtError as error:
                messages.append(str(error))
    assert any("this fastconv node is malformed" in message for message in messages)


@pytest.mark.parametrize("providers", [["fastconv"], ["cpu"]])
def test_a_model_that_names_the_operators_is_refused(providers):
    net = Builder()
    model = rewritten(net.model(net.conv("x", 8))).serialize()
    with pytest.raises(ortc.OrtError, match=r"ortc\.fastconv"):
        ortc.Session(model, providers)


def test_weights_that_are_cut_short():
    net = Builder(channels=64)
    y = net.conv("x", 64)
    net.graph.initializer(net.graph.producer(y).input[1]).raw_data = bytes(100)
    with pytest.raises(ortc.OrtError):
        ortc.Session(net.model(y), ["fastconv"])


def test_nodes_in_a_circle():
    net = Builder(channels=64)
    net.graph.add_node(make_node("Add", ["x", "back"], "sum"))
    net.channels["sum"] = 64
    y = net.conv("sum", 64)
    net.graph.add_node(make_node("Relu", [y], "back"))
    with pytest.raises(ortc.OrtError):
        ortc.Session(net.model(y), ["fastconv"])


def test_a_side_too_long_to_index():
    net = Builder(channels=64)
    y = "x"
    for _ in range(7):
        y = net.upsample(y, 8)
    session = ortc.Session(net.model(net.conv(y, 64)), ["fastconv"], **QUIET)
    with pytest.raises(ortc.InvalidArgument, match="longer than"):
        session.run({"x": np.ones((1, 64, 1, 1024), "f")})
