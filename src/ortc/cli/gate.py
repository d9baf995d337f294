"""What `ortc test` and `ortc bench` do with their results: baseline, reports and exit status."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from .._files import ensure_writable
from ..errors import InvalidArgument
from ..tester import Baseline, Result, to_document, write_junit
from .report import print_results
from .terminal import as_flags, note, print_json

_CASE_SUFFIXES = ".onnx", ".ort", ".pb"


class Gate:
    """It checks its flags when it is made, so that a mistake shows before the slow work."""

    def __init__(self, args: argparse.Namespace, inputs: Sequence[str | Path]) -> None:
        if args.max_slowdown is not None and not args.baseline:
            args.wrong_usage("--max-slowdown needs --baseline")
        if junit := args.junit:
            read = filter(os.path.exists, filter(None, [*inputs, args.baseline]))
            if junit.exists() and (
                junit.suffix in _CASE_SUFFIXES or any(map(junit.samefile, read))
            ):
                raise InvalidArgument(f"--junit would overwrite {junit}: choose another file")
            ensure_writable(junit)
        self._args = args
        self._baseline = Baseline(args.baseline) if args.baseline else None

    def judge(self, results: Sequence[Result]) -> int:
        """Report the results, and return the exit status."""
        args = self._args
        if self._baseline:
            self._baseline.check(results, args.max_slowdown, strict=args.strict)
        for result in results:
            result.error = result.error and as_flags(result.error)
            result.warnings = list(map(as_flags, result.warnings))
        if args.junit:
            write_junit(results, args.junit)
        if args.json:
            print_json(to_document(results))
        else:
            print_results(results)
        if len(results) == 1 and results[0].error:
            note(f"error: {results[0].error}")
        return int(any(result.status in ("failed", "not supported") for result in results))
