"""What could crash or hang the interpreter, each in a process of its own."""

import platform
import subprocess

import pytest

from support import UNDER_ASAN, package, python, windows_only
from support.models import COUNTER
from support.process import prints


@pytest.mark.parametrize("before", ["pass", "asyncio.run(asyncio.sleep(0))"])
def test_ctrl_c_stops_a_run_and_the_session_goes_on(before):
    assert prints(f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        session = ortc.Session(COUNTER)
        for _ in range(2):
            {before}
            soon(press_ctrl_c)
            try:
                session.run(FOR_EVER)
            except KeyboardInterrupt:
                print(session.run({{"steps": 3}})["y"])
    """) == ["3.0", "3.0"]


def test_ctrl_c_reaches_a_handler_that_was_set_right_after_a_tiny_run():
    assert prints("""
        relu, counter, handler = ortc.Session(RELU), ortc.Session(COUNTER), lambda *_: sys.exit()
        for_ever = {"steps": np.array(2**62)}
        soon(press_ctrl_c)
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
        soon(press_ctrl_c)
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
@pytest.mark.posix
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


@pytest.mark.posix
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


@windows_only
def test_ctrl_c_in_a_windows_console_is_not_lost_when_python_hears_of_it_late():
    code = f"""
        import ctypes, threading, time, ortc
        kernel32 = ctypes.windll.kernel32
        kernel32.SetConsoleCtrlHandler(None, False)  # a parent may have had Ctrl-C ignored
        # Windows calls the newest handler first, so this one comes between ortc's and Python's.
        delay = ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(lambda _: time.sleep(0.2) or 0)
        kernel32.SetConsoleCtrlHandler(delay, True)
        session = ortc.Session({COUNTER!r})
        for _ in range(2):
            threading.Timer(0.2, kernel32.GenerateConsoleCtrlEvent, [0, 0]).start()
            try:
                session.run({{"steps": 2**62}}, timeout=9)
            except KeyboardInterrupt:
                print(session.run({{"steps": 3}})["y"])
    """
    done = python(code, creationflags=subprocess.CREATE_NO_WINDOW)  # a console of its own
    assert done.stdout.split() == ["3.0"] * 2


def test_a_run_is_done_once_whatever_the_signal_handler_does():
    assert prints("""
        from support.models import model
        source = model("(float x) => (float y) { a = local.Step(x) y = local.Step(a) }")
        @ortc.operator("local", "Step", inputs=["f"], outputs=["f"])
        def step(x):
            print("step")
            if x == 0:
                press_ctrl_c()
                handled.wait(20)
            return x + 1
        def handler(*_):
            signal.signal(signal.SIGINT, signal.default_int_handler)  # only the main thread may
            print("handled")
            handled.set()
        handled = threading.Event()
        signal.signal(signal.SIGINT, handler)
        print(ortc.Session(source, operators=[step]).run({"x": 0})["y"])
    """) == ["step", "handled", "step", "2.0"]


def test_gevent_has_timeouts_and_ctrl_c():
    package("gevent")
    patch = "from gevent import monkey; monkey.patch_all(); import gevent"
    code = """
        session = ortc.Session(COUNTER)
        def nested(depth):
            return list(map(nested, [depth - 1])) if depth else session.run(FOR_EVER, timeout=0.02)
        def serve(depth):
            try:
                nested(depth)
            except TimeoutError:
                print("timeout")
        gevent.joinall([gevent.spawn(serve, depth) for depth in range(3)])
        sleep = monkey.get_original("time", "sleep")
        start = monkey.get_original("_thread", "start_new_thread")
        start(lambda: sleep(0.2) or press_ctrl_c(), ())
        try:
            session.run(FOR_EVER, timeout=20)
        except KeyboardInterrupt:
            print("interrupt")
    """
    assert prints(code, before=patch) == ["timeout"] * 3 + ["interrupt"]


@pytest.mark.parametrize("work", ["session.run({'steps': 2})", "ortc.Session(RELU)"])
def test_an_earlier_exit_hook_can_wait_for_a_workers_call(work):
    code = f"""
        import queue
        session, jobs = ortc.Session(COUNTER), queue.Queue()
        def serve():
            jobs.get()
            {work}
            jobs.task_done()
        def flush():
            jobs.put(1)
            jobs.join()
            print("flushed")
        threading.Thread(target=serve, daemon=True).start()
    """
    assert prints(code, before="import atexit; atexit.register(lambda: flush())") == ["flushed"]


@pytest.mark.posix
@pytest.mark.skipif(UNDER_ASAN, reason="ASan cannot fork beside a busy thread")
def test_a_child_that_was_forked_during_a_run_gets_an_error_and_can_load_anew():
    assert prints("""
        import warnings; warnings.simplefilter("ignore", DeprecationWarning)
        session, idle = ortc.Session(COUNTER), ortc.Session(RELU)
        threading.Thread(target=session.run, args=[FOR_EVER], daemon=True).start()
        time.sleep(0.2)
        if os.fork() == 0:
            try:
                session.run({"steps": 1})
            except ortc.RuntimeException as error:
                print("forked" in str(error), ortc.Session(COUNTER).run({"steps": 1})["y"])
            sys.exit(int(idle.run({"x": X})["y"][1]))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """) == ["True", "1.0", "2"]


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="it is for x86 alone")
def test_denormals_are_zero_inside_the_run_alone():
    assert prints("""
        from support.models import model
        source, tiny = model("(float x) => (float y) { y = Add(x, x) }"), np.float32(1e-40)
        for flag in 1, 0:
            session = ortc.Session(source, config={"session.set_denormal_as_zero": flag})
            print(session.run({"x": tiny})["y"].view("i") > 0, (tiny + tiny).view("i") > 0)
    """) == ["False", "True", "True", "True"]


def test_telemetry_stays_off_when_its_variable_is_unset_after_the_import():
    assert prints("""
        ortc.raw.api.CreateEnv
        del os.environ["ORT_DISABLE_TELEMETRY"]
        ortc.Session(RELU)
        print(os.environ["ORT_DISABLE_TELEMETRY"])
    """) == ["1"]


def test_a_first_run_loads_none_of_the_tools_or_their_libraries():
    assert not prints("""
        ortc.Session(RELU).run({"x": X})
        heavy = "google", "onnx", "PIL", "rich", "ml_dtypes", "ortc.rewrite", "ortc.image"
        print(*(name for name in sys.modules if name.startswith(heavy)))
    """)
