"""Threads, logging, garbage collection, timeouts, signals, close and fork, all at once.

python stress.py SEED SECONDS [--no-fork] prints how often each thing happened. A hang ends it with
tracebacks.
"""

import faulthandler
import gc
import io
import logging
import os
import random
import signal
import sys
import threading
import time
import warnings
from collections import Counter

import numpy as np

import ortc

from support.models import COUNTER, FOR_EVER, model

NEGATE = model("(float[N] x) => (float[N] y) { a = Neg(x) b = local.Same(a) y = Neg(b) }")
LEVELS = [logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL]
same = ortc.operator("local", "Same", inputs=["f"], outputs=["f"])(lambda x: x)
sessions, happened, finished = {}, Counter(), threading.Event()


def load(chance):
    kind = chance.choice([NEGATE, COUNTER])
    level = chance.choice(LEVELS if kind is NEGATE else LEVELS[1:])
    new = ortc.Session(kind, threads=chance.randint(1, 2), operators=[same], log_level=level)
    old, sessions[kind] = sessions.get(kind), new
    if old and chance.random() < 0.5:
        old.close()


def run(chance):
    x = np.full(chance.choice([1, 2000, 300_000]), chance.random(), "f")
    garbage = {"y": sessions[NEGATE].run({"x": x}, keep=chance.random() < 0.3)["y"]}
    garbage["cycle"] = garbage  # so that a collection frees the output, at any moment
    assert np.array_equal(garbage["y"], x)


def time_out(chance):
    try:
        sessions[COUNTER].run(FOR_EVER, timeout=chance.uniform(0, 0.005))
    except TimeoutError:
        assert sessions[COUNTER].run({"steps": 3}, timeout=60)["y"] == 3


def set_level(chance):
    logging.getLogger("ortc").setLevel(chance.choice(LEVELS))


def interrupt(chance):
    def raising(*_):
        raise KeyboardInterrupt

    handler = chance.choice([signal.default_int_handler, raising, lambda *_: None])
    signal.signal(signal.SIGINT, handler)
    timer = threading.Timer(chance.uniform(0, 0.005), os.kill, [os.getpid(), signal.SIGINT])
    try:
        try:
            timer.start()
            sessions[COUNTER].run(FOR_EVER, timeout=0.02)
        except (TimeoutError, ortc.InvalidArgument):
            pass
        finally:
            time.sleep(0.01)
            timer.join()
            time.sleep(0.001)
    except KeyboardInterrupt:
        pass


def fork(chance):
    if pid := os.fork():
        assert os.waitpid(pid, 0)[1] == 0
        return
    signal.alarm(30)
    status = 1
    try:
        gc.collect()
        for action in run, time_out, load:
            try:
                action(chance)
            except ortc.OrtError as error:
                assert "forked" in str(error) or "closed" in str(error)
        status = 0
    finally:
        os._exit(status)


def keep_doing(actions, chance):
    while not finished.is_set():
        action = chance.choice(actions)
        try:
            action(chance)
            happened[action.__name__] += 1
        except ortc.InvalidArgument as error:
            assert "closed" in str(error)


def main(seed, seconds):
    faulthandler.dump_traceback_later(seconds + 90, exit=True)
    warnings.simplefilter("ignore", DeprecationWarning)  # of forking with threads
    # Unbuffered: a forked child can inherit the lock of one of Python's buffered files held.
    logging.basicConfig(stream=io.TextIOWrapper(io.FileIO(os.devnull, "w"), write_through=True))
    # Python drops a KeyboardInterrupt that lands in a weak reference's callback, as threading has.
    report = sys.unraisablehook
    sys.unraisablehook = lambda lost: lost.exc_type is KeyboardInterrupt or report(lost)
    gc.collect()
    gc.freeze()
    gc.set_threshold(50, 2, 2)
    chance = random.Random(seed)
    while len(sessions) < 2:
        load(chance)
    anywhere = [run, run, run, time_out, load, set_level]
    threads = [
        threading.Thread(target=keep_doing, args=[anywhere, random.Random(chance.random())])
        for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    everything, end = [*anywhere, interrupt, interrupt, fork], time.monotonic() + seconds
    if "--no-fork" in sys.argv:
        everything.remove(fork)

    def finish():
        while time.monotonic() < end or len(happened) < len(set(everything)):
            time.sleep(0.05)
        finished.set()

    threading.Thread(target=finish, daemon=True).start()
    try:
        keep_doing(everything, chance)
    finally:
        finished.set()
    for thread in threads:
        thread.join()
    print(dict(happened))


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]))
