"""The custom operators of the fastconv provider, which a rewritten graph needs."""

from functools import cache

from .._ffi import lib
from .._library import library
from ..raw import OrtCustomOpDomain, OrtSessionOptions, api, check, out
from ..rewrite.fastconv import DOMAIN, OPERATORS, rewrite

__all__ = ["OPERATORS", "register", "rewrite"]


def register(options: OrtSessionOptions) -> None:
    """Add the operators to a session's options."""
    api.AddCustomOpDomain(options, _domain())


@cache
def _domain() -> OrtCustomOpDomain:
    """Never released, because it must outlive every session."""
    domain = out(api.CreateCustomOpDomain, DOMAIN.encode())
    check(lib.ortc_add_fastconv(library().api, domain), "CustomOpDomain_Add")
    return domain
