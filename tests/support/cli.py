"""The `ortc` command in this process, which spares each call the start of Python."""

import io
import json
import logging
import os
import signal
import sys
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess

import pytest

from ortc.cli.main import main


def ortc(*args, status=0):
    words = ["ortc", *map(str, args)]
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", newline="\n") for _ in range(2))
    loggers = [logging.getLogger(f"ortc{part}") for part in ("", ".image", ".style", ".tester")]
    levels = [logger.level for logger in loggers]
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
        patch.setattr(sys, "argv", words)
        patch.setattr(signal, "signal", lambda *_: None)  # the handlers stay pytest's
        patch.setattr(loggers[0], "handlers", [])
        patch.setenv("OPENBLAS_NUM_THREADS", os.getenv("OPENBLAS_NUM_THREADS", "1"))
        try:
            code = main()
        except SystemExit as stop:
            code = stop.code
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
    done = CompletedProcess(words, code, *(s.detach().getvalue().decode() for s in (out, err)))
    assert code == status, done.stderr or done.stdout
    return done


def as_json(*args, **options):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(ortc(*args, "--json", **options).stdout, parse_constant=refuse)
