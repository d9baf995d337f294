"""Old names, which go once nothing imports them."""

from typing import Any, TypeAlias

from .known import Dims as Dims
from .known import Known
from .known import stored as stored

Tensor: TypeAlias = Any
globals()["Tensor"] = lambda shape: Known(tuple(shape))
