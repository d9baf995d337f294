"""Memory comes back: after `close`, and from every kind of object."""

import pytest

from support import UNDER_ASAN
from support.process import prints

pytestmark = [
    pytest.mark.posix,
    pytest.mark.skipif(UNDER_ASAN, reason="ASan holds memory"),
]


@pytest.mark.parametrize("size", [1, 50_000])
def test_close_gives_memory_back_although_a_small_output_lives(size):
    during, after = prints(f"""
        from support.models import model
        source = model('''(float[1] x, int64[1] n, int64[1] m) => (float[M] y) {{
            e = Expand(x, n) f = Neg(e) top = ReduceMax(f) y = Expand(top, m)
        }}''')
        ortc.Session(source).run({{"x": [1], "n": [1], "m": [1]}})
        start, session = megabytes(), ortc.Session(source)
        early = session.run({{"x": [1], "n": [1], "m": [{size}]}})
        late = session.run({{"x": [1], "n": [5 * 10**7], "m": [{size}]}})
        print(megabytes() - start)
        session.close()
        print(megabytes() - start)
    """)
    assert float(during) > 190
    assert float(after) < 10


# Each line is repeated often enough that losing one allocation a time would show.
WORK = {
    "run": (8000, "relu.run({'x': X})"),
    "refused feeds": (8000, "fails(relu.run, {'x': X, 'z': X})"),
    "failed run": (4000, "fails(expand.run, {'x': X[0], 'n': np.int64([-2])})"),
    "inputs that disagree": (1000, "fails(pair.run, {'a': X, 'b': large})"),
    "DLPack": (2000, "ortc.Value(X).__dlpack__(), relu.run({'x': Lender()})"),
    "list and timeout": (4000, "relu.run({'x': [1.0]}, ['y'], timeout=9)"),
    "shared output": (4000, "relu.run({'x': large})"),
    "kept output": (4000, "np.asarray(relu.run({'x': X}, keep=True)['y'])"),
    "value": (2000, "np.from_dlpack(ortc.Value.from_handle(ortc.Value(X).handle))"),
    "binding": (1500, "relu.bind({'x': X}, {'y': X.copy()}).set('x', X)"),
    "bound run": (8000, "binding.run()"),
    "strings": (2000, "strings.run({'x': ['é' * 99, b'\\xff']})"),
    "refused strings": (2000, "fails(strings.run, {'x': ['a' * 99, 1]})"),
    "sequence": (2000, "sequence.run({'x': [X, X]})"),
    "maps": (2000, "zip_map.run({'x': X[None]})"),
    "operator": (1500, "checked.run({'x': X[1:]})"),
    "operator's exception": (1500, "fails(checked.run, {'x': X[:1]})"),
    "run options": (2000, "relu.core.run({'x': X}, None, RunOptions(stop=Stop()))"),
    "session": (300, "ortc.Session(RELU, threads=1).run({'x': X})"),
    "session with all it can borrow": (
        150,
        "ortc.Session(OP, threads=1, operators=[check], expose=['x'], log_level=20, on_log=id)",
    ),
}


def test_nothing_leaks():
    growths = prints(f"""
        import ctypes, logging
        from contextlib import suppress
        from ortc.runtime.run_options import RunOptions, Stop
        from support.models import SUM_AND_DIFFERENCE, identity, model

        class HeapInfo(ctypes.Structure):
            _fields_ = [("fields", ctypes.c_size_t * 10)]
        heap_info = ctypes.CDLL(None).mallinfo2
        heap_info.restype = HeapInfo

        def in_use():
            # Python keeps the last few thousand names that were looked up.
            (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
            gc.collect()
            return heap_info().fields[7], sys.getallocatedblocks() + sys.getrefcount(X)

        def fails(function, feeds):
            with suppress(ortc.OrtError, LookupError):
                function(feeds)
                raise AssertionError

        @ortc.operator("local", "Op", inputs=["f"], outputs=["f"])
        def check(x):
            return {{2: x}}[x[0]]

        logging.getLogger("ortc").addHandler(logging.NullHandler())
        OP = model("(float[N] x) => (float[N] y) {{ y = local.Op(x) }}")
        relu, expand = ortc.Session(RELU), ortc.Session(EXPAND, log_level=50)
        strings, sequence = (ortc.Session(identity(t)) for t in ["string[N]", "seq(float[2])"])
        zip_map = ortc.Session(model('''(float[1, 2] x) => (seq(map(int64, float)) y) {{
            y = ai.onnx.ml.ZipMap<classlabels_int64s = [1, 2]>(x)
        }}'''))
        checked, large = ortc.Session(OP, operators=[check]), np.ones(2000, "f")
        pair = ortc.Session(SUM_AND_DIFFERENCE, log_level=50)
        Lender = type("Lender", (), {{"__dlpack__": lambda _, **options: X.__dlpack__(**options)}})
        binding = relu.bind({{"x": X}}, {{"y": X.copy()}})
        for count, work in {list(WORK.values())!r}:
            repeat = compile(f"for _ in range(count): {{work}}", "work", "exec")
            exec(repeat)
            before = in_use()
            exec(repeat)
            print(*((after - start) / count for after, start in zip(in_use(), before)))
    """)
    pairs = zip(WORK, map(float, growths[::2]), map(float, growths[1::2]), strict=True)
    # The smallest allocation of C's takes 32 bytes.
    assert [(name, size, blocks) for name, size, blocks in pairs if size > 16 or blocks > 0.5] == []
