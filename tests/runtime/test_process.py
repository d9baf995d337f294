"""What could crash or hang the interpreter, each in a process of its own."""

import os
import textwrap

import pytest

from support import python
from support.models import COUNTER, RELU, model

EXPAND = model(
    "(float x, int64[1] n) => (float y) { e = Expand(x, n) y = ReduceMax<keepdims = 0>(e) }"
)
PRELUDE = f"""
import asyncio, gc, os, signal, sys, threading, time
import numpy as np
import ortc
COUNTER, RELU, EXPAND = {COUNTER!r}, {RELU!r}, {EXPAND!r}
FOR_EVER, X = {{"steps": 2**62}}, np.float32([-1, 2])

def soon(function, *args):
    threading.Timer(0.2, function, args).start()

def megabytes():
    gc.collect()
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6
"""
memory = pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="ASan holds memory")


def prints(code):
    done = python(PRELUDE + textwrap.dedent(code))
    assert done.stderr == ""
    return done.stdout.split()


@pytest.mark.parametrize("before", ["pass", "asyncio.run(asyncio.sleep(0))"])
def test_ctrl_c_stops_a_run_and_the_session_goes_on(before):
    assert prints(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        session = ortc.Session(COUNTER)
        for _ in range(2):
            {before}
            soon(os.kill, os.getpid(), signal.SIGINT)
            try:
                session.run(FOR_EVER)
            except KeyboardInterrupt:
                print(session.run({{"steps": 3}})["y"])
    """) == ["3.0", "3.0"]


def test_ctrl_c_reaches_a_handler_that_was_set_right_after_a_tiny_run():
    assert prints("""
        relu, counter, handler = ortc.Session(RELU), ortc.Session(COUNTER), lambda *_: sys.exit()
        for_ever = {"steps": np.array(2**62)}
        soon(os.kill, os.getpid(), signal.SIGINT)
        for _ in range(100):
            relu.run({"x": X})
        signal.signal(signal.SIGINT, handler)
        try:
            counter.run(for_ever)
        except SystemExit:
            print("stopped")
    """) == ["stopped"]


def test_a_signal_handler_that_does_not_raise_lets_the_run_finish():
    assert prints("""
        signal.signal(signal.SIGINT, lambda *_: print("handled"))
        soon(os.kill, os.getpid(), signal.SIGINT)
        try:
            ortc.Session(COUNTER).run(FOR_EVER, timeout=1.5)
        except TimeoutError:
            print("went-on")
    """) == ["handled", "went-on"]


def test_close_during_other_threads_runs():
    assert prints("""
        def work(session):
            try:
                while session.run({"steps": 500})["y"] == 500:
                    pass
            except ortc.InvalidArgument as error:
                endings.append(str(error))
        endings = []
        for _ in range(30):
            session = ortc.Session(COUNTER, threads=2)
            threads = [threading.Thread(target=work, args=[session]) for _ in range(3)]
            [thread.start() for thread in threads]
            time.sleep(0.005)
            session.close()
            [thread.join() for thread in threads]
        print(endings.count("the session is closed"))
    """) == ["90"]


@pytest.mark.parametrize(
    "work",
    [
        "session.run(FOR_EVER)",
        "asyncio.run(session.run_async(FOR_EVER))",
        "[session.run({'steps': 1}) for _ in range(10**9)]",
        "[ortc.Session(COUNTER, log_level=0, on_log=repr).close() for _ in range(10**9)]",
    ],
)
def test_exit_with_work_in_flight(work):
    assert prints(f"""
        session = ortc.Session(COUNTER, threads=2)
        threading.Thread(target=lambda: {work}, daemon=True).start()
        time.sleep(0.3)
        print("leaving")
    """) == ["leaving"]


@pytest.mark.parametrize("ending", ["pass", "session.close()", "del session"])
def test_a_forked_child_runs_an_inherited_session_and_exits(ending):
    assert prints(f"""
        import warnings; warnings.simplefilter("ignore", DeprecationWarning)
        session, counter = ortc.Session(RELU, threads=4), ortc.Session(COUNTER)
        counter.run({{"steps": 1}}, timeout=9)
        if os.fork() == 0:
            print(session.run({{"x": np.ones(10**6, "f")}})["y"].sum(dtype=int), flush=True)
            try:
                counter.run(FOR_EVER, timeout=0.01)
            except TimeoutError:
                {ending}
                sys.exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]), session.run({{"x": X}})["y"][1])
    """) == ["1000000", "7", "2.0"]


def test_a_spawn_pool():
    assert prints("""
        import multiprocessing
        with multiprocessing.get_context("spawn").Pool(2) as pool:
            results = pool.map(ortc.Session(COUNTER).run, [{"steps": n} for n in range(3)])
        print(*(result["y"] for result in results))
    """) == ["0.0", "1.0", "2.0"]


@pytest.mark.parametrize("official_first", [True, False])
def test_beside_the_official_package(official_first):
    steps = ["import onnxruntime; a = onnxruntime.InferenceSession(RELU)", "b = ortc.Session(RELU)"]
    code = "\n".join(steps if official_first else steps[::-1])
    assert (
        prints(code + "\nprint(a.run(None, {'x': X})[0][1], b.run({'x': X})['y'][1])")
        == ["2.0"] * 2
    )


def test_no_thread_leaves_the_affinity_mask():
    assert prints("""
        allowed = {min(os.sched_getaffinity(0))}
        os.sched_setaffinity(0, allowed)
        before = set(os.listdir("/proc/self/task"))
        session = ortc.Session(RELU)
        session.run({"x": np.ones(10**6, "f")})
        new = set(os.listdir("/proc/self/task")) - before
        print(all(os.sched_getaffinity(int(task)) == allowed for task in new))
    """) == ["True"]


def test_feeds_that_change_or_close_the_session_during_the_call():
    assert prints("""
        class Meddler:
            def __array__(self, *args, **options):
                feeds.clear()
                session.close()
                return X
        session, feeds = ortc.Session(RELU), {"x": Meddler()}
        print(session.run(feeds)["y"][1])
    """) == ["2.0"]


@memory
def test_close_gives_memory_back_although_a_small_output_lives():
    during, after = prints("""
        ortc.Session(EXPAND).run({"x": 1, "n": [1]})
        start, session = megabytes(), ortc.Session(EXPAND)
        kept = session.run({"x": 1, "n": [10**8]})
        print(megabytes() - start)
        session.close()
        print(megabytes() - start)
    """)
    assert float(during) > 350
    assert float(after) < 10


@memory
@pytest.mark.parametrize(
    ("count", "work"),
    [
        (100_000, "relu.run({'x': X})"),
        (100_000, "with suppress(ortc.OrtError): relu.run({'x': X, 'z': X})"),
        (100_000, "with suppress(ortc.OrtError): expand.run({'x': X[0], 'n': np.int64([-2])})"),
        (100_000, "relu.run({'x': [1.0]}, ['y'], timeout=9)"),
        (1000, "ortc.Session(RELU).run({'x': X})"),
    ],
)
def test_nothing_leaks(count, work):
    growth, references = prints(f"""
        from contextlib import suppress
        relu, expand = ortc.Session(RELU), ortc.Session(EXPAND, log_level=50)
        def repeat(count):
            for _ in range(count):
                {work}
            return megabytes(), sys.getrefcount(X) + len(gc.get_objects())
        before, after = repeat({count // 10}), repeat({count})
        print(after[0] - before[0], after[1] - before[1])
    """)
    assert float(growth) < 1  # 10 bytes a run, or 1 kB a session
    assert int(references) < 50
