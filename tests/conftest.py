import os
import signal
import sys
import textwrap
from collections import Counter

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Also in subprocesses, but for the tests' own forks and the official package's imports.
os.environ["PYTHONWARNINGS"] = "error::DeprecationWarning,ignore:This process,ignore:onnx.version"
# A shell's background job ignores Ctrl-C, and so would the processes that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("support")


def pytest_runtest_setup(item):
    from support import missing

    if item.get_closest_marker("posix") and sys.platform == "win32":
        pytest.skip("it needs POSIX")
    if item.get_closest_marker("hub") and not os.environ.get("ORTC_TEST_HUB"):
        missing("it downloads a model: set ORTC_TEST_HUB=1")
    if item.get_closest_marker("gpu"):
        from ortc import check_providers

        if reason := check_providers()["cuda"]:
            pytest.skip(reason)


def pytest_terminal_summary(terminalreporter):
    """A few lines in place of a line for each skip."""
    reports = terminalreporter.stats.get("skipped", [])
    reasons = Counter(r.longrepr[2].removeprefix("Skipped: ").split(": ")[0] for r in reports)
    if reasons:
        text = "; ".join(f"{reason} ({count})" for reason, count in reasons.most_common())
        terminalreporter.write_line(textwrap.fill(f"Skipped: {text}. -rs tells more.", 100))
