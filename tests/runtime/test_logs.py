import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ortc

from support import python
from support.models import RELU, model

# The runtime warns that it drops the initializer.
WASTEFUL = model("(float x) => (float y) { y = Relu(x) }", unused=[1])


def test_messages_go_to_logging_at_the_loggers_level(caplog):
    ortc.Session(WASTEFUL)
    assert [(r.name, r.levelname) for r in caplog.records] == [("ortc", "WARNING")]
    assert "unused" in caplog.text
    for level, expected in (logging.ERROR, set()), (logging.INFO, {"INFO", "WARNING"}):
        caplog.clear()
        with caplog.at_level(level, "ortc"):
            ortc.Session(WASTEFUL)
        assert {record.levelname for record in caplog.records} == expected


def test_a_sessions_callback_gets_only_its_messages():
    mine, everyones = [], []
    ortc.set_log_callback(everyones.append)
    try:
        session = ortc.Session(WASTEFUL, on_log=mine.append)
        ortc.Session(WASTEFUL)
    finally:
        ortc.set_log_callback(None)
    ortc.Session(WASTEFUL)
    session.close()
    assert (len(mine), len(everyones)) == (1, 2)
    (message,) = mine
    assert (message.severity, message.category) == (logging.WARNING, "onnxruntime")
    assert message.logger_id == "the model"
    assert "graph.cc" in message.location
    assert "unused" in message.message


def test_a_callback_that_raises_is_logged_and_harms_nothing(caplog):
    session = ortc.Session(WASTEFUL, on_log=lambda message: 1 / 0)
    assert "ZeroDivisionError" in caplog.text
    assert session.run({"x": 2})["y"] == 2


def test_a_callback_must_be_callable():
    with pytest.raises(TypeError):
        ortc.set_log_callback("print")
    with pytest.raises(TypeError):
        ortc.Session(RELU, on_log="print")


@pytest.mark.posix
def test_messages_of_the_runtimes_own_threads_arrive_on_the_callers():
    code = """
        import logging, threading, ortc
        from support.models import RELU
        logging.getLogger("ortc").addHandler(logging.NullHandler())
        seen = []
        ortc.set_log_callback(lambda entry: seen.append((entry.location, threading.get_ident())))
        logging.getLogger("ortc").setLevel(logging.DEBUG)
        # Workers log as they pin themselves.
        config = {"session.intra_op_thread_affinities": "1;1"}
        kept = ortc.Session(RELU, threads=3, config=config)
        while not any("ThreadMain" in location for location, _ in seen):
            kept.run({"x": [1]})
        print({thread for _, thread in seen} == {threading.get_ident()})
    """
    assert python(code).stdout == "True\n"


def test_messages_arrive_before_their_call_returns_and_on_its_thread():
    seen = []

    def note(message):
        seen.append((message.message, threading.get_ident()))

    def arena_grows(size):
        with ortc.Session(RELU, log_level=logging.INFO, threads=1) as session:
            session.run({"x": np.ones(size, "f")})
        mine = [text for text, thread in seen.copy() if thread == threading.get_ident()]
        return any(f"num_bytes: {4 * size}" in text for text in mine)

    ortc.set_log_callback(note)
    logging.getLogger("ortc").setLevel(logging.INFO)
    try:
        with ThreadPoolExecutor(3) as pool:
            assert all(pool.map(arena_grows, range(100_000, 100_012)))
    finally:
        ortc.set_log_callback(None)
        logging.getLogger("ortc").setLevel(logging.NOTSET)
