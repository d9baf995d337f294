"""Running a few lines in a process of their own, with the usual names at hand."""

import textwrap

from . import python
from .models import COUNTER, RELU, model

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

def press_ctrl_c():
    if sys.platform == "win32":  # where os.kill would end the process
        signal.raise_signal(signal.SIGINT)
    else:
        os.kill(os.getpid(), signal.SIGINT)

def megabytes():
    gc.collect()
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6
"""


def prints(code, before=""):
    done = python(before + PRELUDE + textwrap.dedent(code))
    assert done.stderr == ""
    return done.stdout.split()
