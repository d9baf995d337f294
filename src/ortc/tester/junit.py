"""Results in JUnit's XML, which CI systems read."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from .._files import atomic_write
from .records import run_times
from .result import Result

_OUTCOMES = {"failed": "failure", "not supported": "error", "not checked": "skipped"}
_NOT_IN_XML = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"


def write_junit(results: Sequence[Result], path: str | os.PathLike[str]) -> None:
    """Write a report with one test for each result. Raises OSError if that fails."""
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="ortc")
    suite.extend(map(_test_case, results))
    counts = Counter(child.tag for case in suite for child in case)
    for element in root, suite:
        element.set("tests", str(len(results)))
        element.set("failures", str(counts["failure"]))
        element.set("errors", str(counts["error"]))
        element.set("time", f"{sum(map(_seconds, results)):.3f}")
    suite.set("skipped", str(counts["skipped"]))
    ElementTree.indent(root)
    with atomic_write(Path(path)) as file:
        file.write(ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n")


def _text(text: str) -> str:
    """XML cannot hold control characters even as references, so they become escapes."""
    return re.sub(_NOT_IN_XML, lambda match: match[0].encode("unicode_escape").decode(), text)


def _seconds(result: Result) -> float:
    times = result.load_time, result.warmup_time, result.timing.elapsed if result.timing else 0
    return sum(time or 0 for time in times)


def _test_case(result: Result) -> Element:
    settings: dict[str, object] = {**result.options, **result.dimensions, **result.config}
    settings |= {"threads": result.threads} if result.threads else {}
    words = [result.provider, *(f"{key}={value}" for key, value in settings.items())]
    name = _text(f"{result.name} on {' '.join(words)}")
    case = Element("testcase", classname=_text(result.name), name=name)
    case.set("time", f"{_seconds(result):.3f}")
    was_only_timed = result.status == "not checked" and result.change
    if result.status in _OUTCOMES and not was_only_timed:
        reasons = [*filter(None, [result.error]), *map(str, result.mismatches)]
        reasons = reasons or result.warnings or ["there are no expected outputs"]
        outcome = SubElement(case, _OUTCOMES[result.status], message=_text(reasons[0]))
        outcome.text = _text("\n".join(reasons))
    times = [f"{name} {seconds * 1e3:.4g} ms" for name, seconds in run_times(result).items()]
    unchecked = [f"not checked: {output}" for output in result.unchecked]
    lines = [", ".join(times), *result.warnings, *unchecked]
    SubElement(case, "system-out").text = _text("\n".join(filter(None, lines)))
    return case
