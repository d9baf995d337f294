import threading
import time

import pytest

from ortc._cores import usable_cores
from ortc._threads import Stage


def test_results_and_errors_come_in_order():
    def inverse(number):
        time.sleep(0.002 * number)
        return 1 / number

    seen = []
    with pytest.raises(ZeroDivisionError), Stage(inverse, [8, 1, 4, 0, 2]) as results:
        for result in results:
            seen.append(result)
    assert seen == [1 / 8, 1, 1 / 4]


def test_a_failing_source_still_gives_what_came_before():
    with Stage(str, (1 // number for number in [1, 0])) as results:
        assert next(results) == "1"
        with pytest.raises(ZeroDivisionError):
            next(results)


def test_every_core_gets_an_item():
    meeting = threading.Barrier(usable_cores(), timeout=60)
    with Stage(lambda _: meeting.wait(), range(usable_cores())) as results:
        assert sorted(results) == list(range(usable_cores()))


@pytest.mark.parametrize(("weight", "most"), [(0, usable_cores() + 1), (2**50, 2)])
def test_what_is_in_flight_is_bounded(weight, most):
    started = []
    with Stage(started.append, range(most + 10), lambda _: weight) as results:
        for used, _ in enumerate(results):
            time.sleep(0.003)
            assert len(started) - used <= most


def test_stages_inside_stages_do_not_wait_for_each_other():
    def total(count):
        with Stage(abs, range(count)) as results:
            return sum(results)

    with Stage(total, [50] * 50) as results:
        assert list(results) == [1225] * 50
