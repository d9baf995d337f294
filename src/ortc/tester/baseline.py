"""Baseline: earlier results, to tell a slowdown from noise."""

import json
import math
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import InvalidArgument
from .records import conditions, result_record
from .result import Change, Result, fail, log, warn
from .timing import Timing

Record = Mapping[str, Any]

_SETTINGS = "threads", "callers", "options", "config", "shapes"
_FEWEST_RUNS = 5  # below this, the quartiles are just the fastest and slowest runs


class Baseline:
    """The results in a JSON file of `to_document`, as `ortc test` and `ortc bench` print it.

    Raises InvalidArgument for any other file, and for one without timed runs.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._by_name: dict[str, list[Record]] = defaultdict(list)
        try:
            self._document = json.loads(Path(path).read_bytes())
            for record in self._document["results"]:
                is_sound = all(0 < time < math.inf for time in record["runs_ms"])
                is_sound = is_sound and 0 <= (record.get("cpu_time") or 0) < math.inf
                if not (is_sound and isinstance(record["provider"], str)):
                    raise ValueError
                self._by_name[_portable(record["name"])].append(record)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise InvalidArgument(
                f"{path} is no baseline: that is the JSON of an earlier `ortc test` or `ortc bench`"
            ) from error
        if not any(record["runs_ms"] for record in self._document["results"]):
            raise InvalidArgument(f"the baseline {path} has no timed runs")

    def check(
        self, results: Sequence[Result], max_slowdown: float | None = None, *, strict: bool = False
    ) -> None:
        """Set each result's `change`, and warn of what was measured differently.

        A result fails if it is slower by more than `max_slowdown` percent, beyond the spread of
        both sets of runs, and on the CPU also in CPU time, which a busy machine changes less. One
        that the baseline lacks gets a warning. It fails if `strict`, or if there is a limit and no
        result at all can be compared.
        """
        if max_slowdown is not None and not 0 <= max_slowdown < math.inf:
            raise InvalidArgument(f"`max_slowdown` must be 0 or more, not {max_slowdown}")
        for group, now in conditions(result.provider for result in results).items():
            if isinstance(then := self._document.get(group), dict):
                for difference in _differences(then, now, now):
                    log.warning("%s", difference)
            else:
                log.warning("the baseline does not record its %s", group)

        pairs = list(self._pairs(results))
        compares_nothing = max_slowdown is not None and not any(record for _, record in pairs)
        for result, record in pairs:
            if record:
                _compare(result, record, max_slowdown)
            else:
                warn(result, "the baseline has no times for it", strict or compares_nothing)

    def _pairs(self, results: Sequence[Result]) -> Iterator[tuple[Result, Record | None]]:
        """Each timed result, with the most similar record of its case and provider."""
        # A folder of cases may have moved, so names also match below the folder that they share.
        new = _below_root({_portable(result.name) for result in results})
        old = {short: self._by_name[name] for name, short in _below_root(self._by_name).items()}
        choices = []
        for result in (result for result in results if result.timing):
            name, now = _portable(result.name), result_record(result)
            records = self._by_name.get(name) or old.get(new[name], [])
            usable = [r for r in records if r["provider"] == result.provider and r["runs_ms"]]
            choices.append((result, [(len(_differences(r, now, _SETTINGS)), r) for r in usable]))
        # The record of another row, as of another size, says nothing of this one.
        taken = {id(record) for _, found in choices for apart, record in found if not apart}
        for result, found in choices:
            free = [(apart, r) for apart, r in found if not apart or id(r) not in taken]
            yield result, min(free, key=lambda pair: pair[0], default=(0, None))[1]


def _portable(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


def _below_root(names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    parts = {name: tuple(name.split("/")) for name in names}
    shared = len(os.path.commonprefix(list(parts.values())))  # noqa: RUF071 (these are whole parts)
    return {name: path[shared:] for name, path in parts.items()}


def _differences(then: Record, now: Record, keys: Iterable[str]) -> list[str]:
    def shown(value: object) -> str:
        return "the default" if value is None else str(value)

    return [
        f"the baseline differs in {key}: {shown(then[key])} then, {shown(now[key])} now"
        for key in keys
        if key in then and then[key] != now[key]
    ]


def _compare(result: Result, record: Record, max_slowdown: float | None) -> None:
    assert result.timing
    old, new = Timing([time / 1e3 for time in record["runs_ms"]], 0), result.timing
    if posixpath.basename(_portable(record["name"])) != posixpath.basename(_portable(result.name)):
        warn(result, f"the baseline is of {record['name']}")
    for difference in _differences(record, result_record(result), _SETTINGS):
        warn(result, difference)
    # The clock of CPU time may be too coarse for a few short runs, and then shows 0.
    now, then = new.cpu_time, record.get("cpu_time")
    result.change = change = Change(
        baseline_median=old.percentile(50),
        slowdown=100 * (new.percentile(50) / old.percentile(50) - 1),
        least_slowdown=100 * (new.percentile(25) / old.percentile(75) - 1),
        cpu_slowdown=100 * (1e3 * now / then - 1) if now and then else None,
    )
    if max_slowdown is None:
        return
    if min(len(old.runs), len(new.runs)) < _FEWEST_RUNS:
        warn(
            result,
            f"fewer than {_FEWEST_RUNS} runs say little about their spread; `runs` adds more",
        )
    slower = f"it is {change.slowdown:.1f}% slower than the baseline"
    cpu = change.cpu_slowdown if result.nodes.keys() <= {"cpu", "fastconv"} else None
    if change.least_slowdown > max_slowdown and cpu is not None and cpu <= max_slowdown:
        warn(result, f"{slower}, but its CPU time changed by {cpu:+.1f}%: the machine may be busy")
    elif change.least_slowdown > max_slowdown:
        beyond = f"{change.least_slowdown:.1f}% beyond the runs' spread"
        fail(result, f"{slower}, and {beyond}; the limit is {max_slowdown:g}%")
    elif change.slowdown > max_slowdown:
        warn(result, f"{slower}, but the runs' spread can explain that")
