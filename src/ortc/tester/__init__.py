"""Make test data for a model, and check and time it on a provider."""

from ..model.metadata import edit_metadata
from .baseline import Baseline
from .cases import find_cases
from .compare import Mismatch
from .engine import bench, run_case
from .feeds import Inputs
from .junit import write_junit
from .make import make_data
from .records import to_document
from .result import Change, Result
from .timing import Timing

__all__ = [
    "Baseline",
    "Change",
    "Inputs",
    "Mismatch",
    "Result",
    "Timing",
    "bench",
    "edit_metadata",
    "find_cases",
    "make_data",
    "run_case",
    "to_document",
    "write_junit",
]
