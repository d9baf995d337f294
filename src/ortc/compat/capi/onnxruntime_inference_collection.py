"""The module in which the official package defines its classes."""

# ruff: noqa: F401, F403

from ortc.compat import *
from ortc.compat.providers import check_and_normalize_provider_args
from ortc.compat.session import InferenceSession as Session
