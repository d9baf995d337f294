"""The fastconv provider: a rewrite of the graph, and the custom operators that it then needs."""

from functools import cache
from typing import TYPE_CHECKING

from .._ffi import lib
from .._library import library
from ..errors import EPFail
from ..raw import api, check, out
from ..rewrite.fastconv import DOMAIN, OPERATORS, rewrite

if TYPE_CHECKING:
    from ..raw import OrtCustomOpDomain, OrtSessionOptions

__all__ = ["OPERATORS", "register", "rewrite"]


def register(options: "OrtSessionOptions") -> None:
    """Add the operators to a session's options. Raises EPFail if this CPU has no kernels."""
    if not lib.ortc_cpu_features():
        raise EPFail(
            "fastconv needs a CPU with AVX2 and FMA, or a 64-bit ARM: use the cpu provider"
        )
    api.AddCustomOpDomain(options, _domain())


@cache
def _domain() -> "OrtCustomOpDomain":
    """Never released, because it must outlive every session."""
    domain = out(api.CreateCustomOpDomain, DOMAIN.encode())
    check(lib.ortc_add_fastconv(library().api, domain), "CustomOpDomain_Add")
    return domain
