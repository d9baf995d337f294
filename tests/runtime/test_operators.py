import asyncio
import gc
import pickle
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import ortc
from ortc.raw import api, lib

from support import python, runtime_from
from support.models import model, proto

X = np.float32([1, 2])
ONE_NODE = model("(float[N] x) => (float[N] y) { y = local.Op(x) }")


@ortc.operator("local", "Cube", inputs=[np.float32], outputs=[np.float32])
def cube(x, *, scale=1.0):
    return scale * x**3


def session_of(function, source=ONE_NODE, inputs=(np.float32,), outputs=(np.float32,), **options):
    op = ortc.operator("local", "Op", inputs=inputs, outputs=outputs)(function)
    return ortc.Session(source, operators=[op], **options)


def test_each_node_has_its_own_attributes():
    source = model(
        "(float[N] x) => (float[N] y) { a = local.Cube(x) y = local.Cube<scale = 0.5>(a) }"
    )
    session = ortc.Session(source, operators=[cube])
    assert session.run({"x": X})["y"].tolist() == [0.5, 256]
    assert pickle.loads(pickle.dumps(session)).run({"x": X})["y"].tolist() == [0.5, 256]
    assert cube(X, scale=2).tolist() == [2, 16]


@pytest.mark.parametrize(
    "value",
    [0, -3, 0.25, "", "日本", [1, 2], [0.5, 1.0], pytest.param(["a", "é"], marks=runtime_from(25))],
)
def test_attributes_of_every_type(value):
    built, seen = proto("(float[N] x) => (float[N] y) { y = local.Op(x) }"), []
    built.graph.node[0].attribute.append(onnx.helper.make_attribute("a", value))
    session_of(lambda x, *, a: seen.append(a) or x, built.SerializeToString()).run({"x": X})
    assert repr(seen) == repr([value])


def test_a_tensor_attribute_and_a_missing_one():
    source = model("(float[N] x) => (float[N] y) { y = local.Op<w = float[2] {3, 4}>(x) }")
    assert session_of(lambda x, *, w: x * w, source).run({"x": X})["y"].tolist() == [3, 8]
    with pytest.raises(ortc.InvalidGraph, match="lacks the attribute 'w'"):
        session_of(lambda x, *, w: x * w)


def test_several_inputs_and_outputs_with_strings_scalars_and_nothing():
    source = model(
        "(string[N] s, int64 n) => (string[N] t, int64 m, bool[0] e) { t, m, e = local.Op(s, n) }"
    )

    def repeat(words, n):
        return words * int(n), n + 1, np.empty(0, bool)

    session = session_of(repeat, source, [str, np.int64], [str, np.int64, bool])
    results = session.run({"s": ["a", "é"], "n": 2})
    assert [value.tolist() for value in results.values()] == [["aa", "éé"], 3, []]


def test_a_function_cannot_change_what_was_fed():
    def spoil(x):
        x[0] = 9
        return x[::-1]

    assert session_of(spoil).run({"x": X})["y"].tolist() == [2, 9]
    assert X.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("result", "cause"),
    [(np.zeros(2), "expected float32, got float64"), (None, "got None"), ((X, X), "return 1")],
)
def test_a_wrong_result_is_an_error(result, cause):
    with pytest.raises(ortc.InvalidArgument, match=cause):
        session_of(lambda x: result).run({"x": X})


def test_an_exception_comes_out_as_itself_on_any_thread(caplog):
    def fail(x):
        if x[0]:
            raise LookupError(float(x[0]))
        return x

    def parallel(options):
        api.SetSessionExecutionMode(options, lib.ORT_PARALLEL)

    source = model(
        "(float[N] x) => (float[N] y) { a = local.Op(x) n = Neg(x) b = Abs(n) y = Add(a, b) }"
    )
    session = session_of(fail, source, configure=parallel)

    def own_error(n):
        with pytest.raises(LookupError) as caught:
            session.run({"x": [n]})
        return caught.value.args[0], traceback.extract_tb(caught.tb)[-1].name

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(own_error, range(1, 41))) == [(n, "fail") for n in range(1, 41)]
    with pytest.raises(LookupError):
        asyncio.run(session.run_async({"x": X}))
    assert session.run({"x": [0]})["y"] == 0
    assert not caplog.records


