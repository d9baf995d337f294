"""Make test data for a model, and check and time it on a provider."""

from .cases import find_cases
from .compare import Mismatch
from .engine import Result, bench, run_case
from .generate import Inputs
from .make import make_data
from .timing import Timing

__all__ = ["Inputs", "Mismatch", "Result", "Timing", "bench", "find_cases", "make_data", "run_case"]
