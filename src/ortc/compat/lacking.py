"""What a client meets when it asks for a part of the official package that is not here."""

from typing import TYPE_CHECKING

from ..errors import Unimplemented


class Lacking(Unimplemented, AttributeError):
    """Also an AttributeError, so that `hasattr` says no."""

    def __init__(self, name: str) -> None:
        super().__init__(f"ortc.compat does not have {name}; see ortc.Session and ortc.raw")


class Partial:
    """A class that has only a part of the official one's members, and says so."""

    if not TYPE_CHECKING:  # a checker must refuse those names

        def __getattr__(self, name):
            raise Lacking(f"{type(self).__name__}.{name}")


class Settable(Partial):
    """Setting what the class lacks is an error too, rather than a setting that does nothing."""

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            getattr(self, name)
        super().__setattr__(name, value)