@pytest.mark.parametrize("keep", [lambda x: x, lambda x: x[1:], np.from_dlpack, memoryview])
def test_whatever_is_kept_of_an_input_stays_valid(keep):
    kept = []
    source = model("(float[N] x) => (float[N] y) { a = Neg(x) y = local.Op(a) }")
    with session_of(lambda x: kept.append(keep(x)) or x, source) as session:
        for n in 1, 2:
            session.run({"x": np.full(10**6, n, "f")})
    del session
    gc.collect()
    assert [array[-1] for array in kept] == [-1, -2]


def test_an_operators_own_error_is_not_blamed_on_the_inputs():
    def fail(a, b):
        raise ortc.NotFound("mine")

    source = model("(float[N] a, float[N] b) => (float[N] y) { y = local.Op(a, b) }")
    with pytest.raises(ortc.NotFound, match=r"^mine$"):
        session_of(fail, source, inputs="ff").run({"a": [1], "b": X})


def test_stop_iteration_ends_a_run_that_is_awaited():
    session = session_of(lambda x: next(iter([])))
    with pytest.raises(StopIteration):
        session.run({"x": X})
    with pytest.raises(RuntimeError, match="StopIteration"):
        asyncio.run(session.run_async({"x": X}, timeout=20))


def test_an_operator_may_run_and_close_sessions():
    inner = session_of(lambda x: x + 1)

    def outer_function(x):
        outer.close()
        return inner.run({"x": x})["y"]

    outer = session_of(outer_function)
    assert outer.run({"x": X})["y"].tolist() == [2, 3]


def test_a_session_that_its_operator_refers_to_is_collected():
    class Model:
        def __init__(self):
            self.session = session_of(self.compute)

        def compute(self, x):
            return x

    gone = weakref.ref(Model())
    gc.collect()
    assert gone() is None


def test_wrong_declarations_are_refused():
    with pytest.raises(TypeError, match="cannot take 1 inputs"):
        session_of(lambda x, y: x)
    with pytest.raises(TypeError, match=r"ortc\.operator"):
        ortc.Session(ONE_NODE, operators=[abs])
    with pytest.raises(ortc.InvalidArgument, match="domain of its own"):
        ortc.operator("", "Relu", inputs=["f"], outputs=["f"])(abs)


@pytest.mark.parametrize(
    "wait", ["time.sleep(0.001)", "threading.Event().wait()", "sum(range(99))"]
)
def test_exit_while_operators_run(wait):
    code = f"""
        import threading, time, ortc
        inside = threading.Event()
        @ortc.operator("local", "Op", inputs=["f"], outputs=["f"])
        def nap(x):
            inside.set()
            {wait}
            return x
        session = ortc.Session({ONE_NODE!r}, operators=[nap])
        def work():
            while True:
                session.run({{"x": [1]}})
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        inside.wait()
    """
    assert python(code).stderr == ""


def test_exit_while_runs_queue_behind_an_operator_that_waits():
    code = f"""
        import threading, time, ortc
        from ortc.raw import api, lib
        def parallel(options):
            api.SetSessionExecutionMode(options, lib.ORT_PARALLEL)
            api.SetInterOpNumThreads(options, 2)
        @ortc.operator("local", "Op", inputs=["f"], outputs=["f"])
        def wait(x):
            threading.Event().wait()
        session = ortc.Session({ONE_NODE!r}, operators=[wait], configure=parallel)
        for _ in range(3):
            threading.Thread(target=session.run, args=[{{"x": [1]}}], daemon=True).start()
        time.sleep(0.3)
    """
    assert python(code).stderr == ""
