"""Inspect a model, make test data for it, and check, compare and time its runs."""

from ..model.work import NodeWork, Work, count_work
from ..recipe.metadata import edit_metadata
from .baseline import Baseline
from .cases import find_cases
from .comparison import Comparison, compare_models
from .difference import Difference
from .feeds import Inputs
from .junit import write_junit
from .layers import Origin
from .make import make_data
from .mismatch import Mismatch
from .records import to_document
from .result import Change, Result
from .run import bench, run_case
from .timing import Timing

__all__ = [
    "Baseline",
    "Change",
    "Comparison",
    "Difference",
    "Inputs",
    "Mismatch",
    "NodeWork",
    "Origin",
    "Result",
    "Timing",
    "Work",
    "bench",
    "compare_models",
    "count_work",
    "edit_metadata",
    "find_cases",
    "make_data",
    "run_case",
    "to_document",
    "write_junit",
]
